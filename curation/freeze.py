"""Makes a benchmark of the approved candidates, proving each again in full."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from sqlmodel import Session

from ..db import queries
from ..db.tables import Benchmark, BenchmarkTask, Pull, Revision, Status
from ..pipeline import folders
from ..pipeline.build import prove_in_full
from ..pipeline.controls import with_controls
from ..pipeline.errors import Problem, StepError, UsageProblem
from ..pipeline.pool import side_by_side
from ..pipeline.records import Drop, Proof, Task, digest
from ..pipeline.site import Site
from . import bundle, estimate, review
from .bundle import Approval, FrozenTask
from .estimate import Entry
from .home import Home
from .saturation import unsaturated
from .watcher import Watcher


@dataclass(frozen=True)
class Frozen:
    tasks: Sequence[FrozenTask]
    refused: Sequence[tuple[str, Drop]]


def freeze(
    home: Home,
    name: str,
    author: str,
    watcher: Watcher,
    *,
    jobs: int | None = None,
    repository: str | None = None,
    keep_saturated: bool = False,
) -> Frozen:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,99}", name, re.ASCII):
        raise UsageProblem(f"`{name}` can't name a benchmark. Use up to 100 letters, digits, dots and dashes.")
    with folders.locked(home.cache / "locks" / f"freeze-{name.lower()}"):
        review.recount(home)
        with home.db.reading() as session:
            if queries.has_benchmark(session, name):
                raise Problem(f"The benchmark `{name}` exists, and a benchmark never changes. Choose another name.")
            approved = [
                (it.pull, it.revision)
                for it in queries.candidates(session, [Status.APPROVED])
                if it.revision and repository in (None, it.pull.repository)
            ]
        if not approved:
            raise Problem("No candidate is approved. See them with `mine-prs list`, then `mine-prs approve ID`.")
        approved = approved if keep_saturated else unsaturated(home, approved, watcher)
        refused = _prove_all(home, name, approved, watcher, home.jobs(jobs))
        return Frozen(
            _write(home, name, author, [it for it in approved if it[0].id not in refused]), list(refused.items())
        )


def full_proof(home: Home, pull: Pull, revision: Revision) -> Proof | Drop:
    assert revision.proof
    step = partial(_prove_with_controls, revision.task, revision.proof)
    return home.run(step, home.vault(pull.repository, pull.merge), revision.task.base)


def _prove_with_controls(task: Task, first: Proof, site: Site) -> Proof | Drop:
    result = prove_in_full(task, first, site)
    return with_controls(task, result, site) if isinstance(result, Proof) else result


def keep_full_proof(home: Home, revision: Revision, result: Proof | Drop, name: str | None) -> None:
    """A revision that does not hold is a candidate no more."""
    with home.db.writing() as session:
        stored = session.get_one(Revision, (revision.pull_id, revision.number))
        pull = session.get_one(Pull, revision.pull_id)
        if isinstance(result, Proof):
            stored.full_proof, stored.full_proof_for = result, name
        elif pull.revision == stored.number:
            review.settle(pull, stored, result.but(detail=f"In a run of all its tests: {result.detail}"))


def _prove_all(home: Home, name: str, approved: Sequence[Entry], watcher: Watcher, jobs: int) -> dict[str, Drop]:
    due = [(pull, revision) for pull, revision in approved if revision.full_proof_for != name]
    refused, errors = {}, []
    left = {pull.id: (pull, revision) for pull, revision in due}

    def foretell() -> bool:
        guess = estimate.estimate(home, list(left.values()), approved, jobs)
        watcher.say(estimate.describe(guess, len(left)))
        return guess.measured

    measured = not due or foretell()
    watcher.begin("Proving in full", len(due))
    with side_by_side(lambda entry: full_proof(home, *entry), due, jobs) as results:
        for (pull, revision), result in results:
            if isinstance(result, StepError):
                errors.append(f"{pull.id}: {result}")
                watcher.outcome(pull.id, "error", result.cause)
            else:
                keep_full_proof(home, revision, result, name)
                if isinstance(result, Drop):
                    refused[pull.id] = result
                    watcher.outcome(pull.id, result.reason, result.detail)
                else:
                    revision.full_proof = result
                    required = f"{len(result.fail_to_pass) + len(result.pass_to_pass)} required tests"
                    blind = "" if result.canary else "; no canary runs among them, so a bent runner would go unseen"
                    watcher.outcome(pull.id, "proven", required + blind)
            watcher.advance()
            del left[pull.id]
            if not measured and len(left) > jobs and estimate.is_measured(list(left.values()), approved):
                measured = foretell()
    if errors:
        advice = "Mend the cause or reject these, then freeze again: the other proofs are kept."
        raise Problem("\n".join([f"Nothing was frozen, since {len(errors)} could not be run. {advice}", *errors[:3]]))
    if len(refused) == len(approved):
        reasons = (f"{pull_id} is {drop.reason}: {drop.detail}" for pull_id, drop in refused.items())
        raise Problem("\n".join(["Nothing was frozen: no approved candidate holds. Approve others.", *reasons]))
    return refused


def as_frozen(session: Session, pull: Pull, revision: Revision, proof: Proof) -> FrozenTask:
    return FrozenTask(
        id=pull.id,
        repository=queries.repository_name(session, pull),
        pr=pull.number,
        title=pull.facts.title,
        merged_at=pull.merged_at,
        base_commit=pull.facts.base,
        merge_commit=pull.merge,
        digest=revision.digest,
        approvals=tuple(Approval(reviewer=it.reviewer, at=it.created_at) for it in review.approvals(session, revision)),
        flags=revision.flags,
        traits=pull.traits,
        source=f"sources/{digest(pull.repository)[:16]}.pack",
        prompt=revision.prompt,
        task=revision.task,
        proof=proof,
    )


def _still_approved(session: Session, entries: Sequence[Entry]) -> list[FrozenTask]:
    tasks = []
    for pull, revision in sorted(entries, key=lambda entry: entry[0].id):
        now, stored = review.current(session, pull.id)
        if now.status != Status.APPROVED or stored.number != revision.number or not stored.full_proof:
            raise Problem(f"Nothing was frozen: {pull.id} was changed meanwhile. Freeze again; the proofs are kept.")
        tasks.append(as_frozen(session, now, stored, stored.full_proof))
    return tasks


def _write(home: Home, name: str, author: str, entries: Sequence[Entry]) -> list[FrozenTask]:
    """The folder first, the row last: a folder with no row is a crash's leftover."""
    with home.db.reading() as session:
        tasks = _still_approved(session, entries)
    pulls = {pull.id: pull for pull, _ in entries}
    sources = {it.source: home.vault(pulls[it.id].repository, it.merge_commit) for it in tasks}
    benchmark = Benchmark(name=name, author=author)
    if (leftover := home.benchmark(name)).exists():  # or all that is left of a benchmark whose database was lost
        leftover.rename(leftover.with_name(f"{name}~{benchmark.created_at:%Y%m%d%H%M%S%f}"))
    with folders.made_whole(home.benchmark(name)) as fresh:
        assert fresh
        bundle.write(fresh, name, benchmark.created_at, tasks, sources)
    with home.db.writing() as session:
        _still_approved(session, entries)
        session.add(benchmark)
        session.flush()
        revisions = {pull.id: revision.number for pull, revision in entries}
        for it in tasks:
            session.add(BenchmarkTask(benchmark=name, pull_id=it.id, revision=revisions[it.id], proof=it.proof))
    return tasks
