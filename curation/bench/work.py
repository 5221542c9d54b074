"""What each kind of job does. The terminal's commands call the same functions."""

from ...db.tables import Status
from .. import freeze, grading, mining, review, vetting
from ..home import Home
from .jobs import Ending, Job


def prove(home: Home, job: Job) -> Ending:
    with home.db.reading() as session:
        pull, revision = review.current(session, job.subject)
    if not revision.proof:
        job.begin("Running its tests, with the solution and without", 0)
        it = review.prove(home, pull.id)
        assert it.revision
        pull, revision = it.pull, it.revision
    if not revision.proof:
        if pull.status == Status.SELECTED:
            return Ending(False, f"Revision {job.revision} was replaced before it was proven.")
        return Ending(False, f"Revision {revision.number} can't be approved: {pull.detail}")
    job.begin("Proven. Looking for flags", 0)
    vetted = vetting.vet_again(home, pull.id).revision
    kinds = sorted({flag.kind for flag in vetted.flags}) if vetted else []
    flags = f"flagged {', '.join(kinds)}" if kinds else "with no flags"
    return Ending(True, f"Revision {revision.number} is proven, {flags}.")


def try_solution(home: Home, job: Job, trusted: bool) -> Ending:
    job.begin("Grading your solution", 0)
    located = grading.as_it_stands(home, job.subject)
    grade = grading.grade_work(home, located, job.patch, job, trusted=trusted)
    words = {
        "pass": "The tests accept your solution.",
        "fail": "The tests refuse your solution.",
        "tampered": "Your solution tampers with the tests.",
        "error": "Your solution could not be graded.",
    }
    return Ending(grade.verdict == "pass", words[grade.verdict], grade)


def build(home: Home, job: Job) -> Ending:
    job.begin("Building", 0)
    pull = mining.build_anyway(home, job.subject, job)
    if pull.revision:
        return Ending(True, "It is proven, and in the queue.")
    return Ending(False, f"It is still no candidate ({pull.reason or pull.status}): {pull.detail}")


def make_benchmark(home: Home, job: Job, jobs: int, repository: str | None, keep_saturated: bool) -> Ending:
    frozen = freeze.freeze(
        home, job.subject, job.reviewer, job, jobs=jobs, repository=repository, keep_saturated=keep_saturated
    )
    refused = "".join(f"\nRefused {pull_id} ({drop.reason}): {drop.detail}" for pull_id, drop in frozen.refused)
    tasks = len(frozen.tasks)
    return Ending(True, f"Froze {job.subject}: {tasks:,} task{'s' * (tasks != 1)}.{refused}")
