"""The table of toolchains, and which of them a file belongs to."""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from ..errors import Problem
from ..git import Tree
from . import bazel, command, go, jvm, node, python, rust
from .compiled import above
from .protocol import Toolchain

TOOLCHAINS: Sequence[Toolchain] = [python, go, rust, node, command, jvm.MAVEN, jvm.GRADLE, jvm.SBT, bazel]


def named(name: str) -> Toolchain:
    for toolchain in TOOLCHAINS:
        if name == toolchain.NAME:
            return toolchain
    raise Problem(f"This task needs the toolchain `{name}`, which this version lacks. Upgrade mine-prs.")


def owner(tree: Tree, path: str) -> tuple[Toolchain, str] | None:
    """Bazel's workspace if Bazel builds the file; else the nearest project of its language, or for data of any."""
    if (workspace := bazel.find_root(tree, path)) is not None:
        return bazel, workspace
    native = [toolchain for toolchain in TOOLCHAINS if toolchain is not bazel]
    speakers = [toolchain for toolchain in native if path.endswith(toolchain.SUFFIXES)]
    found = [(it, root) for it in speakers or native if (root := it.find_root(tree, path)) is not None]
    deepest = max((len(root) for _, root in found), default=0)
    found = [project for project in found if len(project[1]) == deepest]
    # Projects in several languages may share a folder. Then data belongs with the code nearest to it.
    for folder in above(path) if len(found) > 1 else ():
        if near := [it for it in found if folder in _folders_with_code(tree, it[0].SUFFIXES)]:
            return near[0]
    return next(iter(found), None)


@lru_cache(maxsize=32)
def _folders_with_code(tree: Tree, suffixes: tuple[str, ...]) -> set[str]:
    return {folder for path in tree.entries if path.endswith(suffixes) for folder in above(path)}


def guarding(tree: Tree, path: str, used: Collection[Toolchain]) -> list[Toolchain]:
    """The toolchains whose runner the file can steer: a task's own, and those of projects that may depend on it."""
    return [it for it in TOOLCHAINS if it.guards(path) and (it in used or it.find_root(tree, path) is not None)]


def projects(tree: Tree, paths: Iterable[str]) -> dict[tuple[Toolchain, str], list[str]]:
    """The paths by the project that each belongs to. Those of no project are left out."""
    found: dict[tuple[Toolchain, str], list[str]] = {}
    for path in paths:
        if project := owner(tree, path):
            found.setdefault(project, []).append(path)
    return found
