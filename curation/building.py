"""The build stage of a mining run: each selected pull request is proven, or dropped, and stored at once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from ..db.tables import Pull, Revision, Status
from ..pipeline.build import Built, Order, build
from ..pipeline.errors import StepError
from ..pipeline.git import Repo
from ..pipeline.pool import side_by_side
from ..pipeline.records import Drop, digest
from ..pipeline.settings import Settings
from ..pipeline.sources.clone import Clone
from ..pipeline.sources.contents import Contents
from ..prompts.draft import BY_TEMPLATE
from .drafting import template_draft
from .home import Home
from .mix import Share
from .opening import supply_of
from .review import revision_digest
from .sampling import pick
from .watcher import Watcher

_RULES = 1
"""Raise it when building changes its mind, and what it dropped is built again."""


def build_stage(
    home: Home,
    clone: Clone,
    reader: Repo,
    rows: Sequence[Pull],
    settings: Settings,
    watcher: Watcher,
    *,
    jobs: int,
    limit: int | None,
    work: Sequence[Share] = (),
) -> None:
    """Updates `rows` in place. With a limit, builds until so many candidates stand, in the mix of `work`."""
    key = digest(_RULES, settings.environment, settings.tests, settings.paths, settings.sources)[:16]
    due = [row for row in reversed(rows) if _is_due(row, key)]
    standing = len(_standing(rows))
    if not due or (limit and standing >= limit):
        return
    host, vault = home.host, home.vault(clone.key, clone.tip)
    contents = Contents(vault, supply_of(home, clone, reader), settings)
    if not home.cluster and not host.sandbox.isolates:
        watcher.say(f"Tests will run with a scrubbed environment, but no sandbox: {host.sandbox.lack}")
    watcher.begin("Proving", min(len(due), limit - standing) if limit else len(due))
    say_once = cache(watcher.say)

    def step(row: Pull) -> Built | Drop:
        trees = contents.fill(row.facts.base, row.merge)
        for lack in trees.lacks:
            say_once(lack)
        order = Order(trees.base, trees.merged, row.merged_at, clone.tag_before(row.facts.base))
        result = home.run(partial(build, order, settings), vault, order.base, order.merged)
        if isinstance(result, Built):  # only the filters know which files are generated
            kept = [path for path in result.source_files if path in row.source_files]
            return replace(result, source_files=kept or result.source_files)
        if trees.lacks and result.reason == "broken":
            raise StepError(trees.lacks[0], result.detail)
        return result.but(detail="\n".join((result.detail, *trees.lacks)))

    for turn in _turns(due, rows, limit, work, settings):
        with side_by_side(step, turn, jobs) as results:
            for row, result in results:
                _store(home, row, result, key, settings)
                outcome = "proven" if isinstance(result, Built) else row.reason or "error"
                watcher.outcome(row.id, outcome, row.facts.title)
                watcher.advance(isinstance(result, Built) or not limit)


def _standing(rows: Sequence[Pull]) -> list[Pull]:
    return [row for row in rows if row.status in (Status.PENDING, Status.APPROVED)]


def _turns(
    due: list[Pull], rows: Sequence[Pull], limit: int | None, work: Sequence[Share], settings: Settings
) -> Iterator[list[Pull]]:
    """Each turn has as many as are missing. It ends before the next is picked, so timing has no say in the choice."""
    if not limit:
        yield due
        return
    while due and (missing := limit - len(standing := _standing(rows))) > 0:
        picked = {row.id for row in pick(due, standing, missing, work, settings.mix)}
        yield [row for row in due if row.id in picked]
        due = [row for row in due if row.id not in picked]


def _is_due(row: Pull, key: str) -> bool:
    return row.revision is None and (row.status in (Status.SELECTED, Status.ERROR) or row.build_key not in ("", key))


def _store(home: Home, row: Pull, result: Built | Drop | StepError, key: str, settings: Settings) -> None:
    row.build_key = key
    prompt = template_draft(home, row, result, settings.llm.templates) if isinstance(result, Built) else ""
    with home.db.writing() as session:
        match result:
            case StepError():
                row.status, row.reason, row.detail = Status.ERROR, None, str(result)
            case Drop():
                row.status, row.reason, row.detail = Status.DROPPED, result.reason, result.detail
            case Built():
                row.status, row.reason, row.detail, row.revision = Status.PENDING, None, "", 1
                row.source_files, row.test_files = result.source_files, result.test_files
                session.add(_first_revision(row, result, prompt))
        session.merge(row)


def _first_revision(row: Pull, built: Built, prompt: str) -> Revision:
    return Revision(
        pull_id=row.id,
        number=1,
        digest=revision_digest(prompt, built.task),
        prompt=prompt,
        prompt_by=BY_TEMPLATE,
        task=built.task,
        interface=tuple(built.interface),
        flags=row.flags,
        proof=built.proof,
    )
