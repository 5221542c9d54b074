"""The queue, the benchmarks, and what an open page asks for."""

from sqlmodel import Session, col, func, select
from starlette.responses import JSONResponse, Response

from ...db import queries
from ...db.tables import Benchmark, BenchmarkTask, Status
from ...pipeline.errors import Problem
from ...pipeline.reasons import REASONS
from ..mix import TRAITS, Share, mix
from . import candidate
from .listing import PAGE, TABS, Listing
from .seats import Notice
from .visit import Visit

_FLAGS = ("welded", "weak", "leak", "underspecified", "saturated", "unsolved", "unvetted", "regressed", "ai-assisted")


def _mix(session: Session, repository: str) -> dict[str, list[Share]]:
    shares = mix(session, [Status.APPROVED], repository or None)
    return {trait: [share for share in shares if share.trait == trait] for trait in TRAITS}


def queue(visit: Visit) -> Response:
    page = visit.number("page", 0)
    with visit.home.db.reading() as session:
        listing = Listing(session, visit.seat, visit.view)
        rows = listing.rows(page)
        return visit.page(
            "queue",
            rows=rows[:PAGE],
            more=len(rows) > PAGE,
            page=page,
            tabs=TABS,
            counts=listing.counts(),
            dropped=listing.dropped(),
            repositories=listing.repositories,
            mix=_mix(session, visit.view.repository),
            flag_kinds=_FLAGS,
            reasons=REASONS,
        )


def beside(visit: Visit, pull_id: str, forward: bool = True) -> str | None:
    with visit.home.db.reading() as session:
        return Listing(session, visit.seat, visit.view).beside(queries.find(session, pull_id).pull, forward)


def step(visit: Visit, forward: bool) -> Response:
    """Asked when the key is pressed, so that it passes over what others have decided meanwhile."""
    if other := beside(visit, visit.path["id"], forward):
        return visit.go("c", other)
    return visit.go("c", visit.path["id"], notice=Notice("There is no other in this list."))


def benchmarks(visit: Visit, problem: Problem | None = None) -> Response:
    sizes = select(Benchmark, func.count()).join(BenchmarkTask).group_by(Benchmark.name)
    with visit.home.db.reading() as session:
        made = session.exec(sizes.order_by(col(Benchmark.created_at).desc())).all()
        listing = Listing(session, visit.seat, visit.view)
        names = {benchmark.name.lower() for benchmark, _ in made}
        return visit.page(
            "benchmarks",
            422 if problem else 200,
            problem=problem,
            made=made,
            name=visit.form.get("name") or next(f"v{n}" for n in range(1, len(made) + 2) if f"v{n}" not in names),
            counts=listing.counts(),
            repositories=listing.repositories,
            mix=_mix(session, visit.view.repository),
            freezes=visit.bench.jobs.newest_first(kind="freeze")[:1],
            stamps=_freeze_stamps(visit),
        )


def _freeze_stamps(visit: Visit) -> dict[str, str]:
    last = visit.bench.jobs.newest_first(kind="freeze")[:1]
    return {"people": "", "work": "".join(f"{job.number}{'.' * bool(job.ending)}" for job in last)}


def news(visit: Visit) -> Response:
    stamps = _freeze_stamps(visit)
    if pull_id := visit.query.get("id"):
        with visit.home.db.reading() as session:
            stamps = candidate.stamps(visit, session, queries.find(session, pull_id).pull)
    return JSONResponse({"tray": visit.fragment("tray"), "busy": any(not job.ending for job in visit.tray), **stamps})
