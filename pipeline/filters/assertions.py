"""Whether a change to tests says anything new about what the code must do."""

import re
from collections.abc import Mapping

from ..traits import language_of
from .edits import Hunk

_IDLE = re.compile(
    r"$|#(?![\[!])|//|/\*|\*( |/|$)|(import|use|package) |from \S+ import |[\[\](){};,\s]+$|pass$|\.\.\.$"
    r"|assert (True|1)$|(self\.)?assert(True|!)\((True|true)\);?$|expect\(true\)\.toBe\(true\);?$"
)
_SKIP = re.compile(
    r"(@|pytestmark = )[\w.]*(skip|xfail|expectedFailure|Ignore|Disabled)|#\[ignore|reason ?="
    r"|(pytest\.(skip|xfail|importorskip)|self\.skipTest|[tb]\.Skip\w*|this\.skip)\("
)
_DEFINITION = re.compile(
    r"(async )?(def|fn|func|fun|class) |(public )?(void|class) "
    r"|x?(it|test|describe)(\.(skip|todo|only))?\(|@Test|#\[test"
)
_RUST_TEST = re.compile(r"(?m)^([ \t]*)#\[(cfg\((all\()?test\b|(\w+::)?test\b|rstest|test_case)")
_RUST_EXAMPLE = re.compile(r"(?m)^[ \t]*//[/!] *```.*\n(?:[ \t]*//[/!].*\n)*?[ \t]*//[/!] *```")
_RUST_DOC = re.compile(r"^\s*//[/!]")
_CHECK = re.compile(
    r"assert|expect|raise|throw|should|must|verif|valid|check|requir|ensure|fail|panic|warns|match|equal|compar|snapshot"
    r"|golden|\bt\.(error|fatal)|\(t[,)]|unwrap|\?;|exit|diff|grep|cmp|[=!]=|\[\[? |^test "
    r"|\bself\.\w+\(|test\w*\(|\b_\w+\("
)
_DATA = re.compile(r"""["'`(\[{\d-]|.*[,:]$|[\w.]+ ?:?= ?["'`\[{\d]""")


def inline_tests(rust: bytes) -> list[range]:
    """The lines of a Rust file that are tests, going by the indent of each closing brace."""
    text, spans, end = rust.decode(errors="replace"), [], 0
    for found in _RUST_TEST.finditer(text):
        if found.start() >= end:
            closing = re.compile(rf"(?m)^{found[1]}(}}|\S.*[;}}]\s*$)").search(text, found.start())
            end = closing.end() if closing else len(text)
            first = text.count("\n", 0, found.start()) + 1
            spans.append(range(first, first + text[found.start() : end].rstrip().count("\n") + 1))
    for found in _RUST_EXAMPLE.finditer(text):
        first = text.count("\n", 0, found.start()) + 1
        spans.append(range(first, first + found[0].count("\n") + 1))
    return spans


def part(hunks: list[Hunk], tests: list[range]) -> tuple[list[Hunk], list[Hunk]]:
    """A file's hunks as those of its source and those of its inline tests."""
    halves: tuple[list[Hunk], list[Hunk]] = ([], [])
    for hunk in hunks:
        sides = [any(hunk.start + at in span for span in tests) for at in range(max(1, len(hunk.added)))]
        for side in set(sides):
            added = [line for line, its in zip(hunk.added, sides, strict=False) if its == side]
            added = [_RUST_DOC.sub("", line) for line in added] if side else added  # an example is no comment
            removed = hunk.removed if side == sides[0] else []
            if removed or any(line.strip() for line in added):
                halves[side].append(Hunk(hunk.start, removed, added))
    return halves


def lack(files: Mapping[str, list[Hunk]], strict: bool) -> str | None:
    """Why the changed tests prove nothing new, if so. `files` are those whose content changed."""
    if any(language_of(path) in ("other", "sql") or not hunks for path, hunks in files.items()):
        return None  # a fixture or an expected output
    hunks = [hunk for its in files.values() for hunk in its]
    skips = idle_tests = False
    for hunk in hunks:
        before = {line.strip() for line in hunk.removed}
        added = [line for line in map(str.strip, hunk.added) if line not in before]
        skips = skips or any(map(_SKIP.match, added))
        heads = {_head(line) for line in before}
        new_test = any(_DEFINITION.match(line) and _head(line) not in heads for line in added)
        for line in added:
            if _IDLE.match(line) or _SKIP.match(line):
                continue
            if _DEFINITION.match(line):
                # Only what follows its name can assert, and under a new name that is no news.
                line = re.split(r"\)\s*(?::|=>|{)|$", line, maxsplit=1)[-1].strip()
                if _IDLE.match(line) or (line and any(old.endswith(line) for old in before)):
                    continue
            if not (strict and new_test) or _CHECK.search(line.lower()) or _DATA.match(line):
                return None
            idle_tests = True
    if idle_tests:
        return "The tests that it adds assert nothing. To keep such, set `filter.require_assertion` to false."
    if skips:
        return "It only skips tests."
    if any(_lifts_a_skip(hunk) or _shortens_expected_output(hunk) for hunk in hunks):
        return None
    if hunks and not any(line.strip() for hunk in hunks for line in hunk.added):
        return "It only removes lines from tests."
    return "It changes no assertion or expected output: only names, imports, comments or layout."


def _head(line: str) -> str:
    """What names a definition, which may have its body on the same line."""
    return re.split(r"[,)]", line, maxsplit=1)[0]


def _lifts_a_skip(hunk: Hunk) -> bool:
    """That brings an assertion into force."""
    gone = {line.strip() for line in hunk.removed} - {line.strip() for line in hunk.added}
    return any(map(_SKIP.match, gone)) and not any(map(_DEFINITION.match, gone))


def _shortens_expected_output(hunk: Hunk) -> bool:
    """Lines that left a text or a list, and were no test, assertion or skip of their own."""
    kept = {line.strip() for line in hunk.added}
    gone = [line for line in map(str.strip, hunk.removed) if line not in kept and not _IDLE.match(line)]
    return bool(gone) and not any(
        _DEFINITION.match(line) or _SKIP.match(line) or re.search(r"assert|expect\(|\)[,;]?$", line) for line in gone
    )
