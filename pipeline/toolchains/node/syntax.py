"""The tests that a file declares, and which of them an edit of the file reaches."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from tree_sitter import Node

from ...declarations import tokens, words
from ...grammars import parse, text, walk

_CALL = re.compile(r"([xf]?(?:describe|suite|context))\b|([xf]?(?:it|test))\b(?!\.(?:extend|before|after|mock))")
_PLACEHOLDER = re.compile(r"\$\{[^}]*\}|%[a-zA-Z#$]|\$[\w.]+|\\u\w{4}|\\.")
FUNCTIONS = ("arrow_function", "function_expression", "function")
_NAMES = ("identifier", "type_identifier", "shorthand_property_identifier_pattern")


@dataclass
class Block:
    """A file, a group of tests or a test."""

    title: str
    """A regular expression, since a title may be computed."""
    is_test: bool
    parts: list[Node] = field(default_factory=list)
    """Its own code: all of a test, and of a group whatever is no test."""
    inner: list["Block"] = field(default_factory=list)
    function: str = ""


def _title(call: Node, first: Node) -> str:
    if first.type not in ("string", "template_string"):
        return ".*"
    literal = text(first)[1:-1]
    computed = first.type == "template_string" or re.search(r"\.(each|for)\b", text(call.child(0)))
    pieces = (_PLACEHOLDER if computed else re.compile(r"\\u\w{4}|\\.")).split(literal)
    return ".*".join(re.escape(piece) for piece in pieces if piece).join(
        (".*" * (not pieces[0]), ".*" * (not pieces[-1]))
    )


def _declared(node: Node) -> Block | None:
    arguments = node.child_by_field_name("arguments") if node.type == "call_expression" else None
    if not arguments or not (called := _CALL.match(text(node.child(0)))):
        return None
    given = [it for it in arguments.named_children if it.type != "comment"]
    if len(given) < 2:
        return None
    block = Block(_title(node, given[0]), is_test=bool(called[2]), function=called[0])
    group = None if block.is_test else next((it for it in given if it.type in FUNCTIONS), None)
    if group and (body := group.child_by_field_name("body")):
        block.parts += node.children[:1]
        _fill(block, body)
    else:
        block.is_test, block.parts = True, [node]
    return block


def _blocks_in(node: Node) -> Iterator[Block]:
    stack = [node]
    while stack:
        if block := _declared(node := stack.pop()):
            yield block
        else:
            stack.extend(reversed(node.named_children))


def _fill(block: Block, body: Node) -> None:
    for statement in body.named_children:
        first = statement.named_child(0) if statement.type == "expression_statement" else None
        if first and (inner := _declared(first)):
            block.inner.append(inner)
        elif found := list(_blocks_in(statement)):  # a loop or a function: its data decides what the tests in it do
            block.inner.append(Block("", False, [statement], found))
        elif statement.type != "comment":
            block.parts.append(statement)


def outline(path: str, source: bytes) -> Block:
    _fill(top := Block("", False), parse(path, source))
    return top


def tests(block: Block, titles: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Block]]:
    """Each block with its own title and those around it."""
    yield (titles := (*titles, block.title) if block.title else titles), block
    for inner in block.inner:
        yield from tests(inner, titles)


def _bound(statement: Node) -> set[str]:
    """The names that a statement declares. Without any, it is run for its effect, as a hook is."""
    if statement.type == "import_statement":
        return {text(it) for it in walk(statement) if it.type in _NAMES}
    statement = statement.child_by_field_name("declaration") or statement
    holders = (
        statement.named_children if statement.type.endswith(("lexical_declaration", "variable_declaration")) else []
    )
    named = filter(None, (it.child_by_field_name("name") for it in (statement, *holders)))
    return {text(it) for name in named for it in walk(name) if it.type in _NAMES}


def _imported(top: Block) -> set[tuple[str, str]]:
    imports = (it for it in top.parts if it.type == "import_statement")
    return {(name, text(it.child_by_field_name("source"))) for it in imports for name in _bound(it)}


def reached(path: str, old: bytes, new: bytes) -> list[tuple[re.Pattern[str], bool]]:
    """For each test of `new`, a pattern of its name, and whether it, a hook of its, or a name that it uses changed."""
    before, now = outline(path, old), outline(path, new)
    known: dict[tuple[str, ...], list[Node]] = {}
    for titles, block in tests(before):
        known.setdefault(titles, []).extend(block.parts)
    old_names = {name for name, _ in _imported(before)}
    # A test that merely has its import from a new place is not a new test.
    fresh = {name for name, _ in _imported(now) if name not in old_names}

    def is_new(part: Node, titles: tuple[str, ...]) -> bool:
        was = known.get(titles, [])
        return not any(it.text == part.text for it in was) and tokens(part) not in map(tokens, was)

    def visit(
        block: Block, titles: tuple[str, ...], names: set[str], hit: bool
    ) -> Iterator[tuple[re.Pattern[str], bool]]:
        titles = (*titles, block.title) if block.title else titles
        parts = [it for it in block.parts if it.type != "import_statement"]
        changed = [it for it in parts if is_new(it, titles)]
        while True:
            names = names.union(*map(_bound, changed))
            if not (more := [it for it in parts if names and it not in changed and words(text(it)) & names]):
                break
            changed += more
        hit = hit or any(not _bound(it) or not (block.title or block is now) for it in changed)
        if block.is_test:
            yield re.compile(" > ".join(titles) + r"( > .*| \[.*\])?", re.DOTALL), hit
        for inner in block.inner:
            yield from visit(inner, titles, names, hit)

    return list(visit(now, (), fresh, False))
