"""Finds later commits that revert a pull request, or name it as the cause of a bug."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..git import Repo, fields
from ..records import Flag, PullRequest

_HINT = "revert|regress|introduc|caus|brok|break|back.? ?out|roll.? ?back|^fixes: "
_REFERENCE = r"(?:(?<![\w/])#|\bPR[ -]?#?|/pull/|(?<!\w)!)(\d+)\b|\b([0-9a-f]{7,64})\b"
_FEW = r"(?:[^.!?#\n]|\.(?=\S)|\n(?!\s*[\n*-])){0,40}?"
_FAULT = r"(?:regress\w*|bugs?|crash\w*|breakage|failure|error|leak|problem|issue|race|deadlock)"
_BLAMES = re.compile(
    rf"(?i)(?:\brevert(?:s|ed|ing)?:?(?: (?:commit|PR|pull request|changes? (?:from|in|of)))?"
    r"|\b(?:back(?:s|ed)? ?out|roll(?:s|ed)? ?back)(?: of)?"
    rf"|\b{_FAULT}\b{_FEW}\b(?:introduced|caused)\b{_FEW}\b(?:by|in|with)"
    r"|\bregress(?:ion|ed)s? (?:from|by|in|since|after)"
    rf"|\bbroken?\b{_FEW}\b(?:by|since)|\bbroken? in)"
    r"\s+(?:commit |PR |pull request |https?://\S+?(?=/pull/)|https?://\S+?/commit/)?"
    rf"(?:{_REFERENCE})"
)
_BREAKS = re.compile(rf"(?i)(?:{_REFERENCE}) (?:broke|(?:introduced|caused) (?:an? |this |the )?{_FAULT})")
_QUOTED_REVERT = re.compile(r'(?m)\ARevert "(?!Revert ").*\(#(\d+)\)"|^Reverts [\w.-]+/[\w.-]+#(\d+)')
_KERNEL_STYLE = re.compile(r'(?m)^Fixes: ([0-9a-f]{8,64}) \("')


@dataclass(frozen=True)
class Blame:
    commit: str
    time: int
    number: int | None
    """The pull request that is blamed, or else `target`, the start of a commit's hash."""
    target: str
    quote: str


def _blames(commit: str, time: int, message: str) -> Iterator[Blame]:
    def blame(found: re.Match[str], number: str | None, target: str | None) -> Blame:
        start = message.rfind("\n", 0, found.start()) + 1
        line = message[start : found.end()] + message[found.end() :].partition("\n")[0]
        return Blame(commit, time, int(number) if number else None, target or "", " ".join(line.split())[:200])

    for pattern in (_BLAMES, _BREAKS):
        yield from (blame(found, found[1], found[2]) for found in pattern.finditer(message))
    yield from (blame(found, found[1] or found[2], None) for found in _QUOTED_REVERT.finditer(message))
    yield from (blame(found, None, found[1]) for found in _KERNEL_STYLE.finditer(message))


def regressions(repo: Repo, tip: str, pulls: Sequence[PullRequest]) -> dict[str, Flag]:
    """By merge commit, from one pass over the messages since the oldest of them."""
    since = f"--since=@{int(min(pull.merged_at for pull in pulls).timestamp())}"
    blames: list[Blame] = []
    with repo.stream(
        "log", "-z", "--encoding=UTF-8", "--format=%H%n%ct%n%B", "-i", "-E", f"--grep={_HINT}", since, tip
    ) as file:
        for record in fields(file):
            commit, time, message = record.decode(errors="replace").split("\n", 2)
            blames += _blames(commit, int(time), message[:20_000])
    held = set(repo.resolve([name for pull in pulls for name in (pull.base, pull.merge)]))
    flags = {}
    for pull in pulls:
        later = [it for it in reversed(blames) if it.time >= pull.merged_at.timestamp() and it.commit != pull.merge]
        own = [pull.merge]
        if any(it.target for it in later) and {pull.base, pull.merge} <= held:
            own = repo.text("rev-list", pull.merge, f"^{pull.base}").split()
        for it in later:
            if it.number == pull.number if it.number else any(commit.startswith(it.target) for commit in own):
                evidence = f"The later commit {it.commit[:10]} says: “{it.quote}”"
                flags[pull.merge] = Flag(kind="regressed", evidence=evidence)
                break
    return flags
