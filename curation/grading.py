"""Finds a task, in the home or in a bundle, to check it out or to grade work on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..db import queries
from ..db.tables import Revision
from ..pipeline import folders, workspace
from ..pipeline.errors import Problem, StepError
from ..pipeline.git import Repo, object_format
from ..pipeline.grade import grade
from ..pipeline.records import Drop, Grade, Proof, Task
from ..pipeline.site import Site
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
    return as_it_stands(home, name)


def as_it_stands(home: Home, name: str) -> Located:
    """The current revision, whatever a benchmark holds."""
    with home.db.reading() as session:
        pull, revision = review.current(session, name)
        vault = home.vault(pull.repository, pull.merge)
        if not revision.proof:
            raise Problem(f"{pull.id} is not proven: {pull.detail}")
        it = freeze.as_frozen(session, pull, revision, revision.full_proof or revision.proof)
        return Located(it, vault, in_full=revision.full_proof is not None)


def checkout(located: Located, folder: Path) -> None:
    workspace.checkout(located.it.task, located.repo, folder)


@contextmanager
def scratch_repo(home: Home, repo: Repo, base: str) -> Iterator[Repo]:
    """A repository to throw away, which reads `repo`: a patch's objects go nowhere else."""
    with home.scratch() as scratch:
        yield Repo.create(scratch / "grade.git", borrow=repo.objects, object_format=object_format(base))


def need_sandbox(home: Home, trusted: bool) -> None:
    if not trusted and not home.cluster and not home.host.sandbox.isolates:
        raise Problem(
            f"Grading runs a stranger's code, and there is no sandbox: {home.host.sandbox.lack} "
            "If you vouch for this patch, add --trust-patch."
        )


def proven_in_full(home: Home, located: Located, watcher: Watcher) -> Located:
    if located.in_full:
        return located
    with folders.locked(home.cache / "locks" / f"prove-{located.it.id}"):
        with home.db.reading() as session:
            pull, revision = review.current(session, located.it.id)
        if not (result := revision.full_proof):
            watcher.say(f"{located.it.id} is not frozen yet. Proving it in full first, once.")
            found = freeze.full_proof(home, pull, revision)
            freeze.keep_full_proof(home, revision, found, None)
            if isinstance(found, Drop):
                raise StepError(f"The task is {found.reason}: {found.detail}")
            result = found
    return Located(located.it.but(proof=result), located.repo, in_full=True)


def grade_work(home: Home, located: Located, work: bytes | Path, watcher: Watcher, *, trusted: bool = False) -> Grade:
    """`work` is a patch, or a workspace."""
    need_sandbox(home, trusted)
    task = located.it.task
    with scratch_repo(home, located.repo, task.base) as repo:
        if isinstance(work, Path):
            patch, left_out = workspace.checkpoint(task, repo, work)
            if left_out:
                watcher.say(f"Left out, as too large or unreadable: {', '.join(left_out[:10])}")
        else:
            patch = workspace.accept(work)
        repo.apply(task.base, patch)  # refuse a bad patch before any test is run
    try:
        proof = proven_in_full(home, located, watcher).it.proof
        return home.run(partial(_grade_there, task, proof, patch, trusted), located.repo, task.base)
    except StepError as error:
        return Grade(verdict="error", detail=str(error))


def _grade_there(task: Task, proof: Proof, patch: bytes, trusted: bool, site: Site) -> Grade:
    """On whichever machine has the site. The site itself has held solutions, and only lends its repository."""
    there = Home(site.host.cache.parent)
    need_sandbox(there, trusted)
    with scratch_repo(there, site.repo, task.base) as repo:
        return grade(task, proof, patch, repo, site.host)
