"""Ways to damage a solution. Tests that still pass afterwards don't defend the damaged lines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import zip_longest

from tree_sitter import Node

from ..grammars import language_of, parse, text, walk
from .diffs import Hunk, Line

_FUNCTION = re.compile(r"(function|method)_(definition|declaration|item)")
_BRANCHES = {"if_statement", "if_expression", "elif_clause"}
_OPERATIONS = {"binary_expression", "comparison_operator", "boolean_operator", "binary_operator", "infix_expression"}
_SWAPS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">", "and": "or", "or": "and", "&&": "||", "||": "&&"}
_NO_BEHAVIOUR = re.compile(
    r"comment|import_(statement|from_statement|declaration)|^import$|use_declaration|^type$|type_annotation"
    r"|type_alias_declaration|^,$|^;$|^:$|^->$|^[()]$"
)
_LEAVE = {
    "python": "return None",
    "go": 'panic("emptied");',
    "rust": "if true { unimplemented!() }",
    "java": "if (true) throw new UnsupportedOperationException();",
    "kotlin": "if (true) TODO();",
    "scala": "if (true) ???;",
    "javascript": 'if (Boolean(1)) throw new Error("emptied");',
    "typescript": 'if (Boolean(1)) throw new Error("emptied");',
}


@dataclass(frozen=True)
class Damage:
    path: str
    lines: range
    """The lines of the solved file that it puts out of action."""
    what: str
    content: bytes
    undoes: bool = False
    """It brings back the base's code, which the old tests are known to accept."""


def _is_inert(node: Node) -> bool:
    if node.type == "expression_statement" and node.named_child_count == 1:
        first = node.named_children[0]
        return first.type == "string" or (first.type == "assignment" and not first.child_by_field_name("right"))
    if node.type == "if_statement":
        return text(node.child_by_field_name("condition")).endswith("TYPE_CHECKING")
    if node.type == "decorated_definition":
        return bool(re.match(r"@(\w+\.)?overload\b", text(node)))
    return bool(_NO_BEHAVIOUR.search(node.type))


def _declared(node: Node) -> str:
    inner = node.child_by_field_name("definition") or node
    return text(inner.child_by_field_name("name")) if re.search("function|class|method", inner.type) else ""


def _behaviour(path: str, source: bytes, rows: range, alive: bytes | None = None) -> list[str]:
    """The code on these rows less comments, documentation, imports, type hints, and what `alive` never names."""
    if not language_of(path):
        return source.decode(errors="replace").split()
    found, stack = [], [parse(path, source)]
    while stack:
        node = stack.pop()
        if node.end_point.row < rows.start or node.start_point.row >= rows.stop or _is_inert(node):
            continue
        if alive is not None and (name := _declared(node)) and not name.endswith("__") and name.encode() not in alive:
            continue
        if node.child_count and node.type != "string_content":
            stack.extend(reversed(node.children))
        else:
            found.append(text(node))
    return found


def _lines(source: bytes) -> list[bytes]:
    return re.findall(rb"[^\n]*\n|[^\n]+", source)


def _undone(hunk: Hunk, solved: bytes) -> Damage | None:
    lines, first = _lines(solved), hunk.lines[0].number - 1
    old = [line.text.encode() + b"\n" for line in hunk.marked("- ")]
    count = len(hunk.marked("+ "))
    content = b"".join([*lines[:first], *old, *lines[first + count :]])
    now, before = range(first, first + count), range(first, first + len(old))
    # No test could tell that a function which nothing calls is back.
    if _behaviour(hunk.path, solved, now) == _behaviour(hunk.path, content, before, alive=solved):
        return None
    changed = hunk.marked("+-")
    span = range(changed[0].number, changed[-1].number + 1)
    return Damage(hunk.path, span, "this hunk of the solution undone", content, undoes=True)


def _with(source: bytes, start: int, end: int, new: str) -> bytes:
    return source[:start] + new.encode() + source[end:]


def _span(node: Node) -> range:
    return range(node.start_point.row + 1, node.end_point.row + 2)


def _emptied(path: str, solved: bytes, node: Node) -> Damage | None:
    language = language_of(path) or ""
    body = node.child_by_field_name("body") or next((it for it in node.children if it.type == "function_body"), None)
    if not body:
        return None
    if language == "python":
        code = [it for it in body.named_children if not _is_inert(it)]
        if not code or text(code[0]) in ("pass", "...", "return None", "return"):
            return None
        content = _with(solved, code[0].start_byte, code[-1].end_byte, _LEAVE[language])
    elif text(body).startswith("{") and text(body).strip("{} \t\r\n"):
        content = _with(solved, body.start_byte + 1, body.start_byte + 1, " " + _LEAVE[language])
    else:
        return None
    return Damage(path, _span(node), f"the new function `{text(node.child_by_field_name('name'))}` emptied", content)


