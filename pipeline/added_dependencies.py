"""The dependencies that a solution adds. They are installed beforehand, so the prompt must say which they are."""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from .git import Repo, Tree
from .records import Task

Found = Iterator[tuple[str, str]]
"""Each dependency's name, and how it is declared."""


def _requirement(line: str) -> Found:
    if found := re.match(r"([A-Za-z\d][\w.-]*)\s*(\[[^]]*\])?\s*([<>=!~;@(].*)?$", line.strip()):
        yield re.sub(r"[-_.]+", "-", found[1]).lower(), line.strip()


def _requirements(text: str) -> Found:
    for line in text.splitlines():
        yield from _requirement(line.partition(" #")[0].rstrip("\\ "))


def _setup(text: str) -> Found:
    for block in re.findall(r"(?s)install_requires\s*=\s*\[(.*?)\]\s*[,)\n]", text):
        for _, line in re.findall(r"""(["'])(.+?)\1""", block):
            yield from _requirement(line)


def _setup_cfg(text: str) -> Found:
    for block in re.findall(r"(?m)^install_requires\s*=(.*(?:\n[ \t]+.*)*)", text):
        yield from _requirements(block)


def _tables(document: dict[str, Any]) -> Found:
    """Tables of names and versions, at any depth, as Cargo, npm and Poetry have them."""
    for key, table in document.items():
        if isinstance(table, dict) and re.fullmatch(r"(build-|peer|optional)?[dD]ependencies", key):
            yield from ((name, f"{name} = {json.dumps(value)}") for name, value in table.items())
        elif isinstance(table, dict):
            yield from _tables(table)


def _pyproject(text: str) -> Found:
    document = tomllib.loads(text)
    project = document.get("project", {})
    for lines in (project.get("dependencies", []), *project.get("optional-dependencies", {}).values()):
        yield from _requirements("\n".join(lines))
    yield from _tables({"dependencies": document.get("tool", {}).get("poetry", {}).get("dependencies")})


def _matches(pattern: str) -> Callable[[str], Found]:
    return lambda text: ((it[1], " ".join(it[0].split())) for it in re.finditer(pattern, text))


def _pom(text: str) -> Found:
    """With its version in its name: a trial has the patch's version, so the prompt must name a new one."""
    for block in re.findall(r"(?s)<dependency>(.*?)</dependency>", text):
        parts = dict(reversed(re.findall(r"<(\w+)>\s*([^<]*?)\s*</\1>", block)))
        name = f"{parts.get('groupId')}:{parts.get('artifactId')}:{parts.get('version', '')}".rstrip(":")
        yield name, name
    yield from _matches(r"(<([\w.-]+[vV]ersion|version[\w.-]+)>\d[^<]*</\2>)")(text)


_NAMED_VERSION = r"""|(?<!\S)(?!version\b)[\w.-]+ *= *["']?\d+\.\d[\w.+-]*["']?"""


_READERS: dict[str, Callable[[str], Found]] = {
    r"pyproject\.toml": _pyproject,
    r"setup\.py": _setup,
    r"setup\.cfg": _setup_cfg,
    r"requirements[\w.-]*\.(txt|in)": _requirements,
    r"Cargo\.toml": lambda text: _tables(tomllib.loads(text)),
    r"package\.json": lambda text: _tables(json.loads(text)),
    r"go\.mod": _matches(r"(?m)([\w.-]+\.\w+/\S+) v\d\S*(?=\s*$)"),
    r"pom\.xml": _pom,
    r"build\.gradle(\.kts)?|gradle\.properties|.*\.versions\.toml": _matches(
        rf"""((?<=["'])[\w.-]+:[\w.-]+(:[^"'\s]+)?(?=["']){_NAMED_VERSION})"""
    ),
    r".*\.sbt|Dependencies\.scala": _matches(rf'("[\w.-]+"\s*%%?%?\s*"[\w.-]+"\s*%\s*[\w."-]+{_NAMED_VERSION})'),
    r"MODULE\.bazel": _matches(r'bazel_dep\(\s*name\s*=\s*("[^"]+")[^)]*\)'),
}


def _declared(tree: Tree, path: str) -> dict[str, str]:
    for name, read in _READERS.items():
        if re.fullmatch(name, posixpath.basename(path)):
            with suppress(ValueError, TypeError, AttributeError):
                return dict(read(tree.read(path).decode("utf-8-sig", "replace")))
    return {}


def dependency_constraints(task: Task, repo: Repo) -> list[str]:
    """A sentence for the prompt about each."""
    base, solved = Tree(repo, task.base), Tree(repo, repo.apply(task.base, task.solution))
    sentences = []
    for change in repo.changes(base.id, solved.id):
        before = _declared(base, change.path)
        sentences += [
            f"You may add the dependency `{line}` to `{change.path}`. It is installed already; there is no network."
            for name, line in _declared(solved, change.path).items()
            if name not in before
        ]
    return sentences
