"""The mining run: find the pull requests, filter them, build those that pass."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from ..db.tables import Pull, Status
from ..pipeline import folders, settings
from ..pipeline.errors import Problem, UsageProblem
from ..pipeline.git import Repo
from ..pipeline.pool import default_jobs
from ..pipeline.reasons import REASONS
from ..pipeline.records import digest
from ..pipeline.sources import history
from ..pipeline.sources.clone import Clone
from ..pipeline.sources.history import Window
from . import kept_settings
from .home import Home
from .screening import filter_stage
from .watcher import Watcher


@dataclass(frozen=True)
class Request:
    repo: Path
    window: Window
    numbers: Sequence[int] = ()
    branch: str | None = None
    config: Path | None = None
    limit: int | None = None
    jobs: int | None = None
    stop_after: str = "vet"


@dataclass(frozen=True)
class Funnel:
    repository: str
    pulls: Sequence[Pull]

    def count(self, *statuses: Status) -> int:
        return sum(pull.status in statuses for pull in self.pulls)

    @property
    def dropped(self) -> list[tuple[str, int]]:
        counts = Counter(pull.reason for pull in self.pulls if pull.status == Status.DROPPED)
        return [(reason, counts[reason]) for reason in REASONS if counts[reason]]

    @property
    def causes(self) -> list[tuple[str, list[str]]]:
        """Each cause of an error with the ids that it struck, commonest first."""
        ids: dict[str, list[str]] = {}
        for pull in self.pulls:
            if pull.status == Status.ERROR:
                ids.setdefault(pull.detail.partition("\n")[0], []).append(pull.id)
        return sorted(ids.items(), key=lambda cause: -len(cause[1]))


def settings_file(clone: Clone, config: Path | None) -> Path:
    """The file named, else the one at the top of the repository, else the one in the current folder."""
    places = [folder / settings.FILE_NAME for folder in (clone.top, Path()) if folder]
    return config or next((place for place in places if place.exists()), places[0])


def settings_for(clone: Clone, config: Path | None) -> settings.Settings:
    path = settings_file(clone, config)
    return settings.load(path) if config or path.exists() else settings.Settings()


@contextmanager
def reading(home: Home, clone: Clone) -> Iterator[Repo]:
    for folder in filter(None, (clone.top, clone.git_dir)):
        if home.path.is_relative_to(folder):
            raise UsageProblem(
                f"The home {home.path} is inside the repository, which is only ever read. Name another with --home."
            )
    with home.scratch() as scratch:
        yield clone.reader(scratch / "reader.git")


def mine(home: Home, request: Request, watcher: Watcher) -> Funnel:
    clone = Clone.open(request.repo, request.branch)
    chosen = settings_for(clone, request.config)
    with reading(home, clone) as reader, _alone(home, clone, watcher):
        found = history.pull_requests(reader, clone.tip, request.window)
        _check_depth(clone, reader, request.window, watcher, any(pull.base for pull in found))
        if request.numbers:
            found = [pull for pull in found if pull.number in request.numbers]
            if missing := set(request.numbers) - {pull.number for pull in found}:
                raise Problem(
                    f"{clone.name} has no merged pull request #{min(missing)}. Check --since and --branch, or fetch."
                )
        if not found:
            watcher.say(_why_empty(clone, reader, request.window))
            return Funnel(clone.name, [])
        rows = filter_stage(home.db, clone, reader, found, chosen, watcher)
        kept_settings.keep(home, clone.key, settings_file(clone, request.config), chosen)
        if request.stop_after != "filter":
            from .building import build_stage

            jobs = request.jobs or default_jobs()
            build_stage(home, clone, reader, rows, chosen, watcher, jobs=jobs, limit=request.limit)
    return Funnel(clone.name, rows)


@contextmanager
def _alone(home: Home, clone: Clone, watcher: Watcher) -> Iterator[None]:
    lock = home.cache / "locks" / digest(clone.key)[:16]
    with folders.locked(lock, wait=False) as free:
        if free:
            yield
            return
    watcher.say(f"Another run is mining {clone.name} into this home. Waiting for it.")
    with folders.locked(lock):
        yield


def _check_depth(clone: Clone, reader: Repo, window: Window, watcher: Watcher, usable: bool) -> None:
    ends = [end for end in reader.resolve(clone.shallow_ends) if end] if clone.shallow_ends else []
    if ends and int(reader.text("log", "--no-walk", "-1", "--format=%ct", *ends)) >= window.since.timestamp():
        message = (
            f"{clone.name} is a shallow clone, cut off inside the window. Run `git fetch --unshallow`, then run again."
        )
        if not usable:
            raise Problem(message)
        watcher.say(message)


def _why_empty(clone: Clone, reader: Repo, window: Window) -> str:
    dates = history.merge_dates(reader, clone.tip, most=30)
    if not dates:
        marks = "`Title (#12)` or `Merge pull request #12`"
        return f"No commit of {clone.name} is marked as a pull request, by {marks}. Try another line with --branch."
    until = window.until or datetime.now(UTC)
    return (
        f"No pull request of {clone.name} was merged from {window.since:%Y-%m-%d} to {until:%Y-%m-%d}. "
        f"The newest is of {max(dates):%Y-%m-%d}: `--since {min(dates):%Y-%m-%d}` would find {len(dates)} or more."
    )
