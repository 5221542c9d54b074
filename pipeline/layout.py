"""Tells from its path what part a file plays."""

import posixpath
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Literal

from pathspec import GitIgnoreSpec

from .records import PathSettings

Role = Literal["test", "source", "other"]

_TEST_NAME = re.compile(
    r"(^|/)(test_[^/]*\.py|[^/]*_tests?\.py|tests\.py|conftest\.py|\.?pytest\.(ini|toml)|[^/]*\.(snap|ambr|golden))$"
    r"|^test\.py$"  # inside a package it is a library, as werkzeug's is
)
_TEST_FOLDER = re.compile(
    r"(^|/)(tests|__tests__|__snapshots__|__fixtures__|__mocks__|test[-_]?data|src/test"
    r"|(unit|integration|functional|e2e)[-_]?tests?)/|^(test|testing|fixtures|snapshots)/",
    re.IGNORECASE,
)
# django/test and numpy/testing are libraries; a folder of such a name holds tests only if tests lie right in it.
_MAYBE_TEST_FOLDER = re.compile(r"/(test|testing)(?=/)")
_NOT_SOURCE = re.compile(
    r"(^|/)\.|(^|/)(changelog\.d|newsfragments)/|^(docs?|examples?|benchmarks?|ci|changes|changelog|news)/|/docs/"
    r"|(^|/)(readme|change(s|log)|history|news|authors|contributors|licen[cs]e|notice)([-_]\w+)?(\.txt)?$"
    r"|(^|/)(setup\.(py|cfg)|noxfile\.py|tox\.ini|pyproject\.toml|manifest\.in|makefile|dockerfile|pipfile)$"
    r"|(^|/)(requirements|constraints)[^.]*\.(txt|in)$|\.(md|mdx|rst|adoc|lock|png|jpe?g|gif|ico|pdf)$",
    re.IGNORECASE,
)
_CODE = re.compile(
    r"\.(pyi?|pyx|pxd|c|cc|cpp|h|hpp|go|rs|java|kts?|scala|[cm]?[jt]sx?|vue|svelte|rb|php|cs|swift|sh|sql|proto|bzl)$"
)


class Layout:
    def __init__(self, settings: PathSettings, paths: Callable[[], Iterable[str]]) -> None:
        """`paths` lists the repository's files. It is called only if a folder's name is ambiguous."""
        self._paths = paths
        rules: tuple[tuple[Role, tuple[str, ...]], ...] = (
            ("other", settings.ignore),
            ("source", settings.source),
            ("test", settings.tests),
        )
        self._rules = [(role, GitIgnoreSpec.from_lines(patterns)) for role, patterns in rules if patterns]

    @cached_property
    def _folders_with_tests(self) -> set[str]:
        return {posixpath.dirname(path) for path in self._paths() if _TEST_NAME.search(path)}

    def role(self, path: str) -> Role:
        """Tests are held out. Source and the rest make the solution, but only source counts toward its size."""
        for role, patterns in self._rules:
            if patterns.match_file(path):
                return role
        if _TEST_NAME.search(path) or _TEST_FOLDER.search(path):
            return "test"
        if any(path[: found.end()] in self._folders_with_tests for found in _MAYBE_TEST_FOLDER.finditer(path)):
            return "test"
        if _NOT_SOURCE.search(path) or ("/" not in path and not _CODE.search(path)):
            return "other"
        return "source"

    def having(self, role: Role, paths: Iterable[str]) -> list[str]:
        return [path for path in paths if self.role(path) == role]
