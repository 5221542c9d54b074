"""The versions that a project's lock file names. The resolver keeps to them wherever the requirements allow."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qs

from packaging.markers import InvalidMarker, Marker

from .declared import name_of
from .manifests import Manifest, dig, strings, upwards

_FILES = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "Pipfile.lock")


@dataclass(frozen=True)
class Lock:
    file: str = ""
    pins: frozenset[str] = frozenset()
    """Each `name==version`."""
    direct: Mapping[str, str] = field(default_factory=dict)
    """The address of each package that comes from git or a file on the web."""


def find_lock(manifest: Manifest) -> tuple[Manifest, str] | None:
    owners = [manifest, manifest.workspace]
    if manifest.tool("poetry"):
        owners += [Manifest(manifest.tree, folder) for folder in upwards(manifest.root)]
    return next(((owner, name) for owner in owners for name in _FILES if owner.has(name)), None)


def read_lock(manifest: Manifest, markers: Mapping[str, str]) -> Lock:
    """The lock, for an interpreter whose marker variables are these."""
    if not (found := find_lock(manifest)):
        return Lock()
    owner, file = found
    pins, direct = set(), {}
    for name, version, address, conditions in _packages(file, owner.text(file)):
        if conditions and not any(_holds(condition, markers) for condition in conditions):
            continue
        if address:
            direct[name] = address
        elif version:
            pins.add(f"{name}=={version}")
    return Lock(file, frozenset(pins), direct)


def _holds(condition: str, markers: Mapping[str, str]) -> bool:
    try:
        return "extra" in condition or Marker(condition).evaluate(dict(markers))
    except (InvalidMarker, ValueError, KeyError):
        return True


@lru_cache(maxsize=16)
def _packages(file: str, text: str) -> list[tuple[str, str, str, list[str]]]:
    try:
        return list(_entries(file, text))
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        RecursionError,
    ):  # such as conflict markers
        return []


def _entries(file: str, text: str) -> Iterator[tuple[str, str, str, list[str]]]:
    if file == "Pipfile.lock":
        for section in ("develop", "default"):
            for name, entry in dig(json.loads(text), section).items():
                yield name_of(name), entry.get("version", "").lstrip("="), _address(entry), []
        return
    # The lists of files are nearly all of a lock, and tomllib is slow.
    data = tomllib.loads(re.sub(r"(?m)^(\s+\{ ?(url|file) = .*|sdist = \{.*)\n", "", text))
    for entry in data.get("package") or data.get("packages") or data.get("distribution") or []:
        conditions = strings(entry.get("resolution-markers")) or strings(entry.get("markers") or entry.get("marker"))
        yield name_of(entry["name"]), entry.get("version", ""), _address(entry), conditions


def _address(entry: dict[str, Any]) -> str:
    source = dig(entry, "source") or entry
    if not isinstance(source, dict):
        return ""
    url = source.get("url", "") if source.get("type") == "git" else source.get("git", "")
    if not url:
        return str(source.get("url", "")) if source.get("type", "url") == "url" else ""
    url, _, commit = url.partition("#")
    url, _, query = url.partition("?")
    commit = commit or source.get("resolved_reference") or source.get("revision") or source.get("ref")
    folder = source.get("subdirectory") or parse_qs(query).get("subdirectory", [""])[0]
    return f"git+{url}" + (f"@{commit}" if commit else "") + (f"#subdirectory={folder}" if folder else "")
