"""How each forge and merge queue words the commit that lands a pull request."""

import re
from typing import NamedTuple

_NUMBER = r"(?P<number>\d{1,9})"
_SUBJECTS = tuple(
    re.compile(pattern)
    for pattern in (
        rf"Merge pull request #{_NUMBER} in \S+ from (?P<branch>\S+)",  # Bitbucket Server
        rf"Merge pull request #{_NUMBER}(?: from (?:[^/\s]+/)?(?P<branch>\S+))?",  # GitHub
        rf"Merge pull request {_NUMBER} from (?P<branch>\S+) into ",  # Azure DevOps
        rf"Merge pull request '(?P<title>.*)' \(#{_NUMBER}\) from (?P<branch>\S+)",  # Gitea
        rf"Merged PR {_NUMBER}: ?(?P<title>.*)",  # Azure DevOps
        rf"Merged in (?P<branch>\S+) \(pull request #{_NUMBER}\)",  # Bitbucket Cloud
        rf"Pull request #{_NUMBER}: ?(?P<title>.*)",  # Bitbucket Data Center
        rf"(?:Auto|Rollup) merge of #{_NUMBER} - [^:\s]+:(?P<branch>[^,\s]+)",  # homu
        rf"Merge #{_NUMBER}$",  # bors
    )
)
_OPENINGS = ("Merge", "Pull request", "Auto merge", "Rollup merge")
_SQUASHED = re.compile(rf"\((?:pull request )?[#!]{_NUMBER}\)$")
_GITLAB = re.compile(rf"(?m)^See merge request \S*(?:!|/merge_requests/){_NUMBER}\s*$")
_GITLAB_SUBJECT = re.compile(r"Merge branch '(.+)' into ")
_BITBUCKET_BRANCH = re.compile(r"(?m)^Merge in \S+ from (\S+) to \S+$")
_COMMIT_LIST = re.compile(r"(?s)^\* commit '[0-9a-f]+':.*")
GREP = r"\([#!][0-9]+\)|[Pp]ull request|^Merged PR|^See merge request|[Mm]erge (of )?#[0-9]"
"""For `git log --grep`: it matches every marked commit."""


class Mark(NamedTuple):
    number: int
    title: str
    body: str
    branch: str
    certain: bool
    """Unlike a closing `(#12)`, which may just cite an issue."""


def _titled(number: str, title: str | None, body: str, branch: str | None) -> Mark:
    if found := _BITBUCKET_BRANCH.search(body):
        branch, body = found[1], body.replace(found[0], "").strip()
    body = _COMMIT_LIST.sub("", body)
    if not title:
        title, _, body = body.partition("\n")
        title = re.sub(rf"^{number}: (.*) r=\S+ a=\S+$", r"\1", title) if " r=" in title else title
    return Mark(int(number), title.strip(), body.strip(), branch or "", True)


def mark(subject: str, body: str) -> Mark | None:
    if subject.startswith(_OPENINGS):
        for pattern in _SUBJECTS:
            if found := pattern.match(subject):
                parts = found.groupdict()
                return _titled(found["number"], parts.get("title"), body, parts.get("branch"))
    if "See merge request" in body and not subject.startswith("Revert") and (found := _GITLAB.search(body)):
        merged = _GITLAB_SUBJECT.match(subject)
        return _titled(found[1], None if merged else subject, body.replace(found[0], "").strip(), merged and merged[1])
    if found := _SQUASHED.search(subject):
        return Mark(int(found[1]), subject[: found.start()].strip(), body, "", False)
    return None
