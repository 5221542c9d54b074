"""Reads Cargo.toml, and keeps a patch's edits to it from steering the tests."""

import posixpath
import re
import tomllib
from collections.abc import Callable
from copy import deepcopy
from fnmatch import fnmatch
from functools import lru_cache
from typing import Any

import tomlkit

from ...git import Tree
from ..compiled import above

Table = dict[str, Any]

_SETTINGS = re.compile(r"(^|/)(\.cargo/config(\.toml)?|rust-toolchain(\.toml)?)$")
_SAMPLES = {"tests", "fixtures", "testdata", "test_data", "test-data"}
_TARGET_KEYS = ("test", "doctest", "harness")


def loads(source: bytes) -> Table:
    """Cargo itself says what is wrong with a manifest, when it runs."""
    try:
        return tomllib.loads(source.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        return {}


def table(data: object, *keys: str) -> Table:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def tables(data: Table, key: str) -> list[Table]:
    found = data.get(key)
    return [it for it in (found if isinstance(found, list) else [found]) if isinstance(it, dict)]


@lru_cache(maxsize=512)
def manifest(tree: Tree, folder: str) -> Table:
    return loads(tree.read(posixpath.join(folder, "Cargo.toml")))


def _lists(workspace: Table, key: str, inner: str) -> bool:
    listed = workspace.get(key)
    patterns = [posixpath.normpath(str(it)) for it in (listed if isinstance(listed, list) else ())]
    folders = [inner, *above(inner)] if key == "exclude" else [inner]
    return any(fnmatch(folder, pattern) for folder in folders for pattern in patterns)


def _workspace(tree: Tree, package: str) -> tuple[str, bool]:
    """The package's root, and whether that names it as a member."""
    for folder in (package, *above(package)):
        if "workspace" in (data := manifest(tree, folder)):
            inner = posixpath.relpath(package or ".", folder or ".")
            listed = _lists(table(data, "workspace"), "members", inner)
            if listed or not _lists(table(data, "workspace"), "exclude", inner):
                return folder, listed
    return package, False


def package_of(tree: Tree, path: str) -> str | None:
    """A package among another's tests is their material, unless a workspace lists it."""
    found = [it for it in above(path) if "package" in manifest(tree, it)]
    for inner, outer in zip(found, found[1:], strict=False):  # noqa: RUF007
        if _SAMPLES.isdisjoint(inner[len(outer) :].split("/")) or _workspace(tree, inner)[1]:
            return inner
    return found[-1] if found else None


def find_root(tree: Tree, path: str) -> str | None:
    if (package := package_of(tree, path)) is not None:
        return _workspace(tree, package)[0]
    return next((it for it in above(path) if "workspace" in manifest(tree, it)), None)


def name_of(tree: Tree, package: str) -> str:
    return str(table(manifest(tree, package), "package").get("name", ""))


def guards(path: str) -> bool:
    return posixpath.basename(path) == "Cargo.toml" or bool(_SETTINGS.search(path))


def _take(ours: Table, theirs: Table, *keys: str) -> None:
    for key in keys:
        ours.pop(key, None)
        if key in theirs:
            ours[key] = theirs[key]


def _inside(data: Table, *keys: str) -> Table:
    for key in keys:
        if not isinstance(data.get(key), dict):
            data[key] = {}
        data = data[key]
    return data


def guard(path: str, patched: bytes | None, trusted: Callable[[], bytes | None]) -> bytes | None:
    """What only tests depend on is the task's. Dependencies, features and targets are the patch's."""
    if _SETTINGS.search(path):
        return trusted()
    if patched is None or not (given := loads(patched)) or not (theirs := loads(trusted() or b"")):
        return patched
    ours = deepcopy(given)
    _take(ours, theirs, "test", "patch", "replace")
    _take(table(ours, "package"), table(theirs, "package"), "autotests")
    for profile in ("dev", "test"):
        if table(ours, "profile", profile) != table(theirs, "profile", profile):
            _take(_inside(ours, "profile"), table(theirs, "profile"), profile)
    if any(table(ours, "lib").get(key) != table(theirs, "lib").get(key) for key in _TARGET_KEYS):
        _take(_inside(ours, "lib"), table(theirs, "lib"), *_TARGET_KEYS)
    for program in tables(ours, "bin"):
        _take(
            program,
            next((it for it in tables(theirs, "bin") if it.get("name") == program.get("name")), {}),
            *_TARGET_KEYS,
        )
    for scope in [(), *(("target", platform) for platform in table(theirs, "target"))]:
        if for_tests := table(theirs, *scope, "dev-dependencies"):
            _inside(ours, *scope, "dev-dependencies").update(for_tests)
    for name, dependency in table(theirs, "workspace", "dependencies").items():
        shared = _inside(ours, "workspace", "dependencies")
        # Any member's tests may trust it.
        if name not in shared or (table(shared[name]).keys() - table(dependency).keys()) & {"path", "git", "package"}:
            shared[name] = dependency
    return patched if ours == given else tomlkit.dumps(ours).encode()
