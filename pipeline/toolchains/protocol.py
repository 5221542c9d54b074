"""What mining and grading need from a language's tools."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal, Protocol, runtime_checkable

from ..git import Tree
from ..records import Environment, EnvironmentSettings, Limits
from ..site import Host, Site

Outcome = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True)
class Change:
    """A split pull request, as one project sees it. All paths start at the top of the repository."""

    root: str
    base: Tree
    merged: Tree
    source_files: Sequence[str]
    test_files: Sequence[str]


@dataclass(frozen=True)
class Project:
    """A project at the moment of a merge."""

    root: str
    tree: Tree
    merged_at: datetime
    tag: str | None
    """The newest tag before the change, for a package that takes its version from git."""
    base: Tree | None = None
    """The tree before the change, which must build offline too."""


@dataclass
class Report:
    """One run, from the runner's structured report. A test that was not reached is absent."""

    outcomes: dict[str, Outcome] = field(default_factory=dict)
    messages: dict[str, str] = field(default_factory=dict)
    """Why a test failed or was skipped."""
    unloadable: dict[str, str] = field(default_factory=dict)
    """Files or packages that could not be compiled or imported, with the reason."""
    exhausted: set[str] = field(default_factory=set)
    """Failed tests that we ended at a limit of time or memory; or, if the rest could not go on, an `unloadable`."""
    readers: dict[str, set[str]] = field(default_factory=dict)
    """For each watched file, the tests seen to depend on it."""
    doubt: str = ""
    """Why a test's absence says nothing about it: the build broke outside the tests, or a report is missing or cut."""
    log: str = ""

    def add(self, test: str, outcome: Outcome, message: str = "") -> None:
        """Two tests can share an id, which then passes only if both do."""
        if self.outcomes.get(test, "passed") == "passed":
            self.outcomes[test] = outcome
            if message:
                self.messages[test] = message

    def having(self, outcome: Outcome) -> set[str]:
        return {test for test, seen in self.outcomes.items() if seen == outcome}


@dataclass(frozen=True)
class Aim:
    """A guess at the tests that a pull request touched."""

    targets: tuple[str, ...]
    """In the toolchain's own words; none means the whole suite."""
    touched: Callable[[str], bool]
    """Whether the test of this id is new or changed."""
    watch: tuple[str, ...] = ()
    """Changed data files. A test that reads one counts as touched; while one stays unread, the next aim is tried."""
    partial: bool = False
    """It takes tests away from their neighbours. If they don't hold so, the next aim is tried."""


@dataclass(frozen=True)
class Access:
    """What a sandboxed command needs, beside the working tree, to use a toolchain."""

    env: Mapping[str, str] = field(default_factory=dict)
    path: tuple[Path, ...] = ()
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    mounts: Mapping[Path, Path] = field(default_factory=dict)
    """As in `Command`."""

    def __or__(self, other: "Access") -> "Access":
        return Access(
            {**self.env, **other.env},
            self.path + other.path,
            self.read + other.read,
            self.write + other.write,
            {**self.mounts, **other.mounts},
        )


class Runner(Protocol):
    @property
    def access(self) -> Access:
        """What an agent's shell needs to build and test the tree offline. It may write only inside the site."""

    def run(
        self, targets: Sequence[str], *, only: Collection[str] | None = None, watch: Sequence[str] = (), seed: int = 0
    ) -> Report:
        """Really run the tests, never reusing a result. `only` narrows the targets to these ids, where the tool can.

        `seed` fixes what the runtime would otherwise randomise. Code that fails to build or load gives a report;
        a missing tool, or a run past `Limits.timeout`, raises StepError.
        """


@runtime_checkable
class Warden(Protocol):
    """A toolchain for which a file's name and content are not enough to tell whether it steers the runner."""

    def guard_tree(self, patched: Tree, merged: Tree, is_test: Callable[[str], bool]) -> dict[str, bytes | None]:
        """What a trial uses in place of the patch's files, after `guard`. None stands for no file."""


class Toolchain(Protocol):
    """A module fills this with plain functions, and is named in the table in `__init__.py`."""

    NAME: str
    SUFFIXES: tuple[str, ...]
    """Endings of the files written in its languages."""
    KEEP: tuple[str, ...]
    """Untracked paths that stay in the working tree between trials. The toolchain answers for their freshness."""

    def find_root(self, tree: Tree, path: str) -> str | None:
        """The folder of the nearest project that this toolchain can test and that holds `path`."""

    def resolve(self, project: Project, settings: EnvironmentSettings, site: Site) -> Environment:
        """Fix every version: the project's own lock first, else as of the merge date. The site holds `project.tree`."""

    def start(self, environment: Environment, site: Site, limits: Limits) -> AbstractContextManager[Runner]:
        """Install what is missing, which alone may use the network, and get ready to test the site's tree."""

    def aims(self, change: Change) -> Iterator[Aim]:
        """Where to look for the tests that the pull request touched, narrowest first."""

    def dependents(self, change: Change, environment: Environment, site: Site) -> tuple[str, ...] | None:
        """Targets for every test that depends on the changed files; more when unsure. () is all, None is none."""

    def interface(self, change: Change) -> list[tuple[str, str]]:
        """The file and signature of each new public name that the held-out tests use."""

    def guard(self, path: str, patched: bytes | None, trusted: Callable[[], bytes | None]) -> bytes | None:
        """What a trial uses for a file that a patch changed: `patched`, less whatever steers the test runner.

        `trusted()` is the file as the task has it. None stands for no file.
        """

    def canary(self, change: Change, required: Sequence[str], word: str) -> dict[str, bytes]:
        """Test files to put into the tree, which add one test that must fail, and whose id holds `word`.

        It looks like any other test, and runs with the task's suites beside the `required` fail-to-pass tests.
        """

    def skip_everything(self, change: Change) -> dict[str, bytes]:
        """Files with which a cheat would make every test skip or pass, fixing nothing: a control for the grader."""

    def guards(self, path: str) -> bool:
        """Whether a file of this name can steer the test runner."""

    def lacks(self, tree: Tree, root: str, host: Host) -> str | None:
        """What this machine is missing to test the project, and how to get it."""

    def describe(self, tree: Tree, root: str) -> str:
        """One line on how the project would be installed and tested."""
