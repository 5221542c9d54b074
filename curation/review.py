"""A person's decisions and edits. Each is tied to the revision that they saw."""

from collections.abc import Mapping, Sequence

from sqlmodel import Session

from ..db import queries
from ..db.queries import Candidate
from ..db.tables import Decision, Pull, Revision, Status
from ..pipeline.errors import Problem, StepError
from ..pipeline.records import Drop, Proof, Task, digest
from .home import Home

BY_PERSON = "person"


def revision_digest(prompt: str, task: Task) -> str:
    return digest(task.base, prompt, task.solution, task.tests)


def current(session: Session, name: str, seen: int | None = None) -> tuple[Pull, Revision]:
    """A pull request that was built, and its revision, which must still be the one `seen`."""
    found = queries.find(session, name)
    pull, revision = found.pull, found.revision
    if not revision:
        state = f"was dropped as `{pull.reason}`" if pull.reason else "is not proven yet"
        raise Problem(f"{pull.id} is no candidate: it {state}. See `mine-prs show {pull.id}`.")
    if seen is not None and seen != revision.number:
        raise Problem(
            f"{pull.id} is now at revision {revision.number}, by {revision.author}, not {seen}. Look at it again."
        )
    return pull, revision


def decide(
    home: Home,
    names: Sequence[str],
    verdict: Status,
    reviewer: str,
    *,
    reason: str | None = None,
    note: str = "",
    seen: int | None = None,
) -> list[Candidate]:
    """Approve or reject all of them, or, if one can't be, none."""
    decided: dict[str, Candidate] = {}
    with home.db.writing() as session:
        for name in names:
            pull, revision = current(session, name, seen)
            if pull.id in decided:
                continue
            if verdict == Status.APPROVED and not revision.proof:
                raise Problem(
                    f"{pull.id} can't be approved: {pull.detail}\nMend it with `mine-prs edit {pull.id} --tests`."
                )
            pull.status, pull.reason = verdict, reason
            session.add(
                Decision(
                    pull_id=pull.id,
                    revision=revision.number,
                    digest=revision.digest,
                    verdict=verdict,
                    reason=reason,
                    note=note,
                    reviewer=reviewer,
                )
            )
            decided[pull.id] = Candidate(pull, revision)
    return list(decided.values())


def held_out_files(home: Home, pull: Pull, revision: Revision, paths: Sequence[str] = ()) -> dict[str, bytes]:
    """Test files as the task has them: those named, else those that it changes."""
    from ..pipeline.split import layout_of
    from ..pipeline.trial import base_tree, merged_tree

    vault, task = home.vault(pull.repository, pull.merge), revision.task
    merged = merged_tree(vault, task)
    layout = layout_of(base_tree(vault, task), merged, task.paths)
    for path in paths:
        if {"", ".", "..", ".git"}.intersection(path.lower().split("/")) or layout.role(path) != "test":
            raise Problem(f"{path} is not the path of a test file. {pull.id} changes: {', '.join(pull.test_files)}.")
    return dict.fromkeys(paths, b"") | merged.read_all(paths or pull.test_files)


def edit(
    home: Home,
    name: str,
    seen: int,
    author: str,
    *,
    prompt: str | None = None,
    files: Mapping[str, bytes] | None = None,
) -> Candidate:
    """Store the next revision, which needs approving again. If its tests differ, it needs `prove` first."""
    if prompt is not None and not prompt.strip():
        raise Problem("The prompt is empty. Write what the solver should do, or reject the candidate.")
    with home.db.writing() as session:
        pull, old = current(session, name, seen)
        task = _with_files(home, pull, old, files) if files else old.task
        prompt = old.prompt if prompt is None else prompt
        if revision_digest(prompt, task) == old.digest:
            return Candidate(pull, old)
        same_tests = task == old.task
        new = Revision(
            pull_id=pull.id,
            number=old.number + 1,
            digest=revision_digest(prompt, task),
            prompt=prompt,
            prompt_by=old.prompt_by if prompt == old.prompt else BY_PERSON,
            task=task,
            interface=old.interface,
            flags=old.flags,
            proof=old.proof if same_tests else None,
            full_proof=old.full_proof if same_tests else None,
            author=author,
        )
        session.add(new)
        pull.revision = new.number
        if new.proof:
            pull.status, pull.reason, pull.detail = Status.PENDING, None, ""
        elif not same_tests:
            pull.status, pull.reason, pull.detail = Status.SELECTED, None, "Its edited tests are not proven yet."
        return Candidate(pull, new)


def _with_files(home: Home, pull: Pull, revision: Revision, files: Mapping[str, bytes]) -> Task:
    from ..pipeline.git import Entry, Tree

    vault, task = home.vault(pull.repository, pull.merge), revision.task
    before = held_out_files(home, pull, revision, list(files))
    tests = Tree(vault, vault.apply(task.base, task.tests))
    entries = {
        path: Entry(tests.entries[path].mode if path in tests else "100644", vault.store(content))
        for path, content in files.items()
        if content != before[path]
    }
    edited = vault.overlay(tests.id, entries)
    pull.test_files = [change.path for change in vault.changes(task.base, edited)]
    return task.but(tests=vault.diff(task.base, edited))


def prove(home: Home, name: str) -> Candidate:
    """Run the current revision's tests, and store what they show."""
    from ..pipeline.build import prove_touched
    from ..pipeline.site import kept_site

    with home.db.reading() as session:
        pull, revision = current(session, name)
    task = revision.task
    try:
        with kept_site(home.host, home.vault(pull.repository, pull.merge)) as site:
            result: Proof | Drop | StepError = prove_touched(task, site)
    except StepError as error:
        result = error
    with home.db.writing() as session:
        pull, revision = current(session, pull.id)
        if revision.task == task and not revision.proof:
            settle(pull, revision, result)
        return Candidate(pull, revision)


def settle(pull: Pull, revision: Revision, result: Proof | Drop | StepError) -> None:
    """Record a new trial of a revision. A rejection stands whatever it shows."""
    revision.proof = result if isinstance(result, Proof) else None
    pull.detail = "" if isinstance(result, Proof) else result.detail if isinstance(result, Drop) else str(result)
    if pull.status != Status.REJECTED:
        pull.reason = result.reason if isinstance(result, Drop) else None
        pull.status = Status.PENDING if revision.proof else Status.DROPPED if pull.reason else Status.ERROR
