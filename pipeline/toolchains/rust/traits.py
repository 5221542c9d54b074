"""The traits that a solution gives to types. Tests need them to compile, and seldom name them."""

import re
from collections.abc import Iterator

from ...declarations import words
from ...grammars import text
from ...inline_tests import places
from ..protocol import Change

# An implementation of one of these changes what runs, and never whether a test compiles.
_UNSEEN = {"Drop"}


def _implemented(source: bytes) -> Iterator[tuple[str, str]]:
    """Each type's name, with `impl Trait for Type`, whether that is written or derived."""
    for item in places(source).values():
        node = item.node
        if node.type == "impl_item" and (trait := text(node.child_by_field_name("trait"))) not in ("", *_UNSEEN):
            target = text(node.child_by_field_name("type"))
            for name in words(target):
                yield name, " ".join(f"impl {trait} for {target}".split())
        elif node.type in ("struct_item", "enum_item"):
            derived = re.findall(r"#\[derive\(([^)]*)", " ".join(item.attributes))
            for trait in re.findall(r"[\w:]+", " ".join(derived)):
                yield item.name, f"impl {trait} for {item.name}"


def new_traits(change: Change, used: set[str]) -> list[tuple[str, str]]:
    """Those of the types among the words `used`, each with its file. One that only moved is not new."""
    paths = [it for it in change.source_files if it.endswith(".rs")]
    before = {line for source in change.base.read_all(paths).values() for _, line in _implemented(source)}
    return [
        (path, line)
        for path, source in change.merged.read_all(paths).items()
        for name, line in sorted(_implemented(source))
        if name in used and name[0].isupper() and line not in before
    ]
