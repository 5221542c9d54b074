"""Messages, in order, between a command and one of its steps on a worker.

They pass through queues of the scheduler, so the two need no way to each other, and the cluster's TLS covers them.
"""

import pickle
import queue
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from .errors import StepError

CHUNK_BYTES = 1 << 20
SILENCE_SECONDS = 60
_BEAT_SECONDS = 5
_MOST_WAITING = 8
"""Batches in each queue. A quick sender then waits for a slow reader, and nobody's memory fills."""


class LineEnded(StepError):
    def __init__(self, cause: str = "The cluster lost a step. Check its workers, then run again.", log: str = ""):
        super().__init__(cause, log)


class Line:
    """One end. Any thread may send, and one receives."""

    def __init__(self, inbox: Any, outbox: Any) -> None:
        self._inbox, self._outbox = inbox, outbox
        self._heard: queue.Queue[bytes | None] = queue.Queue(_MOST_WAITING)
        self._unsent: list[bytes | None] = []
        self._changed = threading.Condition()
        self._open = True
        self._answered = False
        self._writer = threading.Thread(target=self._write, daemon=True)

    def send(self, message: object) -> None:
        """What is sent on a line that has ended is dropped: `receive` tells of the end."""
        data = pickle.dumps(message)
        with self._changed:
            self._changed.wait_for(lambda: not self._open or sum(map(len, filter(None, self._unsent))) < CHUNK_BYTES)
            if self._open:
                self._unsent.append(data)
                self._changed.notify_all()

    def receive(self) -> object:
        """The next message, or None if a second passes with none."""
        was_open = self._open  # read first: the last messages may come between the wait and the end
        try:
            data = self._heard.get(timeout=1 if was_open else 0)
        except queue.Empty:
            if was_open:
                return None
            data = None
        if data is None:
            raise LineEnded
        return pickle.loads(data)

    def _end(self) -> None:
        with self._changed:
            self._open = False
            self._changed.notify_all()

    def _read(self) -> None:
        with suppress(Exception):  # however Dask fails, the line is over
            batch: Sequence[bytes | None] = ()
            while self._open and None not in batch:
                # A step may wait for a free worker for any time.
                batch = self._inbox.get(timeout=SILENCE_SECONDS if self._answered else None)
                self._answered = True
                for data in batch:
                    self._heard.put(data, timeout=10 * SILENCE_SECONDS)
        self._end()

    def _write(self) -> None:
        with suppress(Exception):
            batch: list[bytes | None] = []
            while self._open and None not in batch:
                with self._changed:
                    self._changed.wait_for(lambda: self._unsent or not self._open, _BEAT_SECONDS)
                    batch, self._unsent = self._unsent, []
                    self._changed.notify_all()
                if batch or self._answered:  # an empty batch says that this end is alive
                    self._outbox.put(batch, timeout=SILENCE_SECONDS)
        self._end()

    @contextmanager
    def _held(self, *, answered: bool) -> Iterator["Line"]:
        self._answered = answered
        threading.Thread(target=self._read, daemon=True).start()
        self._writer.start()
        try:
            yield self
        finally:
            self._end()

    def _hang_up(self) -> None:
        """Once all that was sent has left."""
        with self._changed:
            self._unsent.append(None)
            self._changed.notify_all()
        self._writer.join()


@contextmanager
def _queues(client: Any, name: str) -> Iterator[list[Any]]:
    from distributed import Queue

    made = [Queue(f"{name}-{it}", client, _MOST_WAITING) for it in ("ticket", "up", "down")]  # type: ignore[no-untyped-call]
    try:
        yield made
    finally:
        for each in made:
            each.close()  # type: ignore[no-untyped-call]


@contextmanager
def offer(client: Any, name: str) -> Iterator[Line]:
    """The command's end. When the block ends, it wants to hear no more."""
    with _queues(client, name) as (ticket, up, down):
        ticket.put(True)
        try:
            with Line(up, down)._held(answered=False) as line:
                yield line
        finally:
            with suppress(Exception):  # the scheduler may be gone
                for each in (ticket, up, down):
                    each.get(batch=True)
                for each in (up, down):  # wakes whoever waits there
                    each.put([None], timeout=SILENCE_SECONDS)


@contextmanager
def pick_up(client: Any, name: str) -> Iterator[Line]:
    """The step's end. Only one run of a step gets it, though Dask starts a dead worker's steps again by itself."""
    with _queues(client, name) as (ticket, up, down):
        if not ticket.get(batch=True):
            raise LineEnded
        with Line(down, up)._held(answered=True) as line:
            try:
                yield line
            finally:
                line._hang_up()
