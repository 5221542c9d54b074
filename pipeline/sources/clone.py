"""The user's own repository. It is asked where things are, and never written to."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import git

from ..errors import Problem
from ..git import Repo, object_format
from ..records import encodable

_ADDRESS = re.compile(r"^(?:[a-z+]+://)?(?:[^/]*@)?([^/:]+)(?::\d+)?[:/]+(.+?)(?:\.git)?/*$")


def _ask(folder: Path, *args: str) -> str | None:
    """GitPython runs git as the user has set it up, so their `safe.directory` and worktrees count."""
    try:
        return str(git.Git(folder).execute(["git", *args], env={"GIT_OPTIONAL_LOCKS": "0"}))
    except git.GitCommandError as error:
        if "dubious ownership" in error.stderr:
            raise Problem(
                f"git distrusts {folder}, which is another user's. Add it to git's `safe.directory`."
            ) from error
        return None


def user_name() -> str | None:
    return _ask(Path.cwd(), "config", "user.name")


@dataclass(frozen=True)
class Clone:
    git_dir: Path
    top: Path | None
    """Its working tree, unless it is bare."""
    origin: str | None
    """The remote's host and path, without any password."""
    tip: str
    url: str = field(default="", repr=False)
    """The remote's, as git has it."""
    promisor: str | None = None
    """The remote that holds the rest of a partial clone."""
    offline: bool = False

    @classmethod
    def open(cls, folder: Path, branch: str | None = None, offline: bool = False) -> Self:
        common = _ask(folder, "rev-parse", "--git-common-dir") if folder.is_dir() else None
        if common is None:
            raise Problem(f"{folder.resolve()} is not a git repository. Run this in a clone, or name one with --repo.")
        names = [branch, f"origin/{branch}"] if branch else ["HEAD"]
        tips = (_ask(folder, "rev-parse", "--verify", "-q", "--end-of-options", f"{name}^{{commit}}") for name in names)
        if not (tip := next(filter(None, tips), None)):
            if branch:
                raise Problem(f"{folder.resolve()} has no branch `{branch}`. See `git branch --all` for its branches.")
            raise Problem(
                f"{folder.resolve()} is empty: it has no commits to mine. Name another with --repo or --branch."
            )
        top = _ask(folder, "rev-parse", "--show-toplevel")
        partial = _ask(folder, "config", "--local", "--get-regexp", r"^remote\..*\.promisor$", "true") or ""
        promisor = partial.split()[0].removeprefix("remote.").removesuffix(".promisor") if partial else None
        url = _ask(folder, "config", "remote.origin.url") or ""
        address = _ADDRESS.match(url) if ":" in url and not url.startswith("file:") else None
        origin = f"{address[1]}/{address[2]}".lower() if address else None
        if promisor not in (None, "origin"):
            url = _ask(folder, "config", f"remote.{promisor}.url") or url
        return cls((folder / common).resolve(), Path(top) if top else None, origin, tip, url, promisor, offline)

    @property
    def key(self) -> str:
        """Two clones of one remote are one repository."""
        return encodable(self.origin or str(self.git_dir))

    @property
    def name(self) -> str:
        folder = self.git_dir.parent if self.git_dir.name == ".git" else self.git_dir
        name = self.origin.rpartition("/")[2] if self.origin else folder.name.removesuffix(".git")
        return re.sub(r"[^\w.-]+", "-", name).strip("-.") or "repository"

    @property
    def shallow_ends(self) -> list[str]:
        shallow = self.git_dir / "shallow"
        return shallow.read_text().split() if shallow.exists() else []

    def reader(self, folder: Path, store: Repo | None = None) -> Repo:
        """A repository of ours, in an empty folder, that sees this one's objects and none of its settings."""
        reader = Repo.create(folder, borrow=self.git_dir / "objects", object_format=object_format(self.tip))
        if store:
            with (reader.objects / "info/alternates").open("ab") as file:
                file.write(os.fsencode(store.objects) + b"\n")
        if ends := self.shallow_ends:
            (folder / "shallow").write_text("\n".join(ends) + "\n")
        return reader

    def tag_before(self, commit: str) -> str | None:
        return _ask(self.git_dir, "--git-dir=.", "describe", "--tags", "--abbrev=0", "--match=*[0-9].[0-9]*", commit)
