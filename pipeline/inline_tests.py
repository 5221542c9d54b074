"""The tests that lie inside a Rust source file: items for `cfg(test)`, `#[test]` functions, and doc comments' code."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from tree_sitter import Node

from .git import Tree
from .grammars import parse, text

_LISTS = ("declaration_list", "enum_variant_list", "field_declaration_list")
_COMMENTS = ("line_comment", "block_comment")
_TEST_ATTRIBUTE = re.compile(r"#\[(\w+::)*(test|rstest|test_case|quickcheck|proptest|wasm_bindgen_test)[\](]")
_FENCE = re.compile(rb"\s*(?://[/!]|/\*[*!]|\*)?\s*(```|~~~)")
_DEEPEST = 50


@dataclass
class Item:
    """With the blank lines, comments and attributes before it, so that the items of a scope tile it."""

    key: str
    name: str
    node: Node
    start: int
    end: int
    attributes: list[str] = field(default_factory=list)
    docs: list[tuple[int, int]] = field(default_factory=list)
    inner: "list[Item] | None" = None

    @property
    def is_test(self) -> bool:
        """Whether it is a test, or compiled only for tests. A field is part of its type, and so is code."""
        if self.node.type in ("enum_variant", "field_declaration"):
            return False
        return any(_TEST_ATTRIBUTE.match(it) or "test" in conditions(it) for it in self.attributes)


def conditions(attribute: str) -> list[str]:
    """What a `cfg` attribute surely requires, such as `test` or `feature="x"`."""
    if not (found := re.fullmatch(r"#!?\[cfg\((.*)\)\]", attribute)):
        return []
    needed, around = [], []
    for word in re.findall(r'\w+\(|\)|\w+(?:="[^"]*")?', found[1]):
        if word.endswith("("):
            around.append(word)
        elif word == ")":
            around = around[:-1]
        elif set(around) <= {"all("}:
            needed.append(word)
    return needed


def _line_start(source: bytes, at: int) -> int:
    start = source.rfind(b"\n", 0, at) + 1
    return at if source[start:at].strip() else start


def _line_end(source: bytes, at: int) -> int:
    if source[at - 1 : at] == b"\n":
        return at
    rest = re.compile(rb",?[ \t]*(//(?![/!])[^\n]*)?\r?\n|,?").match(source, at)
    return rest.end() if rest else at


def _name(node: Node) -> str:
    if node.type == "impl_item":
        trait, kind = (re.sub(r"(?s)<.*", "", text(node.child_by_field_name(it))) for it in ("trait", "type"))
        return f"{trait} for {kind}" if trait else kind
    return text(node.child_by_field_name("name"))


def _scope(source: bytes, node: Node, depth: int) -> list[Item]:
    """The first item stands for the scope's own head: its inner attributes and docs."""
    at = _line_end(source, node.children[0].end_byte) if node.parent else 0
    found = [Item("", "", node, at, at)]
    attributes: list[str] = []
    docs: list[tuple[int, int]] = []
    seen: Counter[tuple[str, bool]] = Counter()
    for child in node.named_children:
        if child.end_byte <= found[-1].end:
            continue
        span = max(_line_start(source, child.start_byte), found[-1].end), _line_end(source, child.end_byte)
        if child.type in _COMMENTS and not child.child_by_field_name("inner"):
            docs += [span] if child.child_by_field_name("outer") else []
        elif child.type in (*_COMMENTS, "inner_attribute_item"):
            if len(found) == 1:
                found[0].end = span[1]
                found[0].docs += [span] if child.type in _COMMENTS else []
                found[0].attributes += [] if child.type in _COMMENTS else ["".join(text(child).split())]
        elif child.type == "attribute_item":
            attributes.append("".join(text(child).split()))
        elif child.type == "empty_statement" and len(found) > 1:
            found[-1].end = span[1]
        else:
            item = Item("", _name(child), child, found[-1].end, span[1], attributes, docs)
            if (body := child.child_by_field_name("body")) and body.type in _LISTS and depth < _DEEPEST:
                item.inner = _scope(source, body, depth + 1)
                item.attributes += item.inner[0].attributes
            label = f"{child.type} {item.name or ' '.join(text(child).split())}"
            seen[label, item.is_test] += 1
            item.key = f"{label} {item.is_test} {seen[label, item.is_test]}"
            found.append(item)
            attributes, docs = [], []
    return found


@lru_cache(maxsize=64)
def items(source: bytes) -> list[Item]:
    return _scope(source, parse("file.rs", source), 0)


