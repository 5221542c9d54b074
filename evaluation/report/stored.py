"""The findings on a benchmark, from the attempts that the home holds."""

from collections.abc import Mapping, Sequence

from sqlalchemy.orm import defer
from sqlmodel import col, select

from ...curation.bundle import Bundle
from ...curation.export import open_benchmark
from ...curation.home import Home
from ...db.tables import Attempt, Benchmark, RaceStop
from ...pipeline.errors import Problem
from ..race import Stop
from ..results import Grid, Result
from ..stored import SCRIPTED, SCRIPTED_NOTE
from .findings import Findings

_PASSED = {"pass": True, "fail": False, "tampered": False}


def chosen_benchmark(home: Home, name: str | None) -> Bundle:
    """The one named, or the latest."""
    with home.db.reading() as session:
        name = name or session.exec(select(Benchmark.name).order_by(col(Benchmark.created_at).desc())).first()
    if not name:
        raise Problem("This home has no benchmark. Make one with `mine-prs freeze NAME`, or give --attempts CSV.")
    return open_benchmark(home, name)


def stored_findings(
    home: Home, bundle: Bundle, mix: Mapping[str, float] | None = None, notes: Sequence[str] = ()
) -> Findings:
    name = bundle.manifest.name
    tasks = {it.digest: (it.id, it.traits) for it in map(bundle.task, bundle.manifest.tasks)}
    query = select(Attempt).where(col(Attempt.digest).in_(tasks)).order_by(col(Attempt.id))
    bulky = (defer(Attempt.trace), defer(Attempt.patch), defer(Attempt.grade))  # type: ignore[arg-type]
    with home.db.reading() as session:
        # An error that was tried again is replaced by its retry.
        attempts = {(it.agent, it.digest, it.repeat): it for it in session.exec(query.options(*bulky))}.values()
        stops = [
            Stop(it.agent, it.by, it.tasks) for it in session.exec(select(RaceStop).where(RaceStop.benchmark == name))
        ]
    if not attempts:
        raise Problem(f"No agent has tried `{name}` yet. Start with `mine-prs run {name} --agent A --budget USD`.")
    results = [
        Result(
            it.agent,
            tasks[it.digest][0],
            _PASSED.get(it.verdict or ""),
            it.cost_usd,
            it.input_tokens + it.cache_read_tokens + it.cache_write_tokens,
            it.output_tokens,
        )
        for it in attempts
    ]
    if any(it.agent in SCRIPTED for it in attempts):
        notes = [*notes, SCRIPTED_NOTE]
    if doubted := sorted({it.agent for it in attempts if it.flags or it.verdict == "tampered"}):
        notes = [
            *notes,
            f"Some attempts sought the answer or bent the tests, by: {', '.join(doubted)}. See their traces.",
        ]
    return Findings(name, Grid(results), dict(tasks.values()), stops, mix, notes)
