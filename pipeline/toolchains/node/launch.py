"""One process of a test runner, and what its reporter says."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from ...process import LimitReached
from ...sandbox import Command, Sandbox
from ..protocol import Report

WHOLE_FILE = "(the file as a whole)"
CHANNELS = ("/bin/sh", "-c", 'exec "$@" 3>&1 4<&0 1>&2 </dev/null', "sh")
"""Gives the reporter descriptor 3 to write to and 4 to read from."""


def file_of(test: str) -> str:
    return test.partition(" > ")[0]


@dataclass
class Launch:
    """One run of some files."""

    tree: str
    report: Report = field(default_factory=Report)
    planned: list[str] = field(default_factory=list)
    running: Counter[str] = field(default_factory=Counter)
    """A file can run once for each of the runner's projects."""
    seen: set[str] = field(default_factory=set)
    ended: bool = False
    waits: bool = False
    """The process stays, to run its files again."""
    limit: LimitReached | None = None

    def note(self, event: object) -> None:
        match event:
            case ["planned", list(files)]:
                self.planned = [self.relative(str(file)) for file in files]
            case ["started", str(file)]:
                self.seen.add(self.relative(file))
                self.running[self.relative(file)] += 1
            case ["finished", str(file)]:
                self.seen.add(self.relative(file))
                self.running[self.relative(file)] -= 1
            case ["test", str(file), str(name), "passed" | "failed" | "skipped" as outcome, str(message)]:
                self.report.add(f"{self.relative(file)} > {name}", outcome, message.replace(self.tree, ""))
            case ["unloadable", str(file), str(message)]:
                self.report.unloadable[self.relative(file)] = message.replace(self.tree, "")
            case ["ended", *rest]:
                self.ended, self.waits = True, rest == ["waiting"]

    def relative(self, file: str) -> str:
        return file.removeprefix(self.tree)

    @property
    def unfinished(self) -> list[str]:
        return list(+self.running)

    def blame(self, file: str) -> None:
        why = self.limit.cause if self.limit else "The test process ended in this file."
        self.report.unloadable[file] = why
        if self.limit:
            self.report.add(f"{file} > {WHOLE_FILE}", "failed", why)
            self.report.exhausted.add(f"{file} > {WHOLE_FILE}")


class Process:
    def __init__(self, sandbox: Sandbox, command: Command) -> None:
        self._stack = ExitStack()
        self._child = self._stack.enter_context(sandbox.start(command, talk=True))

    def again(self, files: Sequence[str] | None, pattern: str) -> None:
        """Ask one that waits for these of its files, or for all."""
        self._child.send(json.dumps({"files": files, "pattern": pattern}))

    def listen(self, launch: Launch, timeout: float, patience: float) -> None:
        try:
            for line in self._child.lines(timeout, patience):
                with suppress(ValueError, RecursionError):
                    launch.note(json.loads(line))
                if launch.ended:
                    break
        except LimitReached as limit:
            launch.limit = limit
        if not launch.limit and not launch.waits:
            with suppress(LimitReached):  # a server that a test left open keeps it alive
                self._child.wait(5)
        launch.report.log = (launch.report.log + self._child.log)[-20_000:]

    def close(self) -> None:
        self._stack.close()
