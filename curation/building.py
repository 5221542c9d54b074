"""The build stage of a mining run: each selected pull request is proven, or dropped, and stored at once."""

from collections.abc import Sequence

from ..db.tables import Pull, Revision, Status
from ..pipeline.build import Built, Order, build
from ..pipeline.errors import StepError
from ..pipeline.git import Repo
from ..pipeline.pool import side_by_side
from ..pipeline.records import Drop, digest
from ..pipeline.settings import Settings
from ..pipeline.site import kept_site
from ..pipeline.sources.clone import Clone
from ..prompts.draft import BY_TEMPLATE, Brief, draft
from .home import Home
from .review import revision_digest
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
) -> None:
    """Updates `rows` in place. With a limit, builds from the newest back until so many candidates stand."""
    key = digest(_RULES, settings.environment, settings.tests, settings.paths)[:16]
    due = [row for row in reversed(rows) if _is_due(row, key)]
    standing = sum(row.status in (Status.PENDING, Status.APPROVED) for row in rows)
    if not due or (limit and standing >= limit):
        return
    host, vault = home.host, home.vault(clone.key, clone.tip)
    if not host.sandbox.isolates:
        watcher.say(f"Tests will run with a scrubbed environment, but no sandbox: {host.sandbox.lack}")
    watcher.begin("Proving", min(len(due), limit - standing) if limit else len(due))

    def step(row: Pull) -> Built | Drop:
        base, merged = reader.text("rev-parse", f"{row.facts.base}^{{tree}}", f"{row.merge}^{{tree}}").split()
        vault.take(reader, (base, merged))
        with kept_site(host, vault) as site:
            return build(Order(base, merged, row.merged_at, clone.tag_before(row.facts.base)), settings, site)

    with side_by_side(step, due, jobs, lambda: limit - standing if limit else jobs) as results:
        for row, result in results:
            _store(home, row, result, key)
            standing += isinstance(result, Built)
            watcher.outcome(row.id, "proven" if isinstance(result, Built) else row.reason or "error", row.facts.title)
            watcher.advance(isinstance(result, Built) or not limit)


def _is_due(row: Pull, key: str) -> bool:
    return row.revision is None and (row.status in (Status.SELECTED, Status.ERROR) or row.build_key not in ("", key))


def _store(home: Home, row: Pull, result: Built | Drop | StepError, key: str) -> None:
    row.build_key = key
    with home.db.writing() as session:
        match result:
            case StepError():
                row.status, row.reason, row.detail = Status.ERROR, None, str(result)
            case Drop():
                row.status, row.reason, row.detail = Status.DROPPED, result.reason, result.detail
            case Built():
                row.status, row.reason, row.detail, row.revision = Status.PENDING, None, "", 1
                row.source_files, row.test_files = result.source_files, result.test_files
                session.add(_first_revision(row, result))
        session.merge(row)


def _first_revision(row: Pull, built: Built) -> Revision:
    prompt = draft(Brief(row.number, row.facts.title, row.facts.body, built.task.solution, built.interface))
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
