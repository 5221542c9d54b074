"""The lines that pull requests add and remove, read for thousands at a time."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, NamedTuple

from ..git import FileChange, GitError, Repo

_DIFF = ("-c", "core.bigFileThreshold=8m", "diff-tree", "-r", "-p", "-U0", "-M", "--full-index")
_BLOBS = re.compile(r"\nindex ([0-9a-f]+)\.\.([0-9a-f]+)")
_HUNK = re.compile(r"\n@@ \S+ \+(\d+).*((?:\n-.*)*+)((?:\n\+.*)*+)")
_HEAD_BYTES = 2048
_MOST_ARGUMENTS = 1000


class Hunk(NamedTuple):
    start: int
    """The line of the new file at which `added` begins."""
    removed: list[str]
    added: list[str]


class Edits:
    """One pull request's hunks. They are found by blob, since the names in a diff's headers are easy to misread."""

    def __init__(self, patch: bytes) -> None:
        self._texts: dict[tuple[str, str], str] = {}
        for text in patch.decode(errors="replace").split("\ndiff --git "):
            if found := _BLOBS.search(text):
                self._texts[found[1], found[2]] = text
                self._texts.setdefault(("", found[2]), text)  # a renamed file has another path's old blob

    def of(self, change: FileChange) -> list[Hunk] | None:
        """None if it was only renamed, or only its mode changed. A binary file has no hunks."""
        text = self._texts.get((change.old.blob, change.new.blob))
        if text is None and (change.deleted or (text := self._texts.get(("", change.new.blob))) is None):
            return None
        return [
            Hunk(int(start), removed.split("\n-")[1:], added.split("\n+")[1:])
            for start, removed, added in _HUNK.findall(text.replace("\n\\ No newline at end of file", ""))
        ]


def patches(repo: Repo, bases: Mapping[str, str]) -> Iterator[bytes]:
    """The diff of each merge commit from its base, in order, from one process."""
    request = "".join(f"{merge} {base}\n" for merge, base in bases.items()).encode()
    with repo.stream(*_DIFF, "--stdin", "--always", stdin=request) as file:
        held = bytearray()
        for following in list(bases)[1:]:
            while (end := held.find(f"\n{following}\n".encode())) < 0:
                if not (more := file.read(max(1 << 20, len(held)))):
                    raise GitError("`git diff-tree` left a commit out.", following)
                held += more
            yield bytes(held[: end + 1])
            del held[: end + 1]
        yield bytes(held) + file.read()


def patch_of(repo: Repo, base: str, merge: str, paths: Sequence[str]) -> bytes:
    groups = (paths[at : at + _MOST_ARGUMENTS] for at in range(0, len(paths), _MOST_ARGUMENTS))
    return b"".join(repo.run(*_DIFF, base, merge, "--", *group) for group in groups)


def openings(repo: Repo, blobs: Sequence[tuple[str, bool]]) -> Iterator[bytes]:
    """The start of each blob, or all of those paired with True."""
    if blobs:
        with repo.stream("cat-file", "--batch", stdin="".join(f"{blob}\n" for blob, _ in blobs).encode()) as file:
            for blob, whole in blobs:
                yield _opening(file, blob, whole)


def _opening(file: IO[bytes], blob: str, whole: bool) -> bytes:
    size = file.readline().split()[-1]
    if not size.isdigit():
        raise GitError("An object is missing from the repository.", blob)
    content = file.read(int(size) if whole else min(int(size), _HEAD_BYTES))
    file.seek(int(size) - len(content) + 1, 1)
    return content
