"""Cuts a pull request into its solution and its held-out tests."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from .git import SUBMODULE, Entry, PatchError, Tree
from .layout import Layout, is_generated
from .records import Drop, PathSettings

_FILE_MODES = ("100644", "100755")


@dataclass(frozen=True)
class Halves:
    solution: str
    tests: str
    source_files: list[str]
    test_files: list[str]
    """A Rust file can be among both."""


def layout_of(base: Tree, merged: Tree, paths: PathSettings) -> Layout:
    return Layout(paths, lambda: (*base.entries, *merged.entries))


def _is_rust(tree: Tree, path: str) -> bool:
    return path.endswith(".rs") and path in tree and tree.entries[path].mode in _FILE_MODES and not is_generated(path)


def is_test_file(path: str, merged: Tree, layout: Layout) -> bool:
    """Whether all of it is held out."""
    if not _is_rust(merged, path) or layout.ruled(path) or layout.role(path) == "test":
        return layout.role(path) == "test"
    from .inline_tests import only_for_tests

    return only_for_tests(merged, path)


def is_mixed(path: str, tree: Tree, merged: Tree, layout: Layout) -> bool:
    """Whether it is a source file of `tree` that may have tests inside."""
    return _is_rust(tree, path) and not is_test_file(path, merged, layout)


def grafted(code: Tree, path: str, tests: bytes) -> Entry:
    from .inline_tests import graft

    entry, source = code.entries[path], code.read(path)
    return entry if (new := graft(source, tests)) == source else Entry(entry.mode, code.repo.store(new))


def _patches(base: Tree, solved: str, tested: str, merged: str) -> tuple[str, str] | None:
    """Where a test lies close to its fix, the usual lines of context around one would be lines of the other."""
    for context in (3, 1):
        patches = base.repo.diff(base.id, solved, context=context), base.repo.diff(base.id, tested, context=context)
        with suppress(PatchError):
            if base.repo.apply(base.id, *patches) == merged:
                return patches
    return None


def split(base: Tree, merged: Tree, paths: PathSettings) -> Halves | Drop:
    repo, layout = base.repo, layout_of(base, merged, paths)
    tests: dict[str, Entry] = {}
    rest: dict[str, Entry] = {}
    for change in repo.changes(base.id, merged.id):
        path, inline = change.path, change.old
        if whole := is_test_file(path, merged, layout):
            tests[path] = change.new
        elif _is_rust(base, path) and _is_rust(merged, path):
            inline = grafted(base, path, merged.read(path))
        if inline != change.old:
            tests[path] = inline
            if inline != change.new:
                rest[path] = grafted(merged, path, base.read(path))
        elif not whole:
            rest[path] = change.new
    sources = layout.having("source", (path for path, entry in rest.items() if entry.mode != SUBMODULE))
    patches = _patches(base, repo.overlay(base.id, rest), repo.overlay(base.id, tests), merged.id)
    if patches is None:
        detail = "Its tests and its solution, applied in turn, don't give the merged tree."
        return Drop(reason="unsplittable", detail=detail)
    return Halves(*patches, source_files=sources, test_files=list(tests))


def with_edited_tests(base: Tree, solution: str, tests: str, files: Mapping[str, bytes]) -> tuple[str, str] | None:
    """Both patches, with these files of the merged tree replaced. None if that would change more than tests."""
    repo = base.repo
    solved, tested = (Tree(repo, repo.apply(base.id, it)) for it in (solution, tests))
    whole = {
        path: Entry(tested.entries[path].mode if path in tested else "100644", repo.store(content))
        for path, content in files.items()
    }
    shared = {path for path in files if base.entries.get(path) != solved.entries.get(path)}
    if not all(_is_rust(base, path) and _is_rust(solved, path) for path in shared):
        return None
    edited = repo.overlay(tested.id, whole | {path: grafted(base, path, files[path]) for path in shared})
    return _patches(base, solved.id, edited, repo.overlay(repo.apply(base.id, solution, tests), whole))
