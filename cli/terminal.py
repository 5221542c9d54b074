"""Data goes to standard output, progress and messages to standard error. Text from a repository is never markup."""

import json
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

import click

from ..curation.watcher import Watcher

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
COLOURS = {
    **dict.fromkeys(("proven", "approved", "pass"), "green"),
    **dict.fromkeys(("error", "rejected", "fail", "tampered"), "red"),
    **dict.fromkeys(("pending", "selected"), "cyan"),
}


def plain(text: str) -> str:
    """The text with nothing that a terminal would obey."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def say(message: str = "") -> None:
    click.echo(plain(message), err=True)


def suggest(purpose: str, command: str) -> None:
    click.echo(f"{purpose + ':':<22} {click.style(plain(command), bold=True)}", err=True)


def coloured(word: str, width: int = 0) -> str:
    return click.style(word.ljust(width), fg=COLOURS.get(word, "yellow"))


def print_json(record: Mapping[str, object]) -> None:
    sys.stdout.write(json.dumps(record, default=str) + "\n")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@cache
def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Lines(Watcher):
    """For a log: a line for each event."""

    def say(self, message: str) -> None:
        say(message)

    def begin(self, stage: str, total: int) -> None:
        say(f"{stage}: {total:,}")

    def outcome(self, pull_id: str, outcome: str, detail: str) -> None:
        say(f"  {outcome:<9} {pull_id}  {detail}")


class _Bar(Watcher):
    """For a terminal: the same lines, above a bar with the time left."""

    def __init__(self, progress: "Progress") -> None:
        self._progress = progress
        self._task = progress.add_task("Working", total=None)

    def say(self, message: str) -> None:
        self._progress.console.print(plain(message))

    def begin(self, stage: str, total: int) -> None:
        self._progress.reset(self._task, description=stage, total=total)

    def advance(self, count: int = 1) -> None:
        self._progress.advance(self._task, count)

    def outcome(self, pull_id: str, outcome: str, detail: str) -> None:
        from rich.text import Text

        line = Text.assemble((f"  {outcome:<9} ", COLOURS.get(outcome, "yellow")), (pull_id, "bold"), "  ")
        line.append(plain(detail).partition("\n")[0])
        self._progress.console.print(line, no_wrap=True, overflow="ellipsis", soft_wrap=False)


@contextmanager
def watching() -> Iterator[Watcher]:
    if not sys.stderr.isatty():
        yield _Lines()
        return
    from rich import progress as rich

    columns = (rich.SpinnerColumn(), "{task.description}", rich.BarColumn(), rich.MofNCompleteColumn())
    left = (rich.TimeRemainingColumn(), "left")
    with rich.Progress(
        *columns, *left, console=console(stderr=True), transient=True, refresh_per_second=4, speed_estimate_period=3600
    ) as progress:
        yield _Bar(progress)
