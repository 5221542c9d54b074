"""An attempt's rows, kept current request by request, so that no crash hides what was paid for."""

import time
from collections.abc import Mapping

from ..curation.watcher import Watcher
from ..db.database import Database
from ..db.tables import Attempt, Request
from ..pipeline import process
from ..pipeline.errors import Problem
from .usage import COUNTS, Metered

_MOST_WAIT_SECONDS = 3600
_COLUMNS = [name for name in Request.model_fields if name in Metered.model_fields]
_PUT = f"INSERT OR REPLACE INTO request (id, attempt_id, {', '.join(_COLUMNS)}) VALUES (?, ?{', ?' * len(_COLUMNS)})"
_ADD_UP = (
    f"UPDATE attempt SET (requests, cost_usd, {', '.join(COUNTS)}) = (SELECT count(*), "
    f"CASE count(cost_usd) WHEN count(*) THEN total(cost_usd) END, {', '.join(f'sum({it})' for it in COUNTS)} "
    "FROM request WHERE attempt_id = attempt.id) WHERE id = ?"
)
_OUTCOME = ("verdict", "grade", "patch", "trace", "flags", "seconds", "ending")


class Ledger:
    def __init__(self, db: Database, row: Attempt) -> None:
        self._db, self._row = db, row
        self._ids: dict[int, int | None] = {}
        self._late: dict[int, Metered] = {}

    def enter(self, number: int, it: Metered) -> None:
        """If a request's first entry can't be stored, it is not sent. Its second is kept for the next try."""
        if number in self._ids:
            self._late[number] = it
        self._put(self._late | {number: it})

    def _put(self, entries: Mapping[int, Metered]) -> None:
        ids = {}
        with self._db.jotting() as connection:
            for number, it in entries.items():
                values = (self._ids.get(number), self._row.id, *(getattr(it, name) for name in _COLUMNS))
                ids[number] = connection.execute(_PUT, values).lastrowid
            connection.execute(_ADD_UP, (self._row.id,))
        self._ids |= ids
        self._late = {}

    def store(self) -> None:
        """Store the row's outcome, and give it its number and totals. A copy is stored: a failure would blank it."""
        if self._late:
            self._put(self._late)
        with self._db.writing() as session:
            stored = session.get_one(Attempt, self._row.id) if self._row.id else session.merge(self._row)
            stored.sqlmodel_update({name: getattr(self._row, name) for name in _OUTCOME})
        self._row.sqlmodel_update({name: getattr(stored, name) for name in ("id", "requests", "cost_usd", *COUNTS)})

    def store_patiently(self, watcher: Watcher) -> None:
        """A finished attempt exists nowhere else, so it waits for room on a full disk."""
        deadline = None
        while True:
            try:
                return self.store()
            except Problem as problem:
                if not self._row.ending or (deadline and time.monotonic() > deadline):
                    raise
                if not deadline:
                    deadline = time.monotonic() + _MOST_WAIT_SECONDS
                    watcher.say(f"{problem}\nAttempt {self._row.id} is paid for, and waits up to an hour to be stored.")
            process.raise_if_stopping()
            time.sleep(1)
