"""One sandbox for all the runs of a trial, so that a build tool's warm JVM serves each of them."""

import math
import secrets
from collections.abc import Callable
from contextlib import ExitStack

from ..process import Child, LimitReached
from .compiled import Tools

SHELL = 'while read -r line <&3; do eval "$line" 3<&- 4>&-; echo $? >&4; done'
_LOG_BYTES = 1 << 20
_ENDING_SECONDS = 10
# A server's CPU time is counted only if it ends before its sandbox does.
_FRAME = r"""
exec 3<&0 4>&1 </dev/null 1>&2
export MINE_PRS_CONSOLE={mark}
jvms() {{
  for file in $(grep -ls MINE_PRS_CONSOLE={mark} /proc/[0-9]*/environ); do
    if grep -qsx java "${{file%/*}}/comm"; then basename "${{file%/*}}"; fi
  done
}}
{script}
for pid in $(jvms); do kill -9 "$pid"; while [ -e "/proc/$pid" ]; do sleep 0.02; done; done
"""


class Console:
    def __init__(self, tools: Tools, stack: ExitStack, script: str = SHELL) -> None:
        """The shell script answers each line of descriptor 3 with an exit status on descriptor 4.

        It may write empty lines there meanwhile. Its function `jvms` lists the Java processes that it has started.
        """
        self._tools, self._script = tools, script
        self._stack = stack.enter_context(ExitStack())
        self._child: Child | None = None
        stack.callback(self._end)

    def ask(self, line: str, meanwhile: Callable[[], None] = lambda: None) -> tuple[int | None, str]:
        """The exit status, if the script lived to give one, and what was printed. An empty line calls `meanwhile`."""
        tools = self._tools
        if not self._child:
            script = _FRAME.format(mark=secrets.token_hex(8), script=self._script)
            started = tools.site.host.sandbox.start(tools.command(["/bin/sh", "-c", script]), talk=True)
            self._child = self._stack.enter_context(started)
        child, since, answer = self._child, self._child.printed, b""
        child.send(line)
        try:
            for answer in child.lines(tools.limits.timeout, math.inf):
                if answer:
                    break
                meanwhile()
        except LimitReached:
            self._stop()
            raise
        log = child.log_since(max(since, child.printed - _LOG_BYTES))
        if not answer.isdigit():
            self._stop()
            return None, log
        return int(answer), log

    def _end(self) -> None:
        if self._child:
            self._child.close_input()
            self._child.poll(_ENDING_SECONDS)

    def _stop(self) -> None:
        self._stack.close()
        self._child = None
