"""Rows of a data set in SWE-bench's manner: JSON Lines, a list, one row, or an object of rows by their ids."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from ..pipeline.errors import Problem

MOST_CHARS = 256 << 20
"""In one line, or in a file that is not JSON Lines."""
_SPACE = re.compile(r"\s*")


def _values(text: str) -> list[object] | Problem:
    """Several may follow one another, as jq prints them."""
    decoder, values, at = json.JSONDecoder(), [], 0
    try:
        while (space := _SPACE.match(text, at)) and space.end() < len(text):
            value, at = decoder.raw_decode(text, space.end())
            values.append(value)
    except json.JSONDecodeError as error:
        return Problem(f"it is not JSON: {error.msg}, at line {error.lineno}, column {error.colno} of it.")
    except (RecursionError, ValueError):
        return Problem("it is nested too deeply, or holds a number that is too long.")
    return values


def _rows_in(values: list[object] | Problem) -> Iterator[object]:
    for value in [values] if isinstance(values, Problem) else values:
        if isinstance(value, dict) and value and all(isinstance(row, dict) for row in value.values()):
            yield from ({"instance_id": name} | row for name, row in value.items())
        else:
            yield from value if isinstance(value, list) else [value]


def _within_limit(path: Path, pieces: Iterable[str]) -> str:
    kept, size = [], 0
    for piece in pieces:
        if (size := size + len(piece)) > MOST_CHARS:
            raise Problem(f"{path} has over {MOST_CHARS >> 20} MB in one piece. Save it as JSON Lines, a row a line.")
        kept.append(piece)
    return "".join(kept)


def _rows(path: Path, file: io.TextIOWrapper) -> Iterator[tuple[str, object]]:
    """JSON Lines are read one at a time, and a bad line spoils no other."""
    read = (_within_limit(path, [line]) for line in iter(lambda: file.readline(MOST_CHARS + 1), ""))
    lines = ((number, line) for number, line in enumerate(read, 1) if not line.isspace())
    if not (first := next(lines, None)):
        return
    # Only an opening that is cut off by the line's end can go on below.
    if isinstance(_values(first[1]), Problem) and re.match(r"\s*(\[|\{\s*$|\{.*[,{\[]\s*$)", first[1]):
        whole = _values(_within_limit(path, chain([first[1]], read)))
        for number, row in enumerate(_rows_in(whole), 1):
            yield "The file" if row is whole else f"Row {number}", row
        return
    for number, line in chain([first], lines):
        found = list(_rows_in(_values(line.rstrip())))
        yield from ((f"Line {number}" + f", row {at}" * (len(found) > 1), row) for at, row in enumerate(found, 1))


def rows(path: Path) -> Iterator[tuple[str, object]]:
    """Each one's place in the file, and the row; or, in its stead, the `Problem` that keeps it from being read."""
    try:
        with path.open("rb") as data:
            yield from _rows(path, io.TextIOWrapper(data, json.detect_encoding(data.peek(4)[:4])))
    except UnicodeError as error:
        raise Problem(f"{path} is not UTF-8 text. Save it as JSON or JSON Lines, in UTF-8.") from error
