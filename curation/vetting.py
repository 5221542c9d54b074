"""The vet stage of a mining run: each candidate's flags, stored as soon as they are known."""

from collections.abc import Sequence
from functools import partial

from ..db import queries
from ..db.queries import Candidate
from ..db.tables import Pull, Revision, Status, Vetting
from ..pipeline.errors import StepError
from ..pipeline.git import Repo
from ..pipeline.pool import side_by_side
from ..pipeline.records import Flag, digest
from ..pipeline.vet import verdicts
from ..pipeline.vet.records import Findings, VetSettings
from ..pipeline.vet.regressions import regressions
from . import kept_settings, saturation
from .home import Home
from .saturation import replace_flags
from .watcher import Watcher

_KINDS = ("welded", "leak", "underspecified", "weak", "unvetted")
_STANDING = (Status.PENDING, Status.APPROVED)

Due = tuple[Pull, Revision, Findings | None]


def _key(revision: Revision, settings: VetSettings) -> str:
    return digest(verdicts.RULES, revision.number, revision.digest, settings)[:16]


def _due(home: Home, names: Sequence[str], settings: VetSettings) -> list[Due]:
    due = []
    with home.db.reading() as session:
        for it in (queries.find(session, name) for name in names):
            last = session.get(Vetting, it.pull.id)
            if it.revision and it.revision.proof and not (last and last.key == _key(it.revision, settings)):
                due.append((it.pull, it.revision, last.findings if last else None))
    return due


def _vet_all(home: Home, due: Sequence[Due], settings: VetSettings, watcher: Watcher, jobs: int) -> None:
    def step(item: Due) -> tuple[list[Flag], Findings]:
        pull, revision, earlier = item
        assert revision.proof
        vet = partial(verdicts.vet, revision.prompt, revision.task, revision.proof, settings=settings, earlier=earlier)
        return home.run(vet, home.vault(pull.repository, pull.merge), revision.task.base)

    with side_by_side(step, due, jobs) as results:
        for (pull, revision, _), result in results:
            with home.db.writing() as session:
                kinds: Sequence[str] = _KINDS
                if isinstance(result, StepError):  # what was doubted before stays in doubt
                    evidence = f"Vetting failed, and the next mining run tries again: {result}"
                    kinds, flags = ("unvetted",), [Flag(kind="unvetted", evidence=evidence)]
                else:
                    flags, findings = result
                    session.merge(Vetting(pull_id=pull.id, key=_key(revision, settings), findings=findings))
                now, stored = session.get_one(Pull, pull.id), session.get_one(Revision, (pull.id, revision.number))
                more = saturation.attempt_flags(session, stored)
                replace_flags(now, stored, (*kinds, *saturation.KINDS), [*flags, *more])
            if flags:
                watcher.outcome(pull.id, "flagged", ", ".join(dict.fromkeys(flag.kind for flag in flags)))
            watcher.advance()


def vet_stage(
    home: Home, reader: Repo, tip: str, rows: Sequence[Pull], settings: VetSettings, watcher: Watcher, *, jobs: int
) -> None:
    """Vets what is new or was edited. Whatever goes wrong, a candidate stays a candidate."""
    if due := _due(home, [row.id for row in reversed(rows) if row.status in _STANDING], settings):
        watcher.begin("Vetting", len(due))
        _vet_all(home, due, settings, watcher, jobs)
    if rows:
        _flag_regressions(home, reader, tip, rows[0].repository, watcher)


def _flag_regressions(home: Home, reader: Repo, tip: str, repository: str, watcher: Watcher) -> None:
    """Over all the repository's candidates, since the blame may come long after a window was mined."""
    with home.db.reading() as session:
        pulls = [
            it.pull
            for it in queries.candidates(session, _STANDING)
            if it.pull.repository == repository and it.revision
            if not any(flag.kind == "regressed" for flag in it.revision.flags)
        ]
    try:
        found = regressions(reader, tip, [pull.facts for pull in pulls]) if pulls else {}
    except StepError as error:
        watcher.say(f"The later commits could not be read for regressions: {error}")
        return
    for pull in pulls:
        if flag := found.get(pull.merge):
            with home.db.writing() as session:
                it = queries.find(session, pull.id)
                assert it.revision
                replace_flags(it.pull, it.revision, ("regressed",), [flag])
            watcher.outcome(pull.id, flag.kind, flag.evidence)


def vet_again(home: Home, name: str) -> Candidate:
    """Bring the current revision's flags up to date. After an edit of the prompt alone, this seldom runs a test."""
    with home.db.reading() as session:
        settings = kept_settings.of(session, queries.find(session, name).pull.repository).vet
    _vet_all(home, _due(home, [name], settings), settings, Watcher(), jobs=1)
    with home.db.reading() as session:
        return queries.find(session, name)
