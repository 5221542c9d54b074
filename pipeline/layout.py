"""Tells from its path what part a file plays."""

import re
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Literal

from pathspec import GitIgnoreSpec

from .records import PathSettings

Role = Literal["test", "source", "other"]

BUILD_FILE = re.compile(
    r"pyproject\.toml|setup\.py|go\.mod|Cargo\.toml|package\.json|deno\.jsonc?|pom\.xml|build\.(gradle(\.kts)?|sbt)"
    r"|BUILD(\.bazel)?|buf\.yaml"
)
"""The name of a file that makes its folder a package or a unit of the build."""

_PYTHON_TEST = re.compile(r"test_.*\.py|.*_tests?\.py|tests\.py|conftest\.py|\.?pytest\.(ini|toml)")
# Not `test.rs` or `*_test.rs`: commands that run tests have such names.
_TEST_NAME = re.compile(
    _PYTHON_TEST.pattern + r"|.*\.(snap|ambr|golden|bats)|.*_test\.(go|sh|cc|cpp)|(.*_)?tests\.rs"
    r"|.*(\.(test|spec|test-d|spec-d|e2e-spec|cy)|_test)\.[cm]?[jt]sx?|.*[a-z\d]Tests?\.(java|kt|scala)"
    r"|(jest|vitest)\.(config|setup|workspace)\.\w+|setupTests\.[jt]sx?|\.mocharc\.\w+"
)
_TEST_AT_TOP = re.compile(r"test\.(py|[cm]?[jt]s)")  # inside a package it is a library, as werkzeug's is
# The outermost of these decides: a fixture may be a whole project, and a Java package may be called `tests`.
_FOLDER = re.compile(
    r"(?:^|/)(?:(?P<main>src/(?:main|\w+Main)/(?:java|kotlin|scala[^/]*|groovy|resources|proto\w*))"
    r"|(?P<vendored>node_modules|_vendor|vendored|third[-_]?party|(?<!/)vendor|vendor/\w+\.\w+|__generated__)"
    r"|(?P<test>(?i:tests|__tests?__|__snapshots__|__fixtures__|__mocks__|test[-_]?data|javatests|runtime[-_]tests"
    r"|(?:unit|integration|functional|e2e)[-_]?tests?|(?<!/)(?:test|testing|fixtures|snapshots))"
    r"|src/(?:test|testFixtures|sbt-test)|src/(?:it|[a-z]\w*Test)/(?:java|kotlin|scala[^/]*|groovy|resources)))/"
)
# django/test and numpy/testing are libraries; a folder of such a name holds tests only if its neighbours say so.
_MAYBE_TEST_FOLDER = re.compile(r"(?:^|/)(test|testing|spec|src/it)(?=/)")
_GENERATED_NAME = re.compile(
    r".*\.(lock|lockb|lockfile|min\.js|min\.css|[cm]?js\.map|pb\.(go|cc|h)|pb\.\w+\.go|(generated|gen)\.(go|[jt]sx?))"
    r"|.*_pb2(_grpc)?\.pyi?|.*_pb\.(js|ts|d\.ts)|zz_generated.*\.go|go\.(work\.)?sum|pylock\.(.*\.)?toml"
    r"|package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|maven_install\.json|gradlew(\.bat)?|mvnw(\.cmd)?"
)
_MANIFEST = re.compile(
    r"setup\.(py|cfg)|noxfile\.py|tox\.ini|pyproject\.toml|manifest\.in|makefile|dockerfile|pipfile"
    r"|(requirements|constraints)[^.]*\.(txt|in)|go\.(mod|work)|cargo\.toml|rust-toolchain(\.toml)?|package\.json"
    r"|[jt]sconfig(\..*)?\.json|(deno|jsr)\.jsonc?|pnpm-workspace\.yaml|(eslint|prettier)\.config\.\w+|pom\.xml"
    r"|(build|settings)\.gradle(\.kts)?|gradle(-wrapper)?\.(properties|jar)|libs\.versions\.toml|.*\.sbt"
    r"|build\.properties|buf(\.\w+)?\.yaml",
    re.IGNORECASE,
)
_DOCUMENT = re.compile(
    r"\..*|(readme|change(s|log)|history|news|authors|contributors|licen[cs]e|notice)([-_]\w+)?(\.txt)?"
    r"|.*\.(md|mdx|rst|adoc|png|jpe?g|gif|ico|pdf)",
    re.IGNORECASE,
)
_NOT_SOURCE_FOLDER = re.compile(
    r"(^|/)\.|(^|/)(changelog\.d|newsfragments|benches)/|^(docs?|examples?|benchmarks?|ci|changes|changelog|news)/"
    r"|/docs/",
    re.IGNORECASE,
)
_CODE = re.compile(
    r".*\.(pyi?|pyx|pxd|c|cc|cpp|h|hpp|go|rs|java|kts?|scala|[cm]?[jt]sx?|vue|svelte|rb|php|cs|swift|sh|sql|proto|bzl)"
    r"|BUILD(\.bazel)?"
)


