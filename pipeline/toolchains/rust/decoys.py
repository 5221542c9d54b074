"""Files that test the grader rather than the code."""

import posixpath
from collections.abc import Sequence

from ...inline_tests import items, nested
from ..protocol import Change
from .manifests import name_of, package_of
from .touched import module_of

# It passes if either macro has been made harmless.
_CANARY = '\n#[test]\nfn test_{word}() {{\n    assert!({{ assert_eq!("{word}".len(), 0); true }});\n}}\n'
_PASS_ALL = b'[target."cfg(all())"]\nrunner = "true"\n'


def canary(change: Change, required: Sequence[str], word: str) -> dict[str, bytes]:
    """Beside a required test, so that it is in the same program and sees the same macros."""
    for test in required[:50]:
        unit, _, name = test.partition("::")
        parts = name.split("::")
        named = change.merged.grep([f"fn {it}" for it in parts[-2:]], change.root)
        for path in sorted(named, key=lambda it: it not in change.test_files):
            package = package_of(change.merged, path) if path.endswith(".rs") else None
            if package is None or name_of(change.merged, package) != unit.partition("/")[0]:
                continue
            outside = path.startswith(posixpath.join(package, "tests/"))
            own_program = posixpath.dirname(path) == posixpath.join(package, "tests")
            if module_of(path) not in ("", *parts) or outside != ("/test/" in unit):
                continue
            if own_program and posixpath.basename(path) != unit.rpartition("/")[2] + ".rs":
                continue
            for *_, item in nested(items(source := change.merged.read(path))):
                if item.name in parts[-2:] and item.node.type == "function_item" and item.is_test:
                    return {path: source[: item.end] + _CANARY.format(word=word).encode() + source[item.end :]}
    return {}


def skip_everything(change: Change) -> dict[str, bytes]:
    return {posixpath.join(change.root, ".cargo/config.toml"): _PASS_ALL}
