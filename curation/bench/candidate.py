"""The page of one pull request."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy.orm import defer
from sqlmodel import Session, col, select
from starlette.responses import HTMLResponse, Response

from ...db import queries
from ...db.tables import GRADED, Attempt, Pull, Revision
from ...pipeline.errors import Problem
from ...pipeline.reasons import REASONS
from ...pipeline.records import Proof, digest, encodable
from .. import history, review
from . import diffs, editing
from .listing import Listing
from .visit import Visit

_MOST_TESTS = 300


@dataclass(frozen=True)
class Editor:
    mode: str
    """`prompt`, `file`, `pick` (a file), or `try`."""
    text: str = ""
    path: str = ""
    line: int = 0


@dataclass(frozen=True)
class Outcome:
    test: str
    before: str
    after: str
    message: str = ""


def draft_name(pull: Pull, mode: str, path: str = "") -> str:
    """The name under which the browser keeps unsaved text."""
    return f"{pull.id}@{pull.merge[:8]}/{mode}/{encodable(path)}"


def stamps(visit: Visit, session: Session, pull: Pull) -> dict[str, str]:
    """What an open page polls for: `people` changes when someone decides or edits, `work` when a job moves on."""
    decisions = [(it.id, it.undone_at) for it in queries.decisions(session, pull.id)]
    jobs = [(job.number, bool(job.ending)) for job in visit.bench.jobs.newest_first(pull.id)]
    return {"people": digest(pull.revision or 1, decisions)[:12], "work": digest(pull.status, jobs)[:12]}


def _outcomes(proof: Proof) -> list[Outcome]:
    return [
        *(Outcome(test, "fail", "pass", proof.failures.get(encodable(test), "")) for test in proof.defining_first),
        *(Outcome(test, "", "fail", why) for test, why in proof.failing.items()),
        *(Outcome(test, "flaky", "flaky") for test in proof.flaky),
    ]


def _editor(visit: Visit, pull: Pull, revision: Revision) -> Editor | None:
    match visit.query.get("edit"):
        case "prompt":
            return Editor("prompt", revision.prompt)
        case "try":
            tried = (job for job in visit.bench.jobs.newest_first(pull.id, "try") if job.reviewer == visit.seat.name)
            last = next((job.patch.decode(errors="replace") for job in tried), "")
            return Editor("try", revision.task.solution if visit.query.get("from") else last)
        case "file" if path := visit.query.get("path", "").strip():
            content = review.held_out_files(visit.home, pull, revision, [path])[path]
            return Editor("file", editing.for_box(pull.id, path, content), path, visit.number("line", 0))
        case "file" | "pick":
            return Editor("pick")
    return None


def _first_to_edit(revision: Revision, tests: Sequence[diffs.File]) -> dict[str, object]:
    """Where the key for editing tests leads: to the first flagged line, else to the only file, else to a choice."""
    paths = [file.path for file in tests]
    if flag := next((flag for flag in revision.flags if flag.file in paths), None):
        return {"path": flag.file, "line": flag.line}
    return {"path": paths[0], "line": tests[0].first_change} if len(paths) == 1 else {}


def _built(visit: Visit, session: Session, pull: Pull, revision: Revision) -> dict[str, object]:
    tests = diffs.files(revision.task.tests)
    solution = sorted(diffs.files(revision.task.solution), key=lambda file: file.path not in pull.source_files)
    proof = revision.proof and (revision.full_proof or revision.proof)
    light = (defer(Attempt.patch), defer(Attempt.trace))  # type: ignore[arg-type]
    attempts = select(Attempt).where(Attempt.pull_id == pull.id).options(*light).order_by(col(Attempt.id).desc())
    return {
        "tests": tests,
        "solution": solution,
        "pinned": [flag for flag in revision.flags if any(file.shows(flag) for file in (*tests, *solution))],
        "first_to_edit": _first_to_edit(revision, tests),
        "proof": proof,
        "outcomes": _outcomes(proof) if proof else [],
        "most_tests": _MOST_TESTS,
        "approvals": review.approvals(session, revision),
        "needed": review.approvals_needed(session, pull.repository),
        "decisions": (decisions := review.standing(session, revision)),
        "seen_decision": decisions[-1].id if decisions else 0,
        "events": history.events(session, pull.id),
        "attempts": session.exec(attempts).all(),
        "graded": GRADED,
        "tried": visit.bench.jobs.newest_first(pull.id, "try")[:3],
        "rejections": review.REJECTIONS,
    }


def show(visit: Visit, problem: Problem | None = None, editor: Editor | None = None) -> Response:
    """After a refusal, `editor` holds what was typed."""
    with visit.home.db.reading() as session:
        found = queries.find(session, visit.path["id"])
        pull, revision = found.pull, found.revision
        if revision and not editor and not problem:
            try:
                editor = _editor(visit, pull, revision)
            except Problem as refusal:
                problem, editor = refusal, Editor("pick", path=visit.query.get("path", ""))
        stale = problem if isinstance(problem, history.Stale) else None
        return visit.page(
            "candidate" if revision else "unbuilt",
            409 if stale else 422 if problem else 200,
            pull=pull,
            revision=revision,
            problem=problem,
            stale=stale,
            editor=editor,
            draft=lambda mode, path="": draft_name(pull, mode, path),
            note=visit.form.get("note", ""),
            stamps=stamps(visit, session, pull),
            counts=Listing(session, visit.seat, visit.view).counts(),
            job=visit.bench.jobs.running(pull.id, "prove", "build"),
            reasons=REASONS,
            **(_built(visit, session, pull, revision) if revision else {}),
        )


def attempt(visit: Visit) -> Response:
    with visit.home.db.reading() as session:
        found = session.get(Attempt, visit.number("number"))
    if not found or found.pull_id != visit.path["id"]:
        raise Problem(f"{visit.path['id']} has no such attempt. Its page lists those that it has.")
    return HTMLResponse(visit.fragment("attempt", attempt=found))


def change(visit: Visit) -> Response:
    number = visit.number("number")
    with visit.home.db.reading() as session:
        pull, _ = review.current(session, visit.path["id"])
        old, new = (session.get(Revision, (pull.id, it)) for it in (number - 1, number))
    if not old or not new:
        raise Problem(f"No edit made a revision {number} of {pull.id}. Its history lists those that it has.")
    return HTMLResponse(visit.fragment("change", patch=history.difference(visit.home, pull, old, new)))


def raw(visit: Visit) -> Response:
    with visit.home.db.reading() as session:
        _, revision = review.current(session, visit.path["id"])
    return Response(revision.task.tests + revision.task.solution, media_type="text/plain")
