"""Finds a test that hangs from its JVM's stacks, since build tools don't say which test is running."""

import re
import secrets
import time
from collections.abc import Iterator
from itertools import pairwise

from ...process import LimitReached
from ..compiled import Tools, content

_LOOKS = 3
"""In the time that a test is given."""
# jcmd's signal ends a JVM that has only just started, so one is asked only when it was there the last time too.
_SCRIPT = """
while sleep {seconds:g} 4>&-; do
  now=$(jvms)
  for pid in $now; do
    case " $seen " in *" $pid "*) jcmd "$pid" Thread.print 4>&- ;; esac
  done >"$HOME/{file}.new" 2>/dev/null
  mv "$HOME/{file}.new" "$HOME/{file}"
  seen=$(echo $now)
  echo >&4
done 3<&- &
watchdog=$!
{server}
kill $watchdog
"""
_FRAMEWORK = re.compile(
    r"(org\.(junit|testng|scalatest|scalacheck|specs2|spockframework)|junit|munit|utest|io\.kotest|net\.jqwik)\."
)
_PLUMBING = re.compile(
    r"(java|jdk|sun|scala|kotlinx?|groovy|sbt|com\.(novocode|github\.sbt)"
    r"|org\.(gradle|codehaus\.groovy|apache\.maven|mockito|springframework\.test))\.|.*\$\$Lambda"
)
# Set-up code is met again while one test follows another. A test that its own time-out ended may leave its thread.
_SAYS_NOTHING = re.compile(
    r"Run(Befores|Afters)\.invokeMethod|\.\w*([Bb]efore|[Aa]fter)Each\w*\(|invokeConfigurationMethod|\.(setUp|tearDown)\("
    r"|FailOnTimeout|AssertTimeout|SeparateThreadTimeout"
)


class Hang(LimitReached):
    """One test has run for `tests.test_timeout`."""


def running_tests(dumps: str) -> Iterator[tuple[str, ...]]:
    """For each thread that is inside a test, the project's methods that a framework has called, outermost first."""
    for thread in dumps.split("\n\n"):
        methods = re.findall(r"(?m)^\tat ([^(\s]+)", thread)
        stack = [it for it in reversed(methods) if not _PLUMBING.match(it)]
        called = tuple(
            inner for outer, inner in pairwise(stack) if _FRAMEWORK.match(outer) and not _FRAMEWORK.match(inner)
        )
        if called and not _SAYS_NOTHING.search(thread):
            yield called


class Watchdog:
    def __init__(self, tools: Tools) -> None:
        self._patience = tools.limits.test_timeout
        self._file = tools.site.scratch / "home" / f".stacks-{secrets.token_hex(4)}"
        self._since: dict[tuple[str, ...], float] = {}

    def around(self, server: str) -> str:
        """A `Console`'s script that also writes the stacks, now and then."""
        return _SCRIPT.format(seconds=max(1, self._patience / _LOOKS), file=self._file.name, server=server)

    def forget(self) -> None:
        self._since = {}

    def look(self) -> None:
        dumps, now = content(self._file).decode(errors="replace"), time.monotonic()
        self._since = {test: self._since.get(test, now) for test in running_tests(dumps)}
        for test, since in self._since.items():
            if now - since >= self._patience:
                raise Hang(f"A test made no progress for {self._patience:g} s (`tests.test_timeout`), in {test[-1]}.")
