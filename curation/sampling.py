"""Which pull requests to build next, so that the candidates' mix follows a wanted one."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence

from ..db.tables import Pull
from ..pipeline.settings import MixSettings
from .mix import TRAITS, Share

_GIVEN_WEIGHT = 100
"""A trait whose mix the user gave outranks all those that follow the repository's."""

Value = tuple[str, str]


def _values(pull: Pull) -> tuple[Value, ...]:
    return tuple((trait, getattr(pull, trait)) for trait in TRAITS)


def _targets(work: Sequence[Share], given: MixSettings, possible: set[Value]) -> dict[Value, float]:
    """Shares among the values that can be had: work with no candidate must not skew the rest."""
    targets: dict[Value, float] = {}
    for trait in TRAITS:
        wanted: Mapping[str, float] = getattr(given, trait) or {it.value: it.work for it in work if it.trait == trait}
        weights = {value: weight for value, weight in wanted.items() if (trait, value) in possible}
        total = sum(weights.values()) or 1
        targets |= {(trait, value): weight / total for value, weight in weights.items()}
    return targets


def pick(
    waiting: Sequence[Pull], standing: Sequence[Pull], count: int, work: Sequence[Share], given: MixSettings
) -> list[Pull]:
    """One at a time, that which is most short in the mix so far. The seed settles ties and near ties."""
    luck = {pull.merge: random.Random(f"{given.seed} {pull.merge}").random() / 2 for pull in waiting}
    cells: dict[tuple[Value, ...], list[Pull]] = {}
    for pull in sorted(waiting, key=lambda it: luck[it.merge]):
        cells.setdefault(_values(pull), []).append(pull)
    held = Counter(value for pull in standing for value in _values(pull))
    targets = _targets(work, given, {*held, *(value for cell in cells for value in cell)})
    weights = {trait: _GIVEN_WEIGHT if getattr(given, trait) else 1 for trait in TRAITS}
    picked: list[Pull] = []

    def need(cell: tuple[Value, ...]) -> float:
        size = len(standing) + len(picked) + 1
        return sum(weights[it[0]] * (targets.get(it, 0) * size - held[it]) for it in cell) + luck[cells[cell][-1].merge]

    while cells and len(picked) < count:
        best = max(cells, key=need)
        picked.append(cells[best].pop())
        held.update(best)
        if not cells[best]:
            del cells[best]
    return picked
