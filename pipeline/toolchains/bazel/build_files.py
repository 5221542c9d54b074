"""Which files Bazel builds, and what of its own files a patch may change."""

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial

from ...git import SYMLINK, Tree
from ...grammars import LANGUAGES
from .. import python
from ..compiled import above
from ..new_names import new_declarations
from ..protocol import Change
from .starlark import statements, with_tests_of

BUILD_NAMES = ("BUILD.bazel", "BUILD")
_MARKS = ("MODULE.bazel", "WORKSPACE.bazel", "WORKSPACE")
SETTINGS = re.compile(
    r"(^|/)([^/]*MODULE\.bazel(\.lock)?|WORKSPACE(\.\w+)?|REPO\.bazel|[^/]*\.bazelrc|\.bazel(version|ignore|iskrc)"
    r"|tools/bazel(\.rc)?|prelude_bazel)$"
)
_MAKES_TESTS = re.compile(rb"_test\b|\btest\s*=\s*True")
_IMPORT = re.compile(r"""(?m)^\s*(?:try-)?import\s+["']?(?:%workspace%/)?([^\s"']+)""")
_CANARY_RULE = b"""def _run(ctx):
    ctx.actions.write(ctx.outputs.executable, "#!/bin/sh\\nexit 1\\n", is_executable = True)

check_test = rule(implementation = _run, test = True)
"""


def is_build_file(path: str) -> bool:
    return posixpath.basename(path) in BUILD_NAMES


def _build_file(tree: Tree, folder: str) -> str | None:
    return next((path for name in BUILD_NAMES if (path := posixpath.join(folder, name)) in tree), None)


def package_of(tree: Tree, path: str) -> str | None:
    return next((folder for folder in above(path) if _build_file(tree, folder)), None)


@lru_cache(maxsize=4096)
def _rules(tree: Tree, package: str) -> str:
    return tree.read(_build_file(tree, package) or "").decode(errors="replace")


def find_root(tree: Tree, path: str) -> str | None:
    """The workspace, if the file is Bazel's own or its package names it: many repositories build only a part so."""
    root = next((it for it in above(path) if any(posixpath.join(it, mark) in tree for mark in _MARKS)), None)
    if root is None or is_build_file(path) or path.endswith(".bzl") or SETTINGS.search(path):
        return root
    if (package := package_of(tree, path)) is None or len(package) < len(root):
        return None
    rules, name = _rules(tree, package), posixpath.relpath(f"/{path}", f"/{package}")
    globs = re.findall(r"""["']([^"'\s]*\*[^"'\s]*)["']""", rules) if "glob(" in rules else []
    patterns = (
        re.escape(it).replace(r"\*\*/", "(.*/)?").replace(r"\*\*", ".*").replace(r"\*", "[^/]*") for it in globs
    )
    named = re.search(rf"""["':]{re.escape(posixpath.splitext(name)[0])}(\.\w+)?["']""", rules)
    return root if named or any(re.fullmatch(it, name) for it in patterns) else None


def guards(path: str) -> bool:
    return path.endswith(".bzl") or bool(SETTINGS.search(path))


def guard(path: str, patched: bytes | None, trusted: Callable[[], bytes | None]) -> bytes | None:
    return trusted() if SETTINGS.search(path) or _MAKES_TESTS.search(trusted() or b"") else patched


def guard_tree(patched: Tree, merged: Tree, is_test: Callable[[str], bool]) -> dict[str, bytes | None]:
    changed = [it.path for it in patched.repo.changes(patched.id, merged.id)]
    imported = _imported_settings(merged).intersection(changed)
    files: dict[str, bytes | None] = dict.fromkeys(imported) | merged.read_all(imported)
    for package in {posixpath.dirname(it) for it in changed if is_build_file(it) and find_root(merged, it) is not None}:
        # BUILD.bazel hides BUILD, so a package has one file, under the task's name for it.
        files |= dict.fromkeys(posixpath.join(package, name) for name in BUILD_NAMES)
        ours, theirs = _build_file(merged, package), _build_file(patched, package)
        given = patched.read(theirs) if theirs and patched.entries[theirs].mode != SYMLINK else None
        if ours and merged.entries[ours].mode == SYMLINK:
            del files[ours]
        elif ours:
            files[ours] = with_tests_of(merged.read(ours), given, partial(_is_test_in, package, is_test))
        elif theirs and not _takes_tests_away(merged, package, is_test):
            files[theirs] = with_tests_of(None, given, bool)
    return files


