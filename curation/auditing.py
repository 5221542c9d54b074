"""The reading checks, on a file of tasks in SWE-bench's format."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..pipeline.errors import Problem
from ..pipeline.records import Flag
from ..pipeline.vet.case import Case
from ..pipeline.vet.verdicts import audit
from .json_rows import rows

_TEXTS = ("problem_statement", "patch", "test_patch")
MOST_CHARS = 2_000_000
"""In one task's prompt and patches together."""


@dataclass(frozen=True)
class Audited:
    instance_id: str
    flags: list[Flag]


@dataclass(frozen=True)
class BadRow:
    place: str
    why: str


def _audited(row: object) -> Audited:
    if isinstance(row, Problem):
        raise row
    if not isinstance(row, dict):
        raise Problem("it is not a JSON object.")
    if missing := [name for name in ("instance_id", *_TEXTS) if not isinstance(row.get(name), str)]:
        raise Problem(f"it has no text under {', '.join(f'`{name}`' for name in missing)}.")
    prompt, solution, tests = (row[name].replace("\r\n", "\n") for name in _TEXTS)
    if len(prompt) + len(solution) + len(tests) > MOST_CHARS:
        raise Problem(f"it has over {MOST_CHARS:,} characters.")
    if junk := [
        name for name in _TEXTS[1:] if row[name].strip() and "@@ " not in row[name] and "diff " not in row[name]
    ]:
        raise Problem(f"its `{junk[0]}` is not a unified diff.")
    # Some data sets give the solver these beside the statement.
    more = (row.get(name) for name in ("requirements", "interface"))
    prompt += "".join(f"\n## Interface\n{text}" for text in more if isinstance(text, str) and text)
    return Audited(row["instance_id"], audit(Case.of(prompt, solution, tests)))


def audit_file(path: Path) -> Iterator[Audited | BadRow]:
    for place, row in rows(path):
        try:
            yield _audited(row)
        except Problem as problem:
            yield BadRow(place, str(problem))
