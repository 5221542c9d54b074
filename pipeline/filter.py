"""Decides which pull requests are worth building, cheapest evidence first. It runs none of their code."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from .errors import StepError
from .filters import assertions, authorship
from .filters.reading import Reading, Screened
from .git import SUBMODULE, GitError
from .pool import default_jobs, side_by_side
from .records import Drop, Flag, PullRequest
from .settings import FilterSettings, Settings
from .sources.history import LINE
from .sources.supply import Supply

_SYNC = re.compile(
    rf"^(merge|sync)\W+((remote-tracking )?branch\W+|with\W+|from\W+)?(\w+/)?{LINE}"
    r"(\W*$|\W+(in|into|to|back|branch)\b)"
    r"|^(chore\S*\s+)?((prepare( for)? )?(release|start|bump)( version)?( to)?:? )?v?\d+\.\d+\S*$"
    r"|^(chore\S*\s+)?(release|version packages)$",
    re.IGNORECASE,
)
_REVERT = re.compile(r'^revert(\s+["“#]|\s*[:(]|\s+(pr|commit)\b)', re.IGNORECASE)
_NO_LIBRARY = re.compile(r"(?i)(^|[-_/.])(test\w*|fixtures?|docs?|ci|examples?|bench\w*|themes?)($|[-_/.])")
_BATCH = 1000


def bot(it: Screened, settings: FilterSettings) -> str | None:
    return authorship.bot(it.pull, settings)


def sync(it: Screened, settings: FilterSettings) -> str | None:
    if it.pull.holds:
        held = _some(f"#{number}" for number in it.pull.holds)
        return f"It brings in other pull requests, which are mined on their own: {held}."
    return "Its title says that it is a sync or a release." if _SYNC.search(it.pull.title) else None


def revert(it: Screened, settings: FilterSettings) -> str | None:
    if _REVERT.search(it.pull.title) or (
        it.pull.title.lower().startswith("revert") and "This reverts commit" in it.pull.body
    ):
        return "Its title says that it reverts a change."
    return None


def part_of_another(it: Screened, settings: FilterSettings) -> str | None:
    return f"It is one commit of #{it.pull.inside}, and only cites a number." if it.pull.inside else None


def by_an_agent(it: Screened, settings: FilterSettings) -> str | None:
    mark = next(authorship.agent_marks(it.pull, settings), None)
    if not mark and settings.drop_ai_assisted and (helped := next(authorship.assistance(it.pull, settings), None)):
        return f"`filter.drop_ai_assisted` is set. {helped}"
    return mark


def only_generated(it: Screened, settings: FilterSettings) -> str | None:
    if it.generated and not it.source:
        return f"All its source is generated: {_some(f'{path} ({why})' for path, why in it.generated.items())}."
    return None


def no_source(it: Screened, settings: FilterSettings) -> str | None:
    if it.source or it.generated:
        return None
    files = _some(change.path for change in it.changes)
    return f"It changes only tests, documents or settings: {files}." if files else "It changes no file."


def no_tests(it: Screened, settings: FilterSettings) -> str | None:
    if all(change.deleted for change in it.tests.values()):
        if it.tests:
            return "It only deletes test files."
        moved = _some(change.path for change in it.changes if change.new.mode == SUBMODULE)
        return f"It changes no test in this repository, but moves {moved}." if moved else "It changes no test."
    if not it.source_hunks:
        return None  # too large to be read
    if not it.test_hunks:
        return "It only moves test files."
    return assertions.lack(it.test_hunks, settings.require_assertion)


def too_many_files(it: Screened, settings: FilterSettings) -> str | None:
    count, most = len(it.source), settings.max_source_files
    return f"It changes {count} source files; `filter.max_source_files` is {most}." if count > most else None


def too_many_lines(it: Screened, settings: FilterSettings) -> str | None:
    most = settings.max_source_lines
    return f"It changes {it.lines} lines of source; `filter.max_source_lines` is {most}." if it.lines > most else None


def too_many_modules(it: Screened, settings: FilterSettings) -> str | None:
    if (count := len(it.modules)) > (most := settings.max_modules):
        return f"It changes {count} modules ({_some(sorted(it.modules))}); `filter.max_modules` is {most}."
    return None


def moves_a_library(it: Screened, settings: FilterSettings) -> str | None:
    moved = [one.path for one in it.changes if one.new.mode == SUBMODULE and not _NO_LIBRARY.search(one.path)]
    return f"Part of its change is in another repository: it moves the submodule {_some(moved)}." if moved else None


Check = tuple[str, Callable[[Screened, FilterSettings], str | None]]

BY_TEXT: tuple[Check, ...] = (
    ("bot", bot),
    ("sync", sync),
    ("revert", revert),
    ("duplicate", part_of_another),
    ("ai-authored", by_an_agent),
)
"""What passes these is the repository's human work."""
BY_DIFF: tuple[Check, ...] = (
    ("generated", only_generated),
    ("no-source", no_source),
    ("no-tests", no_tests),
    ("too-large", too_many_files),
    ("too-large", too_many_lines),
    ("not-self-contained", too_many_modules),
    ("not-self-contained", moves_a_library),
)


