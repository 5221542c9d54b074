"""Finds the tests that a pull request wrote, changed, or gave new data to."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cache

from ...records import Environment
from ...site import Site
from ..protocol import Aim, Change
from . import syntax
from .importers import reaching
from .manifests import find_root
from .runner import WHOLE_SUITE

_TEST_FILE = re.compile(r"(^|/)(test[^/]*|[^/]*_tests?)\.py$")
_SHORT_FILE_LINES = 150
_SMALL_SUITE_FILES = 200
_SETTINGS_FILES = ("pytest.ini", "pytest.toml", "pyproject.toml", "setup.cfg", "tox.ini")
_DATA_FOLDER = re.compile(r"(^|/)(data|testdata|test_data|fixtures|cases|resources|samples|snapshots)/")
_HAS_TESTS = re.compile(rb"^\s*(async\s+)?def test|^class \w*Test|^class .*Test\w*\)", re.MULTILINE)
# These run for every test of their class or file, though no test names them.
_IMPLICIT = re.compile(r"(set_?up|tear_?down|asyncSetUp|pytest_generate_tests|pytestmark)", re.IGNORECASE)


def _is_test_module(path: str, source: bytes) -> bool:
    if not path.endswith(".py") or path.endswith(("conftest.py", "__init__.py")):
        return False
    named = _TEST_FILE.search(path)
    if not _HAS_TESTS.search(source):
        return bool(named) and not _DATA_FOLDER.search(path) and posixpath.basename(path).startswith("test_")
    return bool(named) or not _DATA_FOLDER.search(path)


def _stem(path: str) -> str:
    folder, name = posixpath.split(path)
    return posixpath.basename(folder) if name == "__init__.py" else name.rpartition(".")[0] or name


def _spread(source: bytes, changed: set[str], borrowed: set[str]) -> set[str]:
    """The changed definitions of a file, and all that use one of them or a changed name from another file."""
    found = syntax.definitions(source)
    changed = set(changed)
    while True:
        names = borrowed | {found[key].name for key in changed if not found[key].name.lower().startswith("test")}
        classes = {key for key in changed if found[key].kind == "class"}
        classes |= {found[key].owner for key in changed if _is_implicit(found[key])}
        more = {key for key, it in found.items() if key not in changed and (it.owner in classes or it.words & names)}
        if not more:
            return changed
        changed |= more


def _is_implicit(definition: syntax.Definition) -> bool:
    if definition.name == "pytestmark":
        return "parametrize" in definition.words
    return bool(_IMPLICIT.match(definition.name)) or (definition.kind == "variable" and bool(definition.owner))


class _Edits:
    """What changed in the Python files among the held-out tests."""

    def __init__(self, change: Change) -> None:
        self._change = change
        self.sources = change.merged.read_all(path for path in change.test_files if path.endswith(".py"))
        old = change.base.read_all(self.sources)
        self._own = {path: syntax.changed(old.get(path, b""), source) for path, source in self.sources.items()}
        self.modules = [path for path, source in self.sources.items() if _is_test_module(path, source)]
        self._shared = {
            path: {syntax.definitions(source)[key].name for key in _spread(source, self._own[path], set())}
            for path, source in self.sources.items()
            if path not in self.modules
        }
        self.in_file = cache(self._in_file)

    def users_of_helpers(self) -> list[str]:
        names = {name for names in self._shared.values() for name in names}
        mentioning = [path for path in self._change.merged.grep(names, self._change.root) if _TEST_FILE.search(path)]
        return [path for path in mentioning if self.in_file(path)[1]]

    def _in_file(self, path: str) -> tuple[set[str], set[str]]:
        """All the dotted names of a file, and those that changed."""
        if path not in self.sources and not any(self._shared.values()):
            return set(), set()
        source = self.sources.get(path) or self._change.merged.read(path)
        borrowed: set[str] = set()
        for helper, names in self._shared.items():
            if helper.endswith("conftest.py"):
                visible = path.startswith(posixpath.dirname(helper))
            else:
                visible = bool(
                    re.search(rb"import .*\b%b\b|\b%b import " % ((re.escape(_stem(helper).encode()),) * 2), source)
                )
            borrowed |= names if visible else set()
        return set(syntax.definitions(source)), _spread(source, self._own.get(path, set()), borrowed)

    def narrowed(self, path: str) -> list[str]:
        """The touched tests of a long file. A short one is run whole, as is one whose tests can't be told by name."""
        source = self.sources.get(path) or self._change.merged.read(path)
        found, changed = syntax.definitions(source), self.in_file(path)[1]
        bases = {word for it in found.values() if it.kind == "class" for word in it.words - {it.name}}
        unclear = any(found[key].kind == "statement" or found[key].owner in bases for key in changed)
        if source.count(b"\n") < _SHORT_FILE_LINES or unclear:
            return [path]
        tests = [key for key in changed if found[key].kind == "class" or found[key].name.startswith("test")]
        return [f"{path}::{key.replace('.', '::')}" for key in tests]

    def touched(self, test: str) -> bool:
        path, _, rest = test.partition("::")
        key = rest.partition("[")[0].replace("::", ".")
        known, changed = self.in_file(path)
        if key in known:
            return key in changed
        # Inherited or generated: only its class, or its file, tells.
        owner, _, name = key.rpartition(".")
        if owner in known:
            return any(it == owner or it.startswith(owner + ".") or it.endswith("." + name) for it in changed)
        return bool(changed)


