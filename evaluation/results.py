"""What attempts came to, as the race and the report read it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]

MOST_UNPRICED = 0.05
"""With a larger share of its attempts unpriced, an agent has no cost."""


@dataclass(frozen=True, slots=True)
class Result:
    agent: str
    task: str
    passed: bool | None
    """None for an error, which is neither a pass nor a failure."""
    cost_usd: float | None
    tokens_in: int = 0
    """All that was fed to the model, cached or not."""
    tokens_out: int = 0


@dataclass(frozen=True)
class Pairs:
    """Entry [a, b] is about the tasks that both a and b ran."""

    tasks: Matrix
    wins: Matrix
    """On how many of them a did better than b."""
    lead: Matrix
    """The sum of a's pass rates less b's."""
    squares: Matrix
    """The sum of the squares of those differences."""
    cost: Matrix
    """a's cost a task on them; NaN where unknown."""


class Grid:
    """A row an agent and a column a task, each sorted by name. Repeats are averaged; NaN marks what is not there."""

    def __init__(self, results: Iterable[Result]) -> None:
        results = list(results)
        graded = [it for it in results if it.passed is not None]
        self.agents = sorted({it.agent for it in results})
        self.tasks = sorted({it.task for it in graded})
        rows = {agent: at for at, agent in enumerate(self.agents)}
        columns = {task: at for at, task in enumerate(self.tasks)}
        cells = np.array([rows[it.agent] * len(columns) + columns[it.task] for it in graded], dtype=np.intp)

        def total(values: Iterable[float]) -> Matrix:
            sums = np.bincount(cells, np.fromiter(values, float, len(cells)), len(rows) * len(columns))
            return sums.astype(float).reshape(len(rows), len(columns))

        self.attempts = total(1 for _ in graded)
        self.passed = ratio(total(bool(it.passed) for it in graded), self.attempts)
        self.tokens_in = ratio(total(it.tokens_in for it in graded), self.attempts)
        self.tokens_out = ratio(total(it.tokens_out for it in graded), self.attempts)
        priced = total(it.cost_usd is not None for it in graded)
        self.cost = ratio(total(it.cost_usd or 0 for it in graded), priced)
        self.cost[(self.attempts - priced).sum(axis=1) > MOST_UNPRICED * self.attempts.sum(axis=1)] = np.nan
        self.errors = np.bincount([rows[it.agent] for it in results if it.passed is None], minlength=len(rows))

    @cached_property
    def pairs(self) -> Pairs:
        ran, priced = (~np.isnan(self.passed)).astype(float), (~np.isnan(self.cost)).astype(float)
        passed = np.nan_to_num(self.passed)
        sums, squares = passed @ ran.T, passed**2 @ ran.T
        return Pairs(
            tasks=ran @ ran.T,
            wins=np.array([(row > self.passed).sum(axis=1) for row in self.passed], dtype=float),
            lead=sums - sums.T,
            squares=squares + squares.T - 2 * passed @ passed.T,
            cost=ratio(np.nan_to_num(self.cost) @ ran.T, priced @ ran.T),
        )


def ratio(top: Matrix, bottom: Matrix) -> Matrix:
    np.divide(top, bottom, out=(quotient := np.full(np.shape(top), np.nan)), where=bottom > 0)
    return quotient


def row_means(matrix: Matrix) -> Matrix:
    """Of what is there; NaN for a row with nothing."""
    return ratio(np.nansum(matrix, axis=1), (~np.isnan(matrix)).sum(axis=1))
