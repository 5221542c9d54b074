"""Shrinks the home's caches. Decisions, benchmarks and attempts lie elsewhere, and paid-for answers are spared."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..pipeline import folders
from ..pipeline.errors import Problem
from .home import Home


@dataclass(frozen=True)
class Shrunk:
    before: int
    after: int
    removed: int


def _size(folders_: Iterable[Path], seen: set[tuple[int, int]]) -> int:
    """Bytes on disk of the files not `seen` before: packages are hard-linked between environments."""
    total = 0
    for parent, inner, files in (step for folder in folders_ for step in os.walk(folder)):
        for name in (*inner, *files):
            status = os.lstat(os.path.join(parent, name))
            if status.st_nlink > 1:
                if (key := (status.st_dev, status.st_ino)) in seen:
                    continue
                seen.add(key)
            total += status.st_blocks * 512
    return total


def _oldest_first(cache: Path, pattern: str) -> list[Path]:
    def used(folder: Path) -> float:
        return max(path.lstat().st_mtime for path in (folder, *folder.iterdir()))

    return sorted((path for path in cache.glob(pattern) if path.is_dir()), key=used)


def shrink(home: Home, most_bytes: int) -> Shrunk:
    """What a crash left goes always. Then what is cheapest to make again goes first, until the rest fits."""
    cache = home.path / "cache"
    with folders.locked(cache, wait=False) as free:
        if not free:
            raise Problem(f"Another command is using the caches of {home.path}. Run this when it has ended.")
        leftovers = [
            path
            for pattern in ("tmp/*", "sites/fresh-*", f"bundles/{folders.PARTIAL}*")
            for path in cache.glob(pattern)
        ]
        before = _size(leftovers, set())
        for path in leftovers:
            folders.remove(path)
        # A site's build output points into its toolchain's packages, so all sites go before any of those.
        entries = [
            path for pattern in ("bundles/*", "sites/*/*", "toolchains/*") for path in _oldest_first(cache, pattern)
        ]
        seen: set[tuple[int, int]] = set()
        sizes = {path: _size([path], seen) for path in reversed(entries)}
        left = sum(sizes.values())
        before += left
        removed = len(leftovers)
        for path in entries:
            if left <= most_bytes:
                break
            # Moved away first, so that a crash leaves no half of an entry in its place.
            with folders.temporary(cache / "tmp") as bin_:
                path.rename(bin_ / "old")
            left, removed = left - sizes[path], removed + 1
        return Shrunk(before, left, removed)
