"""Reads a folder that a stranger's code wrote, following no link and obeying nothing in it."""

import hashlib
import os
import posixpath
import stat
import tempfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from . import toolchains
from .git import ABSENT, SUBMODULE, SYMLINK, Entry, Tree, object_format

LITTER = ("__pycache__/", "*.pyc", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/", ".venv/", ".tox/",
          "*.egg-info/", "node_modules/", ".gradle/", ".DS_Store")  # fmt: skip
MOST_FILE_BYTES = 20 << 20
MOST_BYTES = 60 << 20
"""New content in all. Past it the largest files are left out, since those are strays and not source."""

_MOST_DEPTH = 100
# Tools put these into folders of their own making: virtual environments, Cargo's target.
_SIGNS_OF_A_CACHE = ("pyvenv.cfg", "CACHEDIR.TAG")


def _spec(lines: list[str]) -> GitIgnoreSpec:
    sound: list[Any] = []
    for line in lines:
        try:
            sound.extend(GitIgnoreSpec.from_lines([line]).patterns)
        except ValueError:  # git passes over such a line too
            continue
    return GitIgnoreSpec(sound)


class _Rules:
    """Which new files count. Only the base's ignore files have a say, since the agent can edit its own."""

    def __init__(self, base: Tree) -> None:
        self._base = base
        self._litter = _spec(list(LITTER))
        self._output = _spec([pattern for toolchain in toolchains.TOOLCHAINS for pattern in toolchain.KEEP])
        self._suffixes = tuple(suffix for toolchain in toolchains.TOOLCHAINS for suffix in toolchain.SUFFIXES)
        self.folders = {""}
        for path in base.entries:
            while (path := path.rpartition("/")[0]) not in self.folders:
                self.folders.add(path)

    @cached_property
    def _ignores(self) -> list[tuple[str, GitIgnoreSpec]]:
        files = self._base.read_all(path for path in self._base.entries if posixpath.basename(path) == ".gitignore")
        return [
            (path.removesuffix(".gitignore"), _spec(files[path].decode("utf-8-sig", "replace").splitlines()))
            for path in sorted(files, key=len, reverse=True)
        ]

    def _ignored(self, path: str) -> bool:
        for folder, spec in self._ignores:
            if path.startswith(folder) and (said := spec.check_file(path[len(folder) :]).include) is not None:
                return said
        return self._output.match_file(path)

    def enters(self, folder: str, on_disk: str) -> bool:
        if folder in self.folders:
            return True
        if self._litter.match_file(folder + "/") or any(os.path.lexists(f"{on_disk}/{it}") for it in _SIGNS_OF_A_CACHE):
            return False
        parent = posixpath.dirname(folder)
        if parent not in self.folders or not self._ignored(folder + "/"):
            return True
        # Build output lies at a project's top. Deeper down, `build/` or `lib/` may be a new package.
        return bool(parent) and all(it.find_root(self._base, f"{parent}/_") != parent for it in toolchains.TOOLCHAINS)

    def takes(self, path: str) -> bool:
        if path in self._base:
            return True
        return not self._litter.match_file(path) and (path.endswith(self._suffixes) or not self._ignored(path))


def _walk(top: Path, base: Tree) -> Iterator[tuple[str, os.stat_result]]:
    rules, waiting = _Rules(base), [""]
    while waiting:
        folder = waiting.pop()
        try:
            with os.scandir(top / folder) as listing:
                found = [(it, it.stat(follow_symlinks=False)) for it in listing if it.name.lower() != ".git"]
        except OSError:
            continue
        for entry, status in found:
            path = f"{folder}/{entry.name}" if folder else entry.name
            if stat.S_ISDIR(status.st_mode):
                foreign = path in base and base.entries[path].mode == SUBMODULE
                if not foreign and path.count("/") < _MOST_DEPTH and rules.enters(path, entry.path):
                    waiting.append(path)
            elif (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)) and rules.takes(path):
                yield path, status


def _read(file: Path, status: os.stat_result) -> bytes | None:
    if status.st_size > MOST_FILE_BYTES:
        return None
    try:
        if stat.S_ISLNK(status.st_mode):
            return os.fsencode(os.readlink(file))
        with open(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as opened:
            return opened.read(status.st_size)
    except OSError:
        return None


def _mode(status: os.stat_result) -> str:
    return SYMLINK if stat.S_ISLNK(status.st_mode) else "100755" if status.st_mode & stat.S_IXUSR else "100644"


def snapshot(folder: Path, base: Tree) -> tuple[str, list[str]]:
    """The folder as a tree in the base's repository, and the files that were too large or unreadable to take."""

    def blob(content: bytes) -> str:
        return hashlib.new(object_format(base.id), b"blob %d\0" % len(content) + content).hexdigest()

    entries = {path: Entry(ABSENT, it.blob) for path, it in base.entries.items() if it.mode != SUBMODULE}
    left_out, room = [], MOST_BYTES
    with tempfile.TemporaryFile() as blobs:
        for path, status in sorted(_walk(folder, base), key=lambda item: (item[1].st_size, item[0])):
            entries.pop(path, None)
            content = _read(folder / path, status)
            if content is not None and (entry := Entry(_mode(status), blob(content))) == base.entries.get(path):
                continue
            if content is None or len(content) > room:
                left_out.append(path)
                continue
            room -= len(content)
            entries[path] = entry
            blobs.write(b"blob\ndata %d\n%b\n" % (len(content), content))
        if blobs.tell():
            blobs.seek(0)
            base.repo.run("fast-import", "--quiet", stdin=blobs)
    return base.repo.overlay(base.id, entries), left_out
