"""What the forms do. A refusal comes back as the same page, with the reason and all that was typed."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps

from starlette.responses import Response

from ...db import queries
from ...db.queries import Candidate
from ...db.tables import Pull, Status
from ...pipeline.errors import Problem
from .. import review
from . import candidate, editing, pages, work
from .candidate import Editor, draft_name
from .jobs import Job
from .seats import Bench, Deed, Notice
from .visit import Visit


def _on_pull(action: Callable[[Visit, Pull], Response]) -> Callable[[Visit], Response]:
    @wraps(action)
    def answer(visit: Visit) -> Response:
        with visit.home.db.reading() as session:
            pull = queries.find(session, visit.path["id"]).pull
        try:
            return action(visit, pull)
        except Problem as problem:
            form = visit.form
            mode = form.get("mode")
            kept = Editor(mode, editing.typed(form.get("text", "")), form.get("path", "")) if mode else None
            return candidate.show(visit, problem, kept)

    return answer


def _move_on(visit: Visit, pull: Pull, deed: Deed, notice: Notice) -> Response:
    visit.seat.deeds.append(deed)
    following = pages.beside(visit, pull.id)
    return visit.go("c", following, notice=notice) if following else visit.go(notice=notice)


def _decide(visit: Visit, pull: Pull, verdict: Status, reason: str | None = None) -> Response:
    seen = visit.number("seen")
    (it,) = review.decide(
        visit.home,
        [pull.id],
        verdict,
        visit.seat.name,
        reason=reason,
        note=editing.typed(visit.form.get("note", "")).strip(),
        seen=seen,
        seen_decision=visit.number("seen_decision", 0),
    )
    visit.seat.skipped.discard(pull.id)
    for job in visit.bench.jobs.newest_first(pull.id):
        job.dismissed |= bool(job.ending) and job.reviewer == visit.seat.name
    words = f"{verdict.capitalize()} {pull.id}{f' as {reason}' if reason else ''}."
    words += " It needs another reviewer too." * (it.pull.status != verdict)
    notice = Notice(words, can_undo=True, saved_draft=draft_name(pull, "note"))
    return _move_on(visit, pull, Deed("decision", pull.id, seen), notice)


@_on_pull
def approve(visit: Visit, pull: Pull) -> Response:
    return _decide(visit, pull, Status.APPROVED)


@_on_pull
def reject(visit: Visit, pull: Pull) -> Response:
    reason = visit.form.get("reason")
    if reason not in review.REJECTIONS:
        raise Problem(f"A rejection needs one of these reasons: {', '.join(review.REJECTIONS)}.")
    return _decide(visit, pull, Status.REJECTED, reason)


@_on_pull
def skip(visit: Visit, pull: Pull) -> Response:
    visit.seat.skipped.add(pull.id)
    return _move_on(visit, pull, Deed("skip", pull.id, 0), Notice(f"Set {pull.id} aside.", can_undo=True))


def _prove(bench: Bench, pull: Pull, reviewer: str) -> None:
    bench.jobs.start(Job("prove", pull.id, reviewer, pull.revision or 0), partial(work.prove, bench.home))


def resume(bench: Bench) -> None:
    """Prove the edits that an earlier run saved and was stopped on."""
    with bench.home.db.reading() as session:
        unproven = queries.edited_and_unproven(session)
    for pull in unproven:
        _prove(bench, pull, bench.seats[0].name)


def _after_edit(visit: Visit, it: Candidate, seen: int, saved_draft: str = "") -> Response:
    pull = it.pull
    if not pull.revision or pull.revision == seen:
        return visit.go("c", pull.id, notice=Notice("Nothing changed.", saved_draft=saved_draft))
    visit.seat.deeds.append(Deed("edit", pull.id, pull.revision, seen))
    _prove(visit.bench, pull, visit.seat.name)
    return visit.go("c", pull.id, notice=Notice(f"Saved as revision {pull.revision}.", True, saved_draft))


@_on_pull
def save(visit: Visit, pull: Pull) -> Response:
    home, name, seen = visit.home, visit.seat.name, visit.number("seen")
    text, path = visit.form.get("text", ""), visit.form.get("path", "")
    if visit.form.get("mode") == "prompt":
        it = review.edit(home, pull.id, seen, name, prompt=editing.typed(text))
        return _after_edit(visit, it, seen, draft_name(pull, "prompt"))
    with home.db.reading() as session:
        before = review.held_out_files(home, *review.current(session, pull.id), [path])[path]
    it = review.edit(home, pull.id, seen, name, files={path: editing.from_box(text, before)})
    return _after_edit(visit, it, seen, draft_name(pull, "file", path))


@_on_pull
def restore(visit: Visit, pull: Pull) -> Response:
    seen = visit.number("seen")
    return _after_edit(visit, review.restore(visit.home, pull.id, visit.number("number"), visit.seat.name, seen), seen)


@_on_pull
def prove_again(visit: Visit, pull: Pull) -> Response:
    if not visit.bench.jobs.running(pull.id, "prove"):
        _prove(visit.bench, pull, visit.seat.name)
    return visit.go("c", pull.id)


@_on_pull
def try_solution(visit: Visit, pull: Pull) -> Response:
    patch = visit.upload or editing.typed(visit.form.get("text", "")).encode()
    if not patch.strip():
        raise Problem("There is no patch. Paste one as `git diff` prints it, or choose its file.")
    with visit.home.db.reading() as session:
        pull, revision = review.current(session, pull.id)
    if not revision.proof:
        raise Problem(f"A solution can be tried only on proven tests. {pull.detail}")
    job = Job("try", pull.id, visit.seat.name, revision.number, patch)
    visit.bench.jobs.start(job, partial(work.try_solution, visit.home, trusted=visit.bench.trusted))
    return visit.go("c", pull.id, notice=Notice("Grading your solution.", saved_draft=draft_name(pull, "try")))


@_on_pull
def build(visit: Visit, pull: Pull) -> Response:
    if not pull.revision and not visit.bench.jobs.running(pull.id, "build"):
        visit.bench.jobs.start(Job("build", pull.id, visit.seat.name), partial(work.build, visit.home))
    return visit.go("c", pull.id)


def undo(visit: Visit) -> Response:
    """The reviewer's last deed; with none left, their decision on the candidate that they are looking at."""
    home, seat = visit.home, visit.seat
    if seat.deeds:
        deed = seat.deeds.pop()
    elif visit.form.get("id"):
        deed = Deed("decision", visit.form["id"], visit.number("seen"))
    else:
        return visit.go(notice=Notice("There is nothing to undo."))
    try:
        if deed.kind == "skip":
            seat.skipped.discard(deed.pull_id)
        elif deed.kind == "decision":
            review.undo(home, deed.pull_id, seat.name, deed.revision)
        else:
            it = review.restore(home, deed.pull_id, deed.before, seat.name, deed.revision)
            # Undoing made a revision, which an undo of the edit before must not find stale.
            seat.deeds = [
                replace(old, revision=it.pull.revision or 0)
                if (old.kind, old.pull_id, old.revision) == ("edit", deed.pull_id, deed.before)
                else old
                for old in seat.deeds
            ]
            _prove(visit.bench, it.pull, seat.name)
    except Problem as problem:
        return candidate.show(replace(visit, path={"id": deed.pull_id}), problem)
    return visit.go("c", deed.pull_id, notice=Notice(f"Took back your {deed.kind} on {deed.pull_id}."))


def freeze(visit: Visit) -> Response:
    bench, name = visit.bench, visit.form.get("name", "").strip()
    if running := bench.jobs.running(None, "freeze"):
        return pages.benchmarks(visit, Problem(f"{running.reviewer} is freezing `{running.subject}`. Wait for it."))
    repository, saturated = visit.view.repository or None, "saturated" in visit.form
    make = partial(work.make_benchmark, bench.home, jobs=bench.at_once, repository=repository, keep_saturated=saturated)
    bench.jobs.start(Job("freeze", name, visit.seat.name), make)
    return visit.go("benchmarks")


def dismiss(visit: Visit) -> Response:
    for job in visit.tray:
        job.dismissed = bool(job.ending)
    return Response(status_code=204)
