"""All that a report says, before it is printed or drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import groupby, pairwise

import numpy as np

from ...pipeline.records import Traits
from ..money import dollars
from ..race import Stop
from ..results import Grid, row_means
from .routing import Routing, route
from .standings import Standing, known, standings, tasks_to_separate

_FEWEST_FOR_ADVICE = 20
_FEWEST_AGENTS = 3


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


@dataclass(frozen=True)
class Breakdown:
    trait: str
    groups: dict[str, int]
    """The number of tasks of each, largest first."""
    rates: dict[str, list[float | None]]
    """For each agent, its pass rate in each group."""


@dataclass(frozen=True)
class Findings:
    title: str
    grid: Grid
    traits: Mapping[str, Traits] = field(default_factory=dict)
    stops: Sequence[Stop] = ()
    mix: Mapping[str, float] | None = None
    """The share of each complexity in the team's real work."""
    notes: Sequence[str] = ()

    @cached_property
    def standings(self) -> list[Standing]:
        return standings(self.grid)

    @cached_property
    def routing(self) -> Routing | str:
        return route(self.grid, self.traits, self.mix)

    def record(self, standing: Standing) -> dict[str, object]:
        """An agent's line of JSON."""
        stop = next((it for it in self.stops if it.agent == standing.agent), None)
        return asdict(standing) | {
            "pass_rate_on_mix": self.rate_on_mix(standing.agent),
            "stopped_by": stop and stop.by,
            "stopped_after": stop and stop.tasks,
        }

    def _tasks_where(self, rate: float) -> list[str]:
        ran = (~np.isnan(self.grid.passed)).sum(axis=0)
        alike = (self.grid.passed == rate).sum(axis=0) == ran
        return [self.grid.tasks[at] for at in np.flatnonzero(alike & (ran >= _FEWEST_AGENTS))]

    @property
    def saturated(self) -> list[str]:
        return self._tasks_where(1)

    @property
    def never_solved(self) -> list[str]:
        return self._tasks_where(0)

    @cached_property
    def breakdowns(self) -> list[Breakdown]:
        found = []
        for trait in ("complexity", "language", "area"):
            values = np.array([getattr(self.traits.get(task), trait, "") for task in self.grid.tasks], dtype=str)
            names = sorted({str(name) for name in values} - {""}, key=lambda name: (-(values == name).sum(), name))[:10]
            if names:
                rates = np.array([row_means(self.grid.passed[:, values == name]) for name in names]).T
                by_agent = {agent: list(map(known, row)) for agent, row in zip(self.grid.agents, rates, strict=True)}
                found.append(Breakdown(trait, {name: int((values == name).sum()) for name in names}, by_agent))
        return found

    def rate_on_mix(self, agent: str) -> float | None:
        """Its pass rate on the team's own mix of complexity, if it ran some task of each."""
        breakdown = next((it for it in self.breakdowns if it.trait == "complexity"), None)
        if not self.mix or not breakdown:
            return None
        rates = dict(zip(breakdown.groups, breakdown.rates[agent], strict=True))
        if any(share and rates.get(kind) is None for kind, share in self.mix.items()):
            return None
        return sum(share * (rates.get(kind) or 0) for kind, share in self.mix.items()) / sum(self.mix.values())

    @cached_property
    def _tiers(self) -> list[list[Standing]]:
        """Without those that are tied only because they ran few of the tasks."""
        most = max((it.tasks for it in self.standings), default=0)
        ranked = (it for it in self.standings if it.tier and 2 * it.tasks >= most)
        return [list(members) for _, members in groupby(ranked, key=lambda it: it.tier)]

    @property
    def advice(self) -> list[str]:
        if len(self.grid.tasks) < _FEWEST_FOR_ADVICE:
            count = len(self.grid.tasks)
            return [
                f"{count} tasks can't support advice: gaps of 30 points may be luck. Use {_FEWEST_FOR_ADVICE} or more."
            ]
        tiers = self._tiers
        return [_tier_advice(it, [one for tier in tiers[:at] for one in tier]) for at, it in enumerate(tiers)]

    @property
    def close_calls(self) -> list[str]:
        """For the first few neighbours within a tier, what it would take to tell them apart."""
        lines = []
        for a, b in [pair for members in self._tiers for pair in pairwise(members)][:3]:
            needed = tasks_to_separate(self.grid, self.grid.agents.index(a.agent), self.grid.agents.index(b.agent))
            outlook = (
                f"about {needed:,} tasks would separate them, if the gap is real" if needed else "no gap shows at all"
            )
            lines.append(f"{a.agent} and {b.agent} are tied: {outlook}.")
        return lines

    @property
    def routing_advice(self) -> str:
        if isinstance(table := self.routing, str):
            return table
        cheaper = {kind: agent for kind, agent in table.routes.items() if agent != table.default}
        if not cheaper or table.saving <= 0:
            return f"No kind of task can go to an agent cheaper than {table.default} without losing passes."
        sent = "; ".join(f"{kind} to {agent}" for kind, agent in cheaper.items())
        return (
            f"Send tasks by {table.by}: {sent}; the rest to {table.default}. On tasks that this was not fitted to, "
            f"it saves {table.saving:.0%} and loses {100 * table.loss:.1f} points of pass rate "
            f"({100 * table.loss_low:.1f} to {100 * table.loss_high:.1f})."
        )

    @property
    def remarks(self) -> list[str]:
        lines = [
            f"The race stopped {it.agent} after {it.tasks} tasks: {it.by} is cheaper and as good." for it in self.stops
        ]
        if errors := int(self.grid.errors.sum()):
            lines.append(f"Attempts that ended in an error count neither way: {errors:,}.")
        if self.saturated or self.never_solved:
            lines.append(
                f"Every agent passed {len(self.saturated)} of the tasks, and none solved {len(self.never_solved)}. "
                "Such tasks tell agents apart no further, and deserve a second look."
            )
        return lines


def _tier_advice(members: Sequence[Standing], better: Sequence[Standing]) -> str:
    best = members[0]
    priced = [(it.cost_per_task, it) for it in members if it.cost_per_task is not None]
    if not priced:
        return f"Tier {best.tier}: {best.agent} leads at {percent(best.pass_rate)}, but no cost in this tier is known."
    (least, cheapest), (most, dearest) = min(priced, key=lambda it: it[0]), max(priced, key=lambda it: it[0])
    if any(it.cost_per_task is not None and it.cost_per_task <= least for it in better):
        return f"Tier {best.tier}: none. Its cheapest, {cheapest.agent}, costs no less than a better agent."
    line = f"Tier {best.tier}: use {cheapest.agent}, at {percent(cheapest.pass_rate)} and {dollars(least)} a task."
    rival, price = (best, best.cost_per_task) if best is not cheapest and best.cost_per_task else (dearest, most)
    if price > least:
        line += f" It is tied with {rival.agent} ({percent(rival.pass_rate)}), and saves {1 - least / price:.0%}."
    return line
