"""Reading and writing many rows at once, without an object for each."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.dialects.sqlite import insert
from sqlmodel import Session, SQLModel, col

from .tables import Pull


class Outline(NamedTuple):
    """The small columns of a `Pull`."""

    id: str
    merge: str
    status: str
    reason: str | None
    detail: str
    language: str
    area: str
    kind: str
    complexity: str
    filter_key: str
    build_key: str
    revision: int | None


def outlines(session: Session, repository: str, merges: Sequence[str]) -> dict[str, Outline]:
    """Those that are stored, by merge commit."""
    query = select(*(getattr(Pull, name) for name in Outline._fields)).where(col(Pull.repository) == repository)
    queries = (query.where(col(Pull.merge).in_(some)) for some in _in_parts(merges))
    return {row[1]: Outline._make(row) for it in queries for row in session.connection().execute(it).all()}


def _in_parts(names: Sequence[str]) -> Iterator[Sequence[str]]:
    return (names[at : at + 1000] for at in range(0, len(names), 1000))


def upsert(session: Session, model: type[SQLModel], rows: Sequence[Mapping[str, object]]) -> None:
    """Insert the rows, or set the given columns of those that are there."""
    if rows:
        table = SQLModel.metadata.tables[str(model.__tablename__)]
        keys, statement = table.primary_key.columns.keys(), insert(table)
        changes = {name: statement.excluded[name] for name in rows[0] if name not in keys}
        session.connection().execute(statement.on_conflict_do_update(keys, set_=changes), rows)


def pulls(session: Session, ids: Sequence[str]) -> list[Pull]:
    """In the order given."""
    queries = (select(Pull).where(col(Pull.id).in_(some)) for some in _in_parts(ids))
    found = {pull.id: pull for query in queries for pull in session.scalars(query)}
    return [found[name] for name in ids]
