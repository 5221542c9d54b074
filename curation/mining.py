"""The mining run: find the pull requests, filter them, build those that pass."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ..db import bulk, queries
from ..db.tables import Pull, Repository, Status
from ..pipeline import folders, settings
from ..pipeline.errors import Problem
from ..pipeline.records import PullRequest, digest
from ..pipeline.sources.clone import Clone
from ..pipeline.sources.history import Window
from ..pipeline.sources.supply import Supply
from . import kept_settings, opening
from .fetching import told_by_github
from .funnel import Funnel
from .home import Home
from .opening import reading
from .screening import filter_stage, outlines
from .watcher import Watcher


@dataclass(frozen=True)
class Request:
    repo: Path | str
    """A folder; as text, also a URL or `owner/name`."""
    window: Window
    numbers: Sequence[int] = ()
    branch: str | None = None
    config: Path | None = None
    limit: int | None = None
    jobs: int | None = None
    stop_after: str = "vet"
    paths: Sequence[str] = ()
    commits: bool = False
    offline: bool = False
    mix: Mapping[str, object] = field(default_factory=dict)
    model: str | None = None


def settings_file(clone: Clone, config: Path | None) -> Path:
    """The file named, else the one at the top of the repository, else the one in the current folder."""
    places = [folder / settings.FILE_NAME for folder in (clone.top, Path()) if folder]
    return config or next((place for place in places if place.exists()), places[0])


def settings_for(clone: Clone, config: Path | None) -> settings.Settings:
    path = settings_file(clone, config)
    return settings.load(path) if config or path.exists() else settings.Settings()


def mine(home: Home, request: Request, watcher: Watcher) -> Funnel:
    clone = opening.open_clone(home, request.repo, request.branch, request.offline, watcher)
    chosen = settings.with_mix(settings_for(clone, request.config), request.mix)
    with reading(home, clone) as reader, _alone(home, clone, watcher):
        with home.db.writing() as session:
            known = session.get(Repository, clone.key) or Repository(key=clone.key, name=clone.name)
            known.location = str(clone.top or clone.git_dir)
            session.add(known)
        kept_settings.keep(home, clone.key, settings_file(clone, request.config), chosen)
        supply = opening.supply_of(home, clone, reader)
        if not (found := _find(home, clone, supply, request, watcher)):
            return Funnel(clone.name, home.db)
        filter_stage(home.db, clone, supply, found, chosen, watcher)
        funnel = _funnel(home, clone, found)
        if request.limit and (unmet := funnel.lacking(chosen.mix)):
            watcher.say(f"The mix asks for {', '.join(unmet)}, which no pull request that passed the filters has.")
        if request.stop_after == "filter":
            return funnel
        from . import drafting, vetting
        from .building import build_stage

        llm = drafting.prepared(home, chosen.llm, request.model)
        with home.db.reading() as session:
            rows = bulk.pulls(session, [it.id for it in funnel.rows if it.status != Status.DROPPED or it.build_key])
        jobs = home.jobs(request.jobs)
        build_stage(home, clone, reader, rows, chosen, watcher, jobs=jobs, limit=request.limit, work=funnel.mix())
        drafting.draft_stage(home, rows, llm, watcher)
        if request.stop_after == "vet":
            vetting.vet_stage(home, reader, clone.tip, rows, chosen.vet, watcher, jobs=jobs)
        return _funnel(home, clone, found)


def build_anyway(home: Home, name: str, watcher: Watcher) -> Pull:
    """Build and vet a pull request that the filters dropped, from the clone in which it was found."""
    from . import vetting
    from .building import build_stage

    with home.db.reading() as session:
        pull = queries.find(session, name).pull
        location, chosen = (
            session.get_one(Repository, pull.repository).location,
            kept_settings.of(session, pull.repository),
        )
    if not pull.facts.base:
        raise Problem(f"{pull.id} can't be built: {pull.detail}")
    clone = Clone.open(Path(location), pull.merge, bool(os.environ.get("MINE_PRS_OFFLINE")))
    if clone.key != pull.repository:
        raise Problem(f"{location} is now another repository than that of {pull.id}. Mine its clone again first.")
    with reading(home, clone) as reader, _alone(home, clone, watcher):
        with home.db.reading() as session:
            pull = queries.find(session, name).pull
        if not pull.revision:
            pull.status = Status.SELECTED
            build_stage(home, clone, reader, [pull], chosen, watcher, jobs=1, limit=None)
    return vetting.vet_again(home, name).pull


def _find(home: Home, clone: Clone, supply: Supply, request: Request, watcher: Watcher) -> list[PullRequest]:
    window, reader = request.window, supply.reader
    told = [] if request.commits else told_by_github(home.db, clone, window, request.numbers, watcher)
    found = opening.changes_in(clone, reader, window, told, request.numbers, request.commits)
    opening.check_depth(clone, reader, window, watcher, any(pull.base for pull in found))
    if request.numbers:
        found = opening.numbered(clone, found, request.numbers)
    if not found:
        watcher.say(opening.why_empty(clone, reader, window, request.commits))
    elif request.paths:
        seen, found = len(found), opening.touching(clone, supply, found, request.paths)
        watcher.say(f"{len(found):,} of {seen:,} pull requests change {' or '.join(request.paths)}.")
    return found


def _funnel(home: Home, clone: Clone, found: Sequence[PullRequest]) -> Funnel:
    stored = outlines(home.db, clone, found)
    return Funnel(clone.name, home.db, [stored[pull.merge] for pull in found])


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
