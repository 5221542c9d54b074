"""A patch can't know the names that held-out tests declare in its package. Where both use one, the tests give way."""

import json
import re
from pathlib import Path

from tree_sitter import Node

from ...declarations import words
from ...grammars import parse, text, walk
from ..compiled import content

_RUN_BY_NAME = ("Test", "Example", "Fuzz", "Benchmark")


def names_in(complaint: str) -> set[str]:
    return {it for it in re.findall(r"(\w+) redeclared in this block", complaint) if not it.startswith(_RUN_BY_NAME)}


def _is_anothers(node: Node) -> bool:
    """As in `other.Name`, or in `T{name: 1}`, which the grammar can't tell from a map's key."""
    assert node.parent
    pair = node.parent.parent
    is_key = pair is not None and pair.type == "keyed_element" and pair.children[0] == node.parent
    return is_key or node.parent.type == "qualified_type"


def overlay(folder: Path, names: set[str], kept: Path) -> Path:
    """For Go's `-overlay`: the package's tests, with other names for these."""
    sources = {file: content(file) for file in folder.glob("*_test.go")}
    outer = {file for file, source in sources.items() if re.search(rb"(?m)^package \w+_test\b", source)}
    # Tests outside the package would then get the patch's declaration in place of the one that they were written for.
    exported = {it for file in outer for it in words(sources[file].decode(errors="replace")) if it[0].isupper()}
    replaced, names = {}, names - exported
    for file in sources.keys() - outer:
        source = sources[file]
        for node in reversed(list(walk(parse(file.name, source)))):
            if node.type in ("identifier", "type_identifier") and text(node) in names and not _is_anothers(node):
                source = source[: node.end_byte] + b"OfTests" + source[node.end_byte :]
        (copy := kept / file.name).write_bytes(source)
        replaced[str(file)] = str(copy)
    (listed := kept / "overlay.json").write_text(json.dumps({"Replace": replaced}))
    return listed
