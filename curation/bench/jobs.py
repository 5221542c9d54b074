"""Work that goes on behind the pages, and how far it has come."""

import itertools
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from ...pipeline import process
from ...pipeline.errors import StepError
from ...pipeline.pool import guarded
from ...pipeline.records import Grade
from ..watcher import Watcher

Kind = Literal["prove", "try", "build", "freeze"]

_KEPT = 200


@dataclass(frozen=True)
class Ending:
    good: bool
    words: str
    grade: Grade | None = None


@dataclass(eq=False)
class Job(Watcher):
    kind: Kind
    subject: str
    """A pull request's id, or a benchmark's name."""
    reviewer: str
    revision: int = 0
    patch: bytes = b""
    number: int = field(default_factory=itertools.count(1).__next__)
    stage: str = "Waiting its turn"
    done: int = 0
    total: int = 0
    lines: list[str] = field(default_factory=list)
    started: float = field(default_factory=time.monotonic)
    ending: Ending | None = None
    dismissed: bool = False

    @property
    def seconds(self) -> int:
        return int(time.monotonic() - self.started)

    def say(self, message: str) -> None:
        self.lines.append(message)

    def begin(self, stage: str, total: int) -> None:
        self.stage, self.done, self.total = stage, 0, total

    def advance(self, count: int = 1) -> None:
        self.done += count

    def outcome(self, pull_id: str, outcome: str, detail: str) -> None:
        self.lines.append(f"{pull_id}: {outcome}. {detail}")


class Jobs:
    def __init__(self, pool: ThreadPoolExecutor) -> None:
        self._pool = pool
        self._all: list[Job] = []

    def start(self, job: Job, work: Callable[[Job], Ending]) -> None:
        def run() -> None:
            result = guarded(work, job)
            job.ending = Ending(False, str(result)) if isinstance(result, StepError) else result

        self._all.append(job)
        for old in self._all[:-_KEPT]:
            if old.ending:
                self._all.remove(old)
        self._pool.submit(run)

    def newest_first(self, subject: str | None = None, kind: Kind | None = None) -> list[Job]:
        return [job for job in self._all[::-1] if subject in (None, job.subject) and kind in (None, job.kind)]

    def running(self, subject: str | None, *kinds: Kind) -> Job | None:
        return next((job for job in self.newest_first(subject) if job.kind in kinds and not job.ending), None)


@contextmanager
def working(at_once: int) -> Iterator[Jobs]:
    """Leaving the block ends every test process. What was saved stays, and is proven at the next start."""
    pool = ThreadPoolExecutor(at_once)
    try:
        yield Jobs(pool)
    finally:
        with process.stopping():
            pool.shutdown(cancel_futures=True)
