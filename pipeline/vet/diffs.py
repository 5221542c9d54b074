"""A patch as the checks read it: for each file, its hunks with numbered lines."""

import codecs
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchSet

from ..errors import Problem

_HEADER = re.compile(r"^--- (.+)\n\+\+\+ (.+)\n(?=@@ )", re.MULTILINE)


class Line(NamedTuple):
    mark: str
    """`+`, `-` or a space."""
    number: int
    """In the new file; a removed line has that of the line after it."""
    text: str


@dataclass(frozen=True)
class Hunk:
    path: str
    lines: tuple[Line, ...]

    def marked(self, marks: str) -> list[Line]:
        return [line for line in self.lines if line.mark in marks]


def _path(old: str, new: str) -> str:
    name = (old if new.startswith("/dev/null") else new).partition("\t")[0].rstrip("\r")
    if name.startswith('"'):
        with suppress(UnicodeError):  # not as git quotes, and so left as it is
            name = os.fsdecode(codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1"))
    return name[2:] if name.startswith(("a/", "b/")) else name


def only(patch: str, wanted: Callable[[str], bool]) -> str:
    """The part of one of git's patches that changes the wanted text files."""
    files = ((file, _HEADER.search(file)) for file in re.split(r"(?m)^(?=diff --git )", patch))
    return "".join(file for file, header in files if header and wanted(_path(*header.groups())))


def hunks(patch: str) -> list[Hunk]:
    """Those of text files, in the patch's order."""
    parts = _HEADER.split(patch)
    found = []
    for old, new, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        path = _path(old, new)
        try:  # unidiff misreads unusual file names, so it gets a plain one
            files = PatchSet("--- a/file\n+++ b/file\n" + body.partition("\ndiff --git ")[0] + "\n")
        except UnidiffParseError as error:
            raise Problem(f"The diff of {path} is damaged: {str(error).strip()[:100]}.") from error
        for hunk in files[0]:
            lines, number = [], hunk.target_start + (not hunk.target_length)
            for line in hunk:
                if line.line_type in ("+", "-", " "):
                    lines.append(Line(line.line_type, number, line.value.removesuffix("\n")))
                    number += line.line_type != "-"
            found.append(Hunk(path, tuple(lines)))
    return found
