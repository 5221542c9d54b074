"""Runs test files with the runner of their folder, and carries on past a file that hangs or ends the process."""

import itertools
import os
import posixpath
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ... import folders
from ...process import LimitReached
from ...records import Environment, Limits
from ...sandbox import Command
from ...site import Site
from ..protocol import Access, Report
from ..setup import in_tree, prepare, restore
from . import commands
from .environment import activate, plan_of, runtime_of
from .launch import CHANNELS, WHOLE_FILE, Launch, Process, file_of
from .workspaces import TEST_FILE, nearest, parents, reach

_MOST_FILES = 1000
_MOST_HANGS = 25


def whole(folder: str) -> str:
    """The target for every test of a folder's runner."""
    return folder + "/"


@dataclass(frozen=True)
class _Waiting:
    """A vitest that has run its files. Starting one costs more than most files do, so repeats go to it."""

    process: Process
    folder: str
    files: Sequence[str]
    stamps: dict[str, object]
    """Of the files that it has compiled."""


class NodeRunner:
    def __init__(self, environment: Environment, site: Site, limits: Limits) -> None:
        self._site, self._limits = site, limits
        self._plan, self._runtime = plan_of(environment), runtime_of(environment)
        self._build_timeout = environment.settings.timeout
        access, self._packages = activate(environment, site)
        self.access = prepare(environment, site, limits, access)
        # Node.js names a file by its real path, which in the sandbox is the one that we gave.
        self._tree = site.tree if site.host.sandbox.isolates else site.tree.resolve()
        self._built: set[str] = set()
        self._waiting: _Waiting | None = None
        self._deadline = 0.0
        self._pattern = ""

    def close(self) -> None:
        if waiting := self._waiting:
            self._waiting = None
            waiting.process.close()

    def run(
        self, targets: Sequence[str], *, only: Collection[str] | None = None, watch: Sequence[str] = (), seed: int = 0
    ) -> Report:
        self._deadline = time.monotonic() + self._limits.timeout
        if not self._waiting:  # what a test left running could swap a folder for a link meanwhile
            restore(self._plan.setup, self._site.repo, self._site.tree)
        targets = list(targets or map(whole, self._plan.units)) if only is None else sorted(set(map(file_of, only)))
        self._pattern = "" if any(it.endswith(WHOLE_FILE) for it in only or ()) else commands.pattern(only or ())
        while True:
            report = Report()
            for folder in self._plan.units:
                self._run_unit(folder, targets, report)
            if not self._build_what_is_missed(report):
                break
        # In a workspace, one folder's runner may never start, with the solution or without.
        if report.unloadable and not report.outcomes and all(it.endswith(".") for it in report.unloadable):
            report.doubt = f"The test runner gave no report.\n{report.log[-2000:]}"
        return report

    def related(self, folder: str, files: Sequence[str]) -> list[str] | None:
        """The tests of a folder's runner that import the files, as the runner says. None if it can't say."""
        self._deadline = time.monotonic() + self._limits.timeout
        unit, answer = self._plan.units[folder], self._site.scratch / "home/related"
        if unit.family == "node":
            return None
        folders.remove(answer)
        argv = commands.relating(unit, self._program(folder), [str(self._tree / file) for file in files], answer)
        launch = Launch(f"{self._tree}/")
        with closing(self._start(folder, argv, {})) as process:
            process.listen(launch, self._limits.timeout, self._limits.timeout)
        if unit.family == "vitest":
            return launch.planned if launch.ended else None
        lines = answer.read_text(errors="replace").splitlines() if answer.is_file() else []
        return [launch.relative(line) for line in lines if line.startswith(launch.tree)]

    def _stamp(self, file: str) -> tuple[int, int] | None:
        try:
            status = os.lstat(self._site.tree / file)
        except (OSError, ValueError):
            return None
        return status.st_ctime_ns, status.st_size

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
        if all(it.name == "node_modules" for it in (self._site.tree / folder).glob("*")):
            return
        size = 1 if unit.family == "node" else _MOST_FILES
        if whole(folder) not in targets:
            batches = _batches(self._own(folder, files), size)
        elif unit.family == "node" or any(folder in parents(other) for other in self._plan.units):
            batches = _batches(self._own(folder, files.union(self._all_files(folder))), size)
        else:
            batches = [[]]
        while batches:
            batch = batches.pop(0)
            launch = self._test(folder, batch, report)
            if launch.ended:  # a worker's crash ends some releases of vitest
                left = set(launch.planned) - launch.seen if launch.seen else set()
            elif launch.seen or launch.limit:
                left = set(batch or self._own(folder, list(self._all_files(folder)))) - launch.seen
            else:
                continue
            suspects = launch.unfinished
            if not launch.seen and len(batch) == 1 and launch.limit:
                launch.blame(batch[0])
            elif len(suspects) == 1 or len(batch) == 1:
                for file in suspects:
                    launch.blame(file)
            else:  # of several, any may be innocent
                batches += _batches(suspects, 1)
            # An old vitest is silent while it loads a file.
            if len(batch) != 1:
                batches += _batches(sorted(left), 1 if launch.seen.isdisjoint(batch or launch.seen) else size)
            if len(report.exhausted) > _MOST_HANGS:
                raise LimitReached(f"Over {_MOST_HANGS} test files hung.", report.log)

    def _test(self, folder: str, files: Sequence[str], report: Report) -> Launch:
        """With no files, whatever the runner finds."""
        launch, paths = Launch(f"{self._tree}/", report), [str(self._tree / file) for file in files]
        if waiting := self._waiting_for(folder, files):
            waiting.process.again(None if files == waiting.files else paths, self._pattern)
        else:
            unit = self._plan.units[folder]
            argv = commands.testing(unit, self._program(folder), paths, self._pattern)
            env = {"MINE_PRS_FILE": paths[0]} if unit.family == "node" else {}
            if not self._pattern and not self._site.host.sandbox.prelude:  # each run is owed fresh services
                env["MINE_PRS_WAIT"] = "1"
            waiting = self._waiting = _Waiting(self._start(folder, argv, env), folder, files, {})
        waiting.process.listen(launch, self._deadline - time.monotonic(), self._limits.test_timeout)
        if launch.waits and not launch.unfinished and launch.seen.issuperset(launch.planned):
            waiting.stamps.update({file: self._stamp(file) for file in launch.seen})
        else:
            self.close()
        if launch.limit and time.monotonic() >= self._deadline:
            cause = f"The tests did not finish in {self._limits.timeout:g} s. Raise `tests.timeout`."
            raise LimitReached(cause, launch.limit.log)
        if not launch.seen and not launch.limit and not (launch.ended and not launch.planned):
            report.unloadable |= self._why_silent(folder, report.log)
        return launch

    def _why_silent(self, folder: str, log: str) -> dict[str, str]:
        """The tests of a package that the pull request adds can't be loaded before it, and so have failed."""
        if folder and not (self._site.tree / folder / "package.json").exists():
            return {f"{folder}/": f"{folder} has no package.json.\n{log[-1500:]}"}
        installed = (self._packages / it / "node_modules" for it in (folder, *parents(folder)))
        lacks = (self._runtime.too_old_for(it) for top in installed for it in sorted(top.glob("*/package.json")))
        return {posixpath.join(folder, "."): "\n".join([log[-1500:], *itertools.islice(filter(None, lacks), 3)])}

    def _waiting_for(self, folder: str, files: Sequence[str]) -> _Waiting | None:
        if it := self._waiting:
            has_run = it.folder == folder and (files == it.files or (files and it.stamps.keys() >= set(files)))
            if has_run and all(self._stamp(file) == stamp for file, stamp in it.stamps.items()):
                return it
        self.close()
        return None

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

    def _start(self, folder: str, argv: Sequence[str], env: dict[str, str]) -> Process:
        env = {**commands.VARIABLES, **self._plan.units[folder].env, **env}
        return Process(self._site.host.sandbox, self._command(folder, [*CHANNELS, *argv], env))

    def _build_what_is_missed(self, report: Report) -> bool:
        """Build the workspace members that tests could not import. Most workspaces map their names to source."""
        members = self._plan.members
        said = (*report.unloadable.values(), *report.messages.values())
        complaints = "\n".join(it for it in said if any(words in it for words in commands.NOT_FOUND))
        missed = [folder for folder, it in members.items() if it.is_named_in(complaints)]
        order = reach(missed, {folder: it.uses for folder, it in members.items()})
        wanted = [folder for folder in order if members[folder].builds and folder not in self._built]
        for folder in wanted:
            self._built.add(folder)
            self.close()
            # If the build fails, so do the tests that need it.
            self._site.host.sandbox.run(self._command(folder, ["npm", "run", "build"], {}), self._build_timeout)
        return bool(wanted)


def _batches(files: list[str], size: int) -> list[list[str]]:
    return [files[at : at + size] for at in range(0, len(files), size)]


@contextmanager
def start(environment: Environment, site: Site, limits: Limits) -> Iterator[NodeRunner]:
    with closing(NodeRunner(environment, site, limits)) as runner:
        yield runner
