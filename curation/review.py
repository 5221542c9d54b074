"""A person's decisions and edits. Each is tied to the revision that they saw."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from sqlmodel import Session, col, select

from ..db import queries
from ..db.queries import Candidate
from ..db.tables import Decision, Pull, Revision, Status
from ..pipeline.errors import Problem, StepError
from ..pipeline.records import Drop, Proof, Task, digest
from . import history, kept_settings
from .home import Home

BY_PERSON = "person"
MOST_PROMPT_CHARS = 100_000
REJECTIONS = {
    "vacuous": "its tests check nothing that matters",
    "welded": "its tests would fail a sound solution",
    "saturated": "too easy to tell agents apart",
    "unclear": "no fair prompt can be written",
    "other": "say why in the note",
}


def revision_digest(prompt: str, task: Task) -> str:
    return digest(task.base, prompt, task.solution, task.tests)


def current(session: Session, name: str) -> tuple[Pull, Revision]:
    """A pull request that was built, and its revision."""
    found = queries.find(session, name)
    pull, revision = found.pull, found.revision
    if not revision:
        state = f"was dropped as `{pull.reason}`" if pull.reason else "is not proven yet"
        raise Problem(f"{pull.id} is no candidate: it {state}. See `mine-prs show {pull.id}`.")
    return pull, revision


def _as_seen(home: Home, session: Session, name: str, seen: int | None) -> tuple[Pull, Revision]:
    pull, revision = current(session, name)
    history.check_fresh(home, session, pull, revision, seen)
    return pull, revision


def standing(session: Session, revision: Revision) -> list[Decision]:
    """The decisions on a revision that were not taken back, oldest first."""
    made = queries.decisions(session, revision.pull_id)
    return [it for it in made if it.revision == revision.number and not it.undone_at]


def approvals(session: Session, revision: Revision) -> list[Decision]:
    """Those that count: one for each reviewer, since the last rejection."""
    found: dict[str, Decision] = {}
    for it in standing(session, revision):
        found = found | {it.reviewer.casefold(): it} if it.verdict == Status.APPROVED else {}
    return list(found.values())


def approvals_needed(session: Session, repository: str) -> int:
    return kept_settings.of(session, repository).review.approvals


def _count_decisions(session: Session, pull: Pull, revision: Revision) -> None:
    made = standing(session, revision)
    if made and made[-1].verdict == Status.REJECTED:
        pull.status, pull.reason = Status.REJECTED, made[-1].reason
    elif revision.proof:
        enough = len(approvals(session, revision)) >= approvals_needed(session, pull.repository)
        pull.status, pull.reason = Status.APPROVED if enough else Status.PENDING, None
    elif revision.drop:
        pull.status, pull.reason = Status.DROPPED, revision.drop.reason
    else:
        pull.status, pull.reason = Status.ERROR, None


def recount(home: Home) -> None:
    """Hold what was approved earlier to `review.approvals` as it reads now."""
    with home.db.writing() as session:
        approved = select(Decision.pull_id).where(Decision.verdict == Status.APPROVED)
        query = select(Pull).where(col(Pull.id).in_(approved), col(Pull.status).in_((Status.PENDING, Status.APPROVED)))
        for pull in session.exec(query).all():
            _count_decisions(session, *current(session, pull.id))


def decide(
    home: Home,
    names: Sequence[str],
    verdict: Status,
    reviewer: str,
    *,
    reason: str | None = None,
    note: str = "",
    seen: int | None = None,
    seen_decision: int | None = None,
) -> list[Candidate]:
    """Approve or reject all of them, or, if one can't be, none.

    `seen` is the revision that the reviewer read, and `seen_decision` the id of the last decision shown with it.
    """
    decided: dict[str, Candidate] = {}
    with home.db.writing() as session:
        for name in names:
            pull, revision = _as_seen(home, session, name, seen)
            if pull.id in decided:
                continue
            if seen_decision is not None:
                _check_unopposed(standing(session, revision), verdict, seen_decision)
            if verdict == Status.APPROVED and not revision.proof:
                raise Problem(
                    f"{pull.id} can't be approved: {pull.detail}\nMend it with `mine-prs edit {pull.id} --tests`."
                )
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
            _count_decisions(session, pull, revision)
            decided[pull.id] = Candidate(pull, revision)
    return list(decided.values())


def _check_unopposed(made: Sequence[Decision], verdict: Status, seen_decision: int) -> None:
    if opposed := [it for it in made if (it.id or 0) > seen_decision and it.verdict != verdict]:
        raise history.Stale(
            f"{opposed[-1].pull_id} was {opposed[-1].verdict} meanwhile. To overrule that, decide again.",
            [event for it in opposed for event in history.decided(it)],
        )


def undo(home: Home, name: str, reviewer: str, seen: int | None = None) -> Candidate:
    """Take back the reviewer's last decision on the current revision. The history keeps it."""
    with home.db.writing() as session:
        pull, revision = _as_seen(home, session, name, seen)
        own = [it for it in standing(session, revision) if it.reviewer.casefold() == reviewer.casefold()]
        if not own:
            raise Problem(f"{reviewer} has no decision to take back on revision {revision.number} of {pull.id}.")
        own[-1].undone_at = datetime.now(UTC)
        _count_decisions(session, pull, revision)
        return Candidate(pull, revision)


