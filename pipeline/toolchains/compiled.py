"""What Go and Rust share: a build tool in the sandbox, and test programs that one test can bring down."""

import json
import posixpath
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from ..errors import StepError
from ..process import Argv, Finished, LimitReached
from ..records import Environment, Limits
from ..sandbox import Command
from ..site import Site
from . import online
from .protocol import Access, Outcome, Report
from .setup import in_tree, passed_variables, prepare

MESSAGE_CHARS = 2000


def above(path: str) -> Iterator[str]:
    """The folders that hold `path`, nearest first, ending with the top."""
    while path:
        yield (path := posixpath.dirname(path))


def content(file: Path) -> bytes:
    """Of a file in the tree, where a link could lead to any of the user's."""
    return file.read_bytes() if file.is_file() and not file.is_symlink() else b""


def json_lines(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    for line in lines:
        try:
            found = json.loads(line.decode(errors="replace"))
        except (ValueError, RecursionError):
            continue
        if isinstance(found, dict):
            yield found


@dataclass(frozen=True)
class Tools:
    """One project's toolchain at one site."""

    site: Site
    environment: Environment
    access: Access
    limits: Limits = field(default_factory=Limits)
    hidden: tuple[Path, ...] = ()
    """Other releases of the project that the shared caches hold. A patch could build one by its path."""

    @property
    def root(self) -> Path:
        return self.site.tree / self.environment.root

    @property
    def variables(self) -> dict[str, str]:
        settings = self.environment.settings
        return settings.variables | passed_variables(settings)

    def command(self, argv: Argv, more: Access | None = None, cwd: Path | None = None) -> Command:
        access = self.access | Access(self.variables) | (more or Access())
        return replace(in_tree(argv, cwd or self.root, self.site, self.limits, access), hide=self.hidden)

    def output(self, argv: Argv, more: Access | None = None, cwd: Path | None = None) -> Finished:
        """Run offline, keeping the whole of its standard output."""
        timeout = self.limits.timeout
        with self.site.host.sandbox.start(self.command(argv, more, cwd), talk=True) as child:
            out = b"\n".join(child.lines(timeout, timeout))
            return Finished(child.wait(timeout), out, child.log.encode())

    def download(self, argv: Argv, more: Access, env: Mapping[str, str], files: Sequence[Path] = ()) -> Finished:
        """Run with the network and the user's own settings."""
        settings = self.environment.settings
        secrets = passed_variables(settings).values()
        return online.run(self.site.host, self.command(argv, more), settings.timeout, env, files, secrets)

    def prepared(self, more: Access) -> "Tools":
        prepare(self.environment, self.site, self.limits, self.access | more)
        return self


class Event(NamedTuple):
    kind: Outcome | Literal["started", "paused", "printed", "ended"]
    test: str = ""
    text: str = ""


class Program(Protocol):
    """A compiled test program."""

    @property
    def prefix(self) -> str:
        """What stands before `::` in its tests' ids."""

    def command(self, done: Sequence[str], one_by_one: bool) -> Command:
        """Runs its tests, less those in `done`."""

    def events(self, lines: Iterable[bytes]) -> Iterator[Event]: ...

    def top(self, test: str) -> str:
        """The test of which this is a subtest, or itself."""


@dataclass
class _Run:
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    printed: dict[str, str] = field(default_factory=dict)
    running: set[str] = field(default_factory=set)
    ended: bool = False
    code: int = 0
    limit: str = ""
    log: str = ""

    def note(self, event: Event) -> None:
        if event.text and len(so_far := self.printed.get(event.test, "")) < MESSAGE_CHARS:
            self.printed[event.test] = so_far + event.text
        if event.kind == "printed":
            self.log = (self.log + event.text)[-MESSAGE_CHARS:]
        elif event.kind == "ended":
            self.ended = True
        elif event.kind == "started":
            self.running.add(event.test)
        else:
            self.running.discard(event.test)
            if event.kind != "paused" and self.outcomes.get(event.test, "passed") == "passed":
                self.outcomes[event.test] = event.kind


def _run_once(tools: Tools, program: Program, command: Command, deadline: float) -> _Run:
    run, patience = _Run(), tools.limits.test_timeout
    with tools.site.host.sandbox.start(command, talk=True) as child:
        child.close_input()
        try:
            progressed = time.monotonic()
            for event in program.events(child.lines(deadline - progressed, patience)):
                run.note(event)
                if event.kind != "printed":
                    progressed = time.monotonic()
                elif time.monotonic() - progressed > patience:
                    raise LimitReached(f"A test made no progress for {patience:g} s (`tests.test_timeout`).")
            run.code = child.wait(patience)
        except LimitReached as error:
            if time.monotonic() > deadline:
                cause = f"The tests did not finish in {tools.limits.timeout:g} s. Raise `tests.timeout`."
                raise LimitReached(cause, run.log + child.log) from None
            run.limit = error.cause
        run.log = (run.log + child.log)[-MESSAGE_CHARS:]
    return run


def run_program(tools: Tools, program: Program, report: Report, deadline: float) -> None:
    """Run every test. One that hangs or ends the process has failed, and the program is started again for the rest."""
    done: list[str] = []
    one_by_one = False
    while True:
        run = _run_once(tools, program, program.command(done, one_by_one), deadline)
        report.log = (report.log + run.log)[-4 * MESSAGE_CHARS :]
        whole = run.ended and not run.running
        if whole and run.code and "failed" not in run.outcomes.values():  # as when a check for leaks follows the tests
            run.printed = dict.fromkeys(run.outcomes, f"The test program failed after its last test.\n{run.log}")
            run.outcomes = dict.fromkeys(run.outcomes, "failed")
        if one_by_one:
            for test in run.running:
                run.outcomes[test] = "failed"
                run.printed[test] = run.limit or f"It ended the test program.\n{run.log}"
        elif suspects := {program.top(test) for test in run.running}:
            # A lone test that hangs is not waited for twice. Of several, any may be innocent.
            lone = run.limit and len(suspects) == 1
            run.outcomes |= dict.fromkeys(run.running if lone else (), "failed")
            run.printed |= dict.fromkeys(run.running if lone else (), run.limit)
        finished = {test for test in run.outcomes if program.top(test) == test}.difference(done)
        for test, outcome in run.outcomes.items():
            if program.top(test) in finished:
                why = run.printed.get(test, "").strip()[:MESSAGE_CHARS] if outcome != "passed" else ""
                report.add(name := f"{program.prefix}::{test}", outcome, why)
                if run.limit and test in run.running:
                    report.exhausted.add(name)
        if whole:
            return
        if not finished and (one_by_one or not run.running):
            report.unloadable[program.prefix] = run.limit or f"The test program ended outside any test.\n{run.log}"
            return
        done += sorted(finished)
        one_by_one = True


def reaching(changed: set[str], uses: Mapping[str, set[str]]) -> set[str]:
    """The changed names, and every name whose code leads to one of them."""
    found, new = set(changed), set(changed)
    while new:
        new = {name for name, used in uses.items() if name not in found and not new.isdisjoint(used)}
        found |= new
    return found


def among(tests: Mapping[str, set[str] | None], top: Callable[[str], str]) -> Callable[[str], bool]:
    """Whether an id is one of these tests, given by prefix. None stands for all of that prefix."""

    def holds(test: str) -> bool:
        prefix, _, name = test.partition("::")
        return prefix in tests and ((names := tests[prefix]) is None or top(name) in names)

    return holds


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def later_release(package: str) -> StepError:
    """Such a release may hold the fix."""
    return StepError("The tree asks for a later release of the project itself, which is not downloaded.", package)
