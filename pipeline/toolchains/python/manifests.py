"""Where a Python project is, and what its files say about it. Nothing here runs its code."""

import configparser
import posixpath
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import PurePosixPath
from typing import Any

from packaging.utils import canonicalize_name

from ...git import Tree

MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")
_HINTS = ("tox.ini", "pytest.ini", "Pipfile", "requirements.txt", "requirements-dev.txt", "requirements-test.txt")
_SAMPLES = {
    "tests",
    "test",
    "testing",
    "testdata",
    "test_data",
    "test-data",
    "fixtures",
    "__snapshots__",
    "docs",
    "doc",
}
_TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests|conftest)\.py$")
_DECLARES = {
    "pyproject.toml": re.compile(rb"^[ \t\[]*(project|build-system|tool\.poetry)\s*([\].]|=\s*\{)", re.M),
    "setup.cfg": re.compile(rb"^\[(metadata|options)\]", re.M),
    "setup.py": re.compile(rb"\b(setuptools|distutils|skbuild)\b"),
}


def join(folder: str, path: str) -> str:
    joined = posixpath.normpath(posixpath.join(folder, path))
    return "" if joined == "." else joined


def upwards(folder: str) -> Iterator[str]:
    while folder:
        yield folder
        folder = posixpath.dirname(folder)
    yield ""


def find_root(tree: Tree, path: str) -> str | None:
    """The folder of the nearest project that holds `path`."""
    folders = [folder for folder in upwards(posixpath.dirname(path)) if not _is_sample(tree, folder)]
    for folder in folders:
        if any(_declares(tree, folder, name) for name in MANIFESTS):
            return folder
    for folder in folders:
        inside_package = folder and join(folder, "__init__.py") in tree
        if not inside_package and any(join(folder, name) in tree for name in _HINTS):
            return folder
    return "" if path.endswith(".py") or any(map(_TEST_FILE.search, tree.entries)) else None


def _is_sample(tree: Tree, folder: str) -> bool:
    """A project under a folder of tests or docs is their material, unless a workspace lists it."""
    if _SAMPLES.isdisjoint(folder.split("/")):
        return False
    return join(folder, "pyproject.toml") not in tree or Manifest(tree, folder).workspace.root == folder


def _declares(tree: Tree, folder: str, name: str) -> bool:
    if (path := join(folder, name)) not in tree:
        return False
    if not folder:
        return True
    return bool(_DECLARES[name].search(tree.read(path)))


def dig(data: Any, *keys: str) -> Any:
    """The value at this place in a parsed file, or an empty table."""
    for key in keys:
        data = data.get(key, {}) if isinstance(data, dict) else {}
    return data


def strings(value: Any) -> list[str]:
    """A TOML list's strings, or an INI value's lines."""
    items = value.splitlines() if isinstance(value, str) else value if isinstance(value, list) else []
    return [item.strip() for item in items if isinstance(item, str) and item.strip()]