def held_out_files(home: Home, pull: Pull, revision: Revision, paths: Sequence[str] = ()) -> dict[str, bytes]:
    """Test files as the task has them: those named, else those that it changes."""
    from ..pipeline.split import layout_of
    from ..pipeline.trial import base_tree, merged_tree

    vault, task = home.vault(pull.repository, pull.merge), revision.task
    merged = merged_tree(vault, task)
    layout = layout_of(base_tree(vault, task), merged, task.paths)
    for path in paths:
        if {"", ".", "..", ".git"}.intersection(path.lower().split("/")) or not (
            layout.role(path) == "test" or path in pull.test_files
        ):
            raise Problem(f"{path} is not the path of a test file. {pull.id} changes: {', '.join(pull.test_files)}.")
    return dict.fromkeys(paths, b"") | merged.read_all(paths or pull.test_files)


def _checked(prompt: str) -> str:
    if not prompt.strip():
        raise Problem("The prompt is empty. Write what the solver should do, or reject the candidate.")
    if len(prompt) > MOST_PROMPT_CHARS:
        raise Problem(f"The prompt has over {MOST_PROMPT_CHARS:,} characters. Shorten it.")
    if "\0" in prompt:
        raise Problem("The prompt holds a NUL character. Save it as plain text, in UTF-8.")
    return prompt


def edit(
    home: Home,
    name: str,
    seen: int,
    author: str,
    *,
    prompt: str | None = None,
    files: Mapping[str, bytes] | None = None,
    prompt_by: str = BY_PERSON,
) -> Candidate:
    """Store the next revision, which needs approving again. If its tests differ, it needs `prove` first."""
    prompt = None if prompt is None else _checked(prompt)
    with home.db.writing() as session:
        pull, old = _as_seen(home, session, name, seen)
        task = _with_files(home, pull, old, files) if files else old.task
        if prompt is None or prompt.strip() == old.prompt.strip():  # an editor's last newline must not void an approval
            prompt = old.prompt
        by = old.prompt_by if prompt == old.prompt else prompt_by
        return _succeed(
            home, session, pull, old, _copy(old, author, prompt=prompt, prompt_by=by, task=task, proof=None)
        )


def restore(home: Home, name: str, number: int, author: str, seen: int | None = None) -> Candidate:
    """Make an earlier revision's prompt and tests the next revision. It needs what an edit needs."""
    with home.db.writing() as session:
        pull, old = _as_seen(home, session, name, seen)
        if not 1 <= number <= old.number:
            raise Problem(f"{pull.id} has revisions 1 to {old.number}, and no {number}. See `mine-prs show {pull.id}`.")
        source = session.get_one(Revision, (pull.id, number))
        return _succeed(home, session, pull, old, _copy(source, author))


def _copy(source: Revision, author: str, **changes: Any) -> Revision:
    kept = {field: getattr(source, field) for field in ("prompt", "prompt_by", "task", "interface", "flags", "proof")}
    return Revision(**(kept | changes), author=author)


def _succeed(home: Home, session: Session, pull: Pull, old: Revision, new: Revision) -> Candidate:
    new.pull_id, new.number, new.digest = pull.id, old.number + 1, revision_digest(new.prompt, new.task)
    if new.digest == old.digest:
        return Candidate(pull, old)
    if new.task == old.task:
        new.proof, new.full_proof, new.drop = old.proof, old.full_proof, old.drop
    else:
        vault, base = home.vault(pull.repository, pull.merge), new.task.base
        pull.test_files = [change.path for change in vault.changes(base, vault.apply(base, new.task.tests))]
    session.add(new)
    pull.revision = new.number
    if result := new.proof or new.drop:
        pull.status = Status.PENDING  # a rejection was of the revision before
        settle(pull, new, result)
    else:
        pull.status, pull.reason, pull.detail = Status.SELECTED, None, "Its edited tests are not proven yet."
    return Candidate(pull, new)


def _with_files(home: Home, pull: Pull, revision: Revision, files: Mapping[str, bytes]) -> Task:
    from ..pipeline.git import Tree
    from ..pipeline.split import with_edited_tests

    vault, task = home.vault(pull.repository, pull.merge), revision.task
    before = held_out_files(home, pull, revision, list(files))
    edited = {path: content for path, content in files.items() if content != before[path]}
    if not (patches := with_edited_tests(Tree(vault, task.base), task.solution, task.tests, edited)):
        raise Problem("The edit reaches beyond the tests of a source file, into the solution. Edit only its tests.")
    return task.but(solution=patches[0], tests=patches[1])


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
            if isinstance(result, Proof):
                result = _newly_failing(result, history.revisions(session, pull.id)) or result
            settle(pull, revision, result)
        return Candidate(pull, revision)


def _newly_failing(proof: Proof, revisions: Sequence[Revision]) -> Drop | None:
    """Mining ignores a test that fails with the solution. One that an edit made fail is a mistake in the edit."""
    known = {test for it in revisions if it.proof for test in it.proof.failing}
    for test, why in proof.failing.items():
        if test not in known:
            return Drop(reason="broken", detail=f"{test} fails with the pull request's own solution: {why}")
    return None


def settle(pull: Pull, revision: Revision, result: Proof | Drop | StepError) -> None:
    """Record a new trial of a revision. A rejection stands whatever it shows."""
    revision.proof = result if isinstance(result, Proof) else None
    revision.drop = result if isinstance(result, Drop) else None
    pull.detail = "" if isinstance(result, Proof) else result.detail if isinstance(result, Drop) else str(result)
    if pull.status != Status.REJECTED:
        pull.reason = result.reason if isinstance(result, Drop) else None
        pull.status = Status.PENDING if revision.proof else Status.DROPPED if pull.reason else Status.ERROR
