"""Merged pull requests from GitHub's GraphQL API, a page at a time."""

import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import github
import requests

from ..errors import Problem
from ..filters.authorship import credits_in, credits_of
from ..records import Issue
from .access import Access
from .merged import Merged, Span, signature

_FIELDS = """
fragment merged on PullRequest {
  number title body mergedAt updatedAt headRefName baseRefName
  author { __typename login }
  mergeCommit { oid }
  labels(first: 30) { nodes { name } }
  latestOpinionatedReviews(first: 10) { nodes { state author { login } } }
  closingIssuesReferences(first: 5) { nodes { number title body } }
  commits(last: 100) { nodes { commit { authoredDate message author { name email } } } }
}"""
_PAGE = """
query($owner: String!, $name: String!, $size: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequests(states: MERGED, orderBy: {field: UPDATED_AT, direction: DESC}, first: $size, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes { ...merged }
    }
  }
}"""
_ONE = """
query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { ...merged } }
}"""
_PAUSES = (0.5, 1, 2, 4)
_MOST_WAITS = 20
_LONGEST_WAIT = 3700
_BEGINNING = datetime.fromtimestamp(0, UTC)


class _StaleCursor(Problem):
    pass


class GitHub:
    def __init__(self, access: Access, repository: str, say: Callable[[str], None]) -> None:
        self._access, self._repository, self._say = access, repository, say
        self._size = 100
        self._requester = github.Github(
            auth=github.Auth.Token(access.token),
            base_url=access.api,
            timeout=60,
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,  # GraphQL is a POST, so PyGithub would sleep on every page
        ).requester

    def close(self) -> None:
        self._requester.close()

    def one(self, number: int) -> Merged | None:
        node = self._ask(_ONE, number=number)["pullRequest"] if 0 < number < 2**31 else None
        return _merged(node) if node and node["mergedAt"] else None

    def pages(self, since: datetime, known: Sequence[Span]) -> Iterator[tuple[list[Merged], list[Span]]]:
        """All that was updated from `since` on and lies in no known span, each page with the spans known by then."""
        older, span, eased = list(known), None, 0
        while not span or (span.oldest >= since and span.cursor):
            try:
                size = min(self._size, 20) if older and not span else self._size
                page = self._ask(_PAGE, size=size, after=span and span.cursor)["pullRequests"]
            except _StaleCursor:
                if not known:
                    raise
                yield from self.pages(since, ())
                return
            nodes = _nodes(page)
            times = [datetime.fromisoformat(node["updatedAt"]) for node in nodes] or [
                span.oldest if span else _BEGINNING
            ]
            cursor = page["pageInfo"]["endCursor"] if page["pageInfo"]["hasNextPage"] else None
            span = Span(newest=span.newest if span else times[0], oldest=times[-1], cursor=cursor)
            while older and (not span.cursor or span.oldest < older[0].newest):
                met = older.pop(0)
                if span.cursor and (met.oldest < span.oldest or not met.cursor):
                    span = span.but(oldest=met.oldest, cursor=met.cursor)
            yield [_merged(node) for node in nodes], [span, *older]
            if self._size < 50 and (eased := eased + 1) % 3 == 0:
                self._size *= 2

    def _ask(self, query: str, **variables: Any) -> Any:
        """The answer's `repository`, after whatever waits and smaller pages it takes."""
        variables["owner"], _, variables["name"] = self._repository.partition("/")
        pauses, waits = list(_PAUSES), 0
        while True:
            status, headers, answer = self._post(query + _FIELDS, variables)
            errors = answer.get("errors") or []
            said = dict.fromkeys(f"{it.get('type', '')} {it.get('message', '')}".strip() for it in (*errors, answer))
            words = " ".join(said).replace(self._access.token, "***").strip()[:500]
            found = answer["data"].get("repository") if isinstance(answer.get("data"), dict) else None
            # An error beside data is about a part, such as an issue that the token may not read.
            if found and all(len(it.get("path") or ()) > 1 and it.get("type") in _HARMLESS for it in errors):
                if found.get("pullRequests", True):
                    return found
            elif (seconds := _wait_asked(status, headers, words)) is not None and waits < _MOST_WAITS:
                self._say(f"GitHub's rate limit is reached. Waiting {seconds:.0f} s; Ctrl-C keeps what was fetched.")
                time.sleep(seconds)
                waits += 1
                continue
            self._refuse(status, words)
            if status and variables.get("size", 1) > 1:
                self._size = variables["size"] = variables["size"] // 2
            elif pauses:
                time.sleep(pauses.pop(0))
            else:
                raise Problem(
                    f"{self._access.api} gave no whole answer ({words or f'status {status}'}). "
                    f"What was fetched is kept: run again to go on. {_OFFLINE}"
                )

    def _post(self, query: str, variables: dict[str, Any]) -> tuple[int, dict[str, Any], dict[str, Any]]:
        """Status, headers and body. The status is 0 if the connection failed."""
        try:
            headers, answer = self._requester.graphql_query(query, variables)
            return 200, headers, answer
        except github.GithubException as error:
            answer = error.data if isinstance(error.data, dict) else {}
            # PyGithub makes up a status of its own for the errors in a 200.
            return 200 if "errors" in answer and error.status < 500 else error.status, error.headers or {}, answer
        except (requests.RequestException, ValueError, TypeError, RuntimeError) as error:
            return 0, {}, {"message": type(error).__name__}

    def _refuse(self, status: int, words: str) -> None:
        """Raises if asking again would not help."""
        host, source = self._access.api, self._access.source
        if status == 401:
            raise Problem(f"{host} refused the token from {source}: it is wrong or has expired. Renew it. {_OFFLINE}")
        if "NOT_FOUND" in words:
            raise Problem(
                f"{host} has no repository {self._repository} that the token from {source} can read. "
                f"Check the name and the token's access. {_OFFLINE}"
            )
        if "INVALID_CURSOR" in words:
            raise _StaleCursor(f"{host} refused its own cursor. Run again. {_OFFLINE}")
        if "doesn't exist on type" in words:
            raise Problem(f"{host} is too old a GitHub: {words}. {_OFFLINE}")
        if 300 <= status < 500 or any(kind in words for kind in ("FORBIDDEN", "INSUFFICIENT_SCOPES")):
            raise Problem(f"{host} answered {status}: {words}. Check the address and the token's access. {_OFFLINE}")


