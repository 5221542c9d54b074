"""Finds, by reading, what the tests demand and the prompt does not give."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import islice, pairwise

from ..declarations import words
from ..records import Flag
from .case import Case
from .lexing import Piece, Token, plain_words

_MOST_OF_A_KIND = 50
_DECLARES = {
    "def", "class", "func", "fn", "function", "const", "let", "var", "val", "type", "struct", "enum", "trait",
    "interface", "object", "fun", "static", "record",
}  # fmt: skip
_TELLS = re.compile(
    r"(?i)raise|throw|error|exception|warn|panic|\blog|echo|print|fail|bail|\bmsg|message|\b_+\(|gettext"
)
_CHECKS_MESSAGE = re.compile(
    r"match\s*=|Raises(Message|Regexp?)|Warns(Message|Regex)|(assert_)?(raises?|warns)_(message|regexp?)|fnmatch_lines"
    r"|re_match_lines|\b(\w+_)?(msg|message)\s*=\s|toThrow|EqualError|ErrorContains|\.Error\(\)|hasMessage|getMessage"
    r"|should_panic|str\((e|exc?|err|\w+\.(value|exception))\)|\.message\b"
)
_EXPECTS_ERROR = re.compile(r"(?i)raises|warns|throws?|intercept|FailsWith")
_ERROR_TYPE = re.compile(r"\b\w+(?:Error|Warning|Exception)\b")
_MOCKS = re.compile(r"\bpatch(\.object)?\(|monkeypatch\.setattr|spyOn\(|\b(jest|vi)\.mock\(|mockStatic\(")
_ORDER = re.compile(
    r"assert_has_calls|\.(mock_calls|method_calls|call_args_list)\s*(==|,)|NthCalledWith|invocationCallOrder"
    r"|CalledBefore|\b[iI]nOrder\(|verify(Order|Sequence)|in_sequence"
)


@dataclass(frozen=True)
class Suspect:
    kind: str
    """`name` and `message` can be proven by rewording the solution; `mock`, `order`, `error` and `text` can't."""
    what: str
    file: str
    line: int
    """Where the tests demand it."""
    listed: bool = False
    """A private name that the drafted interface gives, though the problem doesn't call for it."""

    @property
    def demand(self) -> str:
        what = self.what if len(self.what) < 100 else self.what[:100] + "…"
        if self.listed:
            return (
                f"The tests use the private name `{what}`. The interface lists it, so a solver must copy this design."
            )
        return {
            "name": f"The tests use the new name `{what}`, which the prompt doesn't give.",
            "message": f"The tests expect the solution's own wording “{what}”, which the prompt doesn't give.",
            "mock": f"The tests replace `{what}`, which the solution starts to use and the prompt doesn't mention.",
            "order": f"The tests fix the order of calls, which the prompt doesn't give: `{what}`.",
            "error": f"The tests expect the solution's choice of error, `{what}`, which the prompt doesn't give.",
            "text": f"The tests expect the exact text “{what}”, which the prompt doesn't give.",
        }[self.kind]

    def flag(self, kind: str = "welded", more: str = "", proof: str = "") -> Flag:
        return Flag(kind=kind, evidence=f"{self.demand} {more}".strip(), file=self.file, line=self.line, proof=proof)


def _declares(piece: Piece, at: int) -> bool:
    """Whether the word at this place is being declared, as something that a test could reach."""
    token = piece.new[at]
    before = [it.text for it in piece.new[max(0, at - 2) : at]]
    after = "".join(it.text for it in piece.new[at + 1 : at + 3])
    line = token.line.text
    assigned = after[:1] in ("=", ":") and after != "=="
    if before[-1:] and before[-1] in _DECLARES and piece.new[at - 1].kind == "word":
        return (
            before[-1] not in ("const", "let", "var", "val") or not line.startswith(("\t", "  ")) or "private" in line
        )
    if before in (["self", "."], ["this", "."], ["cls", "."]):
        return assigned
    if line.startswith(token.text):
        return assigned
    name = re.escape(token.text)
    if piece.path.endswith(".go"):
        return bool(re.match(rf"func \(.*?\) {name}[(\[]|\t{name} +[\w*\[][^(=]*$", line))
    return bool(re.match(rf"\s*(public|private|protected|pub)\b[^=(]*\b{name}\s*[(=;:<]", line))


