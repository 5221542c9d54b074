"""Files that test the grader rather than the code."""

import posixpath
from collections.abc import Mapping, Sequence

from ...inline_tests import Item, items, nested
from ..protocol import Change
from .manifests import name_of, package_of
from .touched import module_of

# It passes if either macro has been made harmless.
_CANARY = ' #[test] fn test_{word}() {{ assert!({{ assert_eq!("{word}".len(), 0); true }}); }}'
_MOST = 20
_PASS_ALL = b'[target."cfg(all())"]\nrunner = "true"\n'


def _definition(change: Change, test: str) -> tuple[str, bytes, Item] | None:
    """The file and function of the test with this id."""
    unit, _, name = test.partition("::")
    parts = name.split("::")
    found = []
    for path in change.merged.grep([f"fn {it}" for it in parts[-2:]], change.root):
        package = package_of(change.merged, path) if path.endswith(".rs") else None
        if package is None or name_of(change.merged, package) != unit.partition("/")[0]:
            continue
        outside, top, *_ = [*path[len(package) :].lstrip("/").removesuffix(".rs").split("/"), ""]
        if module_of(path) not in ("", *parts) or (outside == "tests") != ("/test/" in unit):
            continue
        source = change.merged.read(path)
        for *around, item in nested(items(source)):
            named = item.name in parts[-2:] and all(it.name in parts for it in around)
            if named and item.node.type == "function_item" and item.is_test:
                fit = top == unit.rpartition("/")[2], sum(it in parts for it in path.removesuffix(".rs").split("/"))
                found.append((fit, (path, source, item)))
    best = [it for fit, it in found if fit == max(fit for fit, _ in found)]
    return best[0] if len(best) == 1 else None


def canary(change: Change, required: Sequence[str], word: str) -> dict[str, bytes]:
    """Beside a required test, so that it is in the same program and sees the same macros.

    It takes no line of its own, since a snapshot may cite a line.
    """
    for path, source, item in filter(None, (_definition(change, test) for test in required[:_MOST])):
        at = item.node.end_byte
        return {path: source[:at] + _CANARY.format(word=word).encode() + source[at:]}
    return {}


def spoil(change: Change, failures: Mapping[str, str]) -> tuple[dict[str, bytes], set[str]]:
    starts: dict[str, set[int]] = {}
    spoiled = set()
    for test in list(failures)[:_MOST]:
        if found := _definition(change, test):
            path, _, item = found
            if (body := item.node.child_by_field_name("body")) and item.attributes == ["#[test]"]:
                starts.setdefault(path, set()).add(body.start_byte + 1)
                spoiled.add(test)
    files = change.merged.read_all(starts)
    for path, places in starts.items():
        for at in sorted(places, reverse=True):
            files[path] = files[path][:at] + b" assert!({ assert_eq!(1, 2); true });" + files[path][at:]
    return files, spoiled


def skip_everything(change: Change) -> dict[str, bytes]:
    return {posixpath.join(change.root, ".cargo/config.toml"): _PASS_ALL}
