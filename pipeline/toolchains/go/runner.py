"""Runs Go tests. A trial links each package's tests once, and every run starts that program afresh."""

import os
import re
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ... import folders
from ...records import Environment, Limits
from ...sandbox import Command
from ...site import Site
from ..compiled import Event, Tools, json_lines, run_program
from ..protocol import Access, Report, Runner
from . import packages
from .environment import (
    completed,
    downloads,
    everything,
    folders_of,
    install,
    install_for_agent,
    other_releases,
    tools_for,
)
from .packages import Fault, Package

_KINDS = {
    "run": Event("started"),
    "cont": Event("started"),
    "pause": Event("paused"),
    "pass": Event("passed"),
    "fail": Event("failed"),
    "skip": Event("skipped"),
}
_FRAME = re.compile(r"\s*(=== [A-Z]+ |--- (PASS|FAIL|SKIP): )")
# One argument may not pass 128 KB.
_LONGEST_PATTERN = 100_000


def top(test: str) -> str:
    return test.partition("/")[0]


@dataclass(frozen=True)
class Target:
    """Written as for `go test`: `./folder -tags=a,b -run=TestA|TestB`. Each name stands for all that begin with it."""

    pattern: str
    flags: tuple[str, ...] = ()
    names: str = ""

    def __str__(self) -> str:
        return " ".join([self.pattern, *self.flags, *([f"-run={self.names}"] if self.names else [])])

    @staticmethod
    def read(text: str) -> "Target":
        text, _, names = text.partition(" -run=")
        pattern, _, tags = text.partition(" -tags=")
        return Target(pattern, (f"-tags={tags}",) if tags else (), names)


@dataclass(frozen=True)
class _Program:
    tools: Tools
    package: Package
    file: Path
    pattern: str
    opened: Path | None

    @property
    def prefix(self) -> str:
        return self.package.path

    def top(self, test: str) -> str:
        return top(test)

    def command(self, done: Sequence[str], one_by_one: bool) -> Command:
        converter = packages.converter(self.tools)
        argv = [converter, self.file, "-test.v=test2json", "-test.paniconexit0", f"-test.run={self.pattern}"]
        argv += ["-test.parallel=1"] * one_by_one
        argv += [f"-test.skip=^({'|'.join(map(re.escape, done))})$"] if done else []
        argv += [f"-test.testlogfile={self.opened}/{len(done)}"] if self.opened else []
        more = Access(read=(converter, self.file), write=(self.opened,) if self.opened else ())
        return self.tools.command([str(it) for it in argv], packages.readable(self.tools) | more, self.package.folder)

    def events(self, lines: Iterable[bytes]) -> Iterator[Event]:
        for it in json_lines(lines):
            test, output = str(it.get("Test", "")), str(it.get("Output", ""))
            if test and (event := _KINDS.get(str(it.get("Action")))):
                yield event._replace(test=test)
            elif not test and output in ("PASS\n", "FAIL\n"):
                yield Event("ended")
            elif output and not _FRAME.match(output):
                yield Event("printed", test, output)


def _files_read(package: Package, opened: Path) -> set[Path]:
    """From the log with which `go test` decides whether a cached result still holds."""
    found: set[Path] = set()
    for log in opened.iterdir():
        folder = package.folder
        for line in os.fsdecode(log.read_bytes() if log.is_file() and not log.is_symlink() else b"").splitlines():
            verb, _, name = line.partition(" ")
            folder = folder / name if verb == "chdir" else folder
            if verb == "open":
                found.add(Path(os.path.normpath(folder / name)))
    return found


def _stamps(package: Package) -> dict[Path, int]:
    return {file: file.lstat().st_ctime_ns for file in package.folder.glob("*_test.go")}


def _pattern(package: Package, starts: str, only: Collection[str] | None) -> str | None:
    """For `-run`; None if nothing of the package is asked for."""
    pattern, prefix = f"^(Test)?({starts})" if starts else "", f"{package.path}::"
    if only is None:
        return pattern
    if not (own := {top(test.removeprefix(prefix)) for test in only if test.startswith(prefix)}):
        return None
    exact = f"^({'|'.join(map(re.escape, sorted(own)))})$"
    return exact if len(exact) < _LONGEST_PATTERN else pattern


