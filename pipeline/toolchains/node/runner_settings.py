"""Keeps what steers a test runner as the task has it."""

import json
import posixpath
import re
from collections.abc import Callable, Mapping
from typing import Any

from ..setup import ABOUT_TESTS
from .workspaces import parse_manifest

# Runners and their compilers load these by themselves, and most are programs.
_LOADED = re.compile(
    r"(vite|vitest|jest|babel|postcss|craco)(\.[\w-]+)*\.(config|workspace|projects)(\.[\w-]+)*\.([cm]?[jt]s|json)"
    r"|(vitest|jest)[.-](setup|preset)[\w.-]*|setupTests\.\w+|\.(babel|postcss|swc)rc(\.\w+)?|\.npmrc|\.pnp\..*"
    r"|node\.config\.json"
)
_KEYS = ("jest", "vitest", "babel", "postcss")
_TSCONFIG = re.compile(r"[jt]sconfig(\.[\w.-]+)?\.json")
_NOT_JSON = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_LAST_COMMA = re.compile(r'("(?:\\.|[^"\\\n])*")|,(?=\s*[]}])')


def is_settings(path: str) -> bool:
    name = posixpath.basename(path)
    return name == "package.json" or bool(_LOADED.fullmatch(name))


def guards(path: str) -> bool:
    return is_settings(path) or "node_modules" in path.split("/") or bool(_TSCONFIG.fullmatch(posixpath.basename(path)))


def _table(document: Mapping[str, Any], key: str) -> dict[str, Any]:
    return document[key] if isinstance(document.get(key), dict) else {}


def _aliases(theirs: Mapping[str, Any], ours: Mapping[str, Any]) -> dict[str, Any]:
    """The patch's aliases, but the task's wherever one could lead a test to another helper or assertion library."""
    held = {name: to for name, to in ours.items() if ABOUT_TESTS.search(json.dumps([name, to]))}
    families = tuple(name.partition("*")[0] for name in held if not name.startswith("*"))

    def is_free(name: str, to: object) -> bool:
        shadows = name.startswith(families) and ours.get(name) != to
        return not (name in held or ABOUT_TESTS.search(name) or shadows)

    return {name: to for name, to in theirs.items() if is_free(name, to)} | held


def _manifest(theirs: dict[str, Any], ours: dict[str, Any]) -> dict[str, Any]:
    kept = {key: it for key, it in theirs.items() if key not in _KEYS} | {it: ours[it] for it in _KEYS if it in ours}
    aliases = _aliases(_table(theirs, "imports"), _table(ours, "imports"))
    return kept if aliases == _table(theirs, "imports") else kept | {"imports": aliases}


def _tsconfig(theirs: dict[str, Any], ours: dict[str, Any]) -> dict[str, Any]:
    options, trusted = _table(theirs, "compilerOptions"), _table(ours, "compilerOptions")
    aliases, known = _table(options, "paths"), _table(trusted, "paths")
    kept = {"paths": it} if (it := _aliases(aliases, known)) != aliases else {}
    if ABOUT_TESTS.search(json.dumps(known)) and options.get("baseUrl", ".") != trusted.get("baseUrl", "."):
        kept["baseUrl"] = trusted.get("baseUrl", ".")
    return theirs | {"compilerOptions": options | kept} if kept else theirs


def _with_comments(content: bytes | None) -> dict[str, Any]:
    text = (content or b"").decode("utf-8-sig", errors="replace")
    for pattern in (_NOT_JSON, _LAST_COMMA):
        text = pattern.sub(lambda found: found[1] or "", text)
    return parse_manifest(text.encode())


def guard(path: str, patched: bytes | None, trusted: Callable[[], bytes | None]) -> bytes | None:
    name = posixpath.basename(path)
    if "node_modules" in path.split("/") or _LOADED.fullmatch(name):
        return trusted()
    theirs, ours = _with_comments(patched), _with_comments(trusted())
    kept = _manifest(theirs, ours) if name == "package.json" else _tsconfig(theirs, ours)
    unread = ours and patched and not theirs  # the runner may make sense of what we can't
    return patched if kept == theirs and not unread else json.dumps(kept, indent=2).encode()
