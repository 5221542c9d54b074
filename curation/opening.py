"""Opens the repository that is to be mined, and finds its changes."""

import math
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from ..pipeline import folders
from ..pipeline.errors import Problem, UsageProblem
from ..pipeline.git import Repo, object_format
from ..pipeline.records import PullRequest, digest
from ..pipeline.sources import history, matching, remote
from ..pipeline.sources.clone import Clone
from ..pipeline.sources.history import History, Window
from ..pipeline.sources.merged import Merged
from ..pipeline.sources.supply import Supply
from .home import Home
from .watcher import Watcher


def open_clone(home: Home, repo: str | Path, branch: str | None, offline: bool, watcher: Watcher) -> Clone:
    """A folder as it is. A URL or `owner/name` is cloned into the home, or fetched if it is there."""
    if not (url := remote.url_of(repo) if isinstance(repo, str) else None):
        return Clone.open(Path(repo).expanduser(), branch, offline)
    plain = remote.without_password(url)
    stem = plain.rstrip("/").removesuffix(".git")
    folder = home.clones / digest(stem)[:16] / f"{stem.replace(':', '/').rpartition('/')[2]}.git"
    if not offline:
        with folders.locked(folder):
            watcher.say(f"{'Fetching' if folder.exists() else 'Cloning'} {plain}.")
            remote.mirror(url, folder)
    elif not folder.exists():
        raise Problem(f"{repo} is not a git repository here, and was never cloned. Run without --offline to clone it.")
    return Clone.open(folder, branch, offline)


def _store(home: Home, clone: Clone) -> Repo:
    return Repo.create(home.clones / f"{digest(clone.key)[:16]}.git", object_format=object_format(clone.tip))


def supply_of(home: Home, clone: Clone, reader: Repo) -> Supply:
    return Supply(reader, _store(home, clone), clone.git_dir, clone.url, clone.promisor, clone.offline)


@contextmanager
def reading(home: Home, clone: Clone) -> Iterator[Repo]:
    for folder in filter(None, (clone.top, clone.git_dir)):
        if home.path.is_relative_to(folder):
            raise UsageProblem(
                f"The home {home.path} is inside the repository, which is only ever read. Name another with --home."
            )
    with home.scratch() as scratch:
        yield clone.reader(scratch / "reader.git", _store(home, clone) if clone.promisor else None)


def changes_in(
    clone: Clone, reader: Repo, window: Window, told: Sequence[Merged], numbers: Sequence[int], commits: bool
) -> list[PullRequest]:
    """Oldest first."""
    line = History(reader, clone.tip, window)
    found = line.first_parents() if commits else line.marked()
    if told:
        found = matching.joined(line, found, told, math.inf if numbers else window.since.timestamp())
    return found


def numbered(clone: Clone, found: Sequence[PullRequest], numbers: Sequence[int]) -> list[PullRequest]:
    if missing := set(numbers) - {pull.number for pull in found}:
        raise Problem(f"{clone.name} has no merged pull request #{min(missing)}. Check --since and --branch, or fetch.")
    return [pull for pull in found if pull.number in numbers]


def touching(clone: Clone, supply: Supply, found: Sequence[PullRequest], paths: Sequence[str]) -> list[PullRequest]:
    """Those that change a file under one of the paths, which are taken from the repository's top."""
    top = f"{clone.top}/" if clone.top else ""
    paths = [posixpath.normpath(path.removeprefix(top) or ".").lstrip("/") or "." for path in paths]
    if outside := [path for path in paths if path.split("/")[0] == ".."]:
        raise UsageProblem(f"--path {outside[0]} leaves the repository. Give it from the repository's top.")
    based = [pull for pull in found if pull.base]
    supply.trees([clone.tip, *(commit for pull in based for commit in (pull.base, pull.merge))])
    request = "".join(f"{pull.merge} {pull.base}\n" for pull in based).encode()

    def changing(*some: str) -> list[str]:
        return supply.reader.text("diff-tree", "--stdin", "-r", "-s", "--", *some, stdin=request).split()

    for path in paths:
        if not (supply.reader.text("ls-tree", clone.tip, "--", path) or changing(path)):
            raise UsageProblem(f"{clone.name} has no `{path}`. Give --path from the repository's top.")
    merges = set(changing(*paths))
    return [pull for pull in based if pull.merge in merges]


def check_depth(clone: Clone, reader: Repo, window: Window, watcher: Watcher, usable: bool) -> None:
    ends = [end for end in reader.resolve(clone.shallow_ends) if end] if clone.shallow_ends else []
    if ends and int(reader.text("log", "--no-walk", "-1", "--format=%ct", *ends)) >= window.since.timestamp():
        message = (
            f"{clone.name} is a shallow clone, cut off inside the window. Run `git fetch --unshallow`, then run again."
        )
        if not usable:
            raise Problem(message)
        watcher.say(message)


def why_empty(clone: Clone, reader: Repo, window: Window, commits: bool) -> str:
    until = window.until or datetime.now(UTC)
    when = f"from {window.since:%Y-%m-%d} to {until:%Y-%m-%d}"
    if commits:
        newest = reader.text("log", "-1", "--format=%cs", clone.tip)
        return f"{clone.name} has no commit {when}. The newest is of {newest}."
    dates = history.merge_dates(reader, clone.tip, most=30)
    if not dates:
        return (
            f"No commit of {clone.name} is marked as a pull request, as by `Title (#12)`. Take each commit as a change "
            "with --commits, set GITHUB_TOKEN to find rebase merges, or try another line with --branch."
        )
    return (
        f"No pull request of {clone.name} was merged {when}. "
        f"The newest is of {max(dates):%Y-%m-%d}: `--since {min(dates):%Y-%m-%d}` would find {len(dates)} or more."
    )
