"""Reads go.mod and go.work."""

import posixpath
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from ...git import Tree
from ..compiled import above, numbers

_WORD = re.compile(r'"[^"]*"|`[^`]*`|=>|[()]|(?:(?!=>)[^\s()])+')
_VENDORED = re.compile(r"(^|/)vendor/(modules\.txt$|[\w-]+(\.[\w-]+)+/)")


class Directive(NamedTuple):
    verb: str
    words: tuple[str, ...]
    line: int
    indirect: bool


def directives(source: bytes) -> Iterator[Directive]:
    block: list[str] = []
    for number, line in enumerate(source.decode(errors="replace").split("\n")):
        code, _, comment = line.partition("//")
        words = [word.strip('"`') for word in _WORD.findall(code)]
        if words[-1:] == ["("]:
            block = words[:1]
        elif words == [")"]:
            block = []
        elif words and len(words := block + words) > 1:
            yield Directive(words[0], tuple(words[1:]), number, "indirect" in comment)


def said(source: bytes, verb: str) -> list[str]:
    return [it.words[0] for it in directives(source) if it.verb == verb]


def without(source: bytes, unwanted: Callable[[Directive], bool]) -> bytes:
    lines = {it.line for it in directives(source) if unwanted(it)}
    return b"\n".join(line for number, line in enumerate(source.split(b"\n")) if number not in lines)


def is_ignored(folder: str) -> bool:
    """Whether the go command looks for no packages there."""
    return any(name == "testdata" or name.startswith(("_", ".")) for name in folder.split("/"))


@lru_cache(maxsize=256)
def _read(tree: Tree, folder: str, name: str) -> bytes:
    return tree.read(posixpath.join(folder, name))


def used(root: str, work: bytes) -> list[str]:
    return [posixpath.normpath(posixpath.join(root, it)).removesuffix(".") for it in said(work, "use")]


def members(tree: Tree, root: str) -> list[str]:
    """The folders of the project's modules. A module beside a go.work that leaves it out stands alone."""
    return used(root, _read(tree, root, "go.work")) or [root]


def module_folder(tree: Tree, path: str) -> str | None:
    return next((it for it in above(path) if posixpath.join(it, "go.mod") in tree and not is_ignored(it)), None)


def module_path(tree: Tree, folder: str) -> str:
    return next(iter(said(_read(tree, folder, "go.mod"), "module")), "")


def import_path(tree: Tree, folder: str) -> str:
    module = module_folder(tree, posixpath.join(folder, "_")) or ""
    return posixpath.join(module_path(tree, module), folder[len(module) :].lstrip("/")).rstrip("/")


def find_root(tree: Tree, path: str) -> str | None:
    if (module := module_folder(tree, path)) is None:
        return None
    work = next((it for it in (module, *above(module)) if posixpath.join(it, "go.work") in tree), module)
    return work if module in members(tree, work) else module


def guards(path: str) -> bool:
    return posixpath.basename(path) in ("go.mod", "go.work") or bool(_VENDORED.search(path))


def guard(path: str, patched: bytes | None, trusted: Callable[[], bytes | None]) -> bytes | None:
    """A patch may add and upgrade dependencies, but not put code of its own in the place of one that tests trust."""
    if _VENDORED.search(path):
        return trusted()
    if patched is None:
        return None
    if (original := trusted()) is None:
        return None if path.endswith("go.work") else patched
    known = {(it.verb, it.words) for it in directives(original)}
    required = set(said(original, "require"))
    # The held-out tests may be written in a newer Go than the base is.
    least, given = (next(iter(said(it, "go")), "") for it in (original, patched))
    raised = numbers(least) > numbers(given)

    def steers(it: Directive) -> bool:
        stands_in = it.verb == "replace" and (path.endswith("go.work") or it.words[0] in required)
        return ((stands_in or it.verb == "use") and (it.verb, it.words) not in known) or (raised and it.verb == "go")

    return without(patched, steers) + f"\ngo {least}\n".encode() * raised
