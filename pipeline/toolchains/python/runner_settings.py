"""Keeps pytest's settings as the task has them, in files that also serve the build."""

import configparser
import io
import posixpath
import tomllib
from collections.abc import Callable
from typing import Any

_INI_SECTIONS = {"setup.cfg": "tool:pytest", "tox.ini": "pytest"}
_TOML_TABLES = (("tool", "pytest"), ("project", "entry-points", "pytest11"), ("tool", "poetry", "plugins", "pytest11"))
_LOADED_AT_START = {"sitecustomize", "usercustomize"}


def guards(path: str) -> bool:
    return posixpath.basename(path) in ("pyproject.toml", *_INI_SECTIONS) or _loads_itself(path)


def _loads_itself(path: str) -> bool:
    return any(part.partition(".")[0] in _LOADED_AT_START or part == "__pycache__" for part in path.split("/"))


def guard(path: str, patched: bytes | None, trusted: Callable[[], bytes | None]) -> bytes | None:
    if _loads_itself(path):
        return trusted()
    section = _INI_SECTIONS.get(posixpath.basename(path))
    try:
        ours, theirs = (trusted() or b"").decode(), (patched or b"").decode()
        mended = _with_section(theirs, ours, section) if section else _with_tables(theirs, ours)
    except (ValueError, TypeError, AttributeError, configparser.Error):
        return trusted()  # pytest's own parser may read what ours can't
    return patched if mended is None else mended.encode()


def _with_section(patched: str, trusted: str, section: str) -> str | None:
    theirs, ours = configparser.RawConfigParser(default_section=""), configparser.RawConfigParser(default_section="")
    theirs.read_string(patched)
    ours.read_string(trusted)
    if dict(theirs).get(section) == dict(ours).get(section):
        return None
    theirs.remove_section(section)
    if section in ours:
        theirs[section] = ours[section]
    theirs.write(out := io.StringIO())
    return out.getvalue()


def _table(document: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        document = document.get(key, {})
    return document


def _with_tables(patched: str, trusted: str) -> str | None:
    theirs, ours = tomllib.loads(patched), tomllib.loads(trusted)
    differing = [keys for keys in _TOML_TABLES if _table(theirs, keys) != _table(ours, keys)]
    if not differing:
        return None
    import tomlkit

    for *parents, last in differing:
        parent = theirs
        for key in parents:
            parent = parent.setdefault(key, {})
        parent.pop(last, None)
        if table := _table(ours, (*parents, last)):
            parent[last] = table
    return tomlkit.dumps(theirs)
