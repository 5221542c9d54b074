"""Decides which pull requests are worth building, cheapest evidence first. It runs none of their code."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch

from unidiff.patch import PatchSet

from .git import SUBMODULE, FileChange, Repo
from .layout import Layout
from .records import Drop, PullRequest, Traits
from .settings import FilterSettings
from .sources.history import LINE
from .traits import Modules, complexity_of, heaviest, kind_of, language_of

_BOT = re.compile(
    r"\[bot\]|(^|[-_ .])bot($|@)|^(dependabot|renovate|github[- ]actions|pre-commit-ci|pyup|snyk)\b", re.IGNORECASE
)
_SYNC = re.compile(
    rf"^(merge|sync)\W+((remote-tracking )?branch\W+|with\W+|from\W+)?(\w+/)?{LINE}"
    r"(\W*$|\W+(in|into|to|back|branch)\b)"
    r"|^(chore\S*\s+)?(prepare( for)? )?(release|start|bump)( version)?( to)?:? v?\d+\.\d+\S*$",
    re.IGNORECASE,
)
_REVERT = re.compile(r'^revert(\s+["“#]|\s*[:(]|\s+(pr|commit)\b)', re.IGNORECASE)


@dataclass
class Screened:
    """A pull request and what the filters have learnt of it."""

    pull: PullRequest
    changes: list[FileChange] = field(default_factory=list)
    source_files: list[str] = field(default_factory=list)
    test_files: list[str] = field(default_factory=list)
    lines: int = 0
    fingerprint: str | None = None
    """Equal for two pull requests that add and remove the same lines of source."""
    drop: Drop | None = None
    inline_tests: bool = False
    traits: Traits = field(default_factory=Traits)


def bot(it: Screened, settings: FilterSettings) -> str | None:
    names = (it.pull.author.lower(), it.pull.email.lower())
    if any(_BOT.search(name) or any(fnmatch(name, pattern.lower()) for pattern in settings.bots) for name in names):
        return f"Its author is {it.pull.author} <{it.pull.email}>."
    return None


def sync(it: Screened, settings: FilterSettings) -> str | None:
    if it.pull.holds:
        return f"It brings in other pull requests, which are mined on their own: {_numbers(it.pull.holds)}."
    return "Its title says that it is a sync or a release." if _SYNC.search(it.pull.title) else None


def revert(it: Screened, settings: FilterSettings) -> str | None:
    if _REVERT.search(it.pull.title) or (
        it.pull.title.lower().startswith("revert") and "This reverts commit" in it.pull.body
    ):
        return "Its title says that it reverts a change."
    return None


def part_of_another(it: Screened, settings: FilterSettings) -> str | None:
    return f"It is one commit of #{it.pull.inside}, and only cites a number." if it.pull.inside else None


def no_source(it: Screened, settings: FilterSettings) -> str | None:
    return None if it.source_files else "It changes only tests, documents or settings."


def no_tests(it: Screened, settings: FilterSettings) -> str | None:
    if it.inline_tests or any(not change.deleted and change.path in it.test_files for change in it.changes):
        return None
    return "It only deletes test files." if it.test_files else "It changes no test file."


def too_many_files(it: Screened, settings: FilterSettings) -> str | None:
    count, most = len(it.source_files), settings.max_source_files
    return f"It changes {count} source files; `filter.max_source_files` is {most}." if count > most else None


def too_many_lines(it: Screened, settings: FilterSettings) -> str | None:
    most = settings.max_source_lines
    return f"It changes {it.lines} lines of source; `filter.max_source_lines` is {most}." if it.lines > most else None


Check = tuple[str, Callable[[Screened, FilterSettings], str | None]]

BY_TEXT_AND_PATHS: tuple[Check, ...] = (
    ("bot", bot),
    ("sync", sync),
    ("revert", revert),
    ("duplicate", part_of_another),
    ("no-source", no_source),
    ("no-tests", no_tests),
    ("too-large", too_many_files),
)
BY_DIFF: tuple[Check, ...] = (("too-large", too_many_lines),)


def screen(pulls: Sequence[PullRequest], repo: Repo, layout: Layout, settings: FilterSettings) -> Iterator[Screened]:
    changes = repo.changes_of((pull.base, pull.merge) for pull in pulls if pull.base)
    for pull in pulls:
        if not pull.base:
            detail = "It is the first commit here. If the clone is shallow, run `git fetch --unshallow`."
            yield Screened(pull, drop=Drop(reason="unreachable", detail=detail))
            continue
        it = Screened(pull, next(changes))
        files = [change.path for change in it.changes if SUBMODULE not in (change.old.mode, change.new.mode)]
        it.source_files, it.test_files = layout.having("source", files), layout.having("test", files)
        if rust := [path for path in it.source_files if path.endswith(".rs")]:
            added = repo.run("diff-tree", "-p", "-U0", pull.base, pull.merge, "--", *rust)
            it.inline_tests = bool(re.search(rb"(?m)^\+.*(#\[(cfg\()?(\w+::)?test|assert\w*!)", added))
        it.drop = _first_drop(BY_TEXT_AND_PATHS, it, settings)
        if not it.drop:
            _measure(it, repo)
            it.drop = _first_drop(BY_DIFF, it, settings)
        if not it.drop or it.drop.reason not in ("bot", "sync", "revert", "duplicate"):
            it.traits = Traits(
                language=heaviest((language_of(path), 1) for path in it.source_files),
                area=heaviest((Modules(()).area(path), 1) for path in it.source_files or files),
                kind=kind_of(pull, dict.fromkeys(it.source_files, 1), False),
                complexity=complexity_of(it.lines, len(it.source_files)),
            )
        yield it


def _first_drop(checks: Sequence[Check], it: Screened, settings: FilterSettings) -> Drop | None:
    return next((Drop(reason=reason, detail=found) for reason, check in checks if (found := check(it, settings))), None)


def _measure(it: Screened, repo: Repo) -> None:
    diff = repo.run("diff-tree", "-p", "-U0", "-M", it.pull.base, it.pull.merge, "--", *it.source_files)
    # unidiff misreads headers that hold unusual file names, so it gets the hunks under a plain one.
    hunks = (part.partition("\n@@ ")[2] for part in diff.decode(errors="replace").split("\ndiff --git "))
    lines = [
        line.line_type + "".join(line.value.split())
        for file in PatchSet("\n".join(f"--- a\n+++ b\n@@ {text}" for text in hunks if text))
        for hunk in file
        for line in hunk
        if line.is_added or line.is_removed
    ]
    it.lines = len(lines)
    content = lines or [change.new.blob for change in it.changes]
    it.fingerprint = hashlib.sha256(ascii((it.source_files, content)).encode()).hexdigest()[:32]


def _numbers(numbers: Sequence[int]) -> str:
    return ", ".join(f"#{number}" for number in numbers[:5]) + (f" and {len(numbers) - 5} more" if numbers[5:] else "")
