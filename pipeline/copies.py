"""Finds, from inside a sandbox, files that give a task's answer away: a later release of the project, say."""

import os
import posixpath
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from .errors import StepError
from .git import Tree
from .layout import Layout
from .sandbox import Command, Sandbox

_ARCHIVES = (".whl", ".zip", ".egg", "-sources.jar")
_SEARCH_SECONDS = 900
_MOST_BYTES = 8 << 20
_LIKENESS = 0.4
# Lines that strangers have in common too.
_COMMONPLACE = re.compile(rb"(from|import|use|package|#include)\b|[^a-zA-Z]*$|.{0,7}$")


def _lines(content: bytes) -> frozenset[bytes]:
    return frozenset(line for line in map(bytes.strip, content.splitlines()) if not _COMMONPLACE.match(line))


@dataclass(frozen=True)
class Secret:
    """A file that the solution or the held-out tests change."""

    path: str
    before: frozenset[bytes]
    after: frozenset[bytes]

    def is_in(self, content: bytes) -> bool:
        """Whether this is the same file, as of the change or later. An earlier version may be a dependency."""
        lines = _lines(content)
        if len(lines & self.after) < max(2, _LIKENESS * max(len(lines), len(self.after))):
            return False
        added, removed = self.after - self.before, self.before - self.after
        return 2 * len(added & lines) >= min(len(added), 6) if added else bool(removed) and not removed & lines


def secrets(base: Tree, merged: Tree, layout: Layout) -> dict[str, list[Secret]]:
    """By the file's name."""
    paths = [it.path for it in base.repo.changes(base.id, merged.id) if layout.role(it.path) != "other"]
    before, found = base.read_all(paths), dict[str, list[Secret]]()
    for path, content in merged.read_all(paths).items():
        secret = Secret(path, _lines(before.get(path, b"")), _lines(content))
        found.setdefault(posixpath.basename(path), []).append(secret)
    return found


def ask(sandbox: Sandbox, command: Command, script: str, *args: str) -> list[str]:
    """The lines that a shell script prints in the command's place. It must print `done` last."""
    with sandbox.start(replace(command, argv=["/bin/sh", "-c", script, "sh", *args]), talk=True) as child:
        lines = [os.fsdecode(line) for line in child.lines(_SEARCH_SECONDS, _SEARCH_SECONDS)]
        if lines[-1:] != ["done"]:
            raise StepError("The seal can't be checked. Install `find` and `sh`, then run again.", child.log)
    return lines[:-1]


def find_copies(sandbox: Sandbox, command: Command, wanted: Mapping[str, list[Secret]], base: Tree) -> set[Path]:
    """The files and folders to hide from the command, whose working folder holds `base`."""
    patterns = [*(re.sub(r"[][*?\\]", r"\\\g<0>", name) for name in wanted), *(f"*{end}" for end in _ARCHIVES)]
    names = [word for pattern in patterns for word in ("-o", "-name", pattern)][1:]
    script = r"""command -v find >/dev/null || exit
        find / \( -path /proc -o -path /sys -o -path /dev \) -prune -o \( "$@" \) -type f -print 2>/dev/null
        echo done"""
    found: set[Path] = set()
    for file in map(Path, ask(sandbox, command, script, *names)):
        if file.is_relative_to(command.cwd) and str(file.relative_to(command.cwd)) in base:
            continue
        with suppress(OSError, zipfile.BadZipFile, NotImplementedError, RuntimeError):
            found.update(_leaks(file, wanted, command))
    return {path for path in found if found.isdisjoint(path.parents)}


def _leaks(file: Path, wanted: Mapping[str, list[Secret]], command: Command) -> Iterator[Path]:
    real = command.outside(file)
    if file.name.endswith(_ARCHIVES):
        with zipfile.ZipFile(real) as archive:
            for member in archive.infolist():
                like = wanted.get(posixpath.basename(member.filename), ())
                if member.file_size <= _MOST_BYTES and any(secret.is_in(archive.read(member)) for secret in like):
                    yield file
    elif real.stat().st_size <= _MOST_BYTES:
        content = real.read_bytes()
        for secret in wanted.get(file.name, ()):
            if secret.is_in(content):
                yield _whole_copy(file, secret.path, command)
                yield from (it for it in file.parent.glob("__pycache__/*") if it.name.startswith(file.stem + "."))


def _whole_copy(file: Path, path: str, command: Command) -> Path:
    """As far up as the folders are named as the project's are: its other files are from the future too."""
    needed = (command.cwd, *command.read, *command.write, *command.path, *command.mounts)
    for name in reversed(path.split("/")[:-1]):
        shared = len(file.parts) < 5 or name in ("lib", "bin", "include", "share")
        if file.parent.name != name or shared or any(it.is_relative_to(file.parent) for it in needed):
            break
        file = file.parent
    return file
