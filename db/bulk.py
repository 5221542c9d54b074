"""Reading and writing many rows at once, without an object for each."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.sql.schema import ScalarElementColumnDefault
from sqlmodel import Session, SQLModel, col

from .tables import Pull

_MOST_PARAMETERS = 32000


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
    """Insert the rows, or set the given columns of those that are there.

    Many rows go in one statement, during which other threads have the interpreter to themselves.
    """
    if not rows:
        return
    connection, table = session.connection(), SQLModel.metadata.tables[str(model.__tablename__)]
    dialect, keys = connection.dialect, table.primary_key.columns.keys()
    defaults = {it.name: it.default.arg for it in table.columns if isinstance(it.default, ScalarElementColumnDefault)}
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    changes = ", ".join(f'"{name}" = excluded."{name}"' for name in columns if name not in keys)
    columns |= {name: [value] * len(rows) for name, value in defaults.items() if name not in columns}
    for name, values in columns.items():
        if stored := table.columns[name].type.dialect_impl(dialect).bind_processor(dialect):
            values[:] = map(stored, values)
    names, one = '", "'.join(columns), f"({', '.join('?' * len(columns))})"
    whole, step = list(zip(*columns.values(), strict=True)), _MOST_PARAMETERS // len(columns)
    for some in (whole[at : at + step] for at in range(0, len(whole), step)):
        connection.exec_driver_sql(
            f'INSERT INTO {table.name} ("{names}") VALUES {", ".join([one] * len(some))} '
            f"ON CONFLICT ({', '.join(keys)}) DO UPDATE SET {changes}",
            tuple(chain.from_iterable(some)),
        )


def pulls(session: Session, ids: Sequence[str]) -> list[Pull]:
    """In the order given."""
    queries = (select(Pull).where(col(Pull.id).in_(some)) for some in _in_parts(ids))
    found = {pull.id: pull for query in queries for pull in session.scalars(query)}
    return [found[name] for name in ids]
