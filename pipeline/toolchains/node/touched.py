"""Finds the tests that a pull request wrote, changed, or gave new snapshots, helpers or data to."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache

from ..new_names import new_declarations
from ..protocol import Aim, Change
from . import syntax
from .launch import WHOLE_FILE
from .runner import whole
from .runner_settings import guards
from .workspaces import CODE, TEST_FILE, nearest, packages_of

_NAMED_AS_TEST = re.compile(r"[._-](test|spec)\.\w+$")
_HAS_TESTS = re.compile(rb"(?m)^\s*(await )?(describe|suite|it|test)\b[.(]")
_EXPORTS = re.compile(rb"(?m)^(export |module\.exports|exports\.)")
_SNAPSHOT = re.compile(r"(?ms)^exports\[`(.*?) \d+`\] = (.*?)`;$")


def is_test_module(path: str, source: bytes) -> bool:
    return path.endswith(CODE) and bool(_NAMED_AS_TEST.search(path) or _HAS_TESTS.search(source))


def _snapshot_owner(path: str) -> str:
    return re.sub(r"(__snapshots__/)?([^/]*)\.snap(shot)?$", r"\2", path)


def _plain(name: str) -> str:
    """jest joins titles with a space, vitest with an arrow."""
    return re.sub(r"\W+", "", name)


def _stem(path: str) -> str:
    folder, name = posixpath.split(path)
    stem = name.rpartition(".")[0] or name
    return posixpath.basename(folder) if stem == "index" else stem


def naming(change: Change, path: str) -> list[str]:
    """The test files that have its name in a string."""
    quoted = re.compile(rb"""["'`/]%b["'`/.]""" % re.escape(_stem(path).encode(errors="surrogateescape")))
    found = change.merged.read_all(filter(TEST_FILE.search, change.merged.grep([_stem(path)], change.root)))
    return [it for it, source in found.items() if it != path and is_test_module(it, source) and quoted.search(source)]


class Edits:
    def __init__(self, change: Change) -> None:
        self._change = change
        files = change.merged.read_all(change.test_files)
        self._written = {path for path, source in files.items() if is_test_module(path, source)}
        self._snapshots: dict[str, set[str]] = {}
        self._users: set[str] = set()
        self.unnamed: list[str] = []
        """Helpers and data that no test names."""
        for path in sorted(files.keys() - self._written):
            if (owner := _snapshot_owner(path)) != path and owner in change.merged:
                now, old = (
                    _SNAPSHOT.findall(it.read(path).decode(errors="replace")) for it in (change.merged, change.base)
                )
                self._snapshots[owner] = {_plain(name) for name, _ in set(now) - set(old)}
            elif not guards(path):
                self._users.update(users := naming(change, path))
                self.unnamed += [] if users else [path]
        self._lenders: dict[str, list[str]] = {}
        """For a test file, the changed files whose tests it imports and runs as its own."""
        for path in sorted(self._written):
            for user in naming(change, path) if _EXPORTS.search(files[path]) else ():
                self._lenders.setdefault(user, []).append(path)
        self.files = sorted({*self._written, *self._snapshots, *self._users, *self._lenders})
        self._reached = cache(
            lambda path: syntax.reached(path, change.base.read(path), change.merged.read(path)) or None
        )

    def touched(self, test: str) -> bool:
        path, _, name = test.partition(" > ")
        if path not in self.files or name == WHOLE_FILE or path in self._users:
            return path in self.files
        bare = _plain(re.sub(r" \[[^\]]*\]$", "", name))
        if any(it.startswith(bare) for it in self._snapshots.get(path, ())):
            return True
        lent = [
            hit
            for it in self._lenders.get(path, ())
            for pattern, hit in self._reached(it) or ()
            if pattern.search(name)
        ]
        if any(lent):
            return True
        if path not in self._written:
            return False
        # A test that no pattern fits was made by a helper, and only its file tells.
        matches = [hit for pattern, hit in self._reached(path) or () if pattern.fullmatch(name)]
        return any(matches) or not (matches or lent)


def aims(change: Change) -> Iterator[Aim]:
    edits = Edits(change)
    if edits.files:
        yield Aim(tuple(edits.files), edits.touched, tuple(edits.unnamed))
    if edits.unnamed:
        units = packages_of(change.merged).units(change.root)
        around = {whole(folder) for path in edits.unnamed if (folder := nearest(path, units)) is not None}
        yield Aim((*edits.files, *sorted(around or map(whole, units))), edits.touched, tuple(edits.unnamed))


def interface(change: Change) -> list[tuple[str, str]]:
    return new_declarations(change, CODE)
