"""The files, of any name, that a runner loads before the tests; and which of them are not a patch's to change."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import Literal

from ...git import SYMLINK, Tree
from ...layout import Layout
from ...records import PathSettings
from ..protocol import Project
from ..setup import ABOUT_TESTS
from .runner_settings import guards, is_settings
from .workspaces import CODE, nearest, packages_of, parents

How = Literal["hook", "settings", "import"]
"""Named as a set-up file; named by an option, or as a tool in the settings; or imported by one of these."""

_HOOKS = re.compile(
    r"""\b(?:setupFiles(?:AfterEnv)?|global(?:Setup|Teardown)|testEnvironment|(?:test)?[rR]unner|resolver|preset)"""
    r"""["']?\s*:\s*(\[[^\]]*\]|[^\n]*)"""
)
_STRING = re.compile(r"""["'`]([^"'`\s]+)["'`]""")
_IMPORT = re.compile(r"""\b(?:from|import|require)\s*\(?\s*["'](\.[^"'\n]*)["']""")
_TOOLING = re.compile(rf"{ABOUT_TESTS.pattern}|(?i:set-?up|config|transform|serializer|babel|(^|/)(scripts|tools)/)")
_PRODUCT_FOLDER = re.compile(r"(^|/)(src|lib|app)/")


def _files(tree: Tree, names: Iterable[str], folders: Iterable[str]) -> Iterator[str]:
    """What the names may mean from these folders."""
    plain = [name.removeprefix("<rootDir>/") for name in names]
    for path in (posixpath.normpath(posixpath.join(folder, name)) for folder in folders for name in plain):
        stems = (path, f"{path}/index", re.sub(r"\.[cm]?js$", "", path))  # TypeScript imports a.ts as a.js
        endings = (stem + suffix for stem in stems for suffix in (*CODE, ".json"))
        if found := next((it for it in (path, *endings) if it in tree), None):
            yield found


def _imports(tree: Tree, path: str, source: bytes) -> Iterator[str]:
    return _files(tree, _IMPORT.findall(source.decode(errors="replace")), [posixpath.dirname(path)])


def _is_product(path: str) -> bool:
    return bool(_PRODUCT_FOLDER.search(path)) and not re.search(r"(?i)set-?up[^/]*$", path)


def loaded_files(tree: Tree, root: str) -> dict[str, How]:
    units, found = packages_of(tree).units(root), dict[str, How]()
    for folder, unit in units.items():
        options = [it.rpartition("=")[2] for it in (*unit.options, *unit.env.get("NODE_OPTIONS", "").split())]
        for path in _files(tree, options, [folder]):
            found[path] = "hook" if _TOOLING.search(path) and "config" not in path else "settings"
    named = (it for it in tree.entries if is_settings(it) and root in parents(it) and "node_modules/" not in it)
    seen, waiting = set[str](), {*named, *found}
    while waiting:
        seen |= waiting
        for path, source in tree.read_all(waiting).items():
            if found.get(path) != "hook":
                text, around = source.decode(errors="replace"), {posixpath.dirname(path), nearest(path, units) or ""}
                if path.endswith("package.json"):
                    text = str(packages_of(tree).manifests.get(posixpath.dirname(path), {}).get("jest"))
                tools = filter(_TOOLING.search, _files(tree, _STRING.findall(text), around))
                found |= {it: "settings" for it in tools if it.endswith(CODE) and it not in found}
                hooks = _files(tree, _STRING.findall(" ".join(_HOOKS.findall(text))), around)
                for hook in hooks:
                    found[hook] = "hook"
            found |= {it: "import" for it in _imports(tree, path, source) if it not in found}
        waiting = {it for it in found if it not in seen and (ABOUT_TESTS.search(it) or not _is_product(it))}
    return found


def held_files(project: Project) -> list[str]:
    """Those that a trial restores. One that may hold the fix is left to the patch, and test files are held anyway."""
    tree, base, packages = project.tree, project.base or project.tree, packages_of(project.tree)
    layout, loaded = Layout(PathSettings(), lambda: tree.entries), loaded_files(tree, project.root)
    held = {
        path
        for path, how in loaded.items()
        if not guards(path) and layout.role(path) != "test" and not _is_product(path)
        if tree.entries[path].mode != SYMLINK
        if _TOOLING.search(path) or (how != "import" and base.entries.get(path) == tree.entries[path])
    }
    for folder in packages.members(project.root) if held else ():
        held.difference_update(_files(tree, packages.entry_points(folder), [folder]))
    stems = {posixpath.basename(re.sub(r"(/index)?\.\w+$", "", path)) for path in held}
    users = (it for it in tree.grep(stems, project.root) if it.endswith(CODE) and it not in held and not guards(it))
    for path, source in tree.read_all(users).items():
        imported = _imports(tree, path, source)
        # A test may import a set-up file for its helpers.
        held.difference_update(it for it in imported if layout.role(path) != "test" or loaded.get(it) != "hook")
    return sorted(held)
