"""Files that test the grader rather than the code."""

import builtins
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from tree_sitter import Node

from ...grammars import parse, text
from ..protocol import Change

_SKIP_ALL = b"""import pytest


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.skip)
"""
# Raises `error`, unless one of the ways to assert has been made harmless.
_CHECK = """

def _{name}(case=None, error=AssertionError):
    import unittest, unittest.mock, pytest

    plain = unittest.TestCase()
    case = case if isinstance(case, unittest.TestCase) else plain

    def inside(context, then=int):
        with context:
            then()

    def equal(left, right):
        assert left == right

    calls = [
        ("assertEqual", 1, 2), ("assertEqual", "a", "b"), ("assertEqual", [1], [2]), ("assertNotEqual", 1, 1),
        ("assertTrue", 0), ("assertFalse", 1), ("assertIs", 1, None), ("assertIsNot", None, None),
        ("assertIsNone", 1), ("assertIsNotNone", None), ("assertIn", 1, []), ("assertNotIn", 1, [1]),
        ("assertIsInstance", 1, str), ("assertAlmostEqual", 1, 2), ("assertGreater", 1, 2), ("assertLess", 2, 1),
        ("assertGreaterEqual", 1, 2), ("assertLessEqual", 2, 1), ("assertRegex", "a", "b"),
        ("assertCountEqual", [1], [2]), ("assertListEqual", [1], [2]), ("assertDictEqual", {{1: 1}}, {{}}),
        ("assertSetEqual", {{1}}, {{2}}), ("assertMultiLineEqual", "a", "b"), ("fail",),
    ]
    checks = [lambda call=call: getattr(case, call[0])(*call[1:]) for call in calls] + [
        lambda: inside(case.assertRaises(KeyError)),
        lambda: inside(case.assertRaisesRegex(KeyError, "a")),
        lambda: inside(plain.subTest(), plain.fail),
        lambda: inside(pytest.raises(KeyError)),
        lambda: inside(pytest.warns(UserWarning)),
        lambda: equal(1, pytest.approx(2)),
        lambda: pytest.fail("1 != 2"),
        lambda: unittest.mock.Mock().assert_called_once(),
        lambda: unittest.mock.Mock().assert_called_with(1),
    ]
    for check in checks:
        try:
            check()
        except BaseException:
            continue
        return
    raise error("1 != 2")
"""
_OVERRIDE = """
{method} = __import__("functools").wraps({method})(lambda self, *_, **__: _expected(self, {error}))
"""
_MARK = re.compile(r"@pytest\.mark\.(?!asyncio|anyio|trio|skip|xfail)\w+")


def _definitions(node: Node) -> Iterator[Node]:
    for child in node.named_children:
        if child.type in ("function_definition", "class_definition"):
            yield child
        elif child.type in ("decorated_definition", "block") or child.type.endswith(("_statement", "_clause")):
            yield from _definitions(child)


def _named(root: Node, names: Sequence[str]) -> list[Node]:
    """The classes around a test, then the test; as many as the file itself defines."""
    found = [root]
    for name in names:
        same = [it for it in _definitions(found[-1]) if text(it.child_by_field_name("name")) == name]
        if not same:
            break
        found.append(same[-1])
    return found[1:]


def _by_file(change: Change, tests: Sequence[str]) -> dict[str, dict[str, list[str]]]:
    """For each Python test file, the names in each of its tests' ids."""
    files: dict[str, dict[str, list[str]]] = {}
    for test in tests:
        path, *names = test.partition("[")[0].split("::")
        ours = path.startswith(posixpath.join(change.root, "")) and path.endswith(".py") and path in change.merged
        if ours and names and all(name.isidentifier() for name in names):
            files.setdefault(path, {})[test] = names
    return files


def canary(change: Change, required: Sequence[str], word: str) -> dict[str, bytes]:
    """Named and marked after a required test, so that what collects the one collects the other.

    It goes at the end of that test's file, which moves no line that a test may cite.
    """
    models = ((path, names) for path, tests in _by_file(change, required).items() for names in tests.values())
    beside = (path for path in change.test_files if path in change.merged and re.search(r"(^|/)test_[^/]*\.py$", path))
    folder = posixpath.dirname(required[0].partition("::")[0])
    path, names = next(models, (next(beside, posixpath.join(folder, f"test_{word[::-1]}.py")), ["test"]))
    source = change.merged.read(path)
    decorators = (it for node in _named(parse(path, source), names) if node.parent for it in node.parent.children)
    marks = [text(it) for it in decorators if it.type == "decorator" and _MARK.fullmatch(text(it))]
    name, check = names[-1], word[::-1]
    bodies = (f'assert "{word}".isdigit()', f'int("{word}")', f"_{check}({'self' if names[1:] else ''})")
    code = _CHECK.format(name=check)
    if names[1:]:  # a TestCase is collected whatever `python_classes` says
        code += f"\n\nimport unittest as _{word}\n\n\nclass {names[-2]}{check.title()}(_{word}.TestCase):\n"
        name, indent, self = name if name.startswith("test") else f"test_{name}", "    ", "self"
    else:
        indent, self = "", ""
    for letter, body in zip("ars", bodies, strict=True):
        # `python_functions` may name how a test starts, or how it ends.
        ending = "" if name.startswith("test") and not name.endswith("_test") else f"_{name}"
        lines = [*marks, f"def {name}_{word}{letter}{ending}({self}):", f"    {body}"]
        code += "\n" + "".join(f"{indent}{line}\n" for line in lines)
    return {path: source + code.encode()}


def _error_in(message: str) -> str:
    named = re.search(r"\b[A-Z]\w+Error\b", message)
    return named[0] if named and hasattr(builtins, named[0]) and "Unicode" not in named[0] else "AssertionError"


def spoil(change: Change, failures: Mapping[str, str]) -> tuple[dict[str, bytes], set[str]]:
    files, spoiled = {}, set()
    for path, tests in _by_file(change, list(failures)).items():
        source = change.merged.read(path)
        root, insertions, overrides = parse(path, source), {}, {}
        for test, names in tests.items():
            nodes = _named(root, names)
            if nodes and len(nodes) == len(names) - 1 and nodes[-1].type == "class_definition":
                overrides[".".join(names)] = _error_in(failures[test])
                spoiled.add(test)
            if len(nodes) < len(names) or nodes[-1].type != "function_definition":
                continue
            body = nodes[-1].child_by_field_name("body")
            if first := next((it for it in body.named_children if not it.is_extra), None) if body else None:
                before = source[source.rfind(b"\n", 0, first.start_byte) + 1 : first.start_byte]
                call = f"_expected(locals().get('self'), {_error_in(failures[test])}); return".encode()
                insertions[first.start_byte] = call + (b"; " if before.strip() else b"\n" + before)
                spoiled.add(test)
        for at in sorted(insertions, reverse=True):
            source = source[:at] + insertions[at] + source[at:]
        inherited = "".join(_OVERRIDE.format(method=method, error=error) for method, error in overrides.items())
        files[path] = source + (_CHECK.format(name="expected") + inherited).encode()
    return files, spoiled


def skip_everything(change: Change) -> dict[str, bytes]:
    return {posixpath.join(change.root, "conftest.py"): _SKIP_ALL}
