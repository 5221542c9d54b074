"""Pass rates with their intervals, the Pareto frontier, and tiers. Agents are compared on the tasks that both ran."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr

from ..results import Grid, row_means

ALPHA = 0.05
_Z = 1.959964
_Z_POWER = 0.841621
_NOISE = 1e-9


@dataclass(frozen=True)
class Standing:
    agent: str
    tasks: int
    attempts: int
    errors: int
    pass_rate: float | None
    pass_rate_low: float | None
    pass_rate_high: float | None
    cost_per_task: float | None
    frontier: bool
    tier: int | None
    """1 is best; None for an agent whose every attempt was an error."""
    usd_per_million_tokens: float | None
    context_tokens_per_task: float | None


def wilson(rate: float, count: int) -> tuple[float, float]:
    """The 95% interval. `count` is of tasks, not attempts: repeats of one task are not independent."""
    centre = rate + _Z**2 / (2 * count)
    half = _Z * math.sqrt(rate * (1 - rate) / count + _Z**2 / (4 * count**2))
    low, high = ((centre + shift) / (1 + _Z**2 / count) for shift in (-half, half))
    return max(0.0, min(low, rate)), min(1.0, max(high, rate))


def beats(grid: Grid) -> NDArray[np.bool_]:
    """[a, b]: a is better than b by the exact two-sided sign test, which without repeats is McNemar's."""
    wins = grid.pairs.wins.astype(int)
    return np.asarray((wins > wins.T) & (2 * bdtr(wins.T, wins + wins.T, 0.5) < ALPHA))


def tiers(grid: Grid) -> list[int | None]:
    """A tier is all that nobody left beats, so no two of a tier differ significantly."""
    better, left = beats(grid), grid.attempts.any(axis=1)
    found: list[int | None] = [None] * len(grid.agents)
    tier = 0
    while left.any():
        tier += 1
        defeats = np.where(left, better[left].sum(axis=0), len(grid.agents))
        top = defeats == defeats.min()  # above 0 only if agents on different tasks beat one another in a ring
        for at in np.flatnonzero(top):
            found[at] = tier
        left &= ~top
    return found


def frontier(grid: Grid) -> NDArray[np.bool_]:
    """Those with a cost whom no other matches in both cost and passes and betters in one."""
    pairs = grid.pairs
    saving = pairs.cost.T - pairs.cost
    matches = (pairs.lead > -_NOISE) & (saving > -_NOISE)
    # A rival that ran only a few of an agent's tasks says too little about it.
    outdone = matches & ((pairs.lead > _NOISE) | (saving > _NOISE)) & (2 * pairs.tasks >= pairs.tasks.diagonal())
    return np.asarray(~outdone.any(axis=0) & ~np.isnan(row_means(grid.cost)))


def tasks_to_separate(grid: Grid, a: int, b: int) -> int | None:
    """How many tasks would show the gap seen so far, at 5% with 80% power. None if there is no gap."""
    count = grid.pairs.tasks[a, b]
    if not count or abs(grid.pairs.lead[a, b]) < _NOISE:
        return None
    gap, square = grid.pairs.lead[a, b] / count, grid.pairs.squares[a, b] / count
    spread = _Z * math.sqrt(square) + _Z_POWER * math.sqrt(max(square - gap**2, 0))
    return max(math.ceil((spread / gap) ** 2), int(count) + 1)


def known(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def standings(grid: Grid) -> list[Standing]:
    """Best first."""
    rates, costs, on_frontier = row_means(grid.passed), row_means(grid.cost), frontier(grid)
    fed, written = row_means(grid.tokens_in), row_means(grid.tokens_out)
    found = []
    for at, tier in enumerate(tiers(grid)):
        count, tokens = int(grid.pairs.tasks[at, at]), fed[at] + written[at]
        low, high = wilson(float(rates[at]), count) if count else (None, None)
        found.append(
            Standing(
                agent=grid.agents[at],
                tasks=count,
                attempts=int(grid.attempts[at].sum()),
                errors=int(grid.errors[at]),
                pass_rate=known(rates[at]),
                pass_rate_low=low,
                pass_rate_high=high,
                cost_per_task=known(costs[at]),
                frontier=bool(on_frontier[at]),
                tier=tier,
                usd_per_million_tokens=known(1e6 * costs[at] / tokens) if tokens > 0 else None,
                context_tokens_per_task=float(fed[at]) if fed[at] > 0 else None,
            )
        )
    return sorted(found, key=lambda it: (it.tier or math.inf, -(it.pass_rate or 0), it.cost_per_task or math.inf))
