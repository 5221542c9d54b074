"""The modules of a crate, each a file or a `mod name { }` in one, as a patch has them."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ...git import Tree
from ...inline_tests import Item, items, nested
from ..compiled import above

_ROOTS = ("lib.rs", "main.rs")


class Scope(NamedTuple):
    file: str
    inner: tuple[str, ...] = ()


@dataclass
class Sources:
    """Some of a tree's Rust files, which may be edited."""

    tree: Tree
    files: dict[str, bytes] = field(default_factory=dict)

    def read(self, path: str) -> bytes:
        return self.files[path] if path in self.files else self.tree.read(path)

    def scopes(self) -> Iterator[Scope]:
        return (Scope(path, inner) for path, source in self.files.items() for inner in _modules(source))

    def members(self, scope: Scope) -> list[Item]:
        """Empty only if there is no such scope: the first member is its head."""
        exists = scope.file in self.files or scope.file in self.tree
        return _modules(self.read(scope.file)).get(scope.inner, []) if exists else []

    def span(self, scope: Scope) -> tuple[int, int]:
        members = self.members(scope)
        return (members[0].start, members[-1].end) if scope.inner else (0, len(self.read(scope.file)))

    def crate(self, scope: Scope) -> str | None:
        """The folder of its crate's root."""
        return next((it for it in above(scope.file) if any(posixpath.join(it, n) in self.tree for n in _ROOTS)), None)

    def path(self, scope: Scope) -> tuple[str, ...]:
        """From the crate's root."""
        inside = scope.file[len(self.crate(scope) or "") :].lstrip("/")
        outer = () if inside in _ROOTS else inside.removesuffix(".rs").removesuffix("/mod").split("/")
        return (*outer, *scope.inner)

    def at(self, crate: str, path: tuple[str, ...]) -> Scope | None:
        for count in range(len(path), -1, -1):
            stem = posixpath.join(crate, *path[:count])
            for file in (f"{stem}.rs", f"{stem}/mod.rs") if count else (posixpath.join(crate, it) for it in _ROOTS):
                if self.members(scope := Scope(file, path[count:])):
                    return scope
        return None


def _modules(source: bytes) -> dict[tuple[str, ...], list[Item]]:
    found: dict[tuple[str, ...], list[Item]] = {(): items(source)}
    for line in nested(items(source)):
        if line[-1].inner and all(it.node.type == "mod_item" and not it.is_test for it in line):
            found.setdefault(tuple(it.name for it in line), line[-1].inner)
    return found
