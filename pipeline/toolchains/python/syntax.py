"""Reads Python's definitions with tree-sitter, which parses any version of the language."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from tree_sitter import Node

from ...grammars import parse, text

_WORD = re.compile(r"[^\W\d]\w*")
_SKIP_MARK = re.compile(r"@[\w.]*(skip\w*|xfail|expectedFailure|flaky|filterwarnings|timeout)\b", re.IGNORECASE)
_BLOCKS = {"if_statement", "try_statement", "block", "else_clause", "elif_clause", "except_clause"}
_INERT = {"comment", "import_statement", "import_from_statement", "future_import_statement", "pass_statement"}


def words(source: str) -> set[str]:
    return set(_WORD.findall(source))


@dataclass(frozen=True)
class Definition:
    """A function, a variable, or a class without its members. `nodes` are all the statements that make it."""

    name: str
    owner: str
    kind: str
    nodes: tuple[Node, ...]

    @cached_property
    def source(self) -> str:
        return "\n".join(map(text, self.nodes))

    @cached_property
    def words(self) -> set[str]:
        return words(self.source)

    def behaves_like(self, old: "Definition") -> bool:
        """Comments, docstrings, layout and a new mark that skips it make no difference; a lifted skip does."""
        if self.source == old.source:
            return True
        return self._tokens() == old._tokens() and len(self._skips()) >= len(old._skips())

    def _skips(self) -> list[Node]:
        return [node for node in self.nodes if _SKIP_MARK.match(text(node))]

    def _tokens(self) -> list[str]:
        skips = self._skips()
        return [token for node in self.nodes if node not in skips for token in _tokens(node)]

    @property
    def parameters(self) -> set[str]:
        lists = (node.child_by_field_name("parameters") for node in self.nodes if node.type == "function_definition")
        found = (
            _WORD.search(text(child)) for node in lists if node for child in node.named_children if not child.is_extra
        )
        return {match[0] for match in found if match}

    @property
    def signature(self) -> str:
        """How it is declared, with no body and no value."""
        prefix = f"{self.owner}." if self.owner else ""
        if self.kind == "variable":
            return prefix + self.name
        if self.kind == "class":
            bases = "".join(text(node) for node in self.nodes if node.type == "argument_list")
            return f"class {prefix}{self.name}{' '.join(bases.split())}"
        node = [node for node in self.nodes if node.type == "function_definition"][-1]
        parameters = node.child_by_field_name("parameters")
        given = (
            " ".join(text(child).split())
            for child in (parameters.named_children if parameters else ())
            if not child.is_extra
        )
        returns = text(node.child_by_field_name("return_type"))
        marks = "".join(
            f"{text(mark)} " for mark in self.nodes if text(mark) in ("@property", "@classmethod", "@staticmethod")
        )
        keyword = "async def" if text(node).startswith("async") else "def"
        return f"{marks}{keyword} {prefix}{self.name}({', '.join(given)})" + (f" -> {returns}" if returns else "")


def _is_docstring(node: Node) -> bool:
    return node.type == "expression_statement" and node.named_children[0].type == "string"


def _tokens(node: Node) -> Iterator[str]:
    stack = [node]
    while stack:
        node = stack.pop()
        if node.type in ("comment", ",") or _is_docstring(node):
            continue
        if node.type in ("string_start", "string_end"):
            yield text(node).strip("'\"")
        elif node.child_count and node.type != "string_content":
            yield node.type
            stack.extend(reversed(node.children))
        else:
            yield text(node)


def _statements(block: Node, owner: str) -> Iterator[Definition]:
    for node in block.named_children:
        inner = node.child_by_field_name("definition") or node
        marks = [child for child in node.children if child.type == "decorator"] if inner != node else []
        name = text(inner.child_by_field_name("name")) if inner.type.endswith("_definition") else ""
        if inner.type == "function_definition":
            yield Definition(name, owner, "function", (*marks, inner))
        elif inner.type == "class_definition" and (body := inner.child_by_field_name("body")):
            yield Definition(
                name, owner, "class", (*marks, *(child for child in inner.named_children if child != body))
            )
            yield from _statements(body, f"{owner}.{name}" if owner else name)
        elif node.type in _BLOCKS:
            yield from _statements(node, owner)
        elif node.type.endswith("_statement") and node.type not in _INERT and not _is_docstring(node):
            assigns = node.type == "expression_statement" and node.named_children[0].type == "assignment"
            if first := _WORD.search(text(node)):  # `CASES.append(…)` is part of CASES
                yield Definition(first[0], owner, "variable" if assigns else "statement", (node,))


@lru_cache(maxsize=32)
def definitions(source: bytes) -> dict[str, Definition]:
    """By dotted name, in the order of the file."""
    found: dict[str, Definition] = {}
    for new in _statements(parse("module.py", source), ""):
        key = f"{new.owner}.{new.name}" if new.owner else new.name
        old = found.get(key)
        found[key] = Definition(old.name, old.owner, old.kind, old.nodes + new.nodes) if old else new
    return found


def changed(old: bytes, new: bytes) -> set[str]:
    """The dotted names that are new or behave differently."""
    before = definitions(old)
    return {key for key, now in definitions(new).items() if key not in before or not now.behaves_like(before[key])}
