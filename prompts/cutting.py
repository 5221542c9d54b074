"""Fits a diff into what a model can read."""

import re
from collections.abc import Sequence

_LEAST_SHARE = 400


def shares(sizes: Sequence[int], room: int) -> list[int]:
    """Equal shares, where what a small one leaves goes to the larger ones."""
    given = [0] * len(sizes)
    for done, at in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        given[at] = min(sizes[at], room // (len(sizes) - done))
        room -= given[at]
    return given


def cut(text: str, room: int) -> str:
    """At most `room` characters, which end with a whole line and say how many are missing."""
    if len(text) <= room:
        return text
    note = "\n[{} more lines left out]\n"
    head = text[: max(0, room - len(note) - 8)]
    head = head.rpartition("\n")[0] or head
    return (head + note.format(len(text[len(head) :].strip("\n").split("\n"))))[:room]


def cut_diff(patch: str, room: int) -> str:
    """Binary data goes, then the ends of the longest files, then the last files."""
    files = [file.partition("\nGIT binary patch\n")[0] for file in re.split(r"(?m)^(?=diff --git )", patch) if file]
    files = [re.sub(r"(?m)^index \w+\.\.\w+.*\n", "", file.removesuffix("\n") + "\n") for file in files]
    if sum(map(len, files)) <= room:
        return "".join(files)
    kept = files[: max(1, room // _LEAST_SHARE)]
    note = f"[{len(files) - len(kept)} more files left out]\n" if len(kept) < len(files) else ""
    rooms = shares([len(file) for file in kept], max(0, room - len(note)))
    return ("".join(map(cut, kept, rooms)) + note)[:room]
