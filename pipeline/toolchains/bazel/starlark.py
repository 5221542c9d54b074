"""The statements of a BUILD file. Python's grammar reads them, and forgives what only Starlark allows."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from tree_sitter import Node

from ...grammars import parse, text, walk

_TEST_RULE = re.compile(r"(^|_)tests?(_|$)")


@dataclass(frozen=True)
class Statement:
    node: Node

    @property
    def source(self) -> str:
        return text(self.node)

    @cached_property
    def _calls(self) -> list[Node]:
        return [it for it in walk(self.node) if it.type == "call"]

    @cached_property
    def callees(self) -> set[str]:
        return {text(it.child_by_field_name("function")) for it in self._calls}

    @cached_property
    def uses(self) -> set[str]:
        names = (it for it in walk(self.node) if it.type == "identifier")
        return {text(it) for it in names if not (it.parent and it.parent.child_by_field_name("name") == it)}

    @property
    def strings(self) -> set[str]:
        return {text(it) for it in walk(self.node) if it.type == "string_content"}

    def _argument(self, name: str) -> str:
        given = (it for it in walk(self.node) if it.type == "keyword_argument")
        values = (it.child_by_field_name("value") for it in given if text(it.child_by_field_name("name")) == name)
        return text(next(values, None)).strip("\"'")

    @property
    def target(self) -> str:
        return self._argument("name")

    @property
    def is_load(self) -> bool:
        return self.callees == {"load"}

    @property
    def is_test(self) -> bool:
        return any(map(_TEST_RULE.search, self.callees)) or self._argument("testonly") in ("True", "1")

    @property
    def files(self) -> list[str]:
        """The names and patterns in its `srcs`, less those that it excludes."""
        return re.findall(r"""["']([^"']+)["']""", self._argument("srcs").partition("exclude")[0])

    @property
    def assigns(self) -> set[str]:
        sides = (it.child_by_field_name("left") for it in walk(self.node) if it.type.endswith("assignment"))
        return {text(name) for side in sides if side for name in walk(side) if name.type == "identifier"}

    @property
    def loads(self) -> dict[str, str]:
        """For each name that it binds, a `load` of that name alone."""
        arguments = self._calls[0].child_by_field_name("arguments") if self.is_load else None
        parts = [it for it in (arguments.named_children if arguments else ()) if it.type != "comment"]
        return {
            text(it.child_by_field_name("name") or it).strip("\"'"): f"load({text(parts[0])}, {text(it)})"
            for it in parts[1:]
        }


def statements(source: bytes | None) -> list[Statement]:
    return [Statement(it) for it in parse("BUILD.py", source or b"").named_children if it.type != "comment"]


def with_tests_of(trusted: bytes | None, patched: bytes | None, is_test_file: Callable[[str], bool]) -> bytes | None:
    """The patch's BUILD file, but with the task's test rules, and with the task's meaning for the names they use."""
    ours, theirs = statements(trusted), statements(patched)
    tests = [it for it in ours if it.is_test or (it.files and all(map(is_test_file, it.files)))]
    if not tests and not any(it.is_test for it in theirs):
        return patched
    targets = {it.target for it in tests} - {""}
    rest = [it for it in theirs if not (it.is_test or it.is_load or it.target in targets)]
    needed = _names(it.uses for it in tests)
    for it in reversed(ours):
        if it.assigns & needed:
            needed |= it.uses
    # A list of sources that one of the task's libraries uses too is the patch's to extend.
    shared = _names(it.uses for it in ours if it.target and it not in tests) & _names(it.assigns for it in rest)
    needed -= shared - _names(it.callees for it in tests)
    # The patch's own rules get the patch's values, and then the task's are assigned again.
    own = _names(it.uses for it in rest if not it.assigns & needed) & _names(it.assigns for it in ours)
    loads = {name: line for it in theirs for name, line in it.loads.items() if name not in needed}
    loads |= {name: line for it in ours for name, line in it.loads.items() if name in needed}
    body = [
        *(it for it in rest if not it.assigns & needed - own),
        *(it for it in ours if it in tests or it.assigns & needed),
    ]
    return "".join(f"{line}\n" for line in (*loads.values(), *(it.source for it in body))).encode()


def _names(groups: Iterable[set[str]]) -> set[str]:
    return set().union(*groups)
