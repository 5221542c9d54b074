"""The questions that commands ask of the database."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlmodel import Session, and_, col, func, select

from ..pipeline.errors import Problem
from .tables import Benchmark, BenchmarkTask, Decision, Pull, Repository, Revision, Status


@dataclass(frozen=True)
class Candidate:
    """A pull request, with its current revision if it was ever proven."""

    pull: Pull
    revision: Revision | None


def find(session: Session, name: str) -> Candidate:
    """By id, or by bare number where that is unambiguous."""
    pull = session.get(Pull, name)
    if not pull and (digits := name.removeprefix("#")).isdecimal() and len(digits) < 10:
        pulls = session.exec(select(Pull).where(Pull.number == int(digits))).all()
        if len(pulls) > 1:
            raise Problem(f"{name} is ambiguous. Name one of: {', '.join(sorted(pull.id for pull in pulls))}.")
        pull = pulls[0] if pulls else None
    if not pull:
        ids = session.exec(select(Pull.id).order_by(col(Pull.merged_at).desc()).limit(2000)).all()
        near = "".join(f" Did you mean {it}?" for it in difflib.get_close_matches(name, ids, n=1, cutoff=0.85))
        raise Problem(f"No pull request has the id `{name}`.{near} See them all with `mine-prs list --all`.")
    return Candidate(pull, session.get(Revision, (pull.id, pull.revision)) if pull.revision else None)


def candidates(session: Session, statuses: Sequence[Status] = ()) -> Iterator[Candidate]:
    """Newest first. With no statuses, every pull request seen."""
    current = and_(Revision.pull_id == Pull.id, Revision.number == Pull.revision)
    query = select(Pull, Revision).outerjoin(Revision, current).order_by(col(Pull.merged_at).desc(), Pull.id)
    if statuses:
        query = query.where(col(Pull.status).in_(statuses))
    for pull, revision in session.exec(query.execution_options(yield_per=200)):
        yield Candidate(pull, revision)


def decisions(session: Session, pull_id: str) -> Sequence[Decision]:
    return session.exec(select(Decision).where(Decision.pull_id == pull_id).order_by(col(Decision.id))).all()


def benchmark(session: Session, name: str) -> Benchmark:
    if found := session.get(Benchmark, name):
        return found
    names = ", ".join(session.exec(select(Benchmark.name)).all())
    advice = f"This home has: {names}." if names else "Make one with `mine-prs freeze NAME`."
    raise Problem(f"No benchmark is named `{name}`. {advice}")


def frozen(session: Session, pull_id: str, name: str | None = None) -> BenchmarkTask | None:
    """The task in the named benchmark, or in the latest that holds it."""
    query = select(BenchmarkTask).join(Benchmark).where(BenchmarkTask.pull_id == pull_id)
    if name:
        query = query.where(Benchmark.name == name)
    return session.exec(query.order_by(col(Benchmark.created_at).desc())).first()


def has_benchmark(session: Session, name: str) -> bool:
    """Letter case aside: its folder may be on a disk that ignores it."""
    return bool(session.exec(select(Benchmark.name).where(func.lower(Benchmark.name) == name.lower())).first())


def repository_name(session: Session, pull: Pull) -> str:
    return session.get_one(Repository, pull.repository).name


def longest_id(session: Session, statuses: Sequence[Status] = ()) -> int:
    query = select(func.max(func.length(Pull.id)))
    return session.exec(query.where(col(Pull.status).in_(statuses)) if statuses else query).one() or 0


def edited_and_unproven(session: Session) -> Sequence[Pull]:
    return session.exec(select(Pull).where(Pull.status == Status.SELECTED, col(Pull.revision).is_not(None))).all()