_HARMLESS = ("FORBIDDEN", "NOT_FOUND")
_OFFLINE = "With --offline, git alone serves."


def _wait_asked(status: int, headers: dict[str, Any], words: str) -> float | None:
    """GitHub answers 200 when its primary limit is hit, and 403 or 429 for a secondary one."""
    if status != 429 and "rate limit" not in words.lower().replace("_", " "):
        return None
    after, reset = str(headers.get("retry-after", "")), str(headers.get("x-ratelimit-reset", ""))
    if after.isdigit():
        return min(int(after), _LONGEST_WAIT)
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdigit():
        return min(max(int(reset) - time.time(), 0) + 1, _LONGEST_WAIT)
    return 60


def _nodes(connection: dict[str, Any] | None) -> list[Any]:
    return [node for node in (connection or {}).get("nodes") or () if node]


def _merged(node: dict[str, Any]) -> Merged:
    author = node["author"] or {}
    commits = [it["commit"] for it in _nodes(node["commits"])]
    people = [[(it["author"] or {}).get(key) or "" for key in ("name", "email")] for it in commits]
    written = [(name, email, it["message"]) for (name, email), it in zip(people, commits, strict=True)]
    return Merged(
        number=node["number"],
        merge=(node["mergeCommit"] or {}).get("oid", ""),
        merged_at=node["mergedAt"],
        title=node["title"],
        body=node["body"].replace("\r\n", "\n"),
        branch=node["headRefName"],
        into=node["baseRefName"],
        login=author.get("login", ""),
        by_app=author.get("__typename") == "Bot",
        labels=tuple(it["name"] for it in _nodes(node["labels"])),
        reviews=tuple(
            f"{(it['author'] or {}).get('login', 'ghost')}: {it['state'].lower().replace('_', ' ')}"
            for it in _nodes(node["latestOpinionatedReviews"])
        ),
        issues=tuple(Issue(**it) for it in _nodes(node["closingIssuesReferences"])),
        # An unticked box of a template credits nobody.
        credits=(*credits_of(written), *(line for line in credits_in(node["body"]) if "[ ]" not in line)),
        commits=tuple(
            signature(email, int(datetime.fromisoformat(it["authoredDate"]).timestamp()), message)
            for (_, email, message), it in zip(written, commits, strict=True)
        ),
    )
