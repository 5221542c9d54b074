"""The new public names that held-out tests use: a solver can't guess them."""

import re

from ..new_names import lines_written
from ..protocol import Change
from . import syntax


def _is_public(dotted: str) -> bool:
    return not any(part.startswith("_") and part != "__init__" for part in dotted.split("."))


def interface(change: Change) -> list[tuple[str, str]]:
    written = lines_written(change, (".py",))
    used = syntax.words(written)
    keywords = set(re.findall(r"(\w+)=(?!=)|[\"'](\w+)[\"']:", written))
    passed = {word for pair in keywords for word in pair}
    attributes = set(re.findall(r"\.(\w+)", written))

    sources = change.merged.read_all(path for path in change.source_files if path.endswith(".py"))
    old_sources = change.base.read_all(sources)
    needed = []
    for path, source in sources.items():
        before, now = syntax.definitions(old_sources.get(path, b"")), syntax.definitions(source)
        for key, it in now.items():
            old = before.get(key)
            if not _is_public(key) or it.kind == "statement" or (old and old.source == it.source):
                continue
            if old:
                wanted = bool((it.parameters - old.parameters) & passed)
            elif it.name == "__init__":
                wanted = it.owner.rpartition(".")[2] in used
            else:
                wanted = it.name in (attributes if it.owner else used)
            if wanted:
                needed.append((path, it.signature))
            if it.name == "__init__":
                new = _attributes(it.source) - _attributes(old_sources.get(path, b"").decode(errors="replace"))
                needed += [
                    (path, f"{it.owner}.{name}") for name in sorted(new & attributes) if f"{it.owner}.{name}" not in now
                ]
    return needed


def _attributes(source: str) -> set[str]:
    return set(re.findall(r"\bself\.([^\W_]\w*)\s*[:=](?!=)", source))
