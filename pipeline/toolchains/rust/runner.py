"""Runs Rust tests. A trial has Cargo build each test program once, and every run starts that program afresh."""

import os
import re
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ... import folders
from ...errors import StepError
from ...inline_tests import items, nested
from ...process import LimitReached
from ...records import Environment, Limits
from ...sandbox import Command
from ...site import Site
from ..compiled import MESSAGE_CHARS, Event, Tools, content, json_lines, run_program
from ..protocol import Access, Report, Runner
from . import artifacts
from .doctests import RUSTDOC_NAME, stable_name, word_of
from .environment import Crates, files_of, install, install_for_agent, installed, manifests_of, own_settings, tools_for
from .moves import RECORD, Renamed
from .targets import Package, Target, Unit, members

_JSON = ("-Zunstable-options", "--format=json")
_KINDS = {"started": Event("started"), "ok": Event("passed"), "failed": Event("failed"), "ignored": Event("skipped")}
# Cargo hands each test program to this script, which notes the variables that Cargo would run it with.
_KEEP = '#!/bin/sh\nexport -p > "$KEPT/${1##*/}"\n'
_RESUME = ("/bin/sh", "-c", '. "$0"; exec "$@"')
_MOST_NAMES = 5000
_COMPILE_SECONDS = 60
"""More patience with examples, which are compiled as they run."""


@dataclass(frozen=True)
class _Program:
    prefix: str
    start: Command
    examples: bool = False

    def top(self, test: str) -> str:
        return test

    def command(self, done: Sequence[str], one_by_one: bool) -> Command:
        if self.examples:  # rustdoc cuts its arguments at spaces
            done = [f"{found[2]})" for it in done if (found := RUSTDOC_NAME.match(it))]
        options = [*_JSON, *["--test-threads=1"] * one_by_one, *(f"--skip={it}" for it in done)]
        return replace(self.start, argv=[*self.start.argv, *options])

    def events(self, lines: Iterable[bytes]) -> Iterator[Event]:
        # A test's own children may have begun the line.
        for it in json_lines(line[line.find(b'{ "type": ') :] for line in lines):
            if it.get("type") == "test" and (event := _KINDS.get(str(it.get("event")))):
                why = "\n".join(str(it[key]) for key in ("message", "stdout") if key in it)
                yield event._replace(test=str(it.get("name")), text=why[-MESSAGE_CHARS:])
            elif it.get("type") == "suite" and it.get("event") != "started":
                yield Event("ended")


def _complaints(out: bytes) -> list[dict[str, Any]]:
    messages = (it for it in json_lines(out.splitlines()) if it.get("reason") == "compiler-message")
    return [it for it in messages if it["message"].get("level") == "error"]


def _errors(out: bytes, err: bytes) -> str:
    said = "".join(it["message"].get("rendered") or "" for it in _complaints(out))
    return said[:MESSAGE_CHARS] or err.decode(errors="replace")[-MESSAGE_CHARS:]


def _is_in_tests(complaint: dict[str, Any], root: Path) -> bool:
    """Whether that is sure. A summary of other errors has no place."""
    for span in complaint["message"]["spans"] if complaint["target"]["kind"] != ["test"] else ():
        around = (it[-1] for it in nested(items(content(root / span["file_name"]))))
        inside = any(it.key and it.is_test and it.start <= span["byte_start"] < it.end for it in around)
        if span["is_primary"] and not inside and not span["file_name"].endswith("tests.rs"):
            return False
    return True


