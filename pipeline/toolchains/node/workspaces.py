"""A project is what one install serves: a package, or a workspace with all its members."""

import json
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

from pathspec import GitIgnoreSpec

from ...git import Tree
from . import units
from .managers import LOCKS
from .units import Unit

CODE = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
TEST_FILE = re.compile(r"((^|[/._-])(test|spec)|(^|/)(__tests__|tests?)/.*|(^|/)test-[^/]*)\.[cm]?[jt]sx?$")
"""Any file that some runner takes for a test by default. The runner has the last word."""

_ENTRY_POINTS = ("main", "module", "exports", "bin")
_FOREIGN = re.compile(r"(^|/)(node_modules|_*fixtures_*|testdata)/")


def parse_manifest(content: bytes) -> dict[str, Any]:
    try:
        found = json.loads(content)
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def parents(path: str) -> Iterator[str]:
    """The folders that hold it, nearest first."""
    while path:
        yield (path := path.rpartition("/")[0])


def nearest(path: str, folders: Collection[str]) -> str | None:
    return next((folder for folder in parents(path) if folder in folders), None)


def reach(start: Iterable[str], edges: Mapping[str, Iterable[str]]) -> list[str]:
    """All that can be reached, each after what it points to."""
    seen: set[str] = set()

    def visit(node: str) -> Iterator[str]:
        if node not in seen:
            seen.add(node)
            for following in edges.get(node, ()):
                yield from visit(following)
            yield node

    return [found for node in start for found in visit(node)]


class Packages:
    """Every package.json of a tree, by folder."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        paths = (it for it in tree.entries if posixpath.basename(it) == "package.json" and not _FOREIGN.search(it))
        self.manifests = {posixpath.dirname(path): parse_manifest(it) for path, it in tree.read_all(paths).items()}
        self._members: dict[str, list[str]] = {}
        self._units: dict[str, dict[str, Unit]] = {}

    @cached_property
    def _files(self) -> dict[str, list[str]]:
        files: dict[str, list[str]] = {folder: [] for folder in self.manifests}
        for path in self.tree.entries:
            folder, _, name = path.rpartition("/")
            files.get(folder, []).append(name)
        return files

    def _patterns(self, folder: str) -> list[str]:
        listed = self.manifests[folder].get("workspaces")
        if "pnpm-workspace.yaml" in self._files[folder]:
            import yaml

            try:
                listed = yaml.safe_load(self.tree.read(posixpath.join(folder, "pnpm-workspace.yaml")))
            except yaml.YAMLError:
                listed = None
        listed = listed.get("packages") if isinstance(listed, dict) else listed
        return [it for it in listed if isinstance(it, str)] if isinstance(listed, list) else []

    def members(self, root: str) -> list[str]:
        """The folders of the workspace's packages, the root first."""
        if root not in self._members:
            spec = GitIgnoreSpec.from_lines(
                "!" * it.startswith("!") + posixpath.normpath(f"/{it.lstrip('!/')}/package.json")
                for it in self._patterns(root)
            )
            inner = (it for it in self.manifests if root in parents(it))
            found = [it for it in inner if spec.match_file(f"{it[len(root) :].lstrip('/')}/package.json")]
            self._members[root] = [root, *found]
        return self._members[root]

    def lock(self, root: str) -> str | None:
        """Where there are several, the one of the package manager that the manifest names."""
        named = str(self.manifests[root].get("packageManager", "")).partition("@")[0]
        found = [name for name in LOCKS if name in self._files[root]]
        return min(found, key=lambda name: LOCKS[name] != named, default=None)

    def units(self, root: str) -> dict[str, Unit]:
        """The folders that start a test runner. A test belongs to the nearest."""
        if root not in self._units:
            found: dict[str, Unit] = {}
            for folder in self.members(root):
                manifest = self.manifests[folder]
                unit = units.declared(manifest, self._files[folder])
                if unit := unit or (None if root in found else units.implied(manifest)):
                    found[folder] = unit
            if not found and any(map(TEST_FILE.search, self.tree.grep(["node:test"], root))):
                found[root] = Unit(runner="node")
            self._units[root] = found
        return self._units[root]

    def entry_points(self, folder: str) -> set[str]:
        """What the manifest gives others to import or run, from its own folder."""
        manifest = self.manifests[folder]
        named = re.findall(r'"([^"]+)"(?!:)', json.dumps([manifest.get(key) for key in _ENTRY_POINTS]))
        return {posixpath.normpath(it) for it in named if ".." not in it and not it.startswith("/")} - {"."}

    @cached_property
    def _stems(self) -> set[str]:
        """Every file and folder, and every file without its ending."""
        paths = self.tree.entries
        return {*paths, *(posixpath.splitext(it)[0] for it in paths), *(it for path in paths for it in parents(path))}

    def outputs(self, folder: str) -> tuple[str, ...]:
        """Of each entry point that only the build makes, the outermost folder that the repository lacks."""
        found: set[str] = set()
        for entry in self.entry_points(folder) if "build" in units.table(self.manifests[folder], "scripts") else ():
            lacking = [it for it in (entry, *parents(entry)) if it and posixpath.join(folder, it) not in self._stems]
            found.update(it for it in lacking[-1:] if "*" not in it)
        return tuple(sorted(found))

    def uses(self, root: str) -> dict[str, list[str]]:
        """For each member, the members that it depends on."""
        by_name = {str(self.manifests[folder].get("name")): folder for folder in self.members(root)}
        return {
            folder: [by_name[name] for name in units.dependencies(self.manifests[folder]) if name in by_name]
            for folder in self.members(root)
        }


@lru_cache(maxsize=4)
def packages_of(tree: Tree) -> Packages:
    return Packages(tree)


def find_root(tree: Tree, path: str) -> str | None:
    packages = packages_of(tree)
    around = [folder for folder in parents(path) if folder in packages.manifests]
    for folder in around:
        root = next((it for it in reversed(around) if folder in packages.members(it)), folder)
        manifest = packages.manifests[root]
        # A package.json may be there only to set the type of its folder's modules.
        if (root == around[-1] or "scripts" in manifest or units.dependencies(manifest)) and packages.units(root):
            return root
    return None
