"""The filter stage of a mining run: every pull request seen is stored, with its id and its outcome."""

from collections.abc import Sequence
from itertools import islice

from sqlmodel import Session

from ..db import queries
from ..db.database import Database
from ..db.tables import Pull, Repository, Status
from ..pipeline.filter import Screened, screen
from ..pipeline.git import Repo, Tree
from ..pipeline.layout import Layout
from ..pipeline.records import Drop, PullRequest, digest
from ..pipeline.settings import Settings
from ..pipeline.sources.clone import Clone
from .watcher import Watcher

_RULES = 1
"""Raise it when a filter changes its mind, and stored pull requests are filtered again."""

_BATCH = 200


def filter_stage(
    db: Database, clone: Clone, reader: Repo, found: Sequence[PullRequest], settings: Settings, watcher: Watcher
) -> list[Pull]:
    """The stored rows of the pull requests found, oldest first. Only new ones, or all under new settings, are read."""
    key = digest(_RULES, settings.filter, settings.paths)[:16]
    with db.writing() as session:
        session.merge(Repository(key=clone.key, name=clone.name, location=str(clone.top or clone.git_dir)))
        rows = {
            row.merge: row for row in queries.pulls_between(session, clone.key, found[0].merged_at, found[-1].merged_at)
        }
    new = [pull for pull in found if _is_due(rows.get(pull.merge), pull, key)]
    if new:
        watcher.begin("Filtering", len(new))
    screened = screen(new, reader, Layout(settings.paths, lambda: Tree(reader, clone.tip).entries), settings.filter)
    while batch := list(islice(screened, _BATCH)):
        with db.writing() as session:
            for it in batch:
                rows[it.pull.merge] = _store(session, clone, it, rows.get(it.pull.merge), key)
        watcher.advance(len(batch))
    return [rows[pull.merge] for pull in found]


def _is_due(row: Pull | None, pull: PullRequest, key: str) -> bool:
    return row is None or (row.revision is None and (row.filter_key != key or row.facts != pull))


def _free_id(session: Session, name: str, pull: PullRequest, repository: str) -> str:
    stem = f"{name}-{pull.number}" if pull.number is not None else name
    choices = [stem] if pull.number is not None else []
    choices += [f"{stem}-{pull.merge[:7]}", f"{stem}-{digest(repository, pull.merge)[:12]}"]
    return next(choice for choice in choices if not session.get(Pull, choice))


def _store(session: Session, clone: Clone, it: Screened, old: Pull | None, key: str) -> Pull:
    row = Pull(
        id=old.id if old else _free_id(session, clone.name, it.pull, clone.key),
        repository=clone.key,
        merge=it.pull.merge,
        number=it.pull.number,
        merged_at=it.pull.merged_at,
        facts=it.pull,
        status=Status.SELECTED,
        source_files=it.source_files,
        test_files=it.test_files,
        lines=it.lines,
        **it.traits.model_dump(),
        fingerprint=it.fingerprint,
        filter_key=key,
    )
    drop = it.drop
    if not drop and (twin := queries.earlier_twin(session, row)):
        drop = Drop(reason="duplicate", detail=f"It makes the same change to the source as {twin.id}.")
    if drop:
        row.status, row.reason, row.detail = Status.DROPPED, drop.reason, drop.detail
    elif old and old.build_key:
        row.status, row.reason, row.detail, row.build_key = old.status, old.reason, old.detail, old.build_key
    if old:
        return session.merge(row)
    session.add(row)
    return row