def _never_taken(path: str, solved: bytes, node: Node) -> Damage | None:
    condition = node.child_by_field_name("condition")
    if not condition or _is_inert(node) or condition.type.startswith("let"):
        return None
    old = text(condition)
    if language_of(path) == "python":
        new = "False"
    else:  # the condition stays, or the compiler would refuse the variables that only it uses
        new = f"({old} && false)" if condition.type == "parenthesized_expression" else f"({old}) && false"
    content = _with(solved, condition.start_byte, condition.end_byte, new)
    return Damage(path, _span(node.child_by_field_name("consequence") or node), "this new branch never taken", content)


def _swapped(path: str, solved: bytes, node: Node) -> Damage | None:
    for sign in node.children[1:-1]:
        # After another branch, the boundary is often that branch's case, and moving it changes nothing.
        chained = re.search(rb"\b(elif|else if)\b[^\n]*\Z", solved[max(0, sign.start_byte - 200) : sign.start_byte])
        if (new := _SWAPS.get(text(sign))) and not (chained and new[0] in "<>"):
            row = sign.start_point.row + 1
            content = _with(solved, sign.start_byte, sign.end_byte, new)
            return Damage(path, range(row, row + 1), f"`{text(sign)}` changed to `{new}`", content)
    return None


def _new_nodes(path: str, solved: bytes, rows: set[int]) -> Iterator[Node]:
    if language_of(path):
        for top in parse(path, solved).children:
            if not rows.isdisjoint(_span(top)):
                yield from (node for node in walk(top) if node.start_point.row + 1 in rows)


def _written(hunk: Hunk) -> list[Line]:
    """Its new lines, less old ones that it only edits: tests in any old file may defend what those did before."""
    removed = [line.text.strip()[:200] for line in hunk.marked("-")[:100]]
    return [line for line in hunk.marked("+") if not get_close_matches(line.text.strip()[:200], removed, 1, 0.6)]


def _surely_fatal(hunk: Hunk, others: Sequence[Hunk]) -> bool:
    """It declares a name that code elsewhere needs, so undoing it would show only that."""
    pattern = r"^\s*(?:export |pub |async )*(?:def|class|func|fn|function|type|const|struct) (\w+)|^(\w+) *[=:]"
    names = {
        marks: {name for line in hunk.marked(marks) for pair in re.findall(pattern, line.text) for name in pair if name}
        for marks in ("+", "- ")
    }
    needed = " ".join(line.text for other in others if other is not hunk for line in other.marked("+"))
    return not (names["+"] - names["- "]).isdisjoint(re.findall(r"\w+", needed))


def damages(source: Sequence[Hunk], tests: Sequence[Hunk], solved: dict[str, bytes]) -> list[Damage]:
    """In the order to try them: hunks, branches and functions in turn, then small changes of a condition."""
    undone = [(hunk, it) for hunk in source if hunk.path in solved and (it := _undone(hunk, solved[hunk.path]))]
    # With the only hunk undone, the tests are known to fail.
    hunks = [it for hunk, it in undone if len(undone) > 1 and not _surely_fatal(hunk, [*source, *tests])]
    moved = {line.text.strip() for hunk in source for line in hunk.marked("-")}
    old_words = set(re.findall(r"\w+", " ".join(moved)))
    branches, functions, swaps = [], [], []
    for path, content in solved.items():
        added = (line for hunk in source if hunk.path == path for line in _written(hunk))
        rows = {line.number for line in added if line.text.strip() not in moved}
        for node in _new_nodes(path, content, rows):
            if _FUNCTION.fullmatch(node.type) and text(node.child_by_field_name("name")) not in old_words:
                functions.append(_emptied(path, content, node))
            elif node.type in _BRANCHES:
                branches.append(_never_taken(path, content, node))
            elif node.type in _OPERATIONS:
                swaps.append(_swapped(path, content, node))
    hunks.sort(key=lambda it: -len(it.lines))
    in_turn = (it for row in zip_longest(hunks, filter(None, branches), filter(None, functions)) for it in row)
    return [it for it in (*in_turn, *swaps) if it]
