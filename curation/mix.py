"""The mix of a repository's human work, beside the mix of some of its pull requests."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

from sqlmodel import Session

from ..db import tally
from ..db.bulk import Outline
from ..db.tables import Status

TRAITS = ("language", "area", "kind", "complexity")


@dataclass(frozen=True)
class Share:
    """One value of one trait, as `kind` is `fix`. Shares are from 0 to 1."""

    trait: str
    value: str
    work: int
    """How many human pull requests have it."""
    work_share: float
    chosen: int
    """How many of those have one of the statuses asked for. With none, this kind of work has no task."""
    chosen_share: float


def mix(session: Session, statuses: Sequence[Status], repository: str | None = None) -> list[Share]:
    """In the order of `TRAITS`, commonest value first. `repository` is a key; by default all count."""
    return [it for trait in TRAITS for it in _shares(trait, tally.counts(session, trait, repository), statuses)]


def mix_of(rows: Sequence[Outline], statuses: Sequence[Status]) -> list[Share]:
    """Likewise, of the given pull requests alone."""
    counts = {trait: Counter(map(attrgetter(trait, "status"), rows)) for trait in TRAITS}
    return [it for trait in TRAITS for it in _shares(trait, counts[trait], statuses)]


def _shares(trait: str, counts: Counter[tuple[str, str]], statuses: Sequence[Status]) -> list[Share]:
    work, chosen = Counter[str](), Counter[str]()
    for (value, status), count in counts.items():
        if value:
            work[value] += count
            chosen[value] += count if status in statuses else 0
    all_work, all_chosen = work.total(), chosen.total() or 1
    return [
        Share(trait, value, count, count / all_work, chosen[value], chosen[value] / all_chosen)
        for value, count in sorted(work.items(), key=lambda it: (-it[1], it[0]))
    ]
