"""The reading checks, on a file of tasks in SWE-bench's format."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TextIO

from ..pipeline.errors import Problem
from ..pipeline.records import Flag
from ..pipeline.vet.case import Case
from ..pipeline.vet.verdicts import audit

_TEXTS = ("problem_statement", "patch", "test_patch")
MOST_CHARS = 20_000_000
"""In one task's prompt and patches together."""


@dataclass(frozen=True)
class Audited:
    instance_id: str
    flags: list[Flag]


@dataclass(frozen=True)
class BadRow:
    place: str
    why: str


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        return Problem(f"it is not JSON: {error.msg}, at line {error.lineno}, column {error.colno} of it.")
    except (RecursionError, ValueError):
        return Problem("it is nested too deeply, or holds a number that is too long.")


def _is_keyed(whole: object) -> bool:
    return isinstance(whole, dict) and bool(whole) and all(isinstance(row, dict) for row in whole.values())


def _rows(file: TextIO) -> Iterator[tuple[str, object]]:
    """JSON Lines are read one at a time. One document is a list of tasks, a task, or tasks by their ids."""
    lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
    if not (first := next(lines, None)):
        return
    opening = _parsed(first[1])
    if not isinstance(opening, dict) or _is_keyed(opening):
        rest = list(lines)
        whole = _parsed(first[1] + "".join(line for _, line in rest))
        if isinstance(whole, dict):
            whole = [{"instance_id": key} | row for key, row in whole.items()] if _is_keyed(whole) else [whole]
        if isinstance(whole, list):
            yield from ((f"Row {number}", row) for number, row in enumerate(whole, 1))
            return
        if first[1].lstrip().startswith("[") or first[1].strip() == "{":
            yield "The file", whole
            return
        lines = (it for it in rest)
    yield from ((f"Line {number}", _parsed(line.rstrip())) for number, line in chain([first], lines))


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
    try:
        with path.open(encoding="utf-8-sig") as file:
            for place, row in _rows(file):
                try:
                    yield _audited(row)
                except Problem as problem:
                    yield BadRow(place, str(problem))
    except UnicodeDecodeError as error:
        raise Problem(f"{path} is not UTF-8 text. Save it as JSON or JSON Lines, in UTF-8.") from error
