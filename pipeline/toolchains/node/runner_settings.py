"""Keeps what steers a test runner as the task has it."""

import json
import posixpath
import re
from collections.abc import Callable, Mapping
from typing import Any

from ...git import Tree
from .units import Unit
from .workspaces import CODE, parse_manifest

# Runners and their compilers load these by themselves, and most are programs.
_LOADED = re.compile(
    r"(vite|vitest|jest|babel|postcss|craco)(\.[\w-]+)*\.(config|workspace|projects)(\.[\w-]+)*\.([cm]?[jt]s|json)"
    r"|(vitest|jest)[.-](setup|preset)[\w.-]*|setupTests\.\w+|\.(babel|postcss|swc)rc(\.\w+)?|\.npmrc|\.pnp\..*"
    r"|node\.config\.json"
)
_KEYS = ("jest", "vitest", "babel", "postcss")
_HOOKS = re.compile(
    r"""\b(?:setupFiles(?:AfterEnv)?|global(?:Setup|Teardown)|testEnvironment|(?:test)?[rR]unner|resolver|preset)"""
    r"""["']?\s*:\s*(\[[^\]]*\]|[^\n]*)"""
)


def guards(path: str) -> bool:
    *folders, name = path.split("/")
    return name == "package.json" or "node_modules" in (*folders, name) or bool(_LOADED.fullmatch(name))


def _steering(manifest: Mapping[str, Any]) -> dict[str, Any]:
    return {key: manifest[key] for key in _KEYS if key in manifest}


def guard(path: str, patched: bytes | None, trusted: Callable[[], bytes | None]) -> bytes | None:
    if posixpath.basename(path) != "package.json" or "node_modules" in path.split("/"):
        return trusted()
    theirs, ours = parse_manifest(patched or b""), parse_manifest(trusted() or b"")
    if _steering(theirs) == _steering(ours):
        return patched
    kept = {key: value for key, value in theirs.items() if key not in _KEYS}
    return json.dumps(kept | _steering(ours), indent=2).encode()


def setup_files(tree: Tree, units: Mapping[str, Unit]) -> list[str]:
    """The files, of any name, that the runners' settings and options load before the tests."""
    settings: dict[str, str] = {}
    named: list[tuple[str, str]] = []
    for path in tree.entries:
        folder = posixpath.dirname(path)
        if folder in units and guards(path):
            settings[path] = folder
    for folder, unit in units.items():
        options = [option.rpartition("=")[2] for option in unit.options]
        named += [(folder, option) for option in options]
        settings |= {posixpath.normpath(posixpath.join(folder, option)): folder for option in options}
    for path, content in tree.read_all(settings).items():
        for value in _HOOKS.findall(content.decode(errors="replace")):
            named += [(settings[path], name) for name in re.findall(r"""["'`]([^"'`]+)["'`]""", value)]
    stems = (posixpath.normpath(posixpath.join(folder, name.removeprefix("<rootDir>/"))) for folder, name in named)
    return sorted({stem + suffix for stem in stems for suffix in ("", *CODE) if stem + suffix in tree})
