"""Which Go tests a pull request touched, which depend on it, and which new names they need."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ...declarations import changed, declarations, words
from ...grammars import text
from ...records import Environment, Limits
from ...site import Site
from ..compiled import above, among, reaching
from ..new_names import new_declarations
from ..protocol import Aim, Change
from . import packages
from .environment import completed, everything, install, tools_for
from .modules import find_root, import_path, is_ignored
from .runner import Target, top

_TEST = re.compile(r"(?!TestMain$)(Test|Fuzz|Example)(?![a-z])")
_LONG_PACKAGE = 40
"""With more tests than this, the touched ones are first tried alone."""
_NOT_A_CHOICE = re.compile(
    r"go1\.\d+|goexperiment\..*|cgo|gc|gccgo|race|msan|asan|ignore|unix|aix|android|darwin|dragonfly|\w+bsd|illumos|ios"
    r"|js|linux|plan9|solaris|wasip1|windows|zos|386|amd64|arm(64)?|loong64|mips\w*|ppc64\w*|riscv64|s390x|wasm"
)


def _test_files(change: Change) -> dict[str, list[str]]:
    """The project's _test.go files, by folder."""
    found: dict[str, list[str]] = {}
    for path in change.merged.entries:
        if path.endswith("_test.go") and not is_ignored(path) and find_root(change.merged, path) == change.root:
            found.setdefault(posixpath.dirname(path), []).append(path)
    return found


def _is_code(path: str) -> bool:
    return path.endswith(".go") and not is_ignored(path)


def _changed_names(change: Change, paths: Iterable[str]) -> set[str]:
    new = change.merged.read_all(paths)
    old, names = change.base.read_all(new), set()
    for path, source in new.items():
        before = old.get(path, b"")
        names |= {it.owner or it.name for it in changed(path, before, source)}
        # An example's expected output is a comment.
        examples = (it for it in declarations(path, source) if it.name.startswith("Example"))
        names |= {it.name for it in examples if (it.node.text or b"") not in before}
    return names


def _tests(change: Change, files: list[str], names: set[str]) -> tuple[set[str], int]:
    """The package's tests that lead to one of the names, and how many it has in all."""
    uses: dict[str, set[str]] = {}
    for path, source in change.merged.read_all(files).items():
        for it in declarations(path, source):
            uses.setdefault(it.owner or it.name, set()).update(words(text(it.node)))
    tests = set(filter(_TEST.match, uses))
    return tests & reaching(names, uses), len(tests)


def _flags(change: Change, folder: str) -> list[tuple[str, ...]]:
    """No tags, and then those that the folder's changed tests ask for."""
    files = change.merged.read_all(it for it in change.test_files if _is_code(it) and posixpath.dirname(it) == folder)
    lines = b" ".join(line for source in files.values() for line in re.findall(rb"(?m)^//go:build (.*)", source))
    tags = set(re.findall(r"(?<![!\w.])[\w.]+", lines.decode(errors="replace")))
    chosen = sorted(it for it in tags if not _NOT_A_CHOICE.fullmatch(it))
    return [(), (f"-tags={','.join(chosen)}",)] if chosen else [()]


def _targets(change: Change, folders: dict[str, str]) -> tuple[str, ...]:
    return tuple(
        str(Target("./" + posixpath.relpath(folder or ".", change.root or "."), flags, names))
        for folder, names in sorted(folders.items())
        for flags in _flags(change, folder)
    )


def aims(change: Change) -> Iterator[Aim]:
    files = _test_files(change)
    code = [path for path in change.test_files if _is_code(path)]
    data = tuple(path for path in change.test_files if not _is_code(path) and path in change.merged)
    shared = _changed_names(change, (path for path in code if not path.endswith("_test.go")))
    users = {posixpath.dirname(path) for path in change.merged.grep(shared, change.root)}
    touched: dict[str, set[str] | None] = {}
    wide: dict[str, str] = {}
    narrow: dict[str, str] = {}
    for folder in files.keys() & {*map(posixpath.dirname, code), *users}:
        names = shared | _changed_names(change, (path for path in code if posixpath.dirname(path) == folder))
        tests, count = _tests(change, files[folder], names)
        if tests:
            touched[import_path(change.merged, folder)] = tests
            wide[folder], narrow[folder] = "", "|".join(sorted(tests)) if count > _LONG_PACKAGE else ""
    for path in data:
        if (owner := next((it for it in above(path) if it in files), None)) is not None:
            wide[owner] = narrow[owner] = ""
    is_touched = among(touched, top)
    if narrow != wide:
        yield Aim(_targets(change, narrow), is_touched, data, partial=True)
    if wide:
        yield Aim(_targets(change, wide), is_touched, data)
    if data and files.keys() - wide.keys():
        yield Aim(_targets(change, dict.fromkeys(files, "")), is_touched, data)


def dependents(change: Change, environment: Environment, site: Site) -> tuple[str, ...] | None:
    tools = tools_for(environment, site, Limits())
    install(tools)
    with completed(tools) as whole:
        listed = packages.listing(whole, everything(tools))
    paths = [it.path for it in site.repo.changes(change.base.id, change.merged.id)]
    folder_of = {it["ImportPath"]: Path(it["Dir"]) for it in listed if "Dir" in it}
    edited = {(site.tree / path).parent for path in paths if path.endswith(".go")}
    # A test that starts programs may build or run any of the project's commands.
    edited |= {
        folder_of[it["ImportPath"]]
        for it in listed
        if "os/exec" in it.get("Imports", ()) and folder_of[it["ImportPath"]].is_relative_to(site.tree)
    }
    # Any test may read a data file, and any package may feel a new version of a module.
    counted = {*change.source_files, *change.test_files}
    unsure = any(not _is_code(it) if it in counted else it.endswith(("go.mod", "go.work")) for it in paths)
    unsure = unsure or any("vendor" in it.split("/") for it in paths)
    imports = {it["ImportPath"]: it.get("Deps", ()) for it in listed}
    hit = {site.tree / it for it in _test_files(change)} & {(site.tree / it).parent for it in change.test_files}
    for it in packages.tested(listed):
        if unsure or any(folder_of.get(name) in edited for name in imports.get(it["ImportPath"] + ".test", ())):
            hit.add(Path(it["Dir"]))
    return _targets(change, {"/".join(it.relative_to(site.tree).parts): "" for it in hit}) or None


def interface(change: Change) -> list[tuple[str, str]]:
    """A test inside a package can't compile without the unexported names that it uses, either."""
    inside = {posixpath.dirname(path) for path in change.test_files if path.endswith("_test.go")}
    return new_declarations(change, (".go",), lambda path: posixpath.dirname(path) in inside)