class RustRunner:
    def __init__(
        self, tools: Tools, crates: Crates, manifests: dict[str, str], packages: dict[str, Package], kept: Path
    ) -> None:
        self._bare, self._crates, self._manifests, self._packages, self._kept = tools, crates, manifests, packages, kept
        self._store = artifacts.store(tools, crates)
        self._tools = replace(tools, access=tools.access | Access(read=(crates.folder, self._store)))
        self._tools = replace(self._tools, hidden=crates.other_releases)
        self._renamed = Renamed.read(content(tools.site.tree / RECORD))
        self._doubt = ""
        self._built: dict[tuple[Unit, tuple[str, ...]], Path | str] = {}
        self._tests: dict[str, dict[Path, bytes]] = {}

    @cached_property
    def access(self) -> Access:
        """Only this commit's crates: another's may include a later release of the project itself."""
        self._borrow(())
        artifacts.own_outright(self._tools, self._store)
        crates = (*self._crates.own, *install_for_agent(self._bare, self._crates))
        return self._bare.access | Access(self._bare.variables, read=crates)

    def _borrow(self, selection: Sequence[str]) -> None:
        if self._crates.own:
            artifacts.borrow(self._tools, self._crates, self._manifests, selection)

    def _cargo_test(self, package: Package, target: Target) -> list[str]:
        # A name alone could also mean a release of the package that a test tool depends on.
        selection = [f"--manifest-path={os.path.relpath(package.folder, self._tools.root)}/Cargo.toml"]
        selection += ["-p", package.name] * (b"default-members" in content(package.folder / "Cargo.toml"))
        selection += [f"--features={','.join(target.features)}"] if target.features else []
        self._borrow(selection)
        return ["cargo", "test", "--ignore-rust-version", *own_settings(self._tools), *selection]

    def _build(self, package: Package, target: Target, units: list[Unit]) -> None:
        platform = installed(self._tools.environment.details["channel"]).platform
        env = {
            f"CARGO_TARGET_{re.sub('[-.]', '_', platform).upper()}_RUNNER": os.path.relpath(
                self._kept / "keep", self._tools.root
            ),
            "KEPT": str(self._kept),
        }
        argv = [
            *self._cargo_test(package, target),
            "--message-format=json",
            *(it for unit in units for it in unit.flags),
        ]
        done = self._tools.output(argv, Access(env, write=(self._kept,)))
        fault = _errors(done.out, done.err) if done.code else ""
        if done.code:
            self._doubt = self._doubt or self._fault_outside_tests(package, target, done.out)
        if edited := [file for file, source in self._tests[package.name].items() if content(file) != source]:
            fault = f"The build rewrote the tests in {edited[0].relative_to(self._tools.site.tree)}."
        elif done.code and len(units) > 1:  # Cargo stops at the first that doesn't compile
            for unit in units:
                self._build(package, target, [unit])
            return
        made = (it for it in json_lines(done.out.splitlines()) if it.get("executable") and it["profile"]["test"])
        programs = {Path(it["target"]["src_path"]): Path(it["executable"]) for it in made}
        for unit in units:
            self._built[unit, target.features] = fault or programs.get(unit.source, "Cargo built no test program.")

    def _fault_outside_tests(self, package: Package, target: Target, out: bytes) -> str:
        if (complaints := _complaints(out)) and all(_is_in_tests(it, self._tools.root) for it in complaints):
            return ""
        cargo, _, *options = self._cargo_test(package, target)
        done = self._tools.output([cargo, "build", *options, "--message-format=json"])
        return _errors(done.out, done.err) if done.code else ""

    def run(
        self, targets: Sequence[str], *, only: Collection[str] | None = None, watch: Sequence[str] = (), seed: int = 0
    ) -> Report:
        seen = self._run(targets, None if only is None else list(map(self._renamed.here, only)))
        report = Report(unloadable=seen.unloadable, doubt=self._doubt, log=seen.log)
        for test, outcome in seen.outcomes.items():
            report.add(self._renamed.in_task(test), outcome, seen.messages.get(test, ""))
        report.exhausted = set(map(self._renamed.in_task, seen.exhausted))
        return report

    def _run(self, targets: Sequence[str], only: Collection[str] | None) -> Report:
        report, deadline = Report(), time.monotonic() + self._tools.limits.timeout

        def asked(prefix: str) -> list[str] | None:
            return None if only is None else [it[len(prefix) + 2 :] for it in only if it.startswith(f"{prefix}::")]

        for target in [Target.read(it) for it in targets] or [Target(name) for name in self._packages]:
            if not (package := self._packages.get(target.package)):
                report.unloadable[target.package] = f"The workspace has no package {target.package}."
                continue
            # A tree that lacks one of the solution's features still has its other tests.
            target = replace(target, features=tuple(it for it in target.features if it in package.about["features"]))
            units = [it for it in package.units(target, self._tools.site.tree) if asked(it.prefix) != []]
            if (on_disk := package.files_with_tests()) != self._tests.get(package.name):
                self._tests[package.name] = on_disk  # the grader rewrites tests within a trial
                self._built = {key: it for key, it in self._built.items() if key[0].package != package.name}
            if new := [it for it in units if (it, target.features) not in self._built]:
                self._build(package, target, new)
            for unit in units:
                self._run_unit(package, target, unit, asked(unit.prefix), report, deadline)
            examples = asked(f"{package.name}/doc")
            if package.has_examples and (target.whole or target.documented) and examples != []:
                words = tuple(sorted(set(map(word_of, examples)))) if examples else target.documented
                self._run_examples(package, replace(target, documented=words), report, deadline)
        return report

    def _run_unit(
        self, package: Package, target: Target, unit: Unit, names: list[str] | None, report: Report, deadline: float
    ) -> None:
        if isinstance(program := self._built[unit, target.features], str):
            report.unloadable[unit.prefix] = program
            return
        argv = [*_RESUME, str(self._kept / program.name), str(program)]
        start = self._tools.command(argv, Access(read=(self._kept,)), package.folder)
        if unit.harness:
            argv += ["--exact", *(names if names and len(names) < _MOST_NAMES else ())]
            run_program(self._tools, _Program(unit.prefix, replace(start, argv=argv)), report, deadline)
            return
        test = f"{unit.prefix}::main"
        try:
            done = self._tools.site.host.sandbox.run(start, self._tools.limits.test_timeout)
            report.add(test, "failed" if done.code else "passed", done.log[-MESSAGE_CHARS:] if done.code else "")
        except LimitReached as error:
            report.add(test, "failed", error.cause)
            report.exhausted.add(test)

    def _run_examples(self, package: Package, target: Target, report: Report, deadline: float) -> None:
        prefix, argv = f"{package.name}/doc", [*self._cargo_test(package, target), "--doc"]
        if (done := self._tools.output([*argv, "--message-format=json", "--", "--list", "--ignored"])).code:
            report.unloadable[prefix] = _errors(done.out, done.err)
            self._doubt = self._doubt or self._fault_outside_tests(package, target, done.out)
            return
        limits, seen = self._tools.limits, Report()
        tools = replace(self._tools, limits=limits.but(test_timeout=limits.test_timeout + _COMPILE_SECONDS))
        run_program(tools, _Program(prefix, tools.command([*argv, "--", *target.documented]), True), seen, deadline)
        report.unloadable |= seen.unloadable
        # An example from a README or a macro can't be held out, so it counts for nothing.
        for raw, outcome in seen.outcomes.items():
            if name := stable_name(raw.removeprefix(f"{prefix}::"), tools.root, package.folder):
                report.add(test := f"{prefix}::{name}", outcome, seen.messages.get(raw, ""))
                report.exhausted |= {test} if raw in seen.exhausted else set()


@dataclass(frozen=True)
class _Unreadable:
    """A tree whose manifests Cargo refuses. Like any other that fails to build, it gives a report."""

    access: Access
    why: str

    def run(
        self, targets: Sequence[str], *, only: Collection[str] | None = None, watch: Sequence[str] = (), seed: int = 0
    ) -> Report:
        return Report(unloadable={"Cargo.toml": self.why})


@contextmanager
def start(environment: Environment, site: Site, limits: Limits) -> Iterator[Runner]:
    tools = tools_for(environment, site, limits)
    try:
        packages = members(tools)
    except StepError as error:
        if isinstance(error, LimitReached):
            raise
        yield _Unreadable(tools.access, str(error))
        return
    manifests = manifests_of(tools, files := files_of(tools))
    crates = install(tools, manifests)
    tools.prepared(Access(read=(crates.folder, artifacts.store(tools, crates))))
    artifacts.forget_stale(tools, files_of(tools) if environment.settings.setup else files, manifests)
    with folders.temporary(site.scratch, "rust-") as kept:
        (kept / "keep").write_text(_KEEP)
        (kept / "keep").chmod(0o755)
        yield RustRunner(tools, crates, manifests, packages, kept)
