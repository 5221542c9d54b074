"""What tests take from their module by `use super::*`. A patch need not import what the solution happens to."""

import posixpath
import re
from collections.abc import Iterator

from tree_sitter import Node

from ...grammars import text, walk
from ...inline_tests import Item, bound, edited, imports
from .scopes import Scope, Sources

_WIDENED = ("function_item", "const_item", "static_item", "struct_item", "enum_item", "type_item", "trait_item")


def _used(node: Node) -> set[str]:
    """Names that stand alone or begin a path, and that can't be variables."""
    source, found = node.text or b"", set()
    for it in walk(node):
        if it.type in ("identifier", "type_identifier"):
            start, end = it.start_byte - node.start_byte, it.end_byte - node.start_byte
            called = text(it)[0].isupper() or re.match(rb"\(|::|![(\[{]", source[end : end + 2])
            if called and not source.endswith((b".", b"::", b"fn "), 0, start):
                found.add(text(it))
    return found


def _globs(members: list[Item]) -> set[str]:
    return {path for it in members for path, name in imports(it) if name == "*"}


def _one_deeper(path: str) -> str:
    return re.sub(r"^self::|^(?=super::)", "super::", path)


def _test_modules(patched: Sources, scope: Scope) -> Iterator[tuple[str, list[Item]]]:
    """Each one's file and items. The last comes first, so that an edit moves none that is still to come."""
    for item in reversed(patched.members(scope)):
        if item.node.type == "mod_item" and item.is_test:
            stem = posixpath.join(patched.crate(scope) or "", *patched.path(scope), item.name)
            files = [it for it in (f"{stem}.rs", f"{stem}/mod.rs") if it in patched.files or it in patched.tree]
            if item.inner:
                yield scope.file, item.inner
            else:
                yield from ((it, patched.members(Scope(it))) for it in files[:1])


def _elsewhere(patched: Sources, scope: Scope, name: str) -> str | None:
    """The path of the one item of this name that the patch has in another file. It is opened to the crate."""
    found = [
        (other, item)
        for other in patched.scopes()
        if other.file != scope.file and patched.crate(other) == patched.crate(scope) is not None
        for item in patched.members(other)
        if item.name == name and item.node.type in _WIDENED and not item.is_test
    ]
    if len(found) != 1:
        return None
    ((other, item),) = found
    if item.node.children[0].type != "visibility_modifier":
        at = item.node.start_byte
        patched.files[other.file] = edited(patched.files[other.file], [(at, at, b"pub(crate) ")])
    return "::".join(("crate", *patched.path(other), name))


def _lacking(patched: Sources, scope: Scope, solved: list[Item], tests: list[Item]) -> Iterator[str]:
    ours, used = patched.members(scope), _used(tests[0].node)
    known, unsure = bound([*ours, *tests]), _globs([*ours, *tests]) - _globs(solved) - {"super::*"}
    for item in (it for it in solved if not it.is_test):
        for path, name in imports(item) or [("", item.name)]:
            standard = path.startswith(("std::", "core::"))
            may_be_trait = standard and path.rpartition("::")[2][0].isupper()
            if name in known or not (name in used or may_be_trait):
                continue
            found = None if standard else _elsewhere(patched, scope, name)
            if found or standard or (path and not unsure):
                conditions = " ".join(it for it in item.attributes if it.startswith("#[cfg("))
                known |= {name} - {"_"} if not conditions else set()
                yield f" {conditions} #[allow(unused_imports)] use {found or _one_deeper(path)} as {name};"


def supply(patched: Sources, scope: Scope, solved: list[Item]) -> None:
    """`solved` is the module as the solution has it. No line is added, since a snapshot may cite one."""
    for file, tests in list(_test_modules(patched, scope)):
        glob = next((it for it in tests if ("super::*", "*") in imports(it)), None)
        if glob and (lines := "".join(_lacking(patched, scope, solved, tests))):
            at = glob.node.end_byte
            patched.files[file] = edited(patched.read(file), [(at, at, lines.encode())])
