"""A worker's own folder: a working tree that moves between near commits, and what toolchains built from it."""

import itertools
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import folders
from .git import GitError, Repo
from .pool import reused
from .sandbox import Sandbox
from .standby import Standby


@dataclass(frozen=True)
class Host:
    """This machine, as a step sees it."""

    cache: Path
    sandbox: Sandbox

    def shared(self, toolchain: str) -> Path:
        """Where a toolchain keeps third-party packages. Nothing built from a project's own code goes here."""
        return (self.cache / "toolchains").resolve() / toolchain


@dataclass(frozen=True)
class Site:
    host: Host
    repo: Repo
    folder: Path
    standby: Standby | None = None
    """Only where all the code that runs is the team's own."""

    @property
    def tree(self) -> Path:
        return self.folder / "tree"

    @property
    def build(self) -> Path:
        """Outlives a trial, and may hold a solution."""
        return self.folder / "build"

    @property
    def scratch(self) -> Path:
        """Emptied for each trial."""
        return self.folder / "scratch"

    def move(self, tree: str, keep: tuple[str, ...] = ()) -> None:
        """Make the working tree equal `tree`, undoing what earlier tests did to it. Patterns in `keep` are spared.

        Only files that differ are written, so their times tell a build tool what changed.
        """
        try:
            self._move(tree, keep)
        except GitError:  # a crash left a lock, or a test left a folder that git can't clean
            for name in ("tree", "build", "index", "index.lock"):
                folders.remove(self.folder / name)
            self._move(tree, keep)
        (self.standby.empty if self.standby else folders.remove)(self.scratch)

    def _move(self, tree: str, keep: tuple[str, ...]) -> None:
        for folder in (self.tree, self.build):
            folder.mkdir(parents=True, exist_ok=True)
        folders.remove(self.tree / ".git")
        env = {"GIT_INDEX_FILE": str(self.folder / "index"), "GIT_WORK_TREE": str(self.tree)}
        self.repo.run("read-tree", "--reset", "-u", tree, env=env, cwd=self.tree)
        self.repo.run("clean", "-ffdxq", *(f"--exclude={pattern}" for pattern in keep), env=env, cwd=self.tree)


def kept_site(host: Host, repo: Repo) -> AbstractContextManager[Site]:
    """One of this repository's sites that nobody else is using. Only for code that the team itself merged."""
    return reused((host, repo), partial(_free_site, host, repo))


@contextmanager
def _free_site(host: Host, repo: Repo) -> Iterator[Site]:
    for slot in itertools.count():
        folder = host.cache / "sites" / repo.path.stem / str(slot)
        with folders.locked(folder, wait=False) as free:
            if free:
                try:
                    with closing(Standby()) as standby:
                        yield Site(host, repo, folder, standby)
                except OSError:  # on a full disk, a build may have kept half a file as if it were whole
                    folders.remove(folder)
                    raise
                return


@contextmanager
def fresh_site(host: Host, repo: Repo) -> Iterator[Site]:
    """A site that has seen no solution, and is gone afterwards."""
    with folders.temporary(host.cache / "sites", prefix="fresh-") as folder:
        yield Site(host, repo, folder)
