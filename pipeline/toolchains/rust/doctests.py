"""Names for the examples in doc comments. rustdoc's own hold a line number, which any edit changes."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ...inline_tests import examples, items, nested
from ..compiled import content

RUSTDOC_NAME = re.compile(r"(.*\.rs) - .*?\(line (\d+)\)")


class Example(NamedTuple):
    test: str
    lines: range
    code: bytes


def doctests(path: str, source: bytes) -> Iterator[Example]:
    seen: Counter[str] = Counter()
    for line in nested(items(source)):
        names = [it.name for it in line if it.name]
        for at, code in examples(source, line[-1]):
            seen[name := "::".join(names)] += 1
            first = source.count(b"\n", 0, at) + 1
            test = " ".join(filter(None, (path, name, f"#{seen[name]}")))
            yield Example(test, range(first, first + code.count(b"\n")), code)


def word_of(test: str) -> str:
    """A word that rustdoc's name for the example holds too."""
    return re.split(r"[ /]|::", test.rpartition(" #")[0])[-1]


@lru_cache(maxsize=8)
def _by_line(path: str, source: bytes) -> dict[int, str]:
    return {line: it.test for it in doctests(path, source) for line in it.lines}


def stable_name(name: str, root: Path, package: Path) -> str | None:
    """Ours for rustdoc's name, whose path starts at the workspace or, in old releases, at the package."""
    if found := RUSTDOC_NAME.match(name):
        for file in (root / found[1], package / found[1]):
            if file.is_relative_to(package) and (source := content(file)):
                return _by_line(file.relative_to(package).as_posix(), source).get(int(found[2]))
    return None
