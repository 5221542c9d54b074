"""Objects that a clone lacks. They are fetched into a store in the home, never into the clone."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..errors import StepError
from ..folders import locked
from ..git import Repo
from .remote import reach


@dataclass(frozen=True)
class Supply:
    reader: Repo
    """It sees the objects of both the clone and the store."""
    store: Repo
    git_dir: Path
    url: str
    """The remote's, or empty."""
    promisor: str | None
    """The remote that a partial clone was promised its objects by."""
    offline: bool

    def reach(self, *args: str, settings: tuple[str, ...] = (), stdin: bytes = b"") -> bytes:
        """Run git in the store, with the clone's remotes, proxies and credentials."""
        if self.offline or not self.url:
            cause = "--offline forbids fetching them" if self.offline else "it has no remote to fetch them from"
            raise StepError(f"The clone lacks objects, and {cause}.")
        settings = (f"include.path={self.git_dir / 'config'}", "core.bare=true", *settings)
        with locked(self.store.path):
            return reach(self.url, self.store.path, *args, settings=settings, stdin=stdin)

    def _fetch(self, ids: Iterable[str]) -> None:
        if self.promisor and (request := "".join(f"{it}\n" for it in ids)):
            command = ("fetch", "-q", "--no-tags", "--no-write-fetch-head", "--filter=blob:none", "--stdin")
            settings = ("fetch.negotiationAlgorithm=noop",)
            self.reach(*command, "--", self.promisor, settings=settings, stdin=request.encode())

    def _missing(self, commits: Iterable[str], *options: str) -> list[str]:
        command = ("rev-list", "--objects", "--no-object-names", "--no-walk", "--missing=print", *options, "--stdin")
        return re.findall(r"(?m)^\?(\w+)", self.reader.text(*command, stdin="\n".join(commits).encode()))

    def trees(self, commits: Iterable[str]) -> None:
        if self.promisor:
            self._fetch(self._missing(commits, "--filter=blob:none"))

    def blobs(self, ids: Iterable[str]) -> None:
        if self.promisor and (wanted := sorted({it for it in ids if it.strip("0")})):
            self._fetch(it for it, held in zip(wanted, self.reader.resolve(wanted), strict=True) if not held)

    def whole(self, *commits: str) -> None:
        if self.promisor:
            self.trees(commits)
            self._fetch(self._missing(commits))
