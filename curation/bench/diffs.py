"""A patch as numbered, highlighted lines, with each flag at its own.

It reads fragments and hand-made patches too, which unidiff refuses. Nothing here decides what a patch does.
"""

import codecs
import html
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache

from markupsafe import Markup, escape
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Token, _TokenType

from ...pipeline.records import Flag

MOST_LINES = 20_000
"""Of one patch on a page. The rest is a link away."""

_MOST_HIGHLIGHTED = 500_000
_LONGEST_HIGHLIGHTED = 2_000
_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\u200b\u202a-\u202e\u2066-\u2069]")
_NOTES = {"new file": "new", "deleted file": "deleted", "GIT binary": "binary", "new mode": "mode changed"}
_STYLES = (
    (Token.Comment, "c"),
    (Token.String, "s"),
    (Token.Number, "n"),
    (Token.Keyword, "k"),
    (Token.Operator.Word, "k"),
    (Token.Name.Function, "f"),
    (Token.Name.Class, "f"),
    (Token.Name.Decorator, "f"),
    (Token.Name.Builtin, "n"),
    (Token.Name.Tag, "f"),
)


@dataclass(slots=True)
class Line:
    kind: str
    """`add`, `del`, `same` or `hunk`."""
    text: str
    old: int | None = None
    new: int | None = None
    html: Markup = field(default_factory=Markup)


@dataclass
class File:
    path: str
    notes: list[str] = field(default_factory=list)
    hunks: list[list[Line]] = field(default_factory=list)
    added: int = 0
    removed: int = 0
    left_out: int = 0

    @property
    def first_change(self) -> int:
        return next((line.new for hunk in self.hunks for line in hunk if line.kind == "add" and line.new), 0)

    def shows(self, flag: Flag) -> bool:
        return flag.file == self.path and any(line.new == flag.line for hunk in self.hunks for line in hunk if line.new)


def _path(name: str) -> str:
    name = name.partition("\t")[0].rstrip("\r")
    if name.startswith('"'):
        with suppress(ValueError):
            name = codecs.escape_decode(name[1:-1].encode())[0].decode(errors="replace")
    return re.sub(r"^[ab]/", "", name)


def _parse(patch: str) -> list[File]:
    found: list[File] = []
    old = new = old_left = new_left = 0
    for text in patch.removesuffix("\n").split("\n"):
        mark = text[:1]
        if (old_left > 0 or new_left > 0) and mark in ("+", "-", " ", ""):
            was, stays = mark != "+", mark != "-"
            kind = "same" if was and stays else "del" if was else "add"
            found[-1].hunks[-1].append(Line(kind, text[1:], old if was else None, new if stays else None))
            found[-1].added += not was
            found[-1].removed += not stays
            old, old_left, new, new_left = old + was, old_left - was, new + stays, new_left - stays
        elif text.startswith("diff --git "):
            names = text.removeprefix("diff --git ")
            found.append(File(_path(names[len(names) // 2 + 1 :])))
            old_left = new_left = 0
        elif text.startswith("--- ") and (not found or found[-1].hunks):
            found.append(File(_path(text[4:])))
        elif found and text.startswith("+++ ") and "/dev/null" not in text[:14]:
            found[-1].path = _path(text[4:])
        elif hunk := _HUNK.match(text):
            found = found or [File("")]
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            found[-1].hunks.append([Line("hunk", text)])
        elif found:
            found[-1].notes += [note for start, note in _NOTES.items() if text.startswith(start)]
    return found


@cache
def _style(token: _TokenType) -> str:
    return next((name for family, name in _STYLES if token[: len(family)] == family), "")


@lru_cache(maxsize=256)
def _lexer(name: str) -> Lexer | None:
    kind = find_lexer_class_for_filename(name)
    return kind(stripnl=False) if kind else None


def _visible(text: str) -> str:
    """Code can hide behind control characters, or be reordered by them."""
    return _UNSEEN.sub(lambda found: f"<U+{ord(found[0]):04X}>", text.removesuffix("\r"))


def _opening(code: str) -> str:
    """What to put first if the hunk starts inside a docstring or a comment, else all after it is misread."""
    before, quotes, after = code.partition('"""')
    if quotes and after[:1] in ("\n", "") and not before.rstrip().endswith((":", "=", "(", ",", "\\", " r", " f")):
        return quotes
    return "/*" if re.search(r"(?m)^\s*\*/", code.partition("/*")[0]) else ""


def _highlighted(texts: Sequence[str], lexer: Lexer | None) -> Iterator[Markup]:
    if not lexer or any(len(text) > _LONGEST_HIGHLIGHTED for text in texts):
        yield from map(escape, texts)
        return
    code = "\n".join(texts) + "\n"
    lines = [""]
    for token, value in lexer.get_tokens(f"{_opening(code)}\n{code}"):
        style = _style(token)
        for at, part in enumerate(html.escape(value).split("\n")):
            if at:
                lines.append("")
            lines[-1] += f'<i class="{style}">{part}</i>' if style and part else part
    yield from map(Markup, lines[1:])


@lru_cache(maxsize=32)
def files(patch: str) -> Sequence[File]:
    found, room, budget = _parse(patch), MOST_LINES, _MOST_HIGHLIGHTED
    for file in found:
        name = posixpath.basename(file.path)
        lexer = _lexer(f"_{suffix}" if (suffix := posixpath.splitext(name)[1]) else name)
        for hunk in file.hunks:
            file.left_out += max(0, len(hunk) - room)
            del hunk[room:]
            room -= len(hunk)
            budget -= sum(len(line.text) for line in hunk)
            for line in hunk[:1]:
                line.html = escape(_visible(line.text))
            for hidden in ("add", "del") if any(line.kind == "del" for line in hunk) else ("del",):
                side = [line for line in hunk[1:] if line.kind != hidden]
                texts = [_visible(line.text) for line in side]
                for line, markup in zip(side, _highlighted(texts, lexer if budget > 0 else None), strict=False):
                    line.html = markup
    return found
