"""Runs pytest through the driver, and carries on past a test that hangs or takes the process down."""

import json
import os
import posixpath
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import StepError
from ...process import Child, LimitReached
from ...records import Environment, Limits
from ...sandbox import Command
from ...site import Site
from ..protocol import Access, Report
from .environment import activate

WHOLE_SUITE = "*"
"""A target for whatever pytest collects when it is given no path."""

_DRIVER = Path(__file__).resolve().with_name("driver.py")
_MOST_RESTARTS = 25
_ANSWER_SECONDS = 10


@dataclass
class _Progress:
    """One run so far, in ids relative to the project."""

    report: Report = field(default_factory=Report)
    reads: set[tuple[str, str]] = field(default_factory=set)
    fatal_files: list[str] = field(default_factory=list)
    collecting: str | None = None
    running: str | None = None
    collected: bool = False

    def note(self, event: object) -> None:
        match event:
            case ["collecting", str(file)]:
                self.collecting = file
            case ["collected", _]:
                self.collecting, self.collected = None, True
            case ["unloadable", str(file), str(message)]:
                self.report.unloadable[file] = message
            case ["read", str(path), str(module)]:
                self.reads.add((path, module))
            case ["started", str(test)]:
                self.running = test
            case ["finished", str(test), "passed" | "failed" | "skipped" as outcome, str(message)]:
                self.running = None
                self.report.add(test, outcome, message)

    def blame(self, why: str, exhausted: bool) -> bool:
        """Charge an early end to the test or file in hand. False if there is none."""
        if self.running:
            self.report.outcomes[self.running] = "failed"
            self.report.messages[self.running] = why
            if exhausted:
                self.report.exhausted.add(self.running)
        elif self.collecting and self.collecting not in self.fatal_files:
            self.report.unloadable[self.collecting] = why
            self.fatal_files.append(self.collecting)
        else:
            return False
        self.running = self.collecting = None
        return True


