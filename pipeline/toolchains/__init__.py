"""The table of toolchains, and which of them a file belongs to."""

from collections.abc import Iterable, Sequence

from ..errors import Problem
from ..git import Tree
from . import command, go, node, python, rust
from .protocol import Toolchain

TOOLCHAINS: Sequence[Toolchain] = [python, go, rust, node, command]


def named(name: str) -> Toolchain:
    for toolchain in TOOLCHAINS:
        if name == toolchain.NAME:
            return toolchain
    raise Problem(f"This task needs the toolchain `{name}`, which this version lacks. Upgrade mine-prs.")


def owner(tree: Tree, path: str) -> tuple[Toolchain, str] | None:
    """The nearest project of the file's own language, or, for data, the nearest of any."""
    speakers = [toolchain for toolchain in TOOLCHAINS if path.endswith(toolchain.SUFFIXES)]
    found = [(it, root) for it in speakers or TOOLCHAINS if (root := it.find_root(tree, path)) is not None]
    return max(found, key=lambda project: len(project[1]), default=None)


def projects(tree: Tree, paths: Iterable[str]) -> dict[tuple[Toolchain, str], list[str]]:
    """The paths by the project that each belongs to. Those of no project are left out."""
    found: dict[tuple[Toolchain, str], list[str]] = {}
    for path in paths:
        if project := owner(tree, path):
            found.setdefault(project, []).append(path)
    return found
