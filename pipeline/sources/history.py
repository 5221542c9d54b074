"""Pull requests from git alone: squash and merge commits, on the first-parent line or off it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from sys import intern

from ..filters.authorship import credits_of, is_agent, is_bot
from ..git import Repo, fields
from ..records import PullRequest
from . import marks

_FORMAT = "--format=%H%n%P%n%ct%n%at%n%an%n%ae%n%ce%n%B"
LINE = r"(main|master|trunk|stable|develop|dev|next|upstream|(release|maint\w*|stable)[-/]v?[\d.x]+|v?\d+(\.\d+)*\.x)"
"""The name of a long-lived branch."""
_LONG_LIVED = re.compile(rf"^(merge|sync)\b.*[\s/'`]{LINE}([\s'`]|$)", re.IGNORECASE)
_FORGE = "noreply@github.com"
_LAST_SECOND = 2**37


@dataclass(frozen=True)
class Window:
    since: datetime
    until: datetime | None = None

    def holds(self, moment: float) -> bool:
        return self.since.timestamp() <= moment and (self.until is None or moment < self.until.timestamp())


@dataclass(slots=True)
class Commit:
    id: str
    parents: list[str]
    time: int
    authored: int
    author: str
    email: str
    committer: str
    subject: str
    body: str
    mark: marks.Mark | None

    @property
    def number(self) -> int | None:
        return self.mark.number if self.mark else None

    @property
    def is_landing(self) -> bool:
        """Whether a forge made it, to merge the pull request that it names."""
        return bool(self.mark and (self.mark.certain or len(self.parents) > 1 or self.committer == _FORGE))


def _commits(repo: Repo, *args: str) -> Iterator[Commit]:
    with repo.stream("log", "-z", "--encoding=UTF-8", _FORMAT, *args) as file:
        for record in fields(file):
            commit, parents, time, authored, *names, message = record.decode(errors="replace").split("\n", 7)
            author, email, committer = map(intern, names)
            subject, _, body = message.strip().partition("\n")
            subject, body = subject.strip(), body.strip()
            times = min(int(time or 0), _LAST_SECOND), int(authored or 0)
            yield Commit(
                commit, parents.split(), *times, author, email, committer, subject, body, marks.mark(subject, body)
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


def _held(merge: Commit, branch: list[Commit]) -> list[Commit]:
    """The pull requests on a branch. A lone commit that ends in "(#12)" may just cite an issue."""
    marked = [commit for commit in branch if commit.number not in (None, merge.number)]
    only_marked = len({it.number for it in marked}) > 1 and all(it.number or len(it.parents) > 1 for it in branch)
    source = merge.mark.branch if merge.mark else ""
    long_lived = re.fullmatch(LINE, source) if source else _LONG_LIVED.search(merge.subject)
    return marked if only_marked or long_lived else [commit for commit in marked if commit.is_landing]


def _author(work: Sequence[Commit]) -> tuple[str, str]:
    """Whoever wrote most of a branch, unless a bot began it. A bot that only tidied up is nobody."""
    names = [(it.author, it.email) for it in work]
    people = [it for it in names if not (is_bot(it[0]) or is_agent(f"{it[0]} <{it[1]}>"))] if names[1:] else []
    return Counter(people).most_common(1)[0][0] if names[0] in people else names[0]


class History:
    """The commits of a line, from a window's start on."""

    def __init__(self, repo: Repo, tip: str, window: Window) -> None:
        self._repo, self._tip, self._window = repo, tip, window
        last = _last_before(repo, tip, window)
        self._commits = {commit.id: commit for commit in _commits(repo, tip, *([f"^{last}"] if last else []))}
        self._branches = _branches(self._commits, tip)
        self._older: dict[str, Commit] = {}

    def commit(self, name: str) -> Commit:
        if name not in self._commits and name not in self._older:
            self._older |= {it.id: it for it in _commits(self._repo, "--first-parent", "--max-count=20", name)}
        return self._commits.get(name) or self._older[name]

    def before(self, commit: Commit) -> Iterator[Commit]:
        while commit.parents:
            yield (commit := self.commit(commit.parents[0]))

    def not_reached(self, names: Sequence[str]) -> set[str]:
        if not (doubtful := [name for name in names if name not in self._commits]):
            return set()
        held = {name for name in self._repo.resolve(doubtful) if name}
        request = "\n".join([*held, f"^{self._tip}", ""]).encode()
        return set(doubtful) - held | set(self._repo.text("rev-list", "--stdin", stdin=request).split())

    def pull_request(self, commit: Commit, rebased: Sequence[Commit] = (), inside: int | None = None) -> PullRequest:
        """That which `commit` landed. `rebased` are all its commits, oldest first, if it was merged by rebase."""
        branch = self._branches.get(commit.id, [])
        work = rebased or [it for it in branch if len(it.parents) == 1]
        # The author of a merge commit is whoever pressed the button.
        author, email = _author(work or [commit])
        title, body = (commit.mark.title, commit.mark.body) if commit.mark else (commit.subject, commit.body)
        title = title or (work[0] if work else commit).subject
        if rebased or (work and not body):
            messages = (it.body if it.subject == title else f"{it.subject}\n\n{it.body}" for it in work[:20])
            body = "\n\n".join(message.strip() for message in messages).strip()
        first = rebased[0] if rebased else commit
        return PullRequest(
            number=commit.number,
            base=first.parents[0] if first.parents else "",
            merge=commit.id,
            merged_at=datetime.fromtimestamp(commit.time, UTC),
            title=title,
            body=body,
            author=author,
            email=email,
            branch=commit.mark.branch if commit.mark else "",
            holds=tuple(it.number for it in _held(commit, branch) if it.number) if branch else (),
            inside=inside,
            credits=credits_of([(it.author, it.email, f"{it.subject}\n{it.body}") for it in (commit, *work)]),
        )

    def marked(self) -> list[PullRequest]:
        """Oldest first."""
        commits, branches = self._commits, self._branches
        # A commit that repeats the number of the merge that holds it is that same pull request.
        echoes = {it.id for name, branch in branches.items() for it in branch if it.number == commits[name].number}
        inside = {
            it.id: commits[name].number
            for name, branch in branches.items()
            if commits[name].number and not _held(commits[name], branch)
            for it in branch
        }
        found = [
            self.pull_request(commit, inside=inside.get(commit.id))
            for commit in reversed(commits.values())
            if commit.mark and commit.id not in echoes and self._window.holds(commit.time)
        ]
        return sorted(found, key=lambda pull: pull.merged_at)

    def first_parents(self) -> list[PullRequest]:
        """Each commit of the line as a change, oldest first. A merge stands for all that it brought in."""
        found, commit = [], self._commits.get(self._tip)
        while commit:
            if self._window.holds(commit.time):
                found.append(self.pull_request(commit).but(holds=()))
            commit = self._commits.get(commit.parents[0]) if commit.parents else None
        found.reverse()
        return sorted(found, key=lambda pull: pull.merged_at)


def merge_dates(repo: Repo, tip: str, most: int) -> list[datetime]:
    """When the newest pull requests were merged, newest first."""
    marked = _commits(repo, "-E", f"--grep={marks.GREP}", f"--max-count={most}", tip)
    return [datetime.fromtimestamp(commit.time, UTC) for commit in marked if commit.number is not None]
