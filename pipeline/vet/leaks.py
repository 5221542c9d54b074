"""Finds where a prompt gives its solution away."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import islice

from ..declarations import words
from ..records import Flag
from .case import Case
from .lexing import Piece
from .welds import declared_names, private

_TOKEN = re.compile(r"\w+|[^\w\s]")
_WORD = re.compile(r"\w+")
_NEAR = 0.8
_MOST_LINES = 600
_LOCAL = re.compile(r"\s+(?:(?:let mut|let|const|var|val) )?([a-z]\w*) :?= ")
_IMPORT = re.compile(r"\s*(import|from|use|package|#include)\b")
_DIFF_LINE = re.compile(r"^[ \t]?\+(?!\+)(.*\w.*)$", re.MULTILINE)
_REMOVED_LINE = re.compile(r"^[ \t]?-(?!-)(.*\w.*)$", re.MULTILINE)
_LINK = re.compile(r"https?://\S+/(pull|pulls|merge_requests|pull-requests|commits?|compare)/\w+")
_PRESCRIBES = re.compile(
    r"(?i)\b(fix(ed|es)? (it |this |that )?(is|by|with)|solution|instead of|replac\w+|chang\w+ \S+ to|use|call|wrap"
    r"|by (using|calling|adding|wrapping)|switch to|implement\w* (it )?(with|by))\b"
)
_HEADER = re.compile(
    r"((pub\S*|export|async|static|abstract|default) )*(def|class|func|fn|fun|function|type|struct|interface|enum)\b"
    r"|(public|impl)\b|@"
)


def _spaced(text: str) -> str:
    """Equal for code that differs in layout and quotes alone."""
    return f" {' '.join(_TOKEN.findall(text.replace(chr(39), chr(34))))} "


def _flag(evidence: str, piece: Piece | None = None, line: int | None = None) -> Flag:
    return Flag(kind="leak", evidence=evidence, file=piece.path if piece else None, line=line)


def _new_lines(case: Case) -> Iterator[tuple[Piece, int, str]]:
    """The solution's lines of code that are not merely moved, imports, headers or what the tests spell out too."""
    seen = [line.text for piece in case.source for line in piece.hunk.marked("- ")]
    seen += [line.text for piece in case.tests for line in piece.hunk.marked("+")]
    elsewhere = "\n".join(map(_spaced, seen))
    for piece in case.source:
        code = {token.line for token in piece.added("word")}
        for line in piece.hunk.marked("+"):
            bare = line.text.strip().rstrip(",;{:")
            if line in code and not _HEADER.match(bare) and not _IMPORT.match(bare) and _spaced(bare) not in elsewhere:
                yield piece, line.number, bare


def _nearly(line: str, shown: Sequence[list[str]], old: Sequence[list[str]]) -> bool:
    """Whether the prompt has a line with nearly these words, which is no quote of the code as it was."""
    if len(wanted := _WORD.findall(line)) < 4:
        return False

    def likeness(one: list[str], other: list[str]) -> float:
        return SequenceMatcher(None, one[:100], other[:100], autojunk=False).ratio()

    present = set(wanted)
    alike = (it for it in shown if 2 * sum(map(present.__contains__, it)) >= _NEAR * (len(it) + len(wanted)))
    close = ((it, likeness(it, wanted)) for it in islice(alike, 5))
    return any(ratio >= _NEAR and all(likeness(it, was) < ratio for was in old) for it, ratio in close)


def solution_lines(case: Case) -> Iterator[Flag]:
    """One long line is enough, or shorter ones that make up a good part of the change."""
    lines = [it for it in _new_lines(case) if len(_TOKEN.findall(it[2])) > 1]
    problem = case.prompt.partition("\n## Interface\n")[0]
    spaced, shown = _spaced(problem), [_WORD.findall(part) for part in re.split(r"[\n`]", problem)[:_MOST_LINES]]
    old = [_WORD.findall(line.text) for piece in case.source for line in piece.hunk.marked("- ")][:_MOST_LINES]
    quoted = [
        it
        for it in lines[:_MOST_LINES]
        if len(it[2]) >= 12 and (_spaced(it[2]) in spaced or _nearly(it[2], shown, old))
    ]
    size = sum(len(text) for _, _, text in quoted)
    if quoted and (size >= 40 or 3 * len(quoted) >= len(lines)):
        piece, number, text = max(quoted, key=lambda it: len(it[2]))
        count = f"{len(quoted)} of the solution's {len(lines)} new lines"
        yield _flag(f"The prompt holds {count}, or nearly so, such as `{text[:120]}`.", piece, number)


def patches(case: Case) -> Iterator[Flag]:
    """A diff in the prompt that edits the very lines that the solution does, be it in another way."""
    if not (added := _DIFF_LINE.search(case.prompt)) or not _REMOVED_LINE.search(case.prompt):
        return
    shown = _spaced(case.prompt)
    for piece in case.source:
        for line in piece.hunk.marked("-"):
            if len(line.text.strip()) >= 20 and _spaced(line.text) in shown:
                evidence = (
                    f"The prompt holds a diff of the code that the solution changes: `+{added[1].strip()[:120]}`."
                )
                yield _flag(evidence, piece, line.number)
                return


def _looks_like_code(name: str) -> bool:
    return bool(re.search(r"_|[a-z][A-Z]", name))


def private_names(case: Case) -> Iterator[Flag]:
    """Names that the solution invents and no test needs."""
    lines = (line.text for piece in case.source for line in piece.hunk.marked("+"))
    local = {found[1] for line in lines if (found := _LOCAL.match(line))} - case.old_source_words
    names = set(filter(_looks_like_code, (private(case) | local) & case.prompt_words - case.new_test_words))
    if names := names - (case.known(names, True) if names else set()):
        yield _flag(f"The prompt names `{min(names)}`, which is private to the solution, and which no test needs.")


def steps(case: Case) -> Iterator[Flag]:
    """A sentence that says to use what the solution starts to call, where no test demands that."""
    calls = {
        (token.text, piece.path): (piece, token.line.number)
        for piece in case.source
        for token, after in zip(piece.new, piece.new[1:], strict=False)
        if token.changed and token.kind == "word" and after.text == "("
        if token.text not in case.new_test_words and all(it.text != token.text for it in piece.old)
    }
    prose = re.sub(r"(?s)```.*?```", "", case.prompt.partition("\n## Interface\n")[0])
    declared = declared_names(case)
    for sentence in re.split(r"(?<=[.!?])\s+|\n\s*\n|\n\s*[-*] ", prose):
        if len(sentence) < 400 and (verb := _PRESCRIBES.search(sentence)):
            named = words(" ".join(re.findall(r"`[^`\n]+`|[\w.]+\(\)", sentence[verb.start() :]))) - declared
            for (name, _), (piece, number) in calls.items():
                if name in named:
                    quote = " ".join(sentence.split())[:200]
                    yield _flag(f"The prompt says how: “{quote}” The solution calls `{name}` here.", piece, number)
                    return


def links(case: Case) -> Iterator[Flag]:
    if found := _LINK.search(case.prompt):
        yield _flag(f"The prompt links to a change, which may be the solution: {found[0]}")


def leaks(case: Case, *, strict: bool = True) -> list[Flag]:
    """`strict` is for our own prompts. An issue, written before the fix, cites older changes and guesses at fixes."""
    checks = (solution_lines, patches, private_names, *((steps, links) if strict else ()))
    return [flag for check in checks for flag in check(case)]
