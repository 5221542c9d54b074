"""Pull requests from git alone: squash and merge commits, on the first-parent line or off it."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from ..git import Repo, fields
from ..records import PullRequest

_MERGED = re.compile(r"Merge pull request #(\d{1,9})(?: from (\S+))?")
_SQUASHED = re.compile(r"\s*\(#(\d{1,9})\)\s*$")
_FORMAT = "--format=%H%n%P%n%ct%n%an%n%ae%n%ce%n%B"
LINE = r"(main|master|trunk|stable|develop|dev|next|upstream|(release|maint\w*|stable)[-/]v?[\d.x]+|v?\d+(\.\d+)*\.x)"
"""The name of a long-lived branch."""
_LONG_LIVED = re.compile(rf"^(merge|sync)\b.*[\s/'`]{LINE}([\s'`]|$)", re.IGNORECASE)
_FORGE = "noreply@github.com"


@dataclass(frozen=True)
class Window:
    since: datetime
    until: datetime | None = None

    def holds(self, moment: float) -> bool:
        return self.since.timestamp() <= moment and (self.until is None or moment < self.until.timestamp())


@dataclass(frozen=True, slots=True)
class Commit:
    id: str
    parents: list[str]
    time: int
    author: str
    email: str
    committer: str
    subject: str
    body: str

    @property
    def number(self) -> int | None:
        found = _MERGED.match(self.subject) or _SQUASHED.search(self.subject)
        return int(found[1]) if found else None


def _commits(repo: Repo, *args: str) -> Iterator[Commit]:
    with repo.stream("log", "-z", "--encoding=UTF-8", _FORMAT, *args) as file:
        for record in fields(file):
            commit, parents, time, author, email, committer, message = record.decode(errors="replace").split("\n", 6)
            subject, _, body = message.strip().partition("\n")
            yield Commit(
                commit, parents.split(), int(time or 0), author, email, committer, subject.strip(), body.strip()
            )


def _last_before(repo: Repo, tip: str, window: Window) -> str | None:
    """The first-parent commit from which on all are older than the window. One wrong clock can't end the walk."""
    last = None
    for line in repo.text("rev-list", "--first-parent", "--timestamp", tip).splitlines():
        time, commit = line.split()
        last = None if int(time) >= window.since.timestamp() else last or commit
    return last


def _branches(commits: dict[str, Commit], tip: str) -> dict[str, list[Commit]]:
    """For each merge, the commits that it brought in, oldest first. One pass: parents are finished before children."""
    order: list[Commit] = []
    branches: dict[str, list[Commit]] = {}
    seen = set()
    stack = [(tip, 0, 0)]
    while stack:
        name, step, start = stack.pop()
        if step == 0 and (name in seen or name not in commits):
            continue
        seen.add(name)
        commit = commits[name]
        if step == 1:
            start = len(order)
        if step < len(commit.parents):
            stack += [(name, step + 1, start), (commit.parents[step], 0, 0)]
            continue
        if len(commit.parents) > 1:
            branches[name] = order[start:]
        order.append(commit)
    return branches


def _is_merged_by_forge(commit: Commit) -> bool:
    return len(commit.parents) > 1 or commit.committer == _FORGE


def _held(merge: Commit, branch: list[Commit]) -> list[Commit]:
    """The pull requests on a branch. A lone commit that ends in "(#12)" may just cite an issue."""
    marked = [commit for commit in branch if commit.number not in (None, merge.number)]
    only_marked = len({it.number for it in marked}) > 1 and all(it.number or len(it.parents) > 1 for it in branch)
    if marked and (only_marked or _LONG_LIVED.search(merge.subject)):
        return marked
    return [commit for commit in marked if _is_merged_by_forge(commit)]


def _pull_request(commit: Commit, branch: list[Commit], inside: int | None) -> PullRequest:
    work = [it for it in branch if len(it.parents) == 1]
    # The author of a merge commit is whoever pressed the button.
    author, email = Counter((it.author, it.email) for it in work or [commit]).most_common(1)[0][0]
    if merged := _MERGED.match(commit.subject):
        title, _, body = commit.body.partition("\n")
        title = title or (work[0].subject if work else commit.subject)
    else:
        title, body = _SQUASHED.sub("", commit.subject), commit.body
    if not body.strip():
        body = "\n\n".join(f"{it.subject}\n\n{it.body}".removeprefix(title).strip() for it in work[:20])
    return PullRequest(
        number=commit.number,
        base=commit.parents[0] if commit.parents else "",
        merge=commit.id,
        merged_at=datetime.fromtimestamp(commit.time, UTC),
        title=title.strip(),
        body=body.strip(),
        author=author,
        email=email,
        branch=(merged[2] or "").partition("/")[2] if merged else "",
        holds=tuple(it.number for it in _held(commit, branch) if it.number),
        inside=inside,
    )


def pull_requests(repo: Repo, tip: str, window: Window) -> list[PullRequest]:
    """Oldest first."""
    last = _last_before(repo, tip, window)
    commits = {commit.id: commit for commit in _commits(repo, tip, *([f"^{last}"] if last else []))}
    branches = _branches(commits, tip)
    # A commit that repeats the number of the merge that holds it is that same pull request.
    echoes = {it.id for name, branch in branches.items() for it in branch if it.number == commits[name].number}
    inside = {
        it.id: commits[name].number
        for name, branch in branches.items()
        if commits[name].number and not _held(commits[name], branch)
        for it in branch
    }
    found = [
        _pull_request(commit, branches.get(commit.id, []), inside.get(commit.id))
        for commit in reversed(commits.values())
        if commit.number is not None and commit.id not in echoes and window.holds(commit.time)
    ]
    return sorted(found, key=lambda pull: pull.merged_at)


def merge_dates(repo: Repo, tip: str, most: int) -> list[datetime]:
    """When the newest pull requests were merged, newest first."""
    marked = _commits(repo, "-E", r"--grep=\(#[0-9]+\)|^Merge pull request #", f"--max-count={most}", tip)
    return [datetime.fromtimestamp(commit.time, UTC) for commit in marked if commit.number is not None]
