"""What a run has left to do, and what that is likely to cost."""

import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sqlmodel import Session, col, func, select

from ..curation.bundle import Bundle, FrozenTask
from ..curation.export import open_benchmark
from ..curation.home import Home
from ..db.tables import GRADED, Attempt
from ..pipeline.errors import UsageProblem
from ..pipeline.settings import FILE_NAME, Settings, load
from .agents import Agent, credentials, find_agent
from .stored import SCRIPTED
from .usage import COUNTS, Usage
from .working import check_machine

# A guess, for a home with no attempts yet.
_REQUESTS = 30
_REQUEST = Usage(cache_read_tokens=36_000, cache_write_tokens=4_000, output_tokens=600)


@dataclass(frozen=True)
class Turn:
    """An attempt that a run should have."""

    agent: Agent
    it: FrozenTask
    repeat: int


@dataclass(frozen=True)
class Share:
    """One agent's part of the plan."""

    agent: Agent
    done: int
    turns: tuple[Turn, ...]
    unpaid: int
    """The turns that need the agent. The others have a patch, and lack only a grade."""
    each: float | None
    basis: str
    wasted: float
    """What was paid for attempts at these turns that were cut short."""

    @property
    def likely(self) -> float | None:
        return None if self.each is None else self.each * self.unpaid


@dataclass(frozen=True)
class Plan:
    bundle: Bundle
    tasks: tuple[FrozenTask, ...]
    shares: tuple[Share, ...]
    settings: Settings
    budget: float | None
    race: bool


def find_benchmark(home: Home, name: str | None, folder: Path | None) -> Bundle:
    if not folder:
        return open_benchmark(home, name or "")
    bundle = Bundle.open(folder)
    if name and name != bundle.manifest.name:
        raise UsageProblem(f"{folder} holds the benchmark `{bundle.manifest.name}`, not `{name}`. Leave out the name.")
    return bundle


def find_settings(config: Path | None) -> Settings:
    """The file named, else the nearest one from here up to the top of the repository."""
    folders = [Path.cwd(), *Path.cwd().parents]
    top = next((at for at, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    path = config or next((it / FILE_NAME for it in folders[: top + 1] if (it / FILE_NAME).exists()), None)
    return load(path) if path else Settings()


def make_plan(
    home: Home,
    bundle: Bundle,
    names: Sequence[str],
    settings: Settings,
    budget: float | None,
    *,
    repeats: int = 1,
    only: Collection[str] = (),
    race: bool = False,
) -> Plan:
    agents = [find_agent(name, settings) for name in dict.fromkeys(names)]
    for agent in agents:
        if not agent.price and (budget is not None or race):
            purpose = "a race can't compare its cost" if race else "no budget can be kept"
            raise UsageProblem(
                f'The price of {agent.model} is unknown, so {purpose}. Add [prices."{agent.model}"] to mine-prs.toml, '
                f"with `input` and `output` in dollars a million tokens{'' if race else ', or give --budget none'}."
            )
    check = partial(check_machine, [agent.harness for agent in agents])
    if home.cluster:
        home.cluster.check(check)
    else:
        check()
    tasks = tuple({it.digest: it for it in map(bundle.task, only or bundle.manifest.tasks)}.values())
    with home.db.reading() as session:
        shares = tuple(_share(session, agent, tasks, repeats, settings.run.attempt_budget) for agent in agents)
    for share in shares:
        if share.unpaid:
            credentials(share.agent)
    return Plan(bundle, tasks, shares, settings, budget, race)


def _share(session: Session, agent: Agent, tasks: Sequence[FrozenTask], repeats: int, limit: float) -> Share:
    columns = select(Attempt.digest, Attempt.repeat, Attempt.verdict, Attempt.cost_usd)
    rows = session.exec(columns.where(Attempt.agent == agent.name, col(Attempt.ending).is_not(None))).all()
    verdicts = {(digest, repeat): verdict for digest, repeat, verdict, _ in rows}
    wanted = [Turn(agent, it, repeat) for repeat in range(repeats) for it in tasks]
    turns = tuple(turn for turn in wanted if verdicts.get((turn.it.digest, turn.repeat)) not in GRADED)
    unpaid = sum((turn.it.digest, turn.repeat) not in verdicts for turn in turns)
    each, basis = _likely(session, agent, [cost for *_, cost in rows if cost is not None])
    due = {(turn.it.digest, turn.repeat) for turn in turns}
    short = session.exec(columns.where(Attempt.agent == agent.name, col(Attempt.ending).is_(None)))
    wasted = sum(cost or 0 for digest, repeat, _, cost in short if (digest, repeat) in due)
    return Share(agent, len(wanted) - len(turns), turns, unpaid, each and min(each, limit), basis, wasted)


def _likely(session: Session, agent: Agent, costs: list[float]) -> tuple[float | None, str]:
    if not agent.price:
        return None, "no known price"
    if costs:
        return statistics.fmean(costs), "its earlier attempts"

    def mean(name: str) -> float:
        column = select(func.avg(getattr(Attempt, name))).where(col(Attempt.ending).is_not(None))
        return float(session.exec(column.where(col(Attempt.agent).not_in(SCRIPTED))).one() or 0)

    if not mean("input_tokens"):
        return _REQUESTS * agent.price(_REQUEST), f"a guess of {_REQUESTS} requests a task"
    requests = mean("requests")
    request = Usage.model_validate({name: round(mean(name) / requests) for name in COUNTS})
    return requests * agent.price(request), "other agents' tokens"
