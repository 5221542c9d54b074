"""Changes to a patch that leave what it does alone: another name, or other words in a message."""

import re
from collections.abc import Callable

_OTHER_WORDS = {
    "no": "not any", "cannot": "may not", "must": "has to", "invalid": "bad", "unknown": "unrecognised",
    "missing": "absent", "expected": "wanted", "got": "received", "failed": "was unable", "required": "needed",
    "deprecated": "obsolete", "should": "ought to", "use": "prefer", "found": "seen", "unsupported": "unhandled",
    "only": "solely", "error": "problem", "will": "is going to", "too": "overly", "empty": "blank",
}  # fmt: skip
_GAP = r"(?:\\[a-zA-Z]|\$?\{[^{}\n]*\}|%(?:\(\w+\))?[-+#\d.]*[a-zA-Z]|\b[frb]{1,2}(?=[\"'])|[\W_]){1,200}?"


def _in_added(patch: str, change: Callable[[str], str]) -> str:
    """Each run of added lines, changed. The number of lines must stay."""
    head, hunks = r"(?m)^(?!\+\+\+ (?:\"?b/|/dev/null))", r"\+.*(?:\n\+.*)*"
    return re.sub(head + hunks, lambda run: change(run[0]), patch)


def other_name(name: str) -> str:
    return name + ("_2" if "_" in name or name.islower() else "2")


def renamed(patch: str, name: str) -> str:
    word = re.compile(rf"(?<![\w$]){re.escape(name)}(?![\w$])")
    return _in_added(patch, lambda run: word.sub(other_name(name), run))


def reworded(patch: str, phrase: str) -> str:
    """`phrase` is plain words. Some get a synonym; where none has one, the last two change places."""
    words = phrase.split()
    pattern = re.compile(rf"(?i)(?:(?<=\\[nt])|\b){_GAP.join(f'({re.escape(word)})' for word in words)}\b")
    others = {at: _OTHER_WORDS[word] for at, word in enumerate(words, 1) if word in _OTHER_WORDS}

    def reword(found: re.Match[str]) -> str:
        last = len(words)
        changed, start = found[0], found.start()
        for at, word in sorted((others or {last - 1: found[last], last: found[last - 1]}).items(), reverse=True):
            changed = changed[: found.start(at) - start] + word + changed[found.end(at) - start :]
        return changed

    return _in_added(patch, lambda run: pattern.sub(reword, run))
