"""What became of the pull requests of one mining run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ..db import bulk
from ..db.bulk import Outline
from ..db.database import Database
from ..db.tables import Pull, Status
from ..pipeline.reasons import REASONS
from ..pipeline.settings import MixSettings
from .mix import TRAITS, Share, mix_of


@dataclass(frozen=True)
class Funnel:
    repository: str
    db: Database
    rows: Sequence[Outline] = ()
    """Oldest first."""

    @cached_property
    def pulls(self) -> list[Pull]:
        with self.db.reading() as session:
            return bulk.pulls(session, [row.id for row in self.rows])

    def count(self, *statuses: Status) -> int:
        return sum(row.status in statuses for row in self.rows)

    @property
    def dropped(self) -> list[tuple[str, int]]:
        counts = Counter(row.reason for row in self.rows if row.status == Status.DROPPED)
        return [(reason, counts[reason]) for reason in REASONS if counts[reason]]

    @property
    def causes(self) -> list[tuple[str, list[str]]]:
        """Each cause of an error with the ids that it struck, commonest first."""
        ids: dict[str, list[str]] = {}
        for row in self.rows:
            if row.status == Status.ERROR:
                ids.setdefault(row.detail.partition("\n")[0], []).append(row.id)
        return sorted(ids.items(), key=lambda cause: -len(cause[1]))

    def mix(self, *statuses: Status) -> list[Share]:
        return mix_of(self.rows, statuses)

    def lacking(self, wanted: MixSettings) -> list[str]:
        """What a given mix asks for that can't be had."""
        left = [row for row in self.rows if row.status != Status.DROPPED]
        return [
            f"{trait} `{value}`"
            for trait in TRAITS
            for value, weight in getattr(wanted, trait).items()
            if weight and not any(getattr(row, trait) == value for row in left)
        ]
