"""What a tree's .gitattributes files say of a path."""

import re
from collections.abc import Mapping

from pathspec import GitIgnoreSpec

from .git import Tree


def attribute_files(tree: Tree) -> list[str]:
    return [path for path in tree.entries if path.rpartition("/")[2] == ".gitattributes"]


class Attribute:
    """Whether it is on for a path. git's own answer won't do: our repositories switch some attributes off."""

    def __init__(self, files: Mapping[str, bytes], name: str, on: str = "true") -> None:
        setting = re.compile(rf"([-!]?){name}(?:=(\S+))?")
        self._specs = []
        for path in sorted(files, key=len, reverse=True):
            patterns = []
            for line in files[path].decode("utf-8-sig", errors="replace").splitlines():
                pattern, *words = line.split() or ["#"]
                for found in filter(None, map(setting.fullmatch, words)):
                    if not pattern.startswith(("#", "!")) and not pattern.endswith("\\"):
                        is_on = not found[1] and (found[2] or "true") == on
                        patterns.append(("" if is_on else "!") + pattern.replace("[[:space:]]", " "))
            if patterns:
                self._specs.append((path.removesuffix(".gitattributes"), GitIgnoreSpec.from_lines(patterns)))

    def __bool__(self) -> bool:
        return bool(self._specs)

    def holds(self, path: str) -> bool:
        for folder, spec in self._specs:
            if path.startswith(folder) and (said := spec.check_file(path[len(folder) :]).include) is not None:
                return said
        return False
