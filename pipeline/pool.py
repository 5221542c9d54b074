"""Runs steps side by side. They spend their time in child processes, so threads suffice."""

import os
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from . import process
from .errors import Problem, StepError

Item = TypeVar("Item")
Result = TypeVar("Result")


_worker = threading.local()


@dataclass
class _Held:
    """What a worker keeps open between two steps."""

    key: object = None
    value: Any = None
    stack: ExitStack = field(default_factory=ExitStack)


@contextmanager
def reused(key: object, make: Callable[[], AbstractContextManager[Result]]) -> Iterator[Result]:
    """What `make` opens. Unless the block raises, a worker of `side_by_side` keeps it for its next use of `key`."""
    held: _Held | None = getattr(_worker, "held", None)
    with ExitStack() as stack:
        if held and held.key == key:
            stack.enter_context(held.stack.pop_all())
            value, held.key = held.value, None
        else:
            value = stack.enter_context(make())
        yield value
        if held:
            with held.stack.pop_all():
                held.key, held.value, held.stack = key, value, stack.pop_all()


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

    def begin() -> None:
        held = _worker.held = _Held()
        holdings.callback(lambda: held.stack.close())

    with ExitStack() as holdings, ThreadPoolExecutor(jobs, initializer=begin) as pool:
        try:
            yield results()
            wait(running)
            holdings.close()  # a sandbox is killed when the thread that started it ends
        except BaseException:
            with process.stopping():
                pool.shutdown(cancel_futures=True)
            raise