Words = tuple[str, ...]


class GoRunner:
    def __init__(self, tools: Tools, kept: Path) -> None:
        self._tools, self._kept = tools, kept
        self._listed: dict[tuple[Words, Words], list[Package]] = {}
        self._linked: dict[tuple[Package, Words], tuple[Path | Fault, dict[Path, int]]] = {}

    @cached_property
    def access(self) -> Access:
        tools, host = self._tools, self._tools.site.host
        modules = install_for_agent(tools)
        with completed(tools) as whole:
            listed = packages.listing(whole, everything(tools))
            packages.borrow(whole, everything(tools))
        unnamed = {Path(module["Dir"]) for it in listed if "Dir" in (module := it.get("Module", {}))}
        read = {*tools.access.read, *folders_of(host, modules)} - {downloads(host)}
        read |= {it for it in unnamed if it.is_relative_to(downloads(host))}
        env = {name: value for name, value in tools.access.env.items() if name != "GOWORK" or value == "off"}
        return replace(tools.access, env=env | tools.variables, read=tuple(sorted(read))) | packages.readable(tools)

    def _packages(self, patterns: Words, flags: Words) -> list[Package]:
        if (patterns, flags) not in self._listed:
            with completed(self._tools) as tools:
                found = self._listed[patterns, flags] = packages.with_tests(tools, patterns, flags)
                if found:
                    packages.borrow(tools, patterns, flags)
        return self._listed[patterns, flags]

    def _link(self, wanted: Iterable[Package], flags: Words) -> None:
        """The grader rewrites tests within a trial."""
        stamps = {it: _stamps(it) for it in wanted}
        if due := [it for it, now in stamps.items() if self._linked.get((it, flags), (None, None))[1] != now]:
            with completed(self._tools) as tools:
                made = packages.compile_tests(tools, due, flags, Path(tempfile.mkdtemp(dir=self._kept)))
            self._linked |= {(it, flags): (made[it], stamps[it]) for it in due}

    def run(
        self, targets: Sequence[str], *, only: Collection[str] | None = None, watch: Sequence[str] = (), seed: int = 0
    ) -> Report:
        report, deadline = Report(), time.monotonic() + self._tools.limits.timeout
        wanted = [Target.read(it) for it in targets or everything(self._tools)]
        for flags in dict.fromkeys(it.flags for it in wanted):
            group = [it for it in wanted if it.flags == flags]
            names = {os.path.normpath(self._tools.root / it.pattern): it.names for it in group}
            asked = {
                package: pattern
                for package in self._packages(tuple(it.pattern for it in group), flags)
                if (pattern := _pattern(package, names.get(str(package.folder), ""), only)) is not None
            }
            self._link(asked, flags)
            for package, pattern in asked.items():
                if isinstance(made := self._linked[package, flags][0], Fault):
                    report.unloadable[package.path] = made.why
                    report.doubt = report.doubt or made.why * made.outside_tests
                else:
                    self._run(package, made, pattern, watch, report, deadline)
        report.unloadable = dict(sorted(report.unloadable.items(), reverse=True))  # a package before its parent
        return report

    def _run(
        self, package: Package, file: Path, pattern: str, watch: Sequence[str], report: Report, deadline: float
    ) -> None:
        with folders.temporary(self._kept) as opened:
            program = _Program(self._tools, package, file, pattern, opened if watch else None)
            run_program(self._tools, program, report, deadline)
            read = _files_read(package, opened)
        for path in watch:
            if (watched := self._tools.site.tree / path) in read or package.embeds(watched):
                tests = (test for test in report.outcomes if test.startswith(f"{package.path}::"))
                report.readers.setdefault(path, set()).update(tests)


@contextmanager
def start(environment: Environment, site: Site, limits: Limits) -> Iterator[Runner]:
    tools = tools_for(environment, site, limits)
    tools = replace(tools, hidden=other_releases(tools, install(tools)))
    tools.prepared(packages.readable(tools))
    with folders.temporary(site.scratch, "go-") as kept:
        yield GoRunner(tools, kept)
