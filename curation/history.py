"""Who changed what in a candidate, and the refusal of work that rests on an older state of it."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlmodel import Session, col, select

from ..db import queries
from ..db.tables import Decision, Pull, Revision
from ..pipeline.errors import Problem
from .home import Home


@dataclass(frozen=True)
class Event:
    at: datetime
    who: str
    what: str
    revision: int
    is_edit: bool = False

    def __str__(self) -> str:
        return f"{self.at:%Y-%m-%d %H:%M}  {self.who} {self.what}"


class Stale(Problem):
    """Someone else was quicker. `diff` is what they changed."""

    def __init__(self, headline: str, events: Sequence[Event], diff: str = "") -> None:
        super().__init__("\n".join([headline, *(f"  {event}" for event in events), diff]).rstrip())
        self.headline, self.events, self.diff = headline, events, diff


def revisions(session: Session, pull_id: str) -> Sequence[Revision]:
    return session.exec(select(Revision).where(Revision.pull_id == pull_id).order_by(col(Revision.number))).all()


def events(session: Session, pull_id: str) -> list[Event]:
    """Oldest first."""
    stored = revisions(session, pull_id)
    found = [
        Event(it.created_at, it.author or "mine-prs", _deed(it, stored[:at]), it.number, is_edit=True)
        for at, it in enumerate(stored)
    ]
    for decision in queries.decisions(session, pull_id):
        found += decided(decision)
    return sorted(found, key=lambda event: (event.revision, event.at))


def decided(it: Decision) -> list[Event]:
    why = "".join(f": {words}" for words in (it.reason, it.note) if words)
    made = Event(it.created_at, it.reviewer, f"{it.verdict} revision {it.revision}{why}", it.revision)
    return [made, Event(it.undone_at, it.reviewer, "took that back", it.revision)] if it.undone_at else [made]


def _deed(new: Revision, earlier: Sequence[Revision]) -> str:
    if not earlier:
        return f"built revision {new.number}"
    if same := next((old for old in earlier if old.digest == new.digest), None):
        return f"restored revision {same.number} as revision {new.number}"
    parts = ["prompt"] * (new.prompt != earlier[-1].prompt) + ["tests"] * (new.task != earlier[-1].task)
    return f"changed the {' and the '.join(parts)} in revision {new.number}"


def difference(home: Home, pull: Pull, old: Revision, new: Revision) -> str:
    """A unified diff of the prompt and of the test files."""
    lines = difflib.unified_diff(old.prompt.splitlines(), new.prompt.splitlines(), "a/prompt", "b/prompt", lineterm="")
    diff = "".join(f"{line}\n" for line in lines)
    if old.task.tests != new.task.tests:
        vault = home.vault(pull.repository, pull.merge)
        diff += vault.diff(*(vault.apply(it.task.base, it.task.tests) for it in (old, new)))
    return diff


def check_fresh(home: Home, session: Session, pull: Pull, revision: Revision, seen: int | None) -> None:
    if seen is None or seen == revision.number:
        return
    old = session.get(Revision, (pull.id, seen)) if 0 < seen < revision.number else None
    raise Stale(
        f"{pull.id} is now at revision {revision.number}, not {seen}. Look at what changed, then try again.",
        [event for event in events(session, pull.id) if event.revision > seen],
        difference(home, pull, old, revision) if old else "",
    )
