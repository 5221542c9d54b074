"""Runs test files with the runner of their folder, and carries on past a file that hangs or ends the process."""

import json
import os
import posixpath
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ... import folders
from ...process import LimitReached
from ...records import Environment, Limits
from ...sandbox import Command
from ...site import Site
from ..protocol import Access, Report
from ..setup import in_tree, prepare, restore
from . import commands
from .environment import activate, plan_of
from .workspaces import TEST_FILE, nearest, parents, reach

WHOLE_FILE = "(the file as a whole)"
_MOST_FILES = 1000
_MOST_HANGS = 25


def file_of(test: str) -> str:
    return test.partition(" > ")[0]


def whole(folder: str) -> str:
    """The target for every test of a folder's runner."""
    return folder + "/"


@dataclass
class _Launch:
    """What one process reported."""

    report: Report
    tree: str
    planned: list[str] = field(default_factory=list)
    running: Counter[str] = field(default_factory=Counter)
    """A file can run once for each of the runner's projects."""
    seen: set[str] = field(default_factory=set)
    ended: bool = False
    limit: LimitReached | None = None

    def note(self, event: object) -> None:
        match event:
            case ["planned", list(files)]:
                self.planned = [self.relative(str(file)) for file in files]
            case ["started", str(file)]:
                self.seen.add(self.relative(file))
                self.running[self.relative(file)] += 1
            case ["finished", str(file)]:
                self.seen.add(self.relative(file))
                self.running[self.relative(file)] -= 1
            case ["test", str(file), str(name), "passed" | "failed" | "skipped" as outcome, str(message)]:
                self.report.add(f"{self.relative(file)} > {name}", outcome, message.replace(self.tree, ""))
            case ["unloadable", str(file), str(message)]:
                self.report.unloadable[self.relative(file)] = message.replace(self.tree, "")
            case ["ended"]:
                self.ended = True

    def relative(self, file: str) -> str:
        return file.removeprefix(self.tree)

    def blame(self, file: str) -> None:
        why = self.limit.cause if self.limit else "The test process ended in this file."
        self.report.unloadable[file] = why
        if self.limit:
            self.report.add(f"{file} > {WHOLE_FILE}", "failed", why)
            self.report.exhausted.add(f"{file} > {WHOLE_FILE}")


