"""Syntax trees, from one tree-sitter grammar a language. A grammar is loaded when its first file is read."""

import posixpath
from collections.abc import Iterator
from functools import cache
from importlib import import_module

from tree_sitter import Language, Node, Parser

LANGUAGES = {
    ".py": "python",
    ".pyi": "python",
    ".go": "go",
    ".rs": "rust",
    ".java": "java",
    ".kt": "kotlin",
    ".scala": "scala",
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), "javascript"),
    **dict.fromkeys((".ts", ".mts", ".cts", ".tsx"), "typescript"),
}


def language_of(path: str) -> str | None:
    return LANGUAGES.get(posixpath.splitext(path)[1])


@cache
def _grammar(language: str, tsx: bool) -> Language:
    function = ("language_tsx" if tsx else "language_typescript") if language == "typescript" else "language"
    return Language(getattr(import_module(f"tree_sitter_{language}"), function)())


def parse(path: str, source: bytes) -> Node:
    """The tree of a file whose language is known. Broken code gives a tree too."""
    return Parser(_grammar(LANGUAGES[posixpath.splitext(path)[1]], path.endswith(".tsx"))).parse(source).root_node


def text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def walk(node: Node) -> Iterator[Node]:
    """The node and all below it, in the order of the file."""
    stack = [node]
    while stack:
        yield (node := stack.pop())
        stack.extend(reversed(node.children))
