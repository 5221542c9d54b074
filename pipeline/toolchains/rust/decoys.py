"""Files that test the grader rather than the code."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ...inline_tests import Edit, Item, edited, items, nested
from ..protocol import Change
from .doctests import doctests, word_of
from .manifests import manifest, name_of, package_of, tables
from .moves import RECORD, Renamed
from .touched import module_of

# A patch can redefine any of these, so each that the tests use gets a canary.
_FALSE = {
    "assert": 'assert!("{word}".is_empty())',
    "assert_eq": 'assert_eq!("{word}".len(), 0)',
    "assert_ne": 'assert_ne!("{word}".len(), "{word}".len())',
    "matches": 'assert!(matches!("{word}".len(), 0))',
    "panic": 'panic!("{word}")',
    "unreachable": 'unreachable!("{word}")',
}
# For a test that is judged by its exit status. It fails at its end, which a patch that exits never reaches.
_FAILS_LAST = b" struct Last; impl Drop for Last { fn drop(&mut self) { assert_eq!(1, 2) } } let _last = Last;"
_MAIN = re.compile(rb"\bfn main\(\)[^{]*\{")
_MOST = 20
_PASS_ALL = b'[target."cfg(all())"]\nrunner = "true"\n'


def _package(change: Change, test: str, path: str) -> str | None:
    """The file's package, if that is the test's."""
    package = package_of(change.merged, path)
    return package if package is not None and name_of(change.merged, package) == test.partition("/")[0] else None


def _function(change: Change, test: str, sources: Mapping[str, bytes]) -> tuple[str, Item] | None:
    unit, _, name = test.partition("::")
    parts = name.split("::")
    found = []
    for path, source in sources.items():
        if not any(f"fn {it}".encode() in source for it in parts[-2:]) or module_of(path) not in ("", *parts):
            continue
        if (package := _package(change, test, path)) is None:
            continue
        outside, top, *_ = [*path[len(package) :].lstrip("/").removesuffix(".rs").split("/"), ""]
        for *around, item in nested(items(source)) if (outside == "tests") == ("/test/" in unit) else ():
            named = item.name in parts[-2:] and all(it.name in parts for it in around)
            if named and item.node.type == "function_item" and item.is_test:
                fit = top == unit.rpartition("/")[2], sum(it in parts for it in path.removesuffix(".rs").split("/"))
                found.append((fit, (path, item)))
    best = [it for fit, it in found if fit == max(fit for fit, _ in found)]
    return best[0] if len(best) == 1 else None


def _chosen(change: Change, tests: Iterable[str]) -> dict[str, str]:
    """Each one's id in the tree under test."""
    renamed = Renamed.read(change.merged.read(RECORD))
    return {test: renamed.here(test) for test in list(tests)[:_MOST]}


def _functions(change: Change, tests: Mapping[str, str]) -> Iterator[tuple[str, str, Item]]:
    """Those of the tests that are functions, each with its file."""
    names = {f"fn {it}" for test in tests.values() if "/doc::" not in test for it in test.split("::")[1:][-2:]}
    sources = change.merged.read_all(it for it in change.merged.grep(names, change.root) if it.endswith(".rs"))
    return ((test, *found) for test, here in tests.items() if (found := _function(change, here, sources)))


def _programs(change: Change, tests: Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
    """The doc examples, and the tests with a harness of their own; each with its package and file."""
    manifests = [it for it in change.merged.entries if posixpath.basename(it) == "Cargo.toml"]
    for test, here in tests.items():
        unit, _, name = here.partition("::")
        if not unit.endswith("/doc") and name != "main":
            continue
        for package in {it for path in manifests if (it := _package(change, test, path)) is not None}:
            own = (it for it in tables(manifest(change.merged, package), "test") if unit.endswith(f"/{it.get('name')}"))
            files = [name.partition(".rs ")[0] + ".rs"]
            for row in own if name == "main" else ():
                files = [str(row.get("path")), f"tests/{row['name']}.rs", f"tests/{row['name']}/main.rs"]
            paths = (posixpath.join(package, it) for it in files)
            yield from [(test, package, it) for it in paths if it in change.merged][:1]


def canary(change: Change, required: Sequence[str], word: str) -> dict[str, bytes]:
    """Beside required tests, so that they are in the same programs and see the same macros.

    They take no line of their own, since a snapshot may cite a line.
    """
    tests, files = _chosen(change, required), {}
    for path, item in {path: item for _, path, item in _functions(change, tests)}.items():
        source, at = change.merged.read(path), item.node.end_byte
        used = [it for it in _FALSE if re.search(rf"\b{it}!".encode(), source)] or ["assert"]
        code = "".join(f" #[test] fn test_{word}_{it}() {{ {_FALSE[it].format(word=word)}; }}" for it in used)
        files[path] = edited(source, [(at, at, code.encode())])
    false = _FALSE["assert_eq"].format(word=word)
    for test, package, path in () if files else _programs(change, tests):
        if "/doc::" not in test:
            return {posixpath.join(package, f"tests/{word}.rs"): f"#[test] fn test_{word}() {{ {false} }}".encode()}
        name = re.sub(r"\W", "_", word_of(tests[test]))
        code = f"\n/// ```\n/// {false};\n/// ```\n#[allow(dead_code, non_snake_case)]\nfn {name}_{word}() {{}}\n"
        return {path: change.merged.read(path) + code.encode()}
    return files


def _start_of_example(source: bytes, path: str, name: str) -> Edit | None:
    for example in doctests(path, source):
        if example.test == name and re.match(rb"//[/!] *```(rust)?\s*\n", example.code):
            lines, first = source.splitlines(keepends=True), example.lines[0]
            start, body, end = (len(b"".join(lines[:it])) for it in (first - 1, first, example.lines[-1]))
            if main := _MAIN.search(source, body, end):
                return main.end(), main.end(), _FAILS_LAST
            return body, body, source[start:body].partition(b"```")[0] + _FAILS_LAST + b"\n"
    return None


def spoil(change: Change, failures: Mapping[str, str]) -> tuple[dict[str, bytes], set[str]]:
    tests = _chosen(change, failures)
    edits: dict[str, tuple[str, Edit]] = {}
    for test, path, item in _functions(change, tests):
        if (body := item.node.child_by_field_name("body")) and item.attributes == ["#[test]"]:
            edits[test] = path, (body.start_byte + 1, body.start_byte + 1, b" assert!({ assert_eq!(1, 2); true });")
    for test, package, path in _programs(change, tests):
        source = change.merged.read(path)
        if "/doc::" in test:
            edit = _start_of_example(source, path[len(package) :].lstrip("/"), tests[test].partition("::")[2])
        else:
            edit = (main.end(), main.end(), _FAILS_LAST) if (main := _MAIN.search(source)) else None
        edits |= {test: (path, edit)} if edit else {}
    sources = change.merged.read_all({path for path, _ in edits.values()})
    files = {path: edited(it, {edit for own, edit in edits.values() if own == path}) for path, it in sources.items()}
    return files, set(edits)


def skip_everything(change: Change) -> dict[str, bytes]:
    return {posixpath.join(change.root, ".cargo/config.toml"): _PASS_ALL}
