"""What GitHub says of a merged pull request, as it is kept between runs."""

from datetime import datetime

from ..records import Issue, Record, digest


class Merged(Record):
    number: int
    merge: str
    """Its merge commit; for a rebase, its last commit. Empty if GitHub has lost it."""
    merged_at: datetime
    title: str
    body: str
    branch: str
    into: str
    login: str
    by_app: bool
    labels: tuple[str, ...]
    reviews: tuple[str, ...]
    issues: tuple[Issue, ...]
    credits: tuple[str, ...]
    commits: tuple[str, ...]
    """The `signature` of each."""


class Span(Record):
    """Every pull request last updated between two times has been fetched."""

    newest: datetime
    oldest: datetime
    cursor: str | None
    """Where the next older page starts; None if there is none."""


def signature(email: str, authored: int, message: str) -> str:
    """What a rebase leaves of a commit."""
    return digest(email.lower(), authored, message.strip().partition("\n")[0].strip())[:16]
