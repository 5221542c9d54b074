"""The filter stage of a mining run: every pull request seen is stored, with its id and its outcome."""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import datetime

from sqlmodel import Session, col, select

from ..db import bulk
from ..db.bulk import Outline
from ..db.database import Database
from ..db.tables import Pull, Status
from ..pipeline.filter import screening
from ..pipeline.filters.reading import Screened
from ..pipeline.records import Drop, PullRequest, Traits, digest
from ..pipeline.settings import Settings
from ..pipeline.sources.clone import Clone
from ..pipeline.sources.supply import Supply
from .watcher import Watcher

_RULES = 2
"""Raise it when a filter changes its mind, and stored pull requests are filtered again."""


def filter_stage(
    db: Database, clone: Clone, supply: Supply, found: Sequence[PullRequest], settings: Settings, watcher: Watcher
) -> None:
    """Only what is new, or has new facts or settings, is read."""
    rules = digest(_RULES, settings.filter, settings.paths)
    keys = {pull.merge: hashlib.sha256((rules + pull.model_dump_json()).encode()).hexdigest()[:16] for pull in found}
    stored = outlines(db, clone, found)
    due = [pull for pull in found if _is_due(stored.get(pull.merge), keys[pull.merge])]
    if not due:
        return
    watcher.begin("Filtering", len(due))
    with screening(due, supply, clone.tip, settings) as batches:
        for batch in batches:
            count = len(batch)
            with db.writing() as session:
                known = bulk.outlines(session, clone.key, [it.pull.merge for it in batch])
                ids = _ids(session, clone, [it.pull for it in batch], known)
                batch = [it for it in batch if it.pull.merge in ids]
                if "duplicate" not in settings.filter.off:
                    _drop_twins(session, clone, batch, ids)
                rows = [_row(it, ids[it.pull.merge], clone, known.get(it.pull.merge), keys) for it in batch]
                bulk.upsert(session, Pull, rows)
            watcher.advance(count)


def outlines(db: Database, clone: Clone, found: Sequence[PullRequest]) -> dict[str, Outline]:
    with db.reading() as session:
        return bulk.outlines(session, clone.key, [pull.merge for pull in found])


def _is_due(row: Outline | None, key: str) -> bool:
    return row is None or (row.revision is None and (row.filter_key != key or row.reason == "unreachable"))


def _ids(session: Session, clone: Clone, pulls: Sequence[PullRequest], known: Mapping[str, Outline]) -> dict[str, str]:
    """By merge commit. One that has a revision by now is in people's hands, and is left out."""
    name = clone.name
    ids = {merge: row.id for merge, row in known.items() if row.revision is None}
    waiting = [pull for pull in pulls if pull.merge not in known]
    for attempt in range(3):
        wishes = {}
        for pull in waiting:
            stem = name if pull.number is None else f"{name}-{pull.number}"
            ending = digest(clone.key, pull.merge)[:12] if attempt == 2 else pull.merge[:7]
            wishes[pull.merge] = f"{stem}-{ending}" if attempt or pull.number is None else stem
        taken = {*ids.values(), *session.exec(select(Pull.id).where(col(Pull.id).in_(wishes.values())))}
        for merge, wish in wishes.items():
            if wish not in taken:
                ids[merge] = wish
                taken.add(wish)
        if not (waiting := [pull for pull in waiting if pull.merge not in ids]):
            break
    return ids


def _drop_twins(session: Session, clone: Clone, batch: Sequence[Screened], ids: Mapping[str, str]) -> None:
    """Of those that make one change to the source, a proven one stands for all, or else the earliest."""
    query = select(Pull.fingerprint, Pull.id, Pull.merged_at, Pull.revision).where(
        col(Pull.fingerprint).in_([it.fingerprint for it in batch if it.fingerprint]),
        col(Pull.repository).concat("") == clone.key,  # not by the index of repositories, which would read them all
        col(Pull.reason).is_distinct_from("duplicate"),
    )
    own = set(ids.values())
    first: dict[str | None, tuple[str, datetime, int | None]] = {}
    for fingerprint, name, merged_at, revision in session.exec(query.order_by(col(Pull.merged_at).desc())):
        if name not in own and (revision or not first.get(fingerprint, ("", None, None))[2]):
            first[fingerprint] = name, merged_at, revision
    for it in batch:
        twin = first.get(it.fingerprint)
        if twin and (twin[2] or twin[1] <= it.pull.merged_at):
            it.drop = Drop(reason="duplicate", detail=f"It makes the same change to the source as {twin[0]}.")
        elif it.fingerprint:
            first[it.fingerprint] = ids[it.pull.merge], it.pull.merged_at, None


def _row(it: Screened, name: str, clone: Clone, old: Outline | None, keys: Mapping[str, str]) -> dict[str, object]:
    outcome: tuple[str, str | None, str, str] = (Status.SELECTED, None, "", "")
    if it.drop:
        outcome = (Status.DROPPED, it.drop.reason, it.drop.detail, "")
    elif old and old.build_key:
        outcome = (old.status, old.reason, old.detail, old.build_key)
    return {
        "id": name,
        "repository": clone.key,
        "merge": it.pull.merge,
        "number": it.pull.number,
        "merged_at": it.pull.merged_at,
        "facts": it.pull,
        **dict(zip(("status", "reason", "detail", "build_key"), outcome, strict=True)),
        "source_files": list(it.source),
        "test_files": list(it.tests),
        "lines": it.lines,
        **vars(it.traits or Traits()),
        "flags": it.flags,
        "fingerprint": it.fingerprint,
        "filter_key": keys[it.pull.merge],
    }
