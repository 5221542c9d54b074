"""The module graph of a build. A module is named by its folder, from the top of the repository."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from ..compiled import above, reaching

FILE = "modules.tsv"
"""Each line is a module, then `source` or `needs`, then a folder."""


@dataclass
class Modules:
    sources: dict[str, set[str]] = field(default_factory=dict)
    needs: dict[str, set[str]] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> Self:
        found = cls()
        for line in text.splitlines():
            module, kind, folder = line.split("\t")
            tables = {"source": found.sources.setdefault(module, set()), "needs": found.needs.setdefault(module, set())}
            tables[kind].add(folder)
        return found

    def compiling(self, path: str) -> set[str]:
        """The modules that have the file in a folder of sources or resources."""
        folders = set(above(path))
        return {module for module, sources in self.sources.items() if sources & folders}

    def holding(self, path: str) -> set[str]:
        """Those that compile it, else the nearest."""
        nearest = next((folder for folder in (path, *above(path)) if folder in self.sources), None)
        return self.compiling(path) or ({nearest} if nearest is not None else set())

    def affected(self, paths: Iterable[str]) -> set[str]:
        """The modules that compile the files, and all that need those. Any other file may affect any module."""
        direct = [self.compiling(path) for path in paths]
        return reaching(set().union(*direct), self.needs) if all(direct) else set(self.sources)
