"""The tests that lie inside a Rust source file: items for `cfg(test)`, `#[test]` functions, and doc comments' code."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from tree_sitter import Node

from .declarations import words
from .git import Tree
from .grammars import parse, text

_LISTS = ("declaration_list", "enum_variant_list", "field_declaration_list")
_COMMENTS = ("line_comment", "block_comment")
_TEST_ATTRIBUTE = re.compile(r"#\[(\w+::)*(test|rstest|test_case|quickcheck|proptest|wasm_bindgen_test)[\](]")
_FENCE = re.compile(rb"\s*(?://[/!]|/\*[*!]|\*)?\s*(```|~~~)")
_DEEPEST = 50


@dataclass(eq=False)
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
    def label(self) -> str:
        """Its kind and name, which several items of a scope may share."""
        return self.key.rsplit(" ", 2)[0]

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
Place = tuple[tuple[str, ...], int]
"""The labels of an item and of those around it, and how many such came before."""


def edited(source: bytes, edits: Iterable[Edit]) -> bytes:
    parts, at = [], 0
    for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
        parts += [source[at:start], new]
        at = max(at, end)
    return b"".join([*parts, source[at:]])


def _imported(node: Node, prefix: str) -> Iterator[tuple[str, str]]:
    if node.type in ("use_list", "scoped_use_list"):
        path, inner = node.child_by_field_name("path"), node.child_by_field_name("list") or node
        for child in inner.named_children:
            yield from _imported(child, f"{prefix}{text(path)}::" if path else prefix)
    elif node.type not in _COMMENTS:
        named = node.child_by_field_name("path") if node.type == "use_as_clause" else node
        whole = "".join((prefix + text(named)).split()).removesuffix("::self")
        yield whole, text(node.child_by_field_name("alias")) or whole.rpartition("::")[2]


def imports(item: Item) -> list[tuple[str, str]]:
    """Each path that a `use` brings in, and under which name: `*` for a glob."""
    argument = item.node.child_by_field_name("argument") if item.node.type == "use_declaration" else None
    return list(_imported(argument, "")) if argument else []


def bound(scope: Iterable[Item]) -> set[str]:
    """The names that these items declare or import."""
    named = (it for it in scope if it.node.type != "impl_item")
    return {name for it in named for name in (it.name, *(name for _, name in imports(it)))} - {"", "*", "_"}


def _called_on(code: bytes) -> list[Item]:
    """The items for `cfg(test)` that other code needs when it is compiled for tests, such as a fake clock."""
    names: set[str] = set()
    spare = []
    for *around, item in nested(items(code)):
        if not item.key or any(it.is_test for it in around):
            continue
        if item.is_test:
            spare += [] if any(map(_TEST_ATTRIBUTE.match, item.attributes)) else [item]
        elif "#[cfg(not(test))]" in item.attributes:
            names |= {name for _, name in imports(item)}
        elif not item.inner and "cfg(test)" in " ".join([*item.attributes, text(item.node)]):
            names |= words(text(item.node))
    kept: list[Item] = []
    while new := [it for it in spare if bound([it]) & names or it.name.rpartition(" ")[2] in bound(kept)]:
        kept, spare = kept + new, [it for it in spare if it not in new]
        names.update(*(words(text(it.node)) for it in new))
    return kept


def _test_edits(code: bytes, ours: list[Item], tests: bytes, theirs: list[Item], kept: list[Item]) -> Iterator[Edit]:
    known, wanted = {it.key: it for it in ours}, {it.key for it in theirs}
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
        elif item.inner:
            yield from _test_edits(code, item.inner, tests, other.inner or [], kept)
    for item in ours:
        if item.key and item.key not in wanted and item not in kept:
            if item.is_test:
                yield item.start, item.end, b""
            elif item.inner:
                yield from _test_edits(code, item.inner, tests, [], kept)
    if waiting:
        end = ours[-1].end
        yield end, end, b"\n" * (b"//" in code[:end].rpartition(b"\n")[2]) + waiting


def places(source: bytes) -> dict[Place, Item]:
    """All that is not for tests. A method is the same in whichever `impl` block of its type."""
    found: dict[Place, Item] = {}
    seen: Counter[tuple[str, ...]] = Counter()
    for line in nested(items(source)):
        if not any(it.key and it.is_test for it in line):
            labels = tuple(it.label for it in line)
            found[labels, seen[labels]] = line[-1]
            seen[labels] += 1
    return found


def with_docs(code: bytes, item: Item, tests: bytes, other: Item) -> Iterator[Edit]:
    """Gives the item the docs that `other` has in `tests`, if their examples differ."""
    if [it for _, it in examples(code, item)] != [it for _, it in examples(tests, other)]:
        above = max(item.start, _line_start(code, item.node.start_byte)) if item.key else item.start
        first, *rest = item.docs or [(_before_attributes(code, item, above),) * 2]
        yield first[0], first[1], b"".join(_whole_lines(tests[start:end]) for start, end in other.docs)
        yield from ((start, end, b"") for start, end in rest)


def _doc_edits(code: bytes, tests: bytes, strict: bool) -> Iterator[Edit]:
    theirs = places(tests) if b"```" in code + tests or b"~~~" in code + tests else {}
    for place, item in places(code).items() if theirs else ():
        if place in theirs and (not strict or theirs[place].docs):
            yield from with_docs(code, item, tests, theirs[place])
        elif strict and examples(code, item):  # some docs stay, for a crate that denies missing ones
            yield from ((start, end, b"/// .\n" if item.key else b"//! .\n") for start, end in item.docs)


def _before_attributes(code: bytes, item: Item, at: int) -> int:
    node = item.node.prev_named_sibling if item.key else None
    while node and node.type == "attribute_item":
        at, node = max(item.start, _line_start(code, node.start_byte)), node.prev_named_sibling
    return at


def graft(code: bytes, tests: bytes, *, strict: bool = False) -> bytes:
    """The file `code`, with the tests of the file `tests` in place of its own.

    A doc comment whose examples differ is taken whole. Those on items that `tests` lacks stay, unless `strict`,
    which is for a file that must compile: it keeps what the code itself needs of its items for tests.
    """
    kept = _called_on(code) if strict and b"test)" in code else []
    return edited(code, [*_test_edits(code, items(code), tests, items(tests), kept), *_doc_edits(code, tests, strict)])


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