def parse_ini(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    with suppress(configparser.Error):
        parser.read_string(text)
    return {name: {key: value or "" for key, value in parser[name].items()} for name in parser.sections()}


@lru_cache(maxsize=256)
def _parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return {}


def backend_of(pyproject: dict[str, Any]) -> str:
    default = "poetry.core.masonry.api" if dig(pyproject, "tool", "poetry") else "setuptools.build_meta:__legacy__"
    named = str(dig(pyproject, "build-system", "build-backend") or default)
    return "poetry.core.masonry.api" if named == "poetry.masonry.api" else named


@dataclass(frozen=True)
class Manifest:
    """The files that describe the project in one folder."""

    tree: Tree
    root: str

    def has(self, name: str) -> bool:
        return join(self.root, name) in self.tree

    def text(self, name: str) -> str:
        return self.tree.read(join(self.root, name)).decode("utf-8-sig", errors="replace")

    def toml(self, name: str) -> dict[str, Any]:
        return _parse_toml(self.text(name))

    @cached_property
    def pyproject(self) -> dict[str, Any]:
        return self.toml("pyproject.toml")

    @cached_property
    def setup_cfg(self) -> dict[str, dict[str, str]]:
        return parse_ini(self.text("setup.cfg"))

    def tool(self, *keys: str) -> Any:
        return dig(self.pyproject, "tool", *keys)

    @property
    def name(self) -> str:
        """Empty where only the build backend knows."""
        named = dig(self.pyproject, "project", "name") or self.tool("poetry", "name")
        return canonicalize_name(str(named or dig(self.setup_cfg, "metadata", "name") or ""))

    @property
    def must_build(self) -> bool:
        """Whether it says how it is built. One with only a `[project]` table may be an application that can't be."""
        if self.tool("uv", "package") is False or self.tool("poetry", "package-mode") is False:
            return False
        return bool(_DECLARES["setup.py"].search(self.text("setup.py").encode())) or (
            "build-system" in self.pyproject and bool(self.name or self.tool("flit")) and not self.tool("poetry")
        )

    @property
    def may_build(self) -> bool:
        opted_out = self.tool("uv", "package") is False or self.tool("poetry", "package-mode") is False
        return self.must_build or (bool(self.name) and not opted_out)

    @property
    def backend(self) -> str:
        return backend_of(self.pyproject)

    @property
    def build_requirements(self) -> list[str]:
        listed = strings(dig(self.pyproject, "build-system", "requires"))
        if self.backend.startswith("poetry.core"):
            return [*(line for line in listed if not re.match(r"poetry\s*([<>=~]|$)", line)), "poetry-core"]
        return [*listed, "setuptools"] if self.backend.startswith("setuptools") else listed

    @property
    def static(self) -> bool:
        """Whether its dependencies can be read without running the build backend."""
        if "project" not in self.pyproject:
            return bool(self.tool("poetry")) or not self.may_build
        dynamic = strings(dig(self.pyproject, "project", "dynamic"))
        return bool(self.tool("poetry")) or {"dependencies", "optional-dependencies"}.isdisjoint(dynamic)

    @property
    def versioned_by_git(self) -> bool:
        words = r"scm|vcs|version(eer|ing)|pbr|dunamai|miniver|git.{1,6}describe"
        return any(re.search(words, self.text(name)) for name in MANIFESTS)

    @cached_property
    def workspace(self) -> "Manifest":
        """The uv workspace that it belongs to, or itself."""
        for folder in upwards(self.root):
            above = self if folder == self.root else Manifest(self.tree, folder)
            if "workspace" in above.tool("uv") and (above is self or above._includes(self.root)):
                return above
        return self

    def _includes(self, folder: str) -> bool:
        def listed(key: str) -> bool:
            patterns = strings(self.tool("uv", "workspace", key))
            return any(PurePosixPath("/", folder).match("/" + join(self.root, pattern)) for pattern in patterns)

        return listed("members") and not listed("exclude")

    @cached_property
    def siblings(self) -> dict[str, str]:
        """The folder of each distribution that it takes from this repository, by name."""
        found = {}
        if "workspace" in self.workspace.tool("uv"):
            folders = [posixpath.dirname(path) for path in self.tree.entries if path.endswith("/pyproject.toml")]
            members = [self.workspace.root, *filter(self.workspace._includes, folders)]
            found = {Manifest(self.tree, folder).name: folder for folder in members}
        for owner in (self.workspace, self):
            groups = [dig(group, "dependencies") for group in owner.tool("poetry", "group").values()]
            poetry = [owner.tool("poetry", "dependencies"), owner.tool("poetry", "dev-dependencies"), *groups]
            for table in (owner.tool("uv", "sources"), *poetry):
                for name, source in table.items():
                    path = dig(source[0] if isinstance(source, list) and source else source, "path")
                    if path and is_project(self.tree, folder := join(owner.root, path)):
                        found[canonicalize_name(name)] = folder
        return {name: folder for name, folder in found.items() if name}


def is_project(tree: Tree, folder: str) -> bool:
    return any(join(folder, name) in tree for name in MANIFESTS)
