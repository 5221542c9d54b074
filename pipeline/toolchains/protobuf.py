"""The new names in .proto files that held-out tests use, however their language's generator spells them."""

import re

from ..declarations import words
from .new_names import lines_written
from .protocol import Change

_DECLARATION = re.compile(
    r"(?m)^\s*((?:message|enum|service)\s+(\w+)|rpc\s+(\w+)[^{;]*|[\w.<>, \t]*?(\w+)\s*=\s*\d+)\s*[{;\[]"
)


def _declared(source: bytes) -> dict[str, str]:
    """Each declaration, after the type that precedes it, with its name."""
    found, owner = {}, ""
    for line, kind, call, field in _DECLARATION.findall(source.decode(errors="replace")):
        owner = kind or owner
        found[" ".join((line if kind else f"{owner}: {line}").split())] = kind or call or field
    return found


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


def interface(change: Change) -> list[tuple[str, str]]:
    sources = change.merged.read_all(path for path in change.source_files if path.endswith(".proto"))
    used = set(map(_plain, words(lines_written(change, ("",))))) if sources else set()
    return [
        (path, line)
        for path, source in sources.items()
        for before in [_declared(change.base.read(path))]
        for line, name in _declared(source).items()
        if line not in before and any(_plain(name) in word for word in used)
    ]