class NodeRunner:
    def __init__(self, environment: Environment, site: Site, limits: Limits) -> None:
        self._site, self._limits, self._root = site, limits, environment.root
        self._plan = plan_of(environment)
        self._build_timeout = environment.settings.timeout
        access, self._packages = activate(environment, site)
        self.access = prepare(environment, site, limits, access)
        # Node.js names a file by its real path, which in the sandbox is the one that we gave.
        self._tree = site.tree if site.host.sandbox.isolates else site.tree.resolve()
        self._built: set[str] = set()
        self._deadline = 0.0
        self._choice: list[str] = []

    def run(
        self, targets: Sequence[str], *, only: Collection[str] | None = None, watch: Sequence[str] = (), seed: int = 0
    ) -> Report:
        self._deadline = time.monotonic() + self._limits.timeout
        restore(self._plan.setup, self._site.repo, self._site.tree)
        targets = list(targets or map(whole, self._plan.units)) if only is None else sorted(set(map(file_of, only)))
        self._choice = [] if any(it.endswith(WHOLE_FILE) for it in only or ()) else commands.choosing(only or ())
        while True:
            report = Report()
            for folder in self._plan.units:
                self._run_unit(folder, targets, report)
            if not self._build_what_is_missed(report):
                return report

    def related(self, folder: str, files: Sequence[str]) -> list[str] | None:
        """The tests of a folder's runner that import the files, as the runner says. None if it can't say."""
        self._deadline = time.monotonic() + self._limits.timeout
        unit, answer = self._plan.units[folder], self._site.scratch / "home/related"
        if unit.family == "node":
            return None
        folders.remove(answer)
        argv = commands.relating(unit, self._program(folder), [str(self._tree / file) for file in files], answer)
        launch = self._launch(folder, argv, Report(), patience=self._limits.timeout)
        if unit.family == "vitest":
            return launch.planned if launch.ended else None
        lines = answer.read_text(errors="replace").splitlines() if answer.is_file() else []
        return [launch.relative(line) for line in lines if line.startswith(launch.tree)]

    def _all_files(self, folder: str) -> Iterator[str]:
        for parent, names, files in os.walk(self._site.tree / folder):
            names[:] = [name for name in names if name not in ("node_modules", ".git")]
            paths = (Path(parent, name).relative_to(self._site.tree).as_posix() for name in files)
            yield from filter(TEST_FILE.search, paths)

    def _own(self, folder: str, files: Collection[str]) -> list[str]:
        own = [it for it in files if nearest(it, self._plan.units) == folder and (self._site.tree / it).is_file()]
        if self._plan.units[folder].family == "node":  # it would run a helper as a test
            own = [it for it in own if ".test." in it or b"node:test" in (self._site.tree / it).read_bytes()]
        return sorted(own)

    def _run_unit(self, folder: str, targets: Sequence[str], report: Report) -> None:
        unit, files = self._plan.units[folder], set(targets)
        if not (self._site.tree / folder).is_dir():
            return
        if whole(folder) in targets:
            seen: set[str] = set()
            if unit.family != "node" and not any(folder in parents(other) for other in self._plan.units):
                if (launch := self._test(folder, [], report)).ended or not (launch.seen or launch.limit):
                    return
                seen = launch.seen
            files = files.union(self._all_files(folder)) - seen
        left, size = self._own(folder, files), 1 if unit.family == "node" else _MOST_FILES
        while batch := left[:size]:
            launch = self._test(folder, batch, report)
            if launch.limit and not launch.seen and len(batch) > 1:  # an old vitest is silent while it loads a file
                size = 1
                continue
            done = set(batch) if launch.ended or launch.seen.isdisjoint(batch) else launch.seen
            left = [file for file in left if file not in done]

    def _test(self, folder: str, files: Sequence[str], report: Report) -> _Launch:
        paths = [str(self._tree / file) for file in files]
        unit = self._plan.units[folder]
        argv = commands.testing(unit, self._program(folder), paths)
        argv = ["env", f"MINE_PRS_FILE={paths[0]}", *argv] if unit.family == "node" else [*argv, *self._choice]
        launch = self._launch(folder, argv, report, self._limits.test_timeout)
        if launch.limit and time.monotonic() >= self._deadline:
            cause = f"The tests did not finish in {self._limits.timeout:g} s. Raise `tests.timeout`."
            raise LimitReached(cause, launch.limit.log)
        silent = files if launch.limit and len(files) == 1 and not launch.seen else ()
        for file in +launch.running or silent:
            launch.blame(file)
        if not launch.seen and not launch.limit and not (launch.ended and not launch.planned):
            report.unloadable[posixpath.join(folder, ".")] = report.log[-2000:]
        if len(report.exhausted) > _MOST_HANGS:
            raise LimitReached(f"Over {_MOST_HANGS} test files hung.", report.log)
        return launch

    def _program(self, folder: str) -> list[str]:
        runner = self._plan.units[folder].runner
        for script in commands.WRAPPERS.get(runner, ()):
            for path in (Path(it, "node_modules", script) for it in (folder, *parents(folder))):
                if (self._packages / path).exists():
                    return ["node", str(self._site.tree / path)]
        return [runner]

    def _command(self, folder: str, argv: Sequence[str], env: dict[str, str]) -> Command:
        """The runner is looked up in the recorded packages alone: a patch can put no file there."""
        path = tuple(self._site.tree / it / "node_modules/.bin" for it in (folder, *parents(folder)))
        access = Access(env, path, (commands.REPORTERS,)) | self.access
        return in_tree(argv, self._site.tree / folder, self._site, self._limits, access)

    def _launch(self, folder: str, argv: Sequence[str], report: Report, patience: float) -> _Launch:
        launch = _Launch(report, f"{self._tree}/")
        env = {**commands.VARIABLES, **self._plan.units[folder].env}
        command = self._command(folder, ["/bin/sh", "-c", 'exec "$@" 3>&1 1>&2 </dev/null', "sh", *argv], env)
        with self._site.host.sandbox.start(command, talk=True) as child:
            try:
                for line in child.lines(self._deadline - time.monotonic(), patience):
                    with suppress(ValueError):
                        launch.note(json.loads(line))
                    if launch.ended:
                        break
            except LimitReached as limit:
                launch.limit = limit
            else:
                with suppress(LimitReached):  # a server that a test left open keeps it alive
                    child.wait(5)
            report.log = (report.log + child.log)[-20_000:]
        return launch

    def _build_what_is_missed(self, report: Report) -> bool:
        """Build the workspace members that tests could not import. Most workspaces map their names to source."""
        members = self._plan.members
        complaints = "\n".join((*report.unloadable.values(), *report.messages.values()))
        missed = [
            folder
            for folder, it in members.items()
            if any(f"{mark}{it.name}{end}" in complaints for mark in ("'", '"', "node_modules/") for end in "'\"/")
            and any(words in complaints for words in commands.NOT_FOUND)
            if it.name
        ]
        order = reach(missed, {folder: it.uses for folder, it in members.items()})
        wanted = [folder for folder in order if members[folder].builds and folder not in self._built]
        for folder in wanted:
            self._built.add(folder)
            # If the build fails, so do the tests that need it.
            self._site.host.sandbox.run(self._command(folder, ["npm", "run", "build"], {}), self._build_timeout)
        return bool(wanted)


@contextmanager
def start(environment: Environment, site: Site, limits: Limits) -> Iterator[NodeRunner]:
    yield NodeRunner(environment, site, limits)
