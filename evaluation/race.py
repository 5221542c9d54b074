"""The race: tasks are given in rounds, and an agent is stopped once a cheaper one is clearly as good."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from .results import Grid, Result, row_means

ROUND = 10
MARGIN = 0.02
"""An agent that trails by less than this is as good."""

_Z = 1.96
_Z_PER_HALVING = 0.4


@dataclass(frozen=True)
class Stop:
    agent: str
    by: str
    tasks: int
    """How many tasks the two had both run."""


def rounds(tasks: Iterable[str]) -> list[list[str]]:
    """Shuffled, since neighbours by date are alike, but the same way each time, so that a race resumes."""
    order = sorted(tasks, key=lambda task: hashlib.sha256(task.encode()).digest())
    return [order[at : at + ROUND] for at in range(0, len(order), ROUND)]


def stopped(results: Sequence[Result], running: Collection[str]) -> list[Stop]:
    """Whom to stop now, of those still running. An agent with no known cost neither stops nor is stopped."""
    grid = Grid(results)
    cost = row_means(grid.cost)
    if not (cost > 0).any():
        return []
    pairs = grid.pairs
    # Two made-up tasks, with half a win for each side, keep a short run of ties from looking certain.
    count = pairs.tasks + 2
    lead = pairs.lead / count
    error = np.sqrt(((pairs.squares + 1) / count - lead**2) / count)
    # Stopping a cheap agent saves little, so it takes more evidence.
    halvings = np.log2(np.median(cost[cost > 0]) / np.maximum(cost, 1e-9))
    z = _Z + _Z_PER_HALVING * np.clip(halvings, -1, 2)
    live = np.array([agent in running for agent in grid.agents])
    surplus = lead - z * error + MARGIN
    stops = (surplus > 0) & (pairs.cost < pairs.cost.T) & (pairs.tasks >= ROUND) & np.outer(live, live)
    best = np.where(stops, surplus, -np.inf).argmax(axis=0)
    return [
        Stop(grid.agents[at], grid.agents[best[at]], int(pairs.tasks[best[at], at]))
        for at in np.flatnonzero(stops.any(axis=0))
    ]
