"""Which of a repository's projects a change can reach: those that hold it, and those whose manifests lead to them."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from ..git import Tree
from ..layout import BUILD_FILE, Layout
from . import TOOLCHAINS, bazel, projects
from .compiled import above
from .protocol import Toolchain

Key = tuple[Toolchain, str]

_ALSO_BUILDS = re.compile(
    r"settings\.gradle(\.kts)?|build\.rs|go\.work|Makefile|buf\.(gen|work)\.yaml|requirements[^/]*\.(txt|in)"
    r"|setup\.cfg|pytest\.ini|conftest\.py|tsconfig.*\.json|(jest|vite|vitest)\.config\.\w+|generate\.go"
)
_RELATIVE_PATH = re.compile(r"(?:\.\./)+[\w@][\w.@/-]*")
_OWN_NAME = {
    "package.json": r'"name"\s*:\s*"([^"]+)"',
    "pyproject.toml": r"""(?m)^name\s*=\s*["']([^"']+)""",
    "setup.py": r"""\bname\s*=\s*["']([^"']+)""",
    "Cargo.toml": r'(?m)^name\s*=\s*"([^"]+)"',
    "go.mod": r"(?m)^module\s+(\S+)",
}


def tested_projects(tree: Tree, layout: Layout) -> list[Key]:
    code = tuple(suffix for toolchain in TOOLCHAINS for suffix in toolchain.SUFFIXES)
    tests = layout.having("test", (path for path in tree.entries if path.endswith(code)))
    one_of_each = {(posixpath.dirname(path), posixpath.splitext(path)[1]): path for path in tests}
    return list(projects(tree, one_of_each.values()))


@dataclass(frozen=True)
class _Manifest:
    path: str
    text: str

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path)

    @property
    def name(self) -> str | None:
        found = re.search(_OWN_NAME.get(posixpath.basename(self.path), "(?!)"), self.text)
        return found[1] if found else None

    def leads_to(self, folders: set[str], publishers: Sequence["_Manifest"]) -> bool:
        """Whether it has a path into one of the folders, or names a package of its own ecosystem from them."""
        paths = (posixpath.normpath(posixpath.join(self.folder, it)) for it in _RELATIVE_PATH.findall(self.text))
        names = (it.name for it in publishers if _ecosystem(it.path) == _ecosystem(self.path))
        return not folders.isdisjoint(paths) or any(
            re.search(rf"(?<![\w/@.-]){re.escape(name)}(?![\w/-])", self.text) for name in names if name
        )


def _ecosystem(path: str) -> str:
    name = posixpath.basename(path)
    return "python" if name.startswith(("pyproject", "setup.", "requirements")) else name


def _manifests(tree: Tree) -> list[_Manifest]:
    names = ((path, posixpath.basename(path)) for path in tree.entries)
    paths = (path for path, name in names if BUILD_FILE.fullmatch(name) or _ALSO_BUILDS.fullmatch(name))
    return [_Manifest(path, text.decode(errors="replace")) for path, text in tree.read_all(paths).items()]


def _reached_folders(manifests: Sequence[_Manifest], changed: Iterable[str]) -> set[str]:
    """The folders of the manifests that lead to a changed file, at any remove."""
    packages = {it.folder for it in manifests}
    reached: set[str] = set()
    new = set(changed)
    while new:
        places = {place for path in new for place in (path, *above(path))}
        homes = {next((it for it in above(path) if it in packages), None) for path in new}
        publishers = [it for it in manifests if it.folder in homes]
        found = [it for it in manifests if it.folder not in reached | homes and it.leads_to(places, publishers)]
        reached |= {it.folder for it in found}
        new = {it.path for it in found}
    return reached


def _naming(tree: Tree, changed: Iterable[str]) -> list[str]:
    """The files that name a changed contract or data file, or what a generator would make of a .proto file."""
    code = tuple(suffix for toolchain in TOOLCHAINS for suffix in toolchain.SUFFIXES)
    found: set[str] = set()
    new = {path for path in changed if not path.endswith(code)}
    while new:
        words = {"/".join(path.split("/")[-2:]) for path in new}
        for path, source in tree.read_all(it for it in new if it.endswith(".proto")).items():
            stem = posixpath.basename(path).removesuffix(".proto")
            packages = re.findall(r'(?m)^\s*option\s+(?:java|go)_package\s*=\s*"([^";]+)', source.decode("latin-1"))
            words |= {f"{stem}.proto", f"{stem}_pb", *packages}
        hits = set(tree.grep(words)) - found
        found |= hits
        new = {path for path in hits if path.endswith(".proto")}
    return sorted(path for path in found if path.endswith(code))


def reached(tree: Tree, layout: Layout, changed: Sequence[str]) -> dict[Key, bool]:
    """The projects with tests that the changed files can affect, each with whether it is reached from outside itself.

    A project's own toolchain knows what depends on a file of its own. Of a file from outside it knows nothing.
    """
    owners, manifests = projects(tree, changed), _manifests(tree)

    @cache
    def users(paths: tuple[str, ...]) -> tuple[set[str], set[Key]]:
        return _reached_folders(manifests, paths), set(projects(tree, _naming(tree, paths)))

    found = {}
    for key in tested_projects(tree, layout):
        toolchain, root = key
        own = set(owners.get(key, ()))
        folders, naming = users(tuple(path for path in changed if path not in own))
        if key in naming or any(toolchain.find_root(tree, posixpath.join(it, "_")) == root for it in folders):
            found[key] = toolchain is not bazel  # whose graph holds all that it builds
        elif own:
            found[key] = False
    return found