def _is_test_in(package: str, is_test: Callable[[str], bool], name: str) -> bool:
    return not name.startswith((":", "//", "@")) and is_test(posixpath.join(package, name))


def _takes_tests_away(tree: Tree, folder: str, is_test: Callable[[str], bool]) -> bool:
    """A new package ends the globs of the one around it."""
    inside = (path for path in tree.entries if path.startswith(f"{folder}/") and is_test(path))
    return any(len(package_of(tree, path) or "") < len(folder) for path in inside)


def _imported_settings(tree: Tree) -> set[str]:
    found: set[str] = set()
    new = {path for path in tree.entries if path.endswith(".bazelrc")}
    while new:
        new = {
            posixpath.normpath(posixpath.join(find_root(tree, path) or "", name))
            for path, text in tree.read_all(new).items()
            for name in _IMPORT.findall(text.decode(errors="replace"))
        } - found
        found |= new
    return found


def interface(change: Change) -> list[tuple[str, str]]:
    """New names in the sources, and the new targets on which test rules depend."""
    paths = [it.path for it in change.base.repo.changes(change.base.id, change.merged.id) if is_build_file(it.path)]
    files = {path: statements(source) for path, source in change.merged.read_all(paths).items()}
    tests = (it for rules in files.values() for it in rules if it.is_test)
    wanted = {re.split("[:/]", label)[-1] for it in tests for label in it.strings}
    targets = [
        (path, f'{it.source.partition("(")[0]}(name = "{it.target}")')
        for path, rules in files.items()
        for new in [wanted - {old.target for old in statements(change.base.read(path))}]
        for it in rules
        if it.target in new and not it.is_test
    ]
    return [*python.interface(change), *new_declarations(change, tuple(LANGUAGES)), *targets]


def _targets(change: Change, tests: Sequence[str]) -> dict[str, tuple[str, str]]:
    """For the ids of whole targets, the package's folder and the target's name."""
    found = (re.fullmatch(rf"{re.escape(change.root)}//([^:]*):([^:]+)", test) for test in tests)
    return {it[0]: (posixpath.join(change.root, it[1]).rstrip("/"), it[2]) for it in found if it}


def canary(change: Change, required: Sequence[str], word: str) -> dict[str, bytes]:
    for package, _ in _targets(change, required).values():
        if path := _build_file(change.merged, package):
            load, rule = f'load(":{word}.bzl", "check_test")\n', f'\ncheck_test(name = "{word}_test")\n'
            return {
                path: load.encode() + change.merged.read(path) + rule.encode(),
                posixpath.join(package, f"{word}.bzl"): _CANARY_RULE,
            }
    return {}


def spoil(change: Change, failures: Mapping[str, str]) -> tuple[dict[str, bytes], set[str]]:
    """Bazel takes status 0 for a pass, which a script also gives if the code that it loads just exits."""
    files, spoiled = {}, set()
    for test, (package, name) in _targets(change, list(failures)).items():
        rules = statements(_rules(change.merged, package).encode())
        named = {posixpath.join(package, text) for it in rules if it.target == name for text in it.strings}
        for path, source in change.merged.read_all(named.intersection(change.test_files)).items():
            if path.endswith(".py"):
                files[path] = source.partition(b"\nif __name__")[0] + b"\nraise AssertionError\n"
            elif path.endswith(".sh") and not re.search(rb"\bexit( 0| \$|\s*$)|\bexec ", source, re.MULTILINE):
                files[path] = source + b"\nexit 1\n"
            else:
                continue
            spoiled.add(test)
    return files, spoiled


def skip_everything(change: Change) -> dict[str, bytes]:
    path = posixpath.join(change.root, ".bazelrc")
    return {path: change.base.read(path) + b"\ntest --run_under=true\n"}