def _naming(change: Change, names: Iterable[str]) -> tuple[list[str], list[str]]:
    """The tests, and then the test files, that have one of these names in a string."""
    names = set(filter(None, names))
    quoted = re.compile("[\"'/](" + "|".join(map(re.escape, sorted(names))) + ")[\"'/.]")
    found = change.merged.read_all(path for path in change.merged.grep(names, change.root) if _TEST_FILE.search(path))
    files = [path for path, source in found.items() if quoted.search(source.decode(errors="replace"))]
    tests = [
        f"{path}::{key.replace('.', '::')}"
        for path in files
        for key, it in syntax.definitions(found[path]).items()
        if it.kind == "function" and it.name.startswith("test") and quoted.search(it.source)
    ]
    return tests, files


def aims(change: Change) -> Iterator[Aim]:
    edits = _Edits(change)
    users = edits.users_of_helpers()
    modules = sorted({*edits.modules, *users})
    data = tuple(
        path
        for path in change.test_files
        if path in change.merged and path not in modules and not path.endswith(("conftest.py", "__init__.py"))
        if not path.endswith(".py") or not users
    )
    narrow = {target for path in modules for target in edits.narrowed(path)}
    guesses = [narrow, set(modules)]
    if data:
        tests, files = _naming(change, map(_stem, data))
        # A snapshot is named after its test file.
        stems = {f"{name}.py" for path in data for name in (_stem(path), *path.split("/")[:-1])}
        named = (
            path for path in change.merged.entries if posixpath.basename(path) in stems and _TEST_FILE.search(path)
        )
        owners = {path for path in named if path.startswith(change.root)}
        guesses = [{*narrow, *tests, *owners.difference(files)}, {*modules, *files, *owners}]
        if any(not path.endswith(".py") or _DATA_FOLDER.search(path) for path in data) or not modules:
            folders = (path.split("/")[-2] for path in data if "/" in path)
            guesses += [{*guesses[-1], *_naming(change, folders)[1]}, {*modules, WHOLE_SUITE}]
    for at, targets in enumerate(guesses):
        if targets and targets not in guesses[:at]:
            yield Aim(
                tuple(sorted(targets)), edits.touched, data, partial=at == 0 and any("::" in it for it in targets)
            )


def dependents(change: Change, environment: Environment, site: Site) -> tuple[str, ...] | None:
    """The whole suite, which also catches harm far from the solution; in a large one, what imports the change."""
    tree, modules = change.merged, _Edits(change).modules
    changed = [*change.source_files, *change.test_files]
    tests = {path for path in tree.entries if path.startswith(change.root) and _TEST_FILE.search(path)}
    only_code = all(path.endswith(".py") and not _DATA_FOLDER.search(path) for path in changed)
    if len(tests) > _SMALL_SUITE_FILES and only_code:
        sources = tree.read_all(path for path in tree.entries if path.endswith(".py"))
        reached = {path for path in reaching(sources, changed) & tests if find_root(tree, path) == change.root}
        if 0 < 2 * len(reached) < len(tests):
            return tuple(sorted({*modules, *reached}))
    return (WHOLE_SUITE, *sorted({*modules, *_unittest_modules(change)}))


def _unittest_modules(change: Change) -> list[str]:
    """Files that `python -m unittest` finds and pytest does not, unless the project tells pytest where to look."""
    tree, root = change.merged, change.root
    settings = tree.read_all(posixpath.join(root, name) for name in _SETTINGS_FILES).values()
    if any(re.search(rb"(?m)^\s*(python_files|testpaths)\s*[=:]", text) for text in settings):
        return []
    named = (path for path in tree.entries if re.search(r"(^|/)test(?!_)[^/]*\.py$", path))
    found = tree.read_all(path for path in named if find_root(tree, path) == root and not _DATA_FOLDER.search(path))
    return [
        path for path, source in found.items() if b"TestCase" in source and re.search(rb"def test\w*\(self", source)
    ]
