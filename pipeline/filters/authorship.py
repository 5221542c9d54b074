"""Tells a person's change from a bot's and an agent's, by the marks that those leave."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from functools import lru_cache

from ..records import PullRequest
from ..settings import FilterSettings

_AGENTS = (
    r"claude|codex|copilot|cursor|devin|jules|gemini|aider|openhands|opencode|windsurf|cline|junie|kiro|amp"
    r"|chatgpt|gpt-\d|amazon[- ]q|qwen"
)
_BOT = re.compile(
    r"\[bot\]|(^|[-_ .+])bot($|@)|^(dependabot|renovate|github[- ]actions?|pre-commit-ci|pyup|snyk|greenkeeper)\b"
    r"|^(svc|service[-_ ]?account)[-_.@ ]|[-_ ]service[-_ ]?account\b|\.gserviceaccount\.com$|^(project|group)_\d+_bot"
    r"|^(jenkins|teamcity|buildkite|automation|weblate|crowdin|copybara(-service)?|semantic-release|actions?|ci)($|@)"
    r"|[-_ ](robot|automation)($|@)|\bbuild service\b|^(merge|release|build|deploy|ci|img|auto)bot($|@)"
)
# A name alone never makes an agent: Claude, Devin and Jules are people's names too.
_AGENT_ACCOUNT = re.compile(
    r"<(noreply@(anthropic\.com|opencode\.ai|aider\.chat)|(codex|noreply)@openai\.com|cursoragent@cursor\.com"
    r"|copilot@github\.com|\d+\+copilot@users\.noreply\.github\.com|openhands@all-hands\.dev|amp@ampcode\.com)>"
    rf"|\b({_AGENTS}|codegen|sweep-ai|factory-droid)[\w-]*\[bot\]|\(aider\)"
    r"|^(claude (code|opus|sonnet|haiku)\b|cursor agent|(openai )?codex <|(github )?copilot( <|-swe-agent))"
)
_MENTION = re.compile(
    rf"\b(?:{_AGENTS}|ai|llm)\b|co-authored-by|(?:assisted|generated)-by|made-with|<noreply@|cursoragent"
)
_TRAILER = re.compile(r"\W*(?:co-authored-by|commit-by):\s*(.*)", re.IGNORECASE)
_ASSISTED = re.compile(
    rf"^\W*(assisted[- ]by|ai[- ]assist\w*|co-authored[- ]by|co-developed-by)\b[^<]*\b({_AGENTS}|ai|llm)\b[^<]*$"
    rf"|^\W*assisted-by:.*\b({_AGENTS})\b|\bai[- ]assisted\W*$|^\W*ai-assisted: *(yes|true)"
    r"|\b(by|from|with|using|via) claude (code|opus|sonnet|haiku)\b",
    re.IGNORECASE,
)
_FOOTER = re.compile(
    r"^\W*(this (pr|pull request|change|commit) was )?(generated|made|created|written)[- ](with|by|using)\W+"
    rf"(github |openai |google )?({_AGENTS})\b(?! (?-i:(?!Code|Opus|Sonnet|Haiku|Agent)[A-Z][a-z]))"
    r"|^\W*(\[?codex task\W+|link to devin (run|session)\W+)?https://(chatgpt\.com/codex/tasks|claude\.ai/code|app\.devin\.ai)/",
    re.IGNORECASE,
)
_TAG = re.compile(
    r"(?i:\[(claude( code)?|codex|copilot|ai[- ]generated)\])|\[(AI|LLM|CURSOR|GEMINI|DEVIN)\]"
    r"|(?<!\w)\((CLAUDE|CODEX|COPILOT|GEMINI)\)|\s(CLAUDE|CODEX|COPILOT)\s*(\(#\d+\))?$"
)
_BRANCH = re.compile(r"(?:\w+-(?=codex/))?(claude|codex|copilot|cursor|devin|jules|openhands|codegen-bot)/")
_LABEL = re.compile(r"(ai|llm|agent)[-_ ](generated|authored|written)|codex|claude([- ]code)?([- ]generated)?|devin")
_MOST_CREDITS = 30


def credits_in(text: str) -> list[str]:
    """The lines of a message that may say who else wrote the change."""
    if not _MENTION.search(text.lower()):
        return []
    return [line.strip()[:300] for line in text.splitlines() if _MENTION.search(line.lower())]


def credits_of(commits: Sequence[tuple[str, str, str]]) -> tuple[str, ...]:
    """From the (author, address, message) of each commit of a branch, or of the merge alone."""
    lines = []
    for author, email, message in commits:
        if is_agent(f"{author} <{email}>"):
            lines.append(f"Commit-by: {author} <{email}>")
        subject, _, body = message.partition("\n")
        lines += [f"* {line}" for line in credits_in(subject)] + credits_in(body)
    marks_first = sorted(dict.fromkeys(lines), key=lambda line: not (_wrote(line) or _helped(line, ())))
    return tuple(marks_first[:_MOST_CREDITS])


@lru_cache(4096)
def is_agent(account: str) -> bool:
    """`account` is `Name <address>`."""
    return bool(_AGENT_ACCOUNT.search(account.lower()))


@lru_cache(4096)
def is_bot(name: str) -> bool:
    return bool(_BOT.search(name.lower()))


def _named(patterns: Sequence[str], *names: str) -> bool:
    return any(fnmatch(name.lower(), it.lower().replace("[", "[[]")) for it in patterns for name in names if name)


def _is_listed(pull: PullRequest, patterns: Sequence[str]) -> bool:
    return bool(patterns) and _named(patterns, pull.author, pull.email, pull.login)


def _by_agent(pull: PullRequest, settings: FilterSettings) -> bool:
    return (
        is_agent(f"{pull.author} <{pull.email}>")
        or (pull.by_app and is_agent(f"{pull.login}[bot]"))
        or _is_listed(pull, settings.agents)
    )


def _signed(pull: PullRequest) -> str:
    return f"Its author is {pull.login}, an app." if pull.by_app else f"Its author is {pull.author} <{pull.email}>."


def bot(pull: PullRequest, settings: FilterSettings) -> str | None:
    seems = pull.by_app or is_bot(pull.author) or is_bot(pull.email) or is_bot(pull.login)
    if not (seems or _is_listed(pull, settings.bots)):
        return None
    return None if _is_listed(pull, settings.people) or _by_agent(pull, settings) else _signed(pull)


def _wrote(line: str) -> bool:
    return bool(_FOOTER.search(line) or (line.startswith("* ") and _TAG.search(line)))


def _helped(line: str, agents: Sequence[str]) -> bool:
    if (trailer := _TRAILER.match(line)) and "<" in line:
        name, _, email = trailer[1].partition("<")
        return is_agent(trailer[1]) or _named(agents, name.strip(), email.strip("> "))
    return bool(_ASSISTED.search(line) or _TAG.search(line))


def agent_marks(pull: PullRequest, settings: FilterSettings) -> Iterator[str]:
    """Each sign that an agent made the change."""
    if _by_agent(pull, settings) and not _is_listed(pull, settings.people):
        yield _signed(pull)
    if tag := _TAG.search(pull.title):
        yield f"Its title has the tag {tag[0].strip()}."
    named = _BRANCH.match(pull.branch.lower())
    if (named and named[1] not in f"{pull.author} {pull.login}".lower()) or _named(
        settings.agent_branches, pull.branch
    ):
        yield f"Its branch is {pull.branch}."
    for label in pull.labels:
        if _LABEL.fullmatch(label.lower()) or _named(settings.agent_labels, label):
            yield f"It has the label {label}."
    yield from (f"It says: {line}" for line in pull.credits if _wrote(line))


def assistance(pull: PullRequest, settings: FilterSettings) -> Iterator[str]:
    """Each sign that an agent helped a person."""
    yield from (f"It says: {line}" for line in pull.credits if _helped(line, settings.agents))
    yield from (f"It has the label {it}." for it in pull.labels if re.fullmatch(r"(?i)(ai|llm)[-_ ]assisted", it))
    if re.search(r"(?i)agent@", pull.email) and not _is_listed(pull, settings.people):
        yield _signed(pull)
    if pull.branch.startswith(("agent/", "ai/")):
        yield f"Its branch is {pull.branch}."
