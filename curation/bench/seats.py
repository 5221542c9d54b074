"""What a running bench remembers: who may sit at it, and where each of them left off."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..home import Home
from .jobs import Jobs


@dataclass(frozen=True)
class Deed:
    """Something that `undo` can take back, and the revision that it left."""

    kind: Literal["decision", "skip", "edit"]
    pull_id: str
    revision: int
    before: int = 0
    """For an edit, the revision that it replaced."""


@dataclass(frozen=True)
class Notice:
    words: str
    can_undo: bool = False
    saved_draft: str = ""
    """The browser may now forget the text that it keeps under this name."""


@dataclass
class Seat:
    name: str
    secret: str = field(default_factory=lambda: secrets.token_hex(16))
    skipped: set[str] = field(default_factory=set)
    deeds: list[Deed] = field(default_factory=list)
    notice: Notice | None = None
    """Shown once, on the next page."""


@dataclass(frozen=True)
class Bench:
    home: Home
    seats: Sequence[Seat]
    jobs: Jobs
    at_once: int
    trusted: bool = False
    """Pasted solutions may run where there is no sandbox."""
