"""Asks GitHub for what changed since the last run, and keeps each page as it comes."""

from collections.abc import Sequence
from contextlib import closing

from sqlmodel import Session, col, select

from ..db.bulk import upsert
from ..db.database import Database
from ..db.tables import Fetched, Repository
from ..pipeline.sources.access import Access, access_to, is_github
from ..pipeline.sources.clone import Clone
from ..pipeline.sources.history import Window
from ..pipeline.sources.merged import Merged
from .watcher import Watcher

_MISSED = "rebase merges, descriptions, linked issues, labels and reviews are missed"


def told_by_github(
    db: Database, clone: Clone, window: Window, numbers: Sequence[int], watcher: Watcher
) -> list[Merged]:
    """What earlier runs fetched serves without a token too."""
    host = (clone.origin or "").partition("/")[0]
    access = access_to(host) if host and not clone.offline else None
    if access:
        _fetch(db, clone, access, window, numbers, watcher)
    with db.reading() as session:
        query = select(col(Fetched.facts)).where(Fetched.repository == clone.key, Fetched.merged_at >= window.since)
        told = list(session.exec(query.where(Fetched.merged_at < window.until) if window.until else query))
    if not access and not clone.offline and is_github(host):
        source = "git and earlier answers serve" if told else "git alone serves"
        watcher.say(f"No GITHUB_TOKEN, GH_TOKEN or `gh` login, so {source}: {'new ' if told else ''}{_MISSED}.")
    return told


def _fetch(
    db: Database, clone: Clone, access: Access, window: Window, numbers: Sequence[int], watcher: Watcher
) -> None:
    from ..pipeline.sources.github import GitHub

    with closing(GitHub(access, "/".join(clone.key.split("/")[-2:]), watcher.say)) as github:
        if numbers:
            page = [it for it in map(github.one, numbers) if it]
            with db.writing() as session:
                _keep(session, clone, page)
            return
        with db.reading() as session:
            known = session.get_one(Repository, clone.key).fetched
        watcher.say(f"Asking {access.api} for the pull requests of {clone.name}.")
        count = 0
        for page, spans in github.pages(window.since, known):
            with db.writing() as session:
                _keep(session, clone, page)
                session.get_one(Repository, clone.key).fetched = tuple(spans)
            if (count + len(page)) // 1000 > count // 1000:
                watcher.say(f"  {count + len(page):,} so far, back to {spans[0].oldest:%Y-%m-%d}")
            count += len(page)


def _keep(session: Session, clone: Clone, page: Sequence[Merged]) -> None:
    rows = [{"repository": clone.key, "number": it.number, "merged_at": it.merged_at, "facts": it} for it in page]
    upsert(session, Fetched, rows)