class PytestRunner:
    def __init__(self, environment: Environment, site: Site, limits: Limits, stack: ExitStack) -> None:
        self._root = environment.root
        self._site = site
        self._limits = limits
        self._stack = stack
        self._active = activate(environment, site, limits)
        self._driver: Child | None = None
        self._seed = 0
        self.access = Access(self._active.env, self._active.path, self._active.read, self._active.write)

    def run(
        self, targets: Sequence[str], *, only: Collection[str] | None = None, watch: Sequence[str] = (), seed: int = 0
    ) -> Report:
        if seed != self._seed:
            self._stop()
            self._seed = seed
        progress = _Progress()
        deadline = time.monotonic() + self._limits.timeout
        watch = [self._inner(path) for path in watch]
        ids = None if only is None else [self._inner(test) for test in only if self._holds(test)]
        own = [self._inner(target) for target in targets if target != WHOLE_SUITE]
        named, request = own if ids is None else ids, {"targets": own, "only": ids, "watch": watch}
        if ids is None and (not targets or WHOLE_SUITE in targets):
            self._finish({**request, "files": [], "prefixes": []}, progress, deadline)
            reached = {_file(test) for test in (*progress.report.outcomes, *progress.report.unloadable)}
            named = [target for target in named if _file(target) not in reached]
        if files := sorted(file for file in set(map(_file, named)) if (self._site.tree / self._root / file).exists()):
            prefixes = named if ids is None and any("::" in target for target in named) else []
            self._finish({**request, "files": files, "prefixes": prefixes}, progress, deadline)
        return self._outer_report(progress)

    def _finish(self, request: dict[str, Sequence[str] | None], progress: _Progress, deadline: float) -> None:
        for _ in range(_MOST_RESTARTS):
            files = [f"./{file}" for file in request["files"] or () if file not in progress.fatal_files]
            if request["files"] and not files:
                return
            more = {"files": files, "done": list(progress.report.outcomes), "ignore": progress.fatal_files}
            progress.collected = False
            try:
                self._ask(json.dumps(request | more), progress, deadline)
            except LimitReached as limit:
                self._stop()
                if time.monotonic() >= deadline:
                    cause = f"The tests did not finish in {self._limits.timeout:g} s. Raise `tests.timeout`."
                    raise LimitReached(cause, limit.log) from None
                if not progress.blame(limit.cause, exhausted=True):
                    if progress.collected:  # every test is in, and something hangs at exit
                        return
                    raise
                continue
            if not progress.blame("The test process ended here.", exhausted=False):
                if not progress.collected:
                    progress.report.unloadable["."] = progress.report.log[-2000:]
                return
        raise LimitReached(f"Over {_MOST_RESTARTS} tests hung or ended the test process.", progress.report.log)

    def _ask(self, request: str, progress: _Progress, deadline: float) -> None:
        driver = self._driver or self._start()
        driver.send(request)
        for line in driver.lines(deadline - time.monotonic(), self._limits.test_timeout):
            if line.startswith(b'["ended"'):
                progress.report.log = driver.log
                return
            if line:
                with suppress(ValueError):
                    progress.note(json.loads(line))
        progress.report.log = driver.log
        self._stop()

    def _start(self) -> Child:
        if not (self._site.tree / self._root).is_dir():
            raise StepError("The project's folder is missing from the tree under test.", self._root)
        sandbox, standby, command = self._site.host.sandbox, self._site.standby, self._command()
        driver = standby and standby.take(sandbox, command, self._stack)
        if not driver or not _is_as_new(driver):
            self._stop()
            driver = self._stack.enter_context(sandbox.start(command, talk=True))
        self._driver = driver
        return driver

    def stand_by(self) -> None:
        """Leave the driver to the site's next trial, since importing pytest costs as much as most runs do."""
        sandbox, standby, driver = self._site.host.sandbox, self._site.standby, self._driver
        if standby and driver and sandbox.isolates and not sandbox.prelude and _is_as_new(driver):
            standby.keep(sandbox, self._command(), driver, self._stack)

    def _command(self) -> Command:
        return Command(
            [self._active.python, _DRIVER, self._site.tree],
            cwd=self._site.tree / self._root,
            scratch=self._site.scratch,
            env={**self._active.env, "PYTHONHASHSEED": str(self._seed)},
            path=self._active.path,
            read=(*self._active.read, _DRIVER),
            write=(*self._active.write, self._site.tree),
            memory_mb=self._limits.memory_mb,
        )

    def _stop(self) -> None:
        self._stack.close()
        self._driver = None

    def _holds(self, path: str) -> bool:
        return not self._root or path.startswith(self._root + "/")

    def _inner(self, path: str) -> str:
        return path.removeprefix(self._root + "/") if self._root else path

    def _outer_report(self, progress: _Progress) -> Report:
        inner = progress.report

        def outer(name: str) -> str:
            return posixpath.join(self._root, name)

        readers: dict[str, set[str]] = {}
        for path, module in progress.reads:
            # What one test loads, a fixture or a cache may hand to the others of its file.
            tests = (test for test in inner.outcomes if module in ("", _file(test)))
            readers.setdefault(outer(path), set()).update(map(outer, tests))
        return Report(
            outcomes={outer(test): outcome for test, outcome in inner.outcomes.items()},
            messages={outer(test): message for test, message in inner.messages.items()},
            unloadable={outer(file): message for file, message in inner.unloadable.items()},
            exhausted=set(map(outer, inner.exhausted)),
            readers=readers,
            log=inner.log,
        )


def _is_as_new(driver: Child) -> bool:
    driver.send("as new?")
    with suppress(LimitReached):
        return next(filter(None, driver.lines(_ANSWER_SECONDS, _ANSWER_SECONDS)), b"") == b'["as new", true]'
    return False


def _file(test: str) -> str:
    return test.partition("::")[0]


def _drop_stale_bytecode(site: Site) -> None:
    """Python trusts bytecode whose source has the same size and the same time, to the second. Nanoseconds don't lie."""
    for parent, inner, _ in os.walk(site.tree):
        if "__pycache__" not in inner:
            continue
        inner.remove("__pycache__")
        if os.path.islink(cache := os.path.join(parent, "__pycache__")):
            continue
        for compiled in os.scandir(cache):
            with suppress(FileNotFoundError):
                source = os.stat(os.path.join(parent, compiled.name.partition(".")[0] + ".py"))
                if source.st_ctime_ns < compiled.stat(follow_symlinks=False).st_mtime_ns:
                    continue
            with suppress(OSError):
                os.unlink(compiled.path)


@contextmanager
def start(environment: Environment, site: Site, limits: Limits) -> Iterator[PytestRunner]:
    _drop_stale_bytecode(site)
    with ExitStack() as stack:
        yield (runner := PytestRunner(environment, site, limits, stack))
        runner.stand_by()
