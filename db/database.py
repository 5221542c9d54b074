"""Opens the SQLite file, checks its format, and hands out transactions."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from sqlalchemy import URL, Connection, event
from sqlalchemy.exc import DatabaseError, IntegrityError
from sqlmodel import Session, SQLModel, create_engine

from ..pipeline import folders
from ..pipeline.errors import Problem
from ..pipeline.records import encodable
from . import tally

MIGRATIONS: tuple[Callable[[Connection], None], ...] = ()
"""The first takes format 1 to 2, and so on."""

FORMAT = 1 + len(MIGRATIONS)
_OPTIONS: dict[str, Any] = {"timeout": 60, "check_same_thread": False}


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._jotting = threading.Lock()
        url = URL.create("sqlite", database=str(path))
        self._engine = create_engine(url, connect_args=_OPTIONS, max_overflow=-1)
        event.listen(self._engine, "connect", _configure)
        event.listen(self._engine, "before_cursor_execute", _escape, retval=True, named=True)
        with self.reading() as session:
            current = self._format(session) == FORMAT
        if not current:
            self._upgrade()

    def _format(self, session: Session) -> int:
        found = int(session.connection().exec_driver_sql("PRAGMA user_version").scalar_one())
        if found > FORMAT:
            raise Problem(f"{self.path} has format {found}, and this mine-prs reads up to {FORMAT}. Upgrade mine-prs.")
        return found

    def _upgrade(self) -> None:
        # A change of journal mode does not wait for other connections, as a transaction would.
        with folders.locked(self.path):
            with self._transaction("PRAGMA journal_mode = WAL"):
                pass
            with self.writing() as session:
                if found := self._format(session):
                    for migrate in MIGRATIONS[found - 1 :]:
                        migrate(session.connection())
                else:
                    SQLModel.metadata.create_all(session.connection())
                    tally.install(session.connection())
                session.connection().exec_driver_sql(f"PRAGMA user_version = {FORMAT}")

    @contextmanager
    def reading(self) -> Iterator[Session]:
        with self._transaction("BEGIN") as session:
            yield session

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """Takes the write lock first, so what is read inside is still true at the commit."""
        with self._transaction("BEGIN IMMEDIATE") as session:
            yield session
            session.commit()

    @contextmanager
    def jotting(self) -> Iterator[sqlite3.Connection]:
        """As `writing`, with no objects and no wait for the disk. It outlives `kill -9`, if not a power cut."""
        try:
            with self._jotting, self._plain as connection:
                connection.execute("BEGIN IMMEDIATE")
                yield connection
        except sqlite3.DatabaseError as error:
            raise self._unusable(error) from error

    @cached_property
    def _plain(self) -> sqlite3.Connection:
        _configure(connection := sqlite3.connect(self.path, **_OPTIONS), None)
        connection.execute("PRAGMA synchronous = NORMAL")
        return cast(sqlite3.Connection, connection)

    def _unusable(self, cause: object) -> Problem:
        advice = "Check the disk's free space and the file's permissions, or name another home with --home."
        return Problem(f"The database {self.path} can't be used: {cause}. {advice}")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Session]:
        try:
            with Session(self._engine, expire_on_commit=False) as session:
                session.connection().exec_driver_sql(begin)
                yield session
        except IntegrityError:
            raise
        except DatabaseError as error:
            raise self._unusable(error.orig) from error


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # we say BEGIN ourselves
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA cache_size = -32000")  # in KiB: the indexes of a large repository


def _escape(statement: str, parameters: object, **_: object) -> tuple[str, object]:
    """SQLite takes only UTF-8, while a file's name, a test's message or an argument may hold any bytes."""

    def escaped(value: object) -> object:
        if isinstance(value, list | tuple):
            return type(value)([it if type(it) is str and it.isascii() else escaped(it) for it in value])
        return encodable(value) if isinstance(value, str) and not value.isascii() else value

    return statement, escaped(parameters)