def nested(scope: list[Item], around: tuple[Item, ...] = ()) -> Iterator[tuple[Item, ...]]:
    """Every item, last in the line of those around it."""
    for item in scope:
        yield (*around, item)
        yield from nested(item.inner or [], (*around, item))


def examples(source: bytes, item: Item) -> list[tuple[int, bytes]]:
    """The fenced code of its docs, each with the offset at which it starts."""
    found: list[tuple[int, bytes]] = []
    inside = False
    for at, end in item.docs:
        for line in source[at:end].splitlines(keepends=True):
            fence = bool(_FENCE.match(line))
            if inside:
                found[-1] = found[-1][0], found[-1][1] + line.lstrip()
            elif fence:
                found.append((at, line.lstrip()))
            inside ^= fence
            at += len(line)
    return found


def _whole_lines(part: bytes) -> bytes:
    """A comment at the very end of a file would swallow whatever came next."""
    return part + b"\n" if b"//" in part.rpartition(b"\n")[2] else part


Edit = tuple[int, int, bytes]


def _edits(code: bytes, ours: list[Item], tests: bytes, theirs: list[Item], strict: bool) -> Iterator[Edit]:
    known, wanted = {it.key: it for it in ours}, {it.key: it for it in theirs}
    waiting = b""
    for other in theirs:
        part = tests[other.start : other.end]
        if (item := known.get(other.key)) is None:
            waiting += _whole_lines(part) if other.key and other.is_test else b""
            continue
        if waiting:
            yield item.start, item.start, waiting
            waiting = b""
        if item.key and item.is_test:
            yield item.start, item.end, part if item is ours[-1] else _whole_lines(part)
            continue
        if [it for _, it in examples(code, item)] != [it for _, it in examples(tests, other)]:
            above = max(item.start, _line_start(code, item.node.start_byte)) if item.key else item.start
            first, *rest = item.docs or [(_before_attributes(code, item, above),) * 2]
            yield first[0], first[1], b"".join(_whole_lines(tests[start:end]) for start, end in other.docs)
            yield from ((start, end, b"") for start, end in rest)
        if item.inner:
            yield from _edits(code, item.inner, tests, other.inner or [], strict)
    for item in ours:
        if item.key not in wanted:
            yield from _removals(code, item, strict)
    if waiting:
        end = ours[-1].end
        yield end, end, b"\n" * (b"//" in code[:end].rpartition(b"\n")[2]) + waiting


def _before_attributes(code: bytes, item: Item, at: int) -> int:
    node = item.node.prev_named_sibling if item.key else None
    while node and node.type == "attribute_item":
        at, node = max(item.start, _line_start(code, node.start_byte)), node.prev_named_sibling
    return at


def _removals(code: bytes, item: Item, strict: bool) -> Iterator[Edit]:
    if item.key and item.is_test:
        yield item.start, item.end, b""
        return
    if strict and examples(code, item):  # some docs stay, for a crate that denies missing ones
        yield from ((start, end, b"/// .\n" if item.key else b"//! .\n") for start, end in item.docs)
    for inner in item.inner or []:
        yield from _removals(code, inner, strict)


def graft(code: bytes, tests: bytes, *, strict: bool = False) -> bytes:
    """The file `code`, with the tests of the file `tests` in place of its own.

    A doc comment whose examples differ is taken whole. Those on items that `tests` lacks stay, unless `strict`.
    """
    parts, at = [], 0
    for start, end, new in sorted(_edits(code, items(code), tests, items(tests), strict), key=lambda edit: edit[:2]):
        parts += [code[at:start], new]
        at = max(at, end)
    return b"".join([*parts, code[at:]])


def declared_by(tree: Tree, path: str) -> Iterator[Item]:
    """The file's head, the `mod` line that brings it in, and so on up to the crate's root."""
    while True:
        yield items(tree.read(path))[0]
        folder, name = posixpath.split(path.removesuffix(".rs").removesuffix("/mod"))
        if name in ("lib", "main"):
            return
        parents = [f"{folder}.rs", *(posixpath.join(folder, it) for it in ("mod.rs", "lib.rs", "main.rs"))]
        sources = tree.read_all(it for it in parents if it != path)
        lines = [(it, item) for it, source in sources.items() for item in items(source) if item.name == name]
        lines = [(it, item) for it, item in lines if item.node.type == "mod_item" and not item.inner]
        if not sources:
            return
        yield from (item for _, item in lines[:1])
        path = lines[0][0] if lines else next(iter(sources))
        if not lines and not path.endswith(("/lib.rs", "/main.rs")):
            return


def only_for_tests(tree: Tree, path: str) -> bool:
    """Whether the whole file is compiled for tests alone, whatever its name."""
    return path in tree and any(item.is_test for item in declared_by(tree, path))