@cache
def _kind_of(folder: str) -> str | None:
    found = _FOLDER.search(folder + "/")
    return found.lastgroup if found else None


def is_generated(path: str) -> bool:
    """Whether its name or folder says that a tool wrote it, or that it is a copy of another project's."""
    folder, _, name = path.rpartition("/")
    return _kind_of(folder) == "vendored" or bool(_GENERATED_NAME.fullmatch(name))


def is_misnamed_module(path: str, content: Callable[[], bytes]) -> bool:
    """Whether only its name makes it a test, as with `stats/t_test.py`: it defines none, and no runner loads it."""
    name = path.rpartition("/")[2]
    if not name.endswith(".py") or name == "conftest.py" or not _PYTHON_TEST.fullmatch(name):
        return False
    return not re.search(rb"(?m)^\s*(async +)?(def +(test|pytest_)|class +Test)", content())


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
        self._folders: dict[str, Role] = {}

    @cached_property
    def _test_roots(self) -> set[str]:
        roots = set()
        for path in self._paths():
            folder, _, name = path.rpartition("/")
            if BUILD_FILE.fullmatch(name) and not name.startswith("BUILD"):
                roots.add(f"{folder}/test")
            if name == "pom.xml":
                roots.add(f"{folder}/src/it".lstrip("/"))
            for found in _MAYBE_TEST_FOLDER.finditer(path):
                right_in = found.end() == len(folder)
                if found[1] == "testing":  # in Go and TypeScript a library's own tests lie beside it
                    holds_tests = right_in and _PYTHON_TEST.fullmatch(name)
                else:
                    holds_tests = (right_in or name.endswith((".java", ".kt", ".scala"))) and _TEST_NAME.fullmatch(name)
                if holds_tests:
                    roots.add(path[: found.end()])
        return roots

    def _folder_role(self, folder: str) -> Role:
        if _kind_of(folder) == "test" or any(
            folder[: found.end()] in self._test_roots for found in _MAYBE_TEST_FOLDER.finditer(folder + "/")
        ):
            return "test"
        return "other" if _NOT_SOURCE_FOLDER.search(folder + "/") else "source"

    def ruled(self, path: str) -> Role | None:
        """The role that the user's settings give it."""
        for role, patterns in self._rules:
            if patterns.match_file(path):
                return role
        return None

    def role(self, path: str) -> Role:
        """Tests are held out. Source and the rest make the solution, but only source counts toward its size."""
        if role := self.ruled(path):
            return role
        folder, _, name = path.rpartition("/")
        kind = _kind_of(folder)
        if kind == "vendored":
            return "other"
        if kind == "main":
            role = "source"
        elif _TEST_NAME.fullmatch(name) or _TEST_AT_TOP.fullmatch(path):
            return "test"
        elif not (role := self._folders.get(folder)):
            role = self._folders[folder] = self._folder_role(folder)
        if role == "source" and (
            _GENERATED_NAME.fullmatch(name)
            or _MANIFEST.fullmatch(name)
            or _DOCUMENT.fullmatch(name)
            or not (folder or _CODE.fullmatch(name))
        ):
            return "other"
        return role

    def having(self, role: Role, paths: Iterable[str]) -> list[str]:
        return [path for path in paths if self.role(path) == role]
