"""A Gradle or sbt script can do anything to a test run, so a trial has the task's, with the patch's declarations."""

import difflib
import json
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .guarding import FOR_TESTS, is_patchs_version

_DEFINED = re.compile(r"(?:(?:lazy |private )?val |def |ext\.)?([\w.]+) *=.*")
_VERSION = re.compile(
    r"""(?:(?:lazy |private )?val|def) \w+ *= *(["'])\d+\.[\w.+-]+\1"""
    r"""|[\w.]*(?i:version)[\w.]* *= *(?:(["'])\d[\w.+-]*\2|\d+(?:\.\d+)+(?:-\w+|\.(?:Final|RELEASE))?)"""
)
_REMARK = re.compile(r"(^|\s+)//.*")


@dataclass(frozen=True)
class Script:
    declaration: re.Pattern[str] = re.compile(r"(?!)")
    """A line that a patch may add, beside one that names a version."""
    frame: re.Pattern[str] = re.compile(r"(?!)")
    """A line that opens or closes a block of them."""
    library: re.Pattern[str] = re.compile(r"(?!)")
    """Finds the library's name in a declaration that a patch may take away."""
    fit: Callable[[str], str] = str

    def mended(self, patched: bytes | None, trusted: bytes | None) -> bytes | None:
        ours, theirs = ([it.decode("latin-1") for it in (text or b"").splitlines()] for text in (trusted, patched))
        before, ours = ours, self._with_definitions_of(theirs, ours)
        defined = set(self._definitions(ours))
        parts: list[tuple[list[str], list[str]]] = []
        refused: list[str] = []
        for tag, start, end, new_start, new_end in difflib.SequenceMatcher(None, ours, theirs, False).get_opcodes():
            new = [_code(line) for line in theirs[new_start:new_end] if tag != "equal" and _code(line)]
            added = self._allowed([line for line in new if defined.isdisjoint(self._definitions([line]))])
            refused += [line for line in new if line not in added]
            parts.append((added, ours[start:end]))
        kept, others = {line.strip() for line in theirs}, "\n".join(refused)
        lines: list[str] = []
        for added, own in parts:
            lines += map(self.fit, added)
            for line in own:
                if line.strip() in kept or not self._may_go(line, lines, others):
                    lines.append(line)
        return trusted if lines == before else "".join(f"{line}\n" for line in lines).encode("latin-1")

    def _declares(self, line: str) -> bool:
        return bool(self.declaration.fullmatch(code := _code(line).strip()) or _VERSION.fullmatch(code))

    def _definitions(self, lines: list[str]) -> dict[str, str]:
        return {found[1]: line for line in lines if self._declares(line) and (found := _DEFINED.match(line.strip()))}

    def _with_definitions_of(self, theirs: list[str], ours: list[str]) -> list[str]:
        given = self._definitions(theirs)
        swapped = {
            line: given[name]
            for name, line in self._definitions(ours).items()
            if name in given and line not in theirs and is_patchs_version(name) and not FOR_TESTS.search(line)
        }
        return [_code(swapped[line]) if line in swapped else line for line in ours]

    def _allowed(self, new: list[str]) -> list[str]:
        declared = list(filter(self._declares, new))
        others = [line.strip() for line in new if line not in declared]
        if declared and _balanced(others) and all(map(self.frame.fullmatch, others)):
            return new
        return [] if any(map(self.frame.fullmatch, others)) or "{" in "".join(others) else declared

    def _may_go(self, line: str, above: list[str], refused: str) -> bool:
        """Not if it goes on from the line above, nor if the patch may declare it in a way that was refused."""
        found = self.declaration.fullmatch(code := _code(line).strip()) and self.library.match(code)
        goes_on = above and re.search(r"[=+:]\s*$", _code(above[-1]))
        return bool(found and not goes_on and not FOR_TESTS.search(code) and found[found.lastindex or 0] not in refused)


def _code(line: str) -> str:
    return _REMARK.sub("", line).rstrip()


def _balanced(lines: list[str]) -> bool:
    depth = 0
    for mark in re.findall(r"[({})]", "".join(lines)):
        if (depth := depth + (1 if mark in "({" else -1)) < 0:
            return False
    return not depth


def mended_catalog(patched: bytes | None, trusted: bytes | None) -> bytes | None:
    """Gradle's version catalog: the patch's libraries, and whatever the task's scripts and tests may name."""
    try:
        ours, theirs = (tomllib.loads((text or b"").decode("utf-8-sig")) for text in (trusted, patched))
        tables = dict(ours)
        for kind in ("versions", "libraries", "bundles"):
            own, given = ours.get(kind, {}), theirs.get(kind, {})
            tables[kind] = (
                given
                | own
                | {
                    name: it
                    for name, it in given.items()
                    if not FOR_TESTS.search(f"{name} {own.get(name)}")
                    and (kind != "versions" or is_patchs_version(name))
                }
            )
        tables = {kind: table for kind, table in tables.items() if table}
        if tables in (ours, theirs):
            return trusted if tables == ours else patched
        return "".join(f"[{kind}]\n" + "\n".join(_pairs(table)) + "\n" for kind, table in tables.items()).encode()
    except (ValueError, TypeError, AttributeError, RecursionError):
        return trusted


def _pairs(table: dict[str, Any]) -> list[str]:
    return [f"{json.dumps(name)} = {_inline(value)}" for name, value in table.items()]


def _inline(value: object) -> str:
    return "{" + ", ".join(_pairs(value)) + "}" if isinstance(value, dict) else json.dumps(value)
