"""Cuts a hunk into words, strings and signs. A hunk is a fragment that no grammar accepts, hence the patterns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from .diffs import Hunk, Line

_MOST_CHARS = 2000
"""Of one line. The rest of a longer one is data that a tool wrote."""

_HASH_COMMENTS = (".py", ".pyi", ".pyx", ".sh", ".rb", ".bzl", ".toml", ".yml", ".yaml", ".cfg", ".ini")
_QUOTED = r'''"""(?:\\.|[^\\])*?(?:"""|\Z)|"(?:\\.|[^"\\\n])*"'''
_REST = r"(?P<word>[^\W\d][\w$]*)|(?P<number>\d[\w.]*)|(?P<sign>\S)"
_HASHED = re.compile(
    rf"(?P<comment>#[^\n]*)|(?:\b[rbfuRBFU]{{1,2}})?(?P<string>{_QUOTED}|{_QUOTED.replace(chr(34), chr(39))})|{_REST}",
    re.DOTALL,
)
_SLASHED = re.compile(
    r"(?P<comment>//[^\n]*|/\*.*?(?:\*/|\Z)|^[ \t]*\*[ /][^\n]*)"
    rf"|(?P<string>{_QUOTED}|`[^`]*`|(?<![&<\w])'(?:\\.|[^'\\\n])*'|(?<=\()/(?![/*])(?:\\.|[^/\\\n])+/)|{_REST}",
    re.DOTALL | re.MULTILINE,
)
_CLOSES_DOCSTRING = re.compile(
    r"\A(?:(?!\"\"\"|''').)*?(?:[^:(=,\s]\s*\n[ \t]*|[.\w]{2})(\"\"\"|''')[ \t\r]*$", re.S | re.M
)
_PROSE = re.compile(
    r"^\s*(>>> |:\w+[^:]*: |\.\. \w+::|-{4,}\s*$|(?:[A-Za-z`'\"-]+[,.]? +){3}(?:the|a|an|of|to|be|that) )"
)


@dataclass(frozen=True, slots=True)
class Token:
    kind: str
    """`word`, `number`, `string` or `sign`. A string's text has no quotes, and adjacent strings are one."""
    text: str
    line: Line
    changed: bool


def _outside_docstring(source: str) -> int:
    """Where code starts in a Python fragment that may begin inside a docstring."""
    if found := _CLOSES_DOCSTRING.match(source):
        return found.end()
    lines = source.split("\n")
    return len(source) if '"""' not in source and any(map(_PROSE.match, lines)) else 0


def tokens(path: str, lines: Sequence[Line]) -> Iterator[Token]:
    """Comments and docstrings are left out."""
    lines = [line._replace(text=line.text[:_MOST_CHARS]) for line in lines]
    source = "\n".join(line.text for line in lines)
    python = path.endswith((".py", ".pyi", ".pyx"))
    start = _outside_docstring(source) if python and lines and lines[0].number > 1 else 0
    row, at = 0, 0
    held: Token | None = None
    for found in (_HASHED if path.endswith(_HASH_COMMENTS) else _SLASHED).finditer(source, start):
        kind = found.lastgroup or ""
        row, at = row + source.count("\n", at, found.start()), found.start()
        if kind == "comment":
            continue
        text = found[kind]
        changed = any(line.mark != " " for line in lines[row : row + text.count("\n") + 1])
        if kind == "string":
            triple = text.startswith(('"""', "'''"))
            if python and triple and (held is None or (held.line != lines[row] and held.text not in "([{,=+%\\")):
                continue
            text = text[3:].removesuffix(text[:3]) if triple else text[1:-1]
            if held and held.kind == "string" and python:
                held = Token(kind, held.text + text, held.line if held.changed else lines[row], held.changed or changed)
                continue
        if held:
            yield held
        held = Token(kind, text, lines[row], changed)
    if held:
        yield held


@dataclass(frozen=True)
class Piece:
    """A hunk, lexed as it was and as it is."""

    hunk: Hunk

    @property
    def path(self) -> str:
        return self.hunk.path

    @cached_property
    def new(self) -> list[Token]:
        return list(tokens(self.path, self.hunk.marked("+ ")))

    @cached_property
    def old(self) -> list[Token]:
        return list(tokens(self.path, self.hunk.marked("- ")))

    def added(self, kind: str) -> list[Token]:
        return [token for token in self.new if token.changed and token.kind == kind]

    @cached_property
    def _texts(self) -> dict[int, str]:
        return {line.number: line.text[:_MOST_CHARS] for line in self.hunk.marked("+ ")}

    def leading_to(self, line: Line, lines: int = 2) -> str:
        """The line with those just before it, where its statement may start."""
        return "\n".join(self._texts.get(number, "") for number in range(line.number - lines, line.number + 1))


def plain_words(text: str) -> list[str]:
    """The words of a message, less its placeholders and escapes, in lower case."""
    return re.findall(r"[^\W_]+", re.sub(r"\\[a-zA-Z]|\$?\{[^{}]*\}|%(\(\w+\))?[-+#\d.]*[a-zA-Z]", " ", text).lower())
