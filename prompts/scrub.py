"""Takes out of a pull request's text whatever leads to its solution."""

import re

_NOISE = re.compile(
    r"<!--.*?-->|```diff.*?```|^diff --git .*?(?=\n\n|\Z)"
    r"|^[ \t]*([\w-]+-by|change-id|see merge request|\(cherry picked from)\b[^\n]*$"
    r"|^[ \t]*([-*] \[[ x]\][^\n]*|-{3,})$",
    re.IGNORECASE | re.DOTALL | re.MULTILINE,
)
_LINK = re.compile(r"\[([^\[\]\n]*)\]\(\w+://[^)\s]*\)")
_HASH = r"\b(?=[0-9a-f]*\d)(?=[0-9a-f]*[a-f])[0-9a-f]{7,64}\b"
_TARGET = (
    r"(?:<?(?:https?://|www\.)[^\s)>]+>?|(?:(?<![\w.-])[\w.-]+/[\w.-]+)?#\d+\b"
    rf"|\b(?:gh|pr|issue|pull request)[- #]*\d+\b|{_HASH})"
)
_VERB = r"(?:\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?|refs?|see|relate[sd] to|follow[- ]?up (?:to|of|on))\b:?[ \t]*)?"
_REFERENCE = re.compile(rf"{_VERB}{_TARGET}(?:[ \t]*(?:,|and)[ \t]*{_TARGET})*", re.IGNORECASE)
_LEFTOVER = re.compile(r"^[ \t*.,:;-]+$|(?<![ \t])[ \t]+$", re.MULTILINE)
_MOST_CHARS = 20_000


def scrub(text: str, number: int | None, solution: str) -> str:
    """The text with no link, number of a pull request or issue, hash, trailer, or line that the solution adds."""
    text = _LINK.sub(r"\1", _NOISE.sub("", text[:_MOST_CHARS].replace("\r\n", "\n")))
    text = _REFERENCE.sub("\0", text)
    if number and number > 99:  # a smaller one is more likely a quantity
        text = re.sub(rf"(?<![\d.]){number}(?!\.?\d)", "\0", text)
    text = re.sub(r"(?:(?<![ \t])[ \t]+)?(\(\0\)|\[\0\]|\0)", "", text)
    added = {_bare(line[1:]) for line in solution.splitlines() if line.startswith("+")}
    lines = [line for line in text.splitlines() if len(_bare(line)) < 12 or _bare(line) not in added]
    text = _LEFTOVER.sub("", "\n".join(lines))
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"```\w*\s*```", "", text)).strip()


def _bare(line: str) -> str:
    return line.strip(" \t*-+`.")