def _parameters(piece: Piece) -> Iterator[str]:
    """The names that a Python function's header takes, which callers may spell out."""
    depth = 0
    for at, token in enumerate(piece.new):
        if token.kind == "sign" and token.text in "([{" and (depth or piece.new[max(0, at - 2)].text == "def"):
            depth += 1
        elif token.kind == "sign" and token.text in ")]}":
            depth = max(0, depth - 1)
        elif depth == 1 and token.kind == "word" and token.changed and piece.new[at - 1].text in ("(", ","):
            yield token.text


def declared_names(case: Case) -> set[str]:
    """What the solution declares, and its diff shows no earlier trace of."""
    found = {
        token.text
        for piece in case.source
        for at, token in enumerate(piece.new)
        if token.changed and token.kind == "word" and _declares(piece, at)
    }
    return {name for name in found - case.old_source_words if not name.endswith("__") and len(name) > 2}


def _is_public(path: str, line: str, name: str) -> bool:
    if path.endswith(".go"):
        return name[0].isupper()
    if path.endswith((".py", ".pyi", ".kt", ".scala")):
        return not name.startswith("_") and "private " not in line
    return bool(re.search(r"\b(export|pub|public)\b", line))


def private(case: Case) -> set[str]:
    """The declared names that are no part of a public interface."""
    lines = [(piece.path, line.text) for piece in case.source for line in piece.hunk.marked("+")]
    return {
        name
        for name in declared_names(case)
        if not any(name in line and _is_public(path, line, name) for path, line in lines)
    }


def _names_an_attribute(piece: Piece, token: Token) -> bool:
    reaches = _MOCKS.search(piece.leading_to(token.line, 1)) or "attr(" in token.line.text
    return bool(reaches and re.fullmatch(r"[\w.]+", token.text))


def _uses(case: Case) -> Iterator[tuple[str, bool, Piece, Token]]:
    """Each word of the new test code that it does not declare itself, and whether it is a keyword argument."""
    own = {
        token.text
        for piece in case.tests
        for at, token in enumerate(piece.new)
        if token.kind == "word" and at and piece.new[at - 1].text in _DECLARES
    }
    for piece in case.tests:
        for at, token in enumerate(piece.new):
            if not token.changed:
                continue
            before, after = piece.new[at - 1].text, "".join(it.text for it in piece.new[at + 1 : at + 3])
            if token.kind == "word" and (token.text not in own or before == "."):
                keyword = after.startswith("=") and after != "=="
                if not keyword or before in ("(", ",", "."):
                    yield token.text, keyword and before != ".", piece, token
            elif token.kind == "string" and _names_an_attribute(piece, token):
                yield token.text.rpartition(".")[2], False, piece, token


def new_names(case: Case) -> Iterator[Suspect]:
    declared = declared_names(case)
    parameters = {name for piece in case.source for name in _parameters(piece)} - case.old_source_words
    found: dict[str, Suspect] = {}
    for name, keyword, piece, token in _uses(case):
        if (name in declared or (keyword and name in parameters)) and name not in case.prompt_words:
            found.setdefault(name, Suspect("name", name, piece.path, token.line.number))
    old = case.old_test_words | (case.known(found, False) if found else set())
    yield from (suspect for name, suspect in found.items() if name not in old)


def _test_texts(case: Case) -> Iterator[tuple[Piece, int, str]]:
    """The strings of the new test code, and the new lines of its data files."""
    for piece in case.tests:
        if piece.path.endswith((".txt", ".snap", ".golden", ".ambr", ".out", ".stderr", ".stdout")):
            yield from ((piece, line.number, line.text) for line in piece.hunk.marked("+"))
        else:
            yield from ((piece, token.line.number, token.text) for token in piece.added("string"))


