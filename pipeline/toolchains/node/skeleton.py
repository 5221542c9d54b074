"""What an install gets to see of a project: its manifests, lock and patches, and none of its code."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...errors import StepError
from ...git import Tree
from .registry import SETTINGS_FILES
from .units import dependencies, table
from .workspaces import packages_of, parse_manifest

_FIELDS = re.compile(
    r"name|version|private|bin|\w*[dD]ependencies(Meta)?|workspaces|overrides|resolutions|pnpm|catalogs?"
    r"|installConfig|allowScripts|publishConfig"
)
_NEEDED = re.compile(
    r"pnpm-workspace\.yaml|\.pnpmfile\.[cm]js|(patches|\.yarn/(patches|plugins|releases))/.*|.*\.patch"
)


def local_dependencies(manifests: Mapping[str, Mapping[str, Any]]) -> Iterator[tuple[str, str, str]]:
    """For each that is named by a path: the folder that wants it, its name, and the path."""
    for folder, manifest in manifests.items():
        for name, spec in dependencies(manifest).items():
            if found := re.fullmatch(r"(?:file:|link:|portal:|(?=\.\.?/))(.+)", spec):
                yield folder, name, posixpath.normpath(posixpath.join(folder, found[1]))


def paths(tree: Tree, root: str) -> list[str]:
    packages = packages_of(tree)
    members = {folder: packages.manifests[folder] for folder in packages.members(root)}
    found = [posixpath.join(folder, "package.json") for folder in members]
    for _, name, path in local_dependencies(members):
        if path.startswith(("../", "/")):
            raise StepError("A dependency is a folder outside the repository, so it can't be installed.", name)
        found += [path, posixpath.normpath(posixpath.join(path, "package.json"))]
    found += [posixpath.join(root, name) for name in (*SETTINGS_FILES, packages.lock(root)) if name]
    prefix = posixpath.join(root, "")
    found += [path for path in tree.entries if path.startswith(prefix) and _NEEDED.fullmatch(path[len(prefix) :])]
    return sorted({path for path in found if path in tree})


def _by_npm(specs: dict[str, str]) -> dict[str, str]:
    return {name: "*" if spec.startswith("workspace:") else spec for name, spec in specs.items()}


def for_installing(path: str, content: bytes) -> bytes:
    """A manifest's other keys may tell of the solution."""
    if posixpath.basename(path) != "package.json":
        return content
    return json.dumps(_reduced(parse_manifest(content), alone=False, locked=True)).encode()


def _reduced(manifest: dict[str, Any], alone: bool, locked: bool) -> dict[str, Any]:
    kept = {key: value for key, value in manifest.items() if _FIELDS.fullmatch(key)}
    if alone:  # a release changes no dependency
        kept.pop("version", None)
    if not locked:
        kept |= {key: _by_npm(table(kept, key)) for key in ("dependencies", "devDependencies") if key in kept}
    if "patch-package" in table(manifest, "scripts").get("postinstall", ""):
        kept["scripts"] = {"postinstall": "patch-package"}
    return kept


def files(given: Mapping[str, bytes], root: str, members: list[str], locked: bool) -> dict[str, bytes]:
    """The given files, with manifests that run none of the project's own scripts."""
    found = dict(given)
    for path in (it for it in given if posixpath.basename(it) == "package.json"):
        folder = posixpath.dirname(path)
        manifest = _reduced(parse_manifest(given[path]), members == [folder], locked)
        if folder == root and not locked and members[1:]:
            manifest["workspaces"] = [posixpath.relpath(it, root or ".") for it in members[1:]]
        found[path] = json.dumps(manifest, indent=2).encode() + b"\n"
        programs = manifest.get("bin")
        # A package manager links only those programs that exist.
        for program in [programs] if isinstance(programs, str) else table(manifest, "bin").values():
            if not (target := posixpath.normpath(posixpath.join(folder, program))).startswith(("..", "/")):
                found.setdefault(target, b"#!/usr/bin/env node\n")
    return found
