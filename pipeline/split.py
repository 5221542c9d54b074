"""Cuts a pull request into its solution and its held-out tests."""

from dataclasses import dataclass

from .git import SUBMODULE, PatchError, Tree
from .layout import Layout
from .records import Drop, PathSettings


@dataclass(frozen=True)
class Halves:
    solution: str
    tests: str
    source_files: list[str]
    test_files: list[str]


def layout_of(base: Tree, merged: Tree, paths: PathSettings) -> Layout:
    return Layout(paths, lambda: (*base.entries, *merged.entries))


def split(base: Tree, merged: Tree, paths: PathSettings) -> Halves | Drop:
    repo, layout = base.repo, layout_of(base, merged, paths)
    changes = repo.changes(base.id, merged.id)
    tests = {change.path: change.new for change in changes if layout.role(change.path) == "test"}
    rest = {change.path: change.new for change in changes if change.path not in tests}
    halves = Halves(
        solution=repo.diff(base.id, repo.overlay(base.id, rest)),
        tests=repo.diff(base.id, repo.overlay(base.id, tests)),
        source_files=layout.having("source", (path for path, entry in rest.items() if entry.mode != SUBMODULE)),
        test_files=list(tests),
    )
    try:
        if repo.apply(base.id, halves.solution, halves.tests) == merged.id:
            return halves
    except PatchError:
        pass
    return Drop(
        reason="unsplittable", detail="Its tests and its solution, applied in turn, don't give the merged tree."
    )
