"""Carries out a plan: attempts side by side, each stored before it is graded, so that none is paid for twice."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sqlmodel import col, delete, select

from ..curation import grading
from ..curation.home import Home
from ..curation.saturation import refresh_attempt_flags
from ..curation.watcher import Watcher
from ..db.tables import GRADED, Attempt, RaceStop, Repository
from ..pipeline import folders
from ..pipeline.errors import Problem, StepError
from ..pipeline.line import LineEnded
from ..pipeline.pool import as_step_error, side_by_side
from ..pipeline.records import Grade, digest
from .agents import credentials
from .attempt import Attempting
from .gateway.meter import Meter
from .gateway.purse import Purse
from .ledger import Ledger
from .money import dollars
from .plan import Plan, Turn
from .trace import Step, as_text, shortened

_ERRORS_IN_A_ROW = 3


@dataclass
class Tally:
    purse: Purse
    attempts: list[Attempt] = field(default_factory=list)
    lost: list[Attempt] = field(default_factory=list)
    """Those that a worker took with it, and that were made again."""
    not_started: int = 0
    """Turns that the budget or repeated errors kept from starting. Those that a race saved are not counted."""

    @property
    def complete(self) -> bool:
        return not self.not_started and all(it.verdict in GRADED for it in self.attempts)


class Run:
    def __init__(self, home: Home, plan: Plan, watcher: Watcher, jobs: int) -> None:
        self._home, self._plan, self._watcher, self._jobs = home, plan, watcher, jobs
        self.tally = Tally(Purse(plan.budget))
        self._likely = {share.agent.name: [share.each or 0] for share in plan.shares}
        self._errors: Counter[str] = Counter()
        self._given_up: set[str] = set()
        self._grades: dict[str, Grade] = {}
        with home.db.reading() as session:
            mined = session.exec(select(Repository.location)).all()
        self._private = [home.path, plan.bundle.folder.resolve(), *(Path(it) for it in mined if it)]

    def carry_out(self) -> None:
        plan = self._plan
        # Task by task, so that a run which ends early has given its agents the same tasks; and shuffled,
        # so that those are a fair sample.
        turns = [turn for share in plan.shares for turn in share.turns]
        turns.sort(key=lambda turn: (turn.repeat, digest(turn.it.digest)))
        names = {share.agent.name for share in plan.shares}
        with self._home.db.writing() as session:
            ours = (col(RaceStop.benchmark) == plan.bundle.manifest.name, col(RaceStop.agent).in_(names))
            session.exec(delete(RaceStop).where(*ours))
        self._watcher.begin("Attempts", len(turns))
        try:
            if plan.race:
                self._race(turns, names)
            else:
                self._take(turns)
        finally:
            refresh_attempt_flags(self._home)

    def _race(self, turns: list[Turn], running: set[str]) -> None:
        from . import race
        from .results import Result

        given: set[str] = set()
        batches = race.rounds(it.digest for it in self._plan.tasks)
        for batch in batches:
            given.update(batch)
            self._take([turn for turn in turns if turn.it.digest in batch and turn.agent.name in running])
            if batch is batches[-1]:
                return
            columns = select(Attempt.agent, Attempt.digest, Attempt.verdict, Attempt.cost_usd)
            with self._home.db.writing() as session:
                rows = session.exec(columns.where(col(Attempt.agent).in_(running), col(Attempt.verdict).in_(GRADED)))
                results = [Result(who, task, it == "pass", cost) for who, task, it, cost in rows if task in given]
                stops = race.stopped(results, running - self._given_up) if results else []
                name = self._plan.bundle.manifest.name
                session.add_all(RaceStop(benchmark=name, agent=it.agent, by=it.by, tasks=it.tasks) for it in stops)
            for stop in stops:
                running.remove(stop.agent)
                self._watcher.say(f"Stopped {stop.agent} after {stop.tasks} tasks: {stop.by} is as good, and cheaper.")
                self._watcher.advance(sum(it.agent.name == stop.agent and it.it.digest not in given for it in turns))

    def _take(self, turns: Sequence[Turn]) -> None:
        with side_by_side(self._turn, self._startable(turns), self._jobs, self._room) as results:
            for turn, result in results:
                self._watcher.advance()
                if isinstance(result, StepError):
                    result = _unstored(turn, result)
                self._count(turn, result)

    def _startable(self, turns: Iterable[Turn]) -> Iterator[Turn]:
        for turn in turns:
            stuck = self.tally.purse.lacked is not None or turn.agent.name in self._given_up
            if stuck and not self._stored(turn):
                self.tally.not_started += 1
            else:
                yield turn

    def _room(self) -> int:
        """Near the budget's end, one attempt that finishes is worth more than several that are cut short."""
        each = max(sum(costs) / len(costs) for costs in self._likely.values())
        return max(1, int(min(self.tally.purse.left / (2 * each), self._jobs))) if each else self._jobs

    def _count(self, turn: Turn, row: Attempt) -> None:
        name = turn.agent.name
        self._errors[name] = 0 if row.ending else self._errors[name] + 1
        if row.ending and row.cost_usd is not None:
            self._likely[name].append(row.cost_usd)
        notes = [name, _cost(row), f"{row.seconds:.0f} s", row.ending if row.ending != "done" else None]
        if row.grade and row.verdict in ("error", "tampered"):
            notes.append(row.grade.detail.partition("\n")[0])
        self._watcher.outcome(turn.it.id, row.verdict or "error", "  ".join(filter(None, notes)))
        for flag in row.flags:
            self._watcher.say(f"            {flag.kind}: {flag.evidence}")
        row.patch = row.trace = ""
        self.tally.attempts.append(row)
        if self._errors[name] == _ERRORS_IN_A_ROW and name not in self._given_up and self.tally.purse.lacked is None:
            self._given_up.add(name)
            self._watcher.say(f"{name} gets no more tasks in this run, after {_ERRORS_IN_A_ROW} errors in a row.")

    def _stored(self, turn: Turn) -> Attempt | None:
        same = (Attempt.agent == turn.agent.name, Attempt.digest == turn.it.digest, Attempt.repeat == turn.repeat)
        with self._home.db.reading() as session:
            return session.exec(select(Attempt).where(*same, col(Attempt.ending).is_not(None))).first()

    def _turn(self, turn: Turn) -> Attempt:
        lock = self._home.cache / "locks" / digest(turn.agent.name, turn.it.digest, turn.repeat)[:32]
        with folders.locked(lock, wait=False) as free:
            if not free:
                raise StepError("Another run is making this attempt.")
            located = grading.Located(turn.it, self._plan.bundle.repo(turn.it, self._home.cache), in_full=True)
            row = self._stored(turn) or self._work(turn, located)
            if row.ending and row.verdict not in GRADED:
                row.grade = self._grade(located, row.patch)
                row.verdict = row.grade.verdict
                Ledger(self._home.db, row).store()
            return row

    def _grade(self, located: grading.Located, patch: str) -> Grade:
        key = digest(located.it.digest, patch)
        if key not in self._grades or self._grades[key].verdict == "error":
            try:
                self._grades[key] = grading.grade_work(self._home, located, patch.encode(), Watcher())
            except (Problem, OSError) as error:
                return Grade(verdict="error", detail=str(as_step_error(error)))
        return self._grades[key]

    def _work(self, turn: Turn, located: grading.Located, *, again: bool = True) -> Attempt:
        """An attempt whose worker is lost is made once more, as a new one."""
        agent, limits, keys = turn.agent, self._plan.settings.run, credentials(turn.agent)
        row = _unstored(turn, StepError("The run was stopped before the agent was done."))
        (folder := self._home.path / "attempts").mkdir(exist_ok=True)
        (ledger := Ledger(self._home.db, row)).store()
        labels: dict[str, object] = {"attempt": row.id, "agent": agent.name, "task": turn.it.id}
        log, purse = folder / f"{row.id}.jsonl", self.tally.purse
        meter = Meter(agent.model, agent.price, purse, limits.attempt_budget, keys, log, labels, ledger.enter)
        attempting, last, lost = Attempting(agent, turn.it, meter, limits), [], False
        try:
            work = attempting.work(self._home, located.repo, self._private)
            row.ending, row.patch, row.verdict, row.grade = work.ending, work.patch.decode(), None, None
            last = [Step(kind="note", text=shortened(f"{work.ending}\n{work.log}"))] if work.ending != "done" else []
        except Exception as error:
            row.grade = Grade(verdict="error", detail=keys.hide(str(as_step_error(error))))
            lost = isinstance(error, LineEnded)
        finally:
            row.seconds, row.trace = attempting.seconds, keys.hide(as_text([*meter.steps, *last]))
            row.flags = attempting.flags
            ledger.store_patiently(self._watcher)
        if meter.stop == "key":
            self._given_up.add(agent.name)
        if lost and again and not meter.stop:
            self._watcher.say(f"Attempt {row.id} at {turn.it.id} lost its worker ({_cost(row)}), and is made again.")
            row.trace = ""
            self.tally.lost.append(row)
            return self._work(turn, located, again=False)
        return row


def _cost(row: Attempt) -> str:
    return "cost unknown" if row.cost_usd is None else dollars(row.cost_usd)


def _unstored(turn: Turn, error: StepError) -> Attempt:
    return Attempt(
        pull_id=turn.it.id,
        digest=turn.it.digest,
        agent=turn.agent.name,
        repeat=turn.repeat,
        verdict="error",
        grade=Grade(verdict="error", detail=str(error)),
        cost_usd=0,
    )