@contextmanager
def screening(
    pulls: Sequence[PullRequest], supply: Supply, tip: str, settings: Settings
) -> Iterator[Iterator[list[Screened]]]:
    """Batches in order. While one waits for git, another is judged."""
    reading, starts = Reading(supply, tip, settings), range(0, len(pulls), _BATCH)

    def step(start: int) -> list[Screened]:
        return _screen(pulls[start : start + _BATCH], reading, settings.filter)

    def in_order(results: Iterator[tuple[int, list[Screened] | StepError]]) -> Iterator[list[Screened]]:
        early: dict[int, list[Screened] | StepError] = {}
        for start in starts:
            while start not in early:
                early.update([next(results)])
            if isinstance(batch := early.pop(start), StepError):
                raise batch
            yield batch

    with side_by_side(step, starts, min(default_jobs() + 1, 4)) as results:
        yield in_order(results)


def _screen(pulls: Sequence[PullRequest], reading: Reading, settings: FilterSettings) -> list[Screened]:
    """A batch that git can't read is halved, until the pull request at fault stands alone."""
    try:
        read = iter(_judge(reading.paths([pull for pull in pulls if pull.base]), reading, settings))
    except (GitError, ValueError) as error:
        if half := len(pulls) // 2:
            return _screen(pulls[:half], reading, settings) + _screen(pulls[half:], reading, settings)
        return [_unreachable(pulls[0], f"git can't read its change. Fetch again, or run `git fsck`. {error}")]
    first = "It is the first commit here. If the clone is shallow, run `git fetch --unshallow`."
    return [next(read) if pull.base else _unreachable(pull, pull.lost or first) for pull in pulls]


def _unreachable(pull: PullRequest, detail: str) -> Screened:
    return Screened(pull, drop=Drop(reason="unreachable", detail=detail))


def _judge(batch: list[Screened], reading: Reading, settings: FilterSettings) -> list[Screened]:
    for it in batch:
        it.drop = _first_drop(BY_TEXT, it, settings)
    human = [it for it in batch if not it.drop]
    reading.lines(human)
    for it in human:
        it.drop = _first_drop(BY_DIFF, it, settings)
        signs = list(authorship.assistance(it.pull, settings))
        if "ai-authored" in settings.off:
            signs += authorship.agent_marks(it.pull, settings)
        it.flags = (Flag(kind="ai-assisted", evidence=signs[0]),) if signs else ()
        it.fingerprint = None if it.drop else _fingerprint(it)
        it.source_hunks, it.test_hunks = {}, {}
    return batch


def _first_drop(checks: Sequence[Check], it: Screened, settings: FilterSettings) -> Drop | None:
    for reason, check in checks:
        if reason not in settings.off and (found := check(it, settings)):
            return Drop(reason=reason, detail=found)
    return None


def _fingerprint(it: Screened) -> str:
    hunks = (hunk for its in it.source_hunks.values() for hunk in its)
    lines = "".join("".join("-".join(["", *hunk.removed]) + "+".join(["", *hunk.added]) for hunk in hunks).split())
    content = lines or [change.new.blob for change in it.changes]
    return hashlib.sha256(ascii((list(it.source), content)).encode()).hexdigest()[:32]


def _some(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")
