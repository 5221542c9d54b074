"""Looks up attempts."""

from collections.abc import Iterable

from sqlalchemy.orm import defer
from sqlmodel import Session, col, select

from ..db.tables import Attempt

SCRIPTED = ("scripted:large", "scripted:small")
"""The demo's agents."""
SCRIPTED_NOTE = "These agents are scripted, and their prices made up: no model was called, and nothing was spent."


def stored_attempts(session: Session, number: int | None, agent: str | None, task: str | None) -> Iterable[Attempt]:
    """Oldest first. Traces and patches are large, and are read only when they are used."""
    filters = ((Attempt.id, number), (Attempt.agent, agent), (Attempt.pull_id, task))
    query = select(Attempt).where(*(col(column) == value for column, value in filters if value))
    large = (defer(getattr(Attempt, name)) for name in ("trace", "patch"))
    return session.exec(query.options(*large).order_by(col(Attempt.id)))
