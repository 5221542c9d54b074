"""Flags from stored attempts: tasks that every agent passes, and tasks that none does."""

from collections.abc import Mapping, Sequence

from sqlmodel import Session, col, select

from ..db.tables import GRADED, Attempt, Pull, Revision
from ..pipeline.errors import Problem
from ..pipeline.records import Flag
from ..pipeline.vet.worth import score
from .home import Home
from .watcher import Watcher

LEAST_AGENTS = 3
KINDS = ("saturated", "unsolved")

Verdicts = Mapping[str, Sequence[str]]
"""Each agent's graded attempts at one task."""


def is_saturated(verdicts: Verdicts) -> bool:
    return len(verdicts) >= LEAST_AGENTS and all(it == "pass" for tries in verdicts.values() for it in tries)


def attempt_flags(session: Session, revision: Revision) -> list[Flag]:
    """An attempt that ended in an error of ours says nothing about the task."""
    graded = col(Attempt.verdict).in_(GRADED)
    verdicts: dict[str, list[str]] = {}
    for agent, verdict in session.exec(
        select(Attempt.agent, Attempt.verdict).where(Attempt.digest == revision.digest, graded)
    ):
        verdicts.setdefault(agent, []).append(str(verdict))
    agents = f"{len(verdicts)} agents ({', '.join(sorted(verdicts))})"
    if is_saturated(verdicts):
        return [Flag(kind="saturated", evidence=f"All {agents} passed it every time, so it tells none apart.")]
    if len(verdicts) >= LEAST_AGENTS and not any("pass" in tries for tries in verdicts.values()):
        return [
            Flag(kind="unsolved", evidence=f"None of {agents} passed it. It is hard or unfair: read their failures.")
        ]
    return []


def replace_flags(pull: Pull, revision: Revision, kinds: Sequence[str], flags: Sequence[Flag]) -> None:
    """Flags of other kinds stay. The queue's order follows the current revision."""
    revision.flags = (*flags, *(flag for flag in revision.flags if flag.kind not in kinds))
    if pull.revision == revision.number:
        pull.score = score(revision.flags, pull.lines)


def refresh_attempt_flags(home: Home) -> None:
    with home.db.writing() as session:
        tried = select(Pull, Revision).join(Revision).where(col(Revision.digest).in_(select(Attempt.digest)))
        for pull, revision in session.exec(tried).all():
            replace_flags(pull, revision, KINDS, attempt_flags(session, revision))


def unsaturated(home: Home, entries: Sequence[tuple[Pull, Revision]], watcher: Watcher) -> list[tuple[Pull, Revision]]:
    """Those worth freezing, by the attempts as they stand now."""
    with home.db.reading() as session:
        easy = [pull.id for pull, it in entries if any(one.kind == "saturated" for one in attempt_flags(session, it))]
    if len(easy) == len(entries):
        raise Problem("Every approved candidate is saturated: all agents pass it. Add --keep-saturated to freeze them.")
    if easy:
        watcher.say(
            f"Left out as saturated, since all agents pass them: {', '.join(easy)}. --keep-saturated keeps them."
        )
    return [(pull, revision) for pull, revision in entries if pull.id not in easy]
