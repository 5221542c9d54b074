"""Runs steps side by side. They spend their time in child processes, so threads suffice."""

import os
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

from . import process
from .errors import Problem, StepError

Item = TypeVar("Item")
Result = TypeVar("Result")


def default_jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, 8)


def as_step_error(error: Exception) -> StepError:
    if isinstance(error, Problem):
        return error if isinstance(error, StepError) else StepError(str(error))
    if isinstance(error, OSError):
        return StepError(f"The system refused: {error.strerror or error}.", str(error))
    log = "".join(traceback.format_exception(error))
    return StepError(f"mine-prs failed with {type(error).__name__}. Please report this.", log)


def guarded(step: Callable[[Item], Result], item: Item) -> Result | StepError:
    try:
        return step(item)
    except Exception as error:
        return as_step_error(error)


@contextmanager
def side_by_side(
    step: Callable[[Item], Result], items: Iterable[Item], jobs: int, room: Callable[[], int] | None = None
) -> Iterator[Iterator[tuple[Item, Result | StepError]]]:
    """Results as they come. One item's failure is its result; leaving the block early ends every child.

    `room()` is how many more items are worth having under way, asked again after each result.
    """
    running: dict[Future[Result | StepError], Item] = {}

    def results() -> Iterator[tuple[Item, Result | StepError]]:
        waiting = iter(items)
        while True:
            for _, item in zip(range(min(jobs, room() if room else jobs) - len(running)), waiting, strict=False):
                running[pool.submit(guarded, step, item)] = item
            if not running:
                return
            for done in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(done), done.result()

    with ThreadPoolExecutor(jobs) as pool:
        try:
            yield results()
        except BaseException:
            with process.stopping():
                pool.shutdown(cancel_futures=True)
            raise
