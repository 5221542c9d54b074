"""One sandbox for all the runs of a trial, so that a build tool's warm JVM serves each of them."""

import math
from contextlib import ExitStack

from ..process import Child, LimitReached
from .compiled import Tools

SHELL = 'while read -r line <&3; do eval "$line" 3<&- 4>&-; echo $? >&4; done'
_LOG_BYTES = 1 << 20


class Console:
    def __init__(self, tools: Tools, stack: ExitStack, script: str = SHELL) -> None:
        """The shell script answers each line of descriptor 3 with an exit status on descriptor 4."""
        self._tools, self._stack, self._script = tools, stack, script
        self._child: Child | None = None

    def ask(self, line: str) -> tuple[int | None, str]:
        """The exit status, if the script lived to give one, and what was printed."""
        tools = self._tools
        if not self._child:
            command = tools.command(["/bin/sh", "-c", f"exec 3<&0 4>&1 </dev/null 1>&2; {self._script}"])
            self._child = self._stack.enter_context(tools.site.host.sandbox.start(command, talk=True))
        child, since = self._child, self._child.printed
        child.send(line)
        try:
            answer = next(child.lines(tools.limits.timeout, math.inf), b"")
        except LimitReached:
            self._stop()
            raise
        log = child.log_since(max(since, child.printed - _LOG_BYTES))
        if not answer.isdigit():
            self._stop()
            return None, log
        return int(answer), log

    def _stop(self) -> None:
        self._stack.close()
        self._child = None
