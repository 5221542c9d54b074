"""Which agent for which kind of task, and what that would save and lose on tasks that it was not fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...pipeline.records import Traits
from ..race import MARGIN
from ..results import Grid, Matrix, row_means

FEWEST_TASKS = 40
_FEWEST_OF_A_KIND = 15
_FOLDS = 5
_ANY = "any"


@dataclass(frozen=True)
class Routing:
    by: str
    routes: dict[str, str]
    default: str
    """The best single agent, for every other kind of task, and the yardstick for the figures below."""
    saving: float
    """As a share of what the default costs."""
    loss: float
    """In pass rate, with its 95% interval."""
    loss_low: float
    loss_high: float
    tasks: int


def _fit(passed: Matrix, cost: Matrix, kinds: NDArray[np.str_]) -> tuple[dict[str, int], int]:
    """For each kind with enough tasks, the cheapest agent within the margin of the best overall."""
    default = int(np.lexsort((row_means(cost), -passed.mean(axis=1)))[0])
    routes = {}
    for kind in map(str, np.unique(kinds)):
        if (chosen := kinds == kind).sum() >= _FEWEST_OF_A_KIND:
            rates = passed[:, chosen].mean(axis=1)
            prices = np.nan_to_num(row_means(cost[:, chosen]), nan=np.inf)
            routes[kind] = int(np.where(rates >= rates[default] - MARGIN - 1e-9, prices, np.inf).argmin())
    return routes, default


def route(grid: Grid, traits: Mapping[str, Traits], mix: Mapping[str, float] | None = None) -> Routing | str:
    """The table, or why the data can't support one. `mix` weighs tasks by complexity."""
    ran = ~np.isnan(grid.passed)
    agents = np.flatnonzero((ran.mean(axis=1) >= 0.9) & ~np.isnan(row_means(grid.cost)))
    if len(agents) < 2:
        return "Routing needs two agents with a known cost that ran nine in ten of the tasks."
    tasks = np.flatnonzero(ran[agents].all(axis=0))
    if len(tasks) < FEWEST_TASKS:
        return f"Routing needs {FEWEST_TASKS} tasks that the agents all ran; there are {len(tasks)}."
    passed, cost = grid.passed[np.ix_(agents, tasks)], grid.cost[np.ix_(agents, tasks)]
    cost = np.where(np.isnan(cost), row_means(grid.cost)[agents, None], cost)
    of_tasks = [traits.get(grid.tasks[at], Traits()) for at in tasks]
    by = next(
        (name for name in ("complexity", "language", "area") if len({getattr(it, name) for it in of_tasks}) > 1), _ANY
    )
    kinds = np.array([getattr(it, by, _ANY) or "unknown" for it in of_tasks])

    folds = np.random.default_rng(0).permutation(len(tasks)) % _FOLDS
    table, default = _fit(passed, cost, kinds)
    routed = np.zeros(len(tasks), int)
    for fold in range(_FOLDS):
        seen = folds != fold
        routes, best = _fit(passed[:, seen], cost[:, seen], kinds[seen])
        routed[~seen] = [routes.get(kind, best) for kind in kinds[~seen]]
    each = np.arange(len(tasks))
    weights = (
        np.array([mix.get(kind, 0) / (kinds == kind).sum() for kind in kinds])
        if mix and by == "complexity"
        else 0 * each
    )
    weights = weights / weights.sum() if weights.any() else np.full(len(tasks), 1 / len(tasks))
    losses = passed[default, each] - passed[routed, each]
    loss, spent = float(weights @ losses), float(weights @ cost[default, each])
    half = 1.96 * float(np.sqrt(weights**2 @ (losses - loss) ** 2))

    names = [grid.agents[at] for at in agents]
    return Routing(
        by=by,
        routes={kind: names[at] for kind, at in table.items()},
        default=names[default],
        saving=1 - float(weights @ cost[routed, each]) / spent if spent else 0,
        loss=loss,
        loss_low=loss - half,
        loss_high=loss + half,
        tasks=len(tasks),
    )