def is_given(case: Case, phrase: Sequence[str]) -> bool:
    return case.says(phrase) or f" {' '.join(phrase)} " in case.old_text


def is_message(piece: Piece, token: Token) -> bool:
    spoken = len(re.findall(r"(?<![\w.$%{-])[A-Za-z][a-z]+(?![\w(])", token.text))
    return " " in token.text and spoken >= (2 if _TELLS.search(piece.leading_to(token.line)) else 4)


def new_messages(case: Case) -> Iterator[Suspect]:
    """Runs of words that a new message of the solution shares with the tests."""
    written = [plain_words(it.text) for piece in case.source for it in piece.added("string") if is_message(piece, it)]
    holders: dict[tuple[str, str], list[list[str]]] = {}
    for message in (it[:300] for it in written):
        for pair in set(pairwise(message)):
            holders.setdefault(pair, []).append(message)
    seen = set()
    for piece, number, text in _test_texts(case) if written else ():
        expected = plain_words(text)[:300] if re.search(r"\s|\\s|\.[*+]", text.strip()) else []
        for message in {id(it): it for pair in pairwise(expected) for it in holders.get(pair, [])[:3]}.values():
            match = SequenceMatcher(None, message, expected, autojunk=False).find_longest_match()
            phrase = " ".join(message[match.a : match.a + match.size])
            if phrase not in seen and (match.size >= 3 or (match.size == 2 and 2 in (len(expected), len(message)))):
                seen.add(phrase)
                if not is_given(case, phrase.split()):
                    yield Suspect("message", phrase, piece.path, number)


def mocks(case: Case) -> Iterator[Suspect]:
    """Tests that replace something that only this solution calls."""
    called = {token.text for piece in case.source for token in piece.added("word")} - case.old_source_words
    for piece in case.tests:
        for token in piece.added("string"):
            name = token.text.rpartition(".")[2]
            new = name in called and name not in case.prompt_words and name not in case.old_test_words
            if new and _MOCKS.search(token.line.text):
                yield Suspect("mock", name, piece.path, token.line.number)


def call_order(case: Case) -> Iterator[Suspect]:
    if not words(case.prompt.lower()) & {"order", "before", "after", "first", "sequence"}:
        for piece in case.tests:
            for line in piece.hunk.marked("+"):
                if _ORDER.search(line.text):
                    yield Suspect("order", line.text.strip(), piece.path, line.number)


def expected_errors(case: Case) -> Iterator[Suspect]:
    for piece in case.tests:
        for line in piece.hunk.marked("+"):
            for name in _ERROR_TYPE.findall(line.text) if _EXPECTS_ERROR.search(line.text) else ():
                if name not in case.prompt_words:
                    yield Suspect("error", name, piece.path, line.number)


def chosen_errors(case: Case) -> Iterator[Suspect]:
    raised = {token.text for piece in case.source for token in piece.added("word")}
    return (it for it in expected_errors(case) if it.what in raised)


def exact_texts(case: Case) -> Iterator[Suspect]:
    """Expected messages, wherever their words come from."""
    for piece in case.tests:
        for token in piece.added("string"):
            phrase = plain_words(token.text)
            if (
                len(phrase) >= 3
                and not is_given(case, phrase)
                and _CHECKS_MESSAGE.search(piece.leading_to(token.line, 1))
            ):
                yield Suspect("text", token.text, piece.path, token.line.number)


CHECKS = (new_names, new_messages, mocks, call_order, chosen_errors, exact_texts)


def _repeats(new: Suspect, old: Suspect) -> bool:
    if new.kind == "text" and old.kind == "message":
        return (new.file, new.line) == (old.file, old.line) or old.what in " ".join(plain_words(new.what))
    return new.what == old.what


def suspects(case: Case) -> list[Suspect]:
    """One for each thing demanded, the provable ones first."""
    found: list[Suspect] = []
    for it in (it for check in CHECKS for it in islice(check(case), _MOST_OF_A_KIND)):
        if not any(_repeats(it, old) for old in found):
            found.append(it)
    return found
