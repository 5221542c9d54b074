"""A build script can do anything to a test run, so a trial uses the task's own, plus the dependencies a patch adds."""

import difflib
import re
from collections.abc import Callable

LOADS_ITSELF = re.compile(
    r"(^|/)(junit-platform\.properties|META-INF/services/org\.(junit|testng|apache\.maven)\.[^/]*)$"
    r"|(^|/)src/\w+/(java|kotlin|scala[^/]*|groovy|resources)/(org/(junit|testng|scalatest|opentest4j)|junit|munit)/"
    r"|\.class$|(^|/)target/((test-)?classes|streams|config-classes|scala-[\d.]+|maven-status)/"
)
"""What a test runner picks up by itself, or would take for its own classes or for the build's output."""


def with_additions(
    trusted: bytes | None,
    patched: bytes | None,
    declaration: re.Pattern[str],
    frame: re.Pattern[str],
    fit: Callable[[str], str] = str,
) -> bytes | None:
    """`trusted`, with each `declaration` line that the patch adds. `frame` lines may open and close blocks of them."""
    ours, theirs = ((text or b"").decode("latin-1").splitlines(keepends=True) for text in (trusted, patched))
    lines: list[str] = []
    for tag, start, end, new_start, new_end in difflib.SequenceMatcher(None, ours, theirs, False).get_opcodes():
        new = [line.rstrip() for line in theirs[new_start:new_end] if tag != "equal" and line.strip()]
        new = [line for line in new if not line.lstrip().startswith("//")]
        declared = [line for line in new if declaration.fullmatch(line.strip())]
        others = [line for line in new if line not in declared]
        if declared and _balanced(others) and all(frame.fullmatch(line.strip()) for line in others):
            added = new
        else:
            added = [] if any(map(frame.fullmatch, map(str.strip, others))) or "{" in "".join(others) else declared
        if added and lines and not lines[-1].endswith("\n"):
            lines.append("\n")
        lines += [fit(line) + "\n" for line in added] + ours[start:end]
    return "".join(lines).encode("latin-1") if lines else trusted


def _balanced(lines: list[str]) -> bool:
    depth = 0
    for mark in re.findall(r"[({})]", "".join(lines)):
        if (depth := depth + (1 if mark in "({" else -1)) < 0:
            return False
    return not depth
