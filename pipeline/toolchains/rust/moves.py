"""Where a patch renamed or moved code that holds tests, they follow it, and keep their ids."""

import json
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ...git import ABSENT, Entry, Tree
from ...grammars import text
from ...inline_tests import Edit, Item, bound, edited, examples, graft, nested, places, with_docs
from .doctests import doctests
from .manifests import name_of, package_of
from .scopes import Scope, Sources

RECORD = ".moved-tests.json"
"""At the top of the tree under test. It is never the patch's."""


@dataclass
class Renamed:
    """For each package, how names of tests begin in this tree, and how they do in the task."""

    starts: dict[str, dict[str, str]] = field(default_factory=dict)

    @staticmethod
    def read(record: bytes) -> "Renamed":
        return Renamed(json.loads(record or b"{}"))

    def note(self, tree: Tree, file: str, here: str, in_task: str) -> None:
        if here != in_task:
            self.starts.setdefault(name_of(tree, package_of(tree, file) or ""), {})[here] = in_task

    def _swap(self, test: str, back: bool) -> str:
        unit, _, name = test.partition("::")
        pairs = [pair if back else pair[::-1] for pair in self.starts.get(unit.partition("/")[0], {}).items()]
        old, new = max((it for it in pairs if name.startswith(it[0])), default=("", ""))
        return f"{unit}::{new}{name[len(old) :]}" if old and "/test/" not in unit else test

    def in_task(self, test: str) -> str:
        return self._swap(test, back=True)

    def here(self, test: str) -> str:
        return self._swap(test, back=False)


def _labels(members: list[Item]) -> set[str]:
    return {it.label for it in members if it.name and not it.is_test}


def homes(patched: Sources, tested: Sources, merged: Tree) -> dict[Scope, Scope]:
    """For each module that the solution keeps and the patch doesn't, the new one that has most of its items."""
    free = [it for it in patched.scopes() if not tested.members(it)]
    found: dict[Scope, Scope] = {}
    for old in tested.scopes() if free else ():
        labels, left = _labels(tested.members(old)), patched.members(old)
        if (left and (not labels or labels & _labels(left))) or not tested.path(old):
            continue
        ranks = {
            new: (patched.path(new) == tested.path(old), len(labels & _labels(patched.members(new))))
            for new in free
            if patched.crate(new) == tested.crate(old)
        }
        new = max(ranks, key=ranks.__getitem__, default=None)
        if new and (ranks[new][0] or 2 * ranks[new][1] >= max(len(labels), 1)) and Sources(merged).members(old):
            free.remove(found.setdefault(old, new))
    return found


def _put(sources: Sources, scope: Scope, tests: bytes) -> None:
    source, (start, end) = sources.read(scope.file), sources.span(scope)
    sources.files[scope.file] = source[:start] + graft(source[start:end], tests, strict=True) + source[end:]


def move_module(patched: Sources, tested: Sources, old: Scope, new: Scope, renamed: Renamed) -> None:
    start, end = tested.span(old)
    _put(patched, new, tested.read(old.file)[start:end])
    if patched.members(old):  # what is left of it only forwards to the new one
        _put(patched, old, b"")
    was, now = tested.path(old), patched.path(new)
    renamed.note(patched.tree, new.file, "::".join((*now, "")), "::".join((*was, "")))
    parent = patched.at(tested.crate(old) or "", was[:-1])
    if parent and was[-1] not in bound(patched.members(parent)) and _named_by_tests(tested, old):
        source, at = patched.read(parent.file), patched.span(parent)[1]
        declared = (it for it in patched.members(parent) if it.name == now[-1] and it.node.type == "mod_item")
        scope = "pub(crate) " * any(text(it.node).startswith(("pub ", "pub(crate)")) for it in declared)
        alias = f"\n#[cfg(test)] #[allow(unused_imports)] {scope}use crate::{'::'.join(now)} as {was[-1]};\n"
        patched.files[parent.file] = edited(source, [(at, at, alias.encode())])


def _named_by_tests(tested: Sources, old: Scope) -> bool:
    word = f"{tested.path(old)[-1]}::"
    for path in tested.tree.grep([word], tested.crate(old) or ""):
        tests = (it[-1] for it in nested(tested.members(Scope(path))) if it[-1].key and it[-1].is_test)
        if path.endswith("tests.rs") or any(word in text(it.node) for it in tests):
            return True
    return False


def moved_files(patched: Sources, tested: Sources, old: Scope, new: Scope) -> Iterator[tuple[str, str]]:
    """The module's files of tests, and insta's snapshots, which are named after it; each with its new path."""
    was, now = tested.path(old), patched.path(new)
    source, target = (posixpath.join(tested.crate(old) or "", *it) for it in (was, now))
    names = [it.name for it in tested.members(old) if it.node.type == "mod_item" and it.is_test and not it.inner]
    starts = tuple(f"{source}/{name}{end}" for name in names for end in (".rs", "/"))
    snapshots, (before, after) = (
        f"{posixpath.dirname(old.file)}/snapshots/",
        (f"__{'__'.join(it)}__" for it in (was, now)),
    )
    for path in tested.tree.entries:
        if path.startswith(starts):
            yield path, (target + path[len(source) :]).replace(before, after)
        elif path.startswith(snapshots) and before in path:
            yield path, f"{posixpath.dirname(new.file)}/snapshots/{path[len(snapshots) :].replace(before, after)}"


def carried(files: Mapping[str, str], tested: Tree) -> dict[str, Entry]:
    gone = {path: Entry(ABSENT, tested.entries[path].blob) for path in files}
    return gone | {new: tested.entries[path] for path, new in files.items()}


def move_examples(patched: Sources, tested: Sources, merged: Tree) -> None:
    """Those of an item that went to another module on its own."""

    def apart(ours: Sources, theirs: Sources) -> Iterator[tuple[tuple[object, ...], str, Item]]:
        for path, source in ours.files.items():
            others = places(theirs.read(path))
            for place, item in places(source).items():
                if item.name and place not in others:
                    labels = [it for it in place[0] if not it.startswith("mod_item")]
                    yield (ours.crate(Scope(path)), *labels), path, item

    lost = {key: (path, it) for key, path, it in apart(tested, patched) if examples(tested.files[path], it)}
    edits: dict[str, list[Edit]] = {path: [] for path in patched.files}
    for key, path, item in apart(patched, tested) if lost else ():
        if len(key) > 1 and key in lost and lost[key][0] in merged:
            was, other = lost.pop(key)
            edits[path] += with_docs(patched.files[path], item, tested.files[was], other)
    patched.files |= {path: edited(patched.files[path], it) for path, it in edits.items()}


def note_examples(patched: Sources, tested: Sources, renamed: Renamed) -> None:
    def named(sources: Sources) -> dict[tuple[str, str], tuple[str, bytes]]:
        return {
            (package, it.test): (path, it.code)
            for path, source in sources.files.items()
            if b"```" in source and (package := package_of(sources.tree, path)) is not None
            for it in doctests(path[len(package) :].lstrip("/"), source)
        }

    now, before = named(patched), named(tested)
    lost = [key for key in before if key not in now]
    for key, (path, code) in now.items():
        if key not in before and (was := next((it for it in lost if (it[0], before[it][1]) == (key[0], code)), None)):
            lost.remove(was)
            renamed.note(patched.tree, path, key[1], was[1])
