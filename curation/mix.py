"""The mix of a repository's human work, beside the mix of some of its pull requests."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import case
from sqlmodel import Session, col, func, select

from ..db.tables import Pull, Status

TRAITS = ("language", "area", "kind", "complexity")


@dataclass(frozen=True)
class Share:
    """One value of one trait, as `kind` is `fix`. Shares are from 0 to 1."""

    trait: str
    value: str
    work: int
    """How many human pull requests have it."""
    work_share: float
    chosen: int
    """How many of those have one of the statuses asked for. With none, this kind of work has no task."""
    chosen_share: float


def mix(
    session: Session,
    statuses: Sequence[Status],
    repository: str | None = None,
    between: tuple[datetime, datetime] | None = None,
) -> list[Share]:
    """In the order of `TRAITS`, commonest value first. `repository` is a key; by default all count."""
    picked = func.sum(case((col(Pull.status).in_(statuses), 1), else_=0))
    shares = []
    for trait in TRAITS:
        column = col(getattr(Pull, trait))
        query = select(column, func.count(), picked).where(column != "").group_by(column)
        if repository:
            query = query.where(Pull.repository == repository)
        if between:
            query = query.where(col(Pull.merged_at).between(*between))
        rows = session.exec(query.order_by(func.count().desc(), column)).all()
        all_work, all_chosen = sum(row[1] for row in rows), sum(row[2] for row in rows)
        shares += [
            Share(trait, value, work, work / all_work, chosen, chosen / (all_chosen or 1))
            for value, work, chosen in rows
        ]
    return shares
