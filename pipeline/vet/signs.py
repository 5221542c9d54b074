"""Signs that tests follow one solution too closely. One alone means little; two together usually mean a weld."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

from ..declarations import words
from ..records import Flag
from .case import Case
from .lexing import Piece, Token, plain_words
from .welds import expected_errors, is_given, is_message

ENOUGH = 2
LARGE = 30
"""Added lines from which a solution has many designs."""
_WIDE = 3

_ASSERTS = re.compile(r"(?i)assert|expect|\bwant\b|require\.|should")


class Sign(NamedTuple):
    text: str
    file: str | None = None
    line: int | None = None


def _added(case: Case, kind: str) -> Iterator[tuple[Piece, Token]]:
    return ((piece, token) for piece in case.tests for token in piece.added(kind))


def _ungiven(case: Case, found: set[str]) -> set[str]:
    return found - case.old_source_words - case.old_test_words - case.prompt_words


def shared_word(case: Case) -> Iterator[Sign]:
    new = _ungiven(case, {word for piece in case.source for it in piece.added("string") for word in words(it.text)})
    for piece, token in _added(case, "string"):
        for word in sorted(words(token.text) & new):
            if len(word) > 3:
                yield Sign(
                    f"strings of the solution and the tests share the new word “{word}”", piece.path, token.line.number
                )


def shared_name(case: Case) -> Iterator[Sign]:
    new = _ungiven(case, {token.text for piece in case.source for token in piece.added("word")})
    for piece, token in _added(case, "word"):
        if token.text in new and re.search("_|[a-z][A-Z]", token.text) and not token.text.endswith("__"):
            yield Sign(f"the solution and the tests both start to use `{token.text}`", piece.path, token.line.number)


def _ungiven_to_tests(case: Case, token: Token) -> bool:
    own = re.search(rf"(\bself\.|\bdef |\bthis\.){re.escape(token.text)}", token.line.text)
    return not own and token.text not in case.prompt_words and token.text not in case.old_test_words


def private_name(case: Case) -> Iterator[Sign]:
    for piece, token in _added(case, "word"):
        if re.match("_[a-z]", token.text) and _ungiven_to_tests(case, token):
            yield Sign(f"the tests use the private name `{token.text}`", piece.path, token.line.number)


def long_expectation(case: Case) -> Iterator[Sign]:
    for piece, token in _added(case, "string"):
        long = len(token.text) >= 20 and _ASSERTS.search(piece.leading_to(token.line, 1))
        if (
            long
            and "parametrize" not in piece.leading_to(token.line, 1)
            and not is_given(case, plain_words(token.text))
        ):
            yield Sign(f"the tests expect the exact text “{token.text[:60]}”", piece.path, token.line.number)


def rewritten_expectation(case: Case) -> Iterator[Sign]:
    """An old test now demands something else: a solver who keeps the old tests passing fails."""
    before = {token.text for piece in case.tests for token in piece.old}
    after = {"".join(line.text.split()) for piece in case.tests for line in piece.hunk.marked("+")}
    gone = []
    for piece in case.tests:
        removed = [token.text[:300] for token in piece.old if token.changed and token.kind == "string"][:50]
        for token in piece.added("string")[:50]:
            new = len(token.text) >= 10 and token.text not in before and not case.says(plain_words(token.text))
            if new and get_close_matches(token.text[:300], removed, 1):
                yield Sign(f"an old test's text becomes “{token.text[:60]}”", piece.path, token.line.number)
        lines = (line for line in piece.hunk.marked("-") if _ASSERTS.search(line.text))
        gone += [(piece, line) for line in lines if "".join(line.text.split()) not in after]
    if len(gone) > 1:
        yield Sign(f"{len(gone)} old assertions are rewritten or removed", gone[0][0].path, gone[0][1].number)


def expected_error(case: Case) -> Iterator[Sign]:
    for it in expected_errors(case):
        if it.what not in case.old_test_words:
            yield Sign(f"the tests expect `{it.what}`", it.file, it.line)


def new_message(case: Case) -> Iterator[Sign]:
    for piece in case.source:
        for token in piece.added("string"):
            if is_message(piece, token) and not is_given(case, plain_words(token.text)):
                yield Sign(f"the solution adds the message “{token.text[:60]}”")


def size(case: Case) -> int:
    return sum(len(piece.hunk.marked("+")) for piece in case.source)


SIGNS = (shared_word, shared_name, private_name, long_expectation, rewritten_expectation, expected_error, new_message)


def signs(case: Case, large: int = LARGE) -> list[Sign]:
    """The first of each sort."""
    found = [first for check in SIGNS if (first := next(check(case), None))]
    if found and size(case) >= large:
        found.append(Sign(f"the solution adds {size(case)} lines, which leaves room for other designs"))
    elif found and (files := len({piece.path for piece in case.tests})) >= _WIDE:
        found.append(Sign(f"the tests change in {files} files"))
    return found


def likely_weld(case: Case) -> list[Flag]:
    if len(found := signs(case)) < ENOUGH:
        return []
    evidence = "The tests seem to follow this solution beyond what the prompt gives: "
    evidence += "; ".join(sign.text for sign in found) + "."
    return [Flag(kind="welded", evidence=evidence, file=found[0].file, line=found[0].line)]
