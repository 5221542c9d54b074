"""Finds a task, in the home or in a bundle, to check it out or to grade work on it."""

from dataclasses import dataclass
from pathlib import Path

from ..db import queries
from ..db.tables import Revision
from ..pipeline import workspace
from ..pipeline.errors import Problem
from ..pipeline.git import Repo, object_format
from ..pipeline.grade import grade
from ..pipeline.records import Drop, Grade
from . import freeze, review
from .bundle import Bundle, FrozenTask
from .home import Home
from .watcher import Watcher


@dataclass(frozen=True)
class Located:
    it: FrozenTask
    repo: Repo
    in_full: bool
    """Whether its proof covers every dependent test, as a grade needs."""


def locate(home: Home, name: str, bundle: Path | None = None, benchmark: str | None = None) -> Located:
    """As the bundle or benchmark has it; by default as the latest benchmark does, or else as it stands."""
    if bundle:
        opened = Bundle.open(bundle)
        it = opened.task(name)
        return Located(it, opened.repo(it, home.cache), in_full=True)
    with home.db.reading() as session:
        pull, revision = review.current(session, name)
        vault = home.vault(pull.repository, pull.merge)
        if frozen := queries.frozen(session, pull.id, benchmark and queries.benchmark(session, benchmark).name):
            revision = session.get_one(Revision, (pull.id, frozen.revision))
            return Located(freeze.as_frozen(session, pull, revision, frozen.proof), vault, in_full=True)
        if benchmark:
            raise Problem(
                f"{pull.id} is not in the benchmark `{benchmark}`. Leave out --benchmark to use it as it stands."
            )
        if not revision.proof:
            raise Problem(f"{pull.id} is not proven: {pull.detail}")
        it = freeze.as_frozen(session, pull, revision, revision.full_proof or revision.proof)
        return Located(it, vault, in_full=revision.full_proof is not None)


def checkout(located: Located, folder: Path) -> None:
    workspace.checkout(located.it.task, located.repo, folder)


def grade_work(home: Home, located: Located, work: bytes | Path, watcher: Watcher, *, trusted: bool = False) -> Grade:
    """`work` is a patch, or a workspace."""
    host, task = home.host, located.it.task
    if not host.sandbox.isolates and not trusted:
        raise Problem(
            f"Grading runs a stranger's code, and there is no sandbox: {host.sandbox.lack} "
            "If you vouch for this patch, add --trust-patch."
        )
    with home.scratch() as scratch:
        repo = Repo.create(scratch / "grade.git", borrow=located.repo.objects, object_format=object_format(task.base))
        patch = workspace.checkpoint(task, repo, work)[0] if isinstance(work, Path) else workspace.as_git_wrote(work)
        repo.apply(task.base, patch)  # refuse a bad patch before any test is run
        proof = located.it.proof
        if not located.in_full:
            watcher.say(f"{located.it.id} is not frozen yet. Proving it in full first, once.")
            with home.db.reading() as session:
                pull, revision = review.current(session, located.it.id)
            result = freeze.full_proof(home, pull, revision)
            freeze.keep_full_proof(home, revision, result, None)
            if isinstance(result, Drop):
                return Grade(verdict="error", detail=f"The task is {result.reason}: {result.detail}")
            proof = result
        return grade(task, proof, patch, repo, host)
