"""Keeps pytest's settings as the task has them, in files that also serve the build."""

import configparser
import io
import posixpath
import tomllib
from collections.abc import Callable
from typing import Any

_INI_SECTIONS = {"setup.cfg": "tool:pytest", "tox.ini": "pytest"}
_INI_PLUGINS = ("options.entry_points", "entry_points")
_TOML_TABLES = (("tool", "pytest"), ("project", "entry-points", "pytest11"), ("tool", "poetry", "plugins", "pytest11"))
_LOADED_AT_START = {"sitecustomize", "usercustomize", "__pycache__"}
_METADATA = (".dist-info", ".egg-info")
_UNREADABLE = (ValueError, TypeError, AttributeError, configparser.Error)


def guards(path: str) -> bool:
    return posixpath.basename(path) in ("pyproject.toml", "setup.py", *_INI_SECTIONS) or _loads_itself(path)


def _loads_itself(path: str) -> bool:
    return any(
        part.partition(".")[0] in _LOADED_AT_START or part.lower().endswith(_METADATA) for part in path.split("/")
    )


def guard(path: str, patched: bytes | None, trusted: Callable[[], bytes | None]) -> bytes | None:
    name, ours = posixpath.basename(path), trusted()
    if _loads_itself(path):
        return ours
    if name == "setup.py":  # a program: a plugin that it names in a less plain way is left to the canary
        return patched if not patched or b"pytest11" in (ours or b"") else patched.replace(b"pytest11", b"unloaded")
    # pytest's own parser may read what ours can't. The task's file is no stand-in for it, since it holds the solution.
    for theirs in (patched or b"", b""):
        try:
            texts = theirs.decode(), (ours or b"").decode()
            mended = _with_sections(*texts, _INI_SECTIONS[name]) if name in _INI_SECTIONS else _with_tables(*texts)
        except _UNREADABLE:
            continue
        return (patched and theirs) if mended is None else mended.encode()
    return ours


def _ini(text: str) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser(default_section="")
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    parser.read_string(text)
    return parser


def _with_sections(patched: str, trusted: str, section: str) -> str | None:
    theirs, ours, changed = _ini(patched), _ini(trusted), False
    if dict(theirs).get(section) != dict(ours).get(section):
        theirs.remove_section(section)
        if section in ours:
            theirs[section] = ours[section]
        changed = True
    for name in _INI_PLUGINS:
        if theirs.has_option(name, "pytest11") and not ours.has_option(name, "pytest11"):
            changed = theirs.remove_option(name, "pytest11")
    if not changed:
        return None
    theirs.write(out := io.StringIO())
    return out.getvalue()


def _table(document: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        if (document := document.get(key)) is None:
            break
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
        if (table := _table(ours, (*parents, last))) is not None:
            parent[last] = table
    return tomlkit.dumps(theirs)
