"""Counts of pull requests that SQLite keeps current, so that the funnel and the mix cost the same at any size."""

from collections import Counter

from sqlalchemy import Connection
from sqlmodel import Session, func, select

from .tables import Tally

_FACETS = ("reason", "language", "area", "kind", "complexity")


def _add(row: str, step: int) -> str:
    values = ", ".join(
        f"('{facet}', coalesce({row}.{facet}, ''), {row}.status, {row}.repository, {step})" for facet in _FACETS
    )
    return (
        f"INSERT INTO tally (facet, value, status, repository, pulls) VALUES {values} "
        "ON CONFLICT (facet, value, status, repository) DO UPDATE SET pulls = pulls + excluded.pulls;"
    )


def install(connection: Connection) -> None:
    watched = ", ".join(("status", "repository", *_FACETS))
    for name, event, body in (
        ("insert", "INSERT", _add("new", 1)),
        ("update", f"UPDATE OF {watched}", _add("old", -1) + _add("new", 1)),
        ("delete", "DELETE", _add("old", -1)),
    ):
        connection.exec_driver_sql(f"CREATE TRIGGER tally_{name} AFTER {event} ON pull BEGIN {body} END")


def counts(session: Session, facet: str, repository: str | None = None) -> Counter[tuple[str, str]]:
    """How many pull requests have each (value, status). Having no value counts as the empty one."""
    query = select(Tally.value, Tally.status, func.sum(Tally.pulls)).where(Tally.facet == facet, Tally.pulls > 0)
    if repository:
        query = query.where(Tally.repository == repository)
    rows = session.exec(query.group_by(Tally.value, Tally.status))
    return Counter({(value, status): pulls for value, status, pulls in rows})
