"""The command lines of the runners. None writes a snapshot, measures coverage or stops at a failure."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from .units import Unit

REPORTERS = Path(__file__).resolve().with_name("reporters")
# These start jest in a child, which would not inherit the reporter's descriptor.
WRAPPERS = {
    "react-scripts": ("react-scripts/scripts/test.js",),
    "craco": ("@craco/craco/dist/scripts/test.js", "@craco/craco/scripts/test.js"),
}
NOT_FOUND = ("Cannot find ", "Failed to resolve ", "Failed to load ", "Could not locate ")

# Several trials run at once, and a starved test misses its runner's own deadline.
_WORKERS = str(max(1, min(4, (os.cpu_count() or 1) // 4)))
VARIABLES = {
    f"VITEST_{name}": _WORKERS for name in ("MAX_WORKERS", "MAX_THREADS", "MIN_THREADS", "MAX_FORKS", "MIN_FORKS")
}
_VITEST = ("--run", "--passWithNoTests", "--coverage.enabled=false", f"--reporter={REPORTERS / 'vitest.mjs'}")
_JEST = ("--ci", "--watchAll=false", "--watchman=false", "--coverage=false", "--passWithNoTests")


def pattern(tests: Collection[str]) -> str:
    """Matches these tests, and few others of their files. Empty if it would be long."""
    titles = {re.sub(r" \[[^\]]*\]$", "", test).rpartition(" > ")[2] for test in tests}
    either = "|".join(re.sub(r"[^A-Za-z0-9 ]+", ".+", title, flags=re.ASCII) for title in sorted(titles))
    plain = all(title.isprintable() and len(re.findall(r"[^A-Za-z0-9 ]+", title)) < 8 for title in titles)
    return f"({either})" if plain and 0 < len(either) < 4000 else ""


def testing(unit: Unit, program: Sequence[str], files: Sequence[str], names: str) -> list[str]:
    chosen = [f"--testNamePattern={names}"] if names else []
    if unit.family == "node":
        return [*program, *unit.options, "--test", f"--test-reporter={REPORTERS / 'node.mjs'}", *files]
    if unit.family == "vitest":
        return [*program, "run", *unit.options, *_VITEST, "--bail=0", *chosen, *files]
    own = [f"--reporters={REPORTERS / 'jest.cjs'}", f"--maxWorkers={_WORKERS}", "--bail=0", "--forceExit"]
    return [*program, *unit.options, *_JEST, *own, *chosen, *(["--runTestsByPath", *files] if files else [])]


def relating(unit: Unit, program: Sequence[str], files: Sequence[str], answer: Path) -> list[str]:
    """Names the tests that import the files: vitest through the reporter, jest in the file `answer`."""
    if unit.family == "vitest":
        return ["env", "MINE_PRS_LIST=1", *program, "related", *unit.options, *_VITEST, *files]
    jest = [*program, *unit.options, *_JEST, "--listTests", "--findRelatedTests", *files]
    return ["/bin/sh", "-c", 'exec "$@" >"$0"', str(answer), *jest]
