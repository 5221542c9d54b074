"""Joins what GitHub says of pull requests to the commits that git holds."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice

from ..records import PullRequest
from .history import Commit, History
from .merged import Merged, signature


def joined(
    history: History, found: Sequence[PullRequest], told: Sequence[Merged], complete_from: float
) -> list[PullRequest]:
    """`found` in git alone, with what GitHub adds, and with the rebase merges that only GitHub knows of.

    `told` has every pull request that was merged from the time `complete_from` on.
    """
    pulls = {pull.merge: pull for pull in found}
    strays = history.not_reached([it.merge for it in told if it.merge])
    ends = {it.merge for it in told} | {pull.merge for pull in found if history.commit(pull.merge).is_landing}
    # Pull requests of a stack can share a merge commit. It goes to the one that it names, else to the longest.
    owners = {
        it.merge or f"unknown-{it.number}": it
        for it in sorted(told, key=lambda it: (_is_named(it, pulls), len(it.commits)))
    }
    for merge, it in owners.items():
        if not it.merge or merge in strays:
            pulls[merge] = _told(_lost(it, merge), it)
            continue
        last = history.commit(merge)
        rebased = _rebased(history, last, it, ends, complete_from) if len(last.parents) == 1 else []
        pull = history.pull_request(last, rebased[::-1]) if rebased[1:] else history.pull_request(last)
        pulls[merge] = _told(pull, it)
        for commit in rebased[1:]:
            if commit.id in pulls:
                pulls[commit.id] = pulls[commit.id].but(inside=it.number)
    return sorted(pulls.values(), key=lambda pull: pull.merged_at)


def _is_named(it: Merged, pulls: dict[str, PullRequest]) -> bool:
    return it.merge in pulls and pulls[it.merge].number == it.number


def _rebased(history: History, last: Commit, it: Merged, ends: set[str], complete_from: float) -> list[Commit]:
    """Its commits as they landed, newest first. Those of the pull request that it was stacked on are not its own."""
    left, commits = Counter(it.commits), []
    # A rebase by GitHub stamps all its commits at once, so a much older one came with another pull request.
    by_github = abs(last.time - it.merged_at.timestamp()) <= 5
    earliest = min(complete_from, last.time - 3600) if by_github else 0
    for commit in islice(chain([last], history.before(last)), len(it.commits)):
        key = signature(commit.email, commit.authored, commit.subject)
        is_anothers = commit is not last and (commit.id in ends or commit.time < earliest)
        if is_anothers or not left[key] or len(commit.parents) != 1:
            break
        left[key] -= 1
        commits.append(commit)
    return commits


def _lost(it: Merged, merge: str) -> PullRequest:
    return PullRequest(
        number=it.number,
        base="",
        merge=merge,
        merged_at=it.merged_at,
        title=it.title,
        author=it.login or "ghost",
        lost=f"It was merged into `{it.into}`, and its merge commit is not in the history of the line being mined. "
        "Fetch, or name that line with --branch."
        if it.merge
        else "GitHub no longer has its merge commit.",
    )


def _told(pull: PullRequest, it: Merged) -> PullRequest:
    return pull.but(
        number=it.number,
        merged_at=it.merged_at,
        title=it.title,
        body=it.body.strip() or pull.body,
        branch=it.branch,
        inside=None,
        credits=tuple(dict.fromkeys((*pull.credits, *it.credits))),
        issues=it.issues,
        labels=it.labels,
        reviews=it.reviews,
        login=it.login,
        by_app=it.by_app,
    )
