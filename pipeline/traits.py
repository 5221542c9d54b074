"""What kind of work a pull request is: its language, area, kind and complexity."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from .layout import BUILD_FILE
from .records import PullRequest

_LANGUAGES = {
    ending: language
    for language, endings in {
        "python": "py pyi pyx pxd",
        "go": "go",
        "rust": "rs",
        "typescript": "ts tsx mts cts",
        "javascript": "js jsx mjs cjs vue svelte",
        "java": "java",
        "kotlin": "kt kts",
        "scala": "scala sc",
        "protobuf": "proto",
        "bazel": "bzl bazel BUILD WORKSPACE",
        "c": "c h",
        "c++": "cc cpp hpp",
        "c#": "cs",
        "ruby": "rb",
        "php": "php",
        "swift": "swift",
        "shell": "sh bash bats",
        "sql": "sql",
    }.items()
    for ending in endings.split()
}
_SOURCE_ROOT = re.compile(r"(src/\w+/(java|kotlin|scala)/((com|org|net|io)/[^/]+/)?|(src|lib|pkg|internal)/)?")
_WORDS = {
    "fix": r"(bug|hot)?fix(e[sd]|ing)?|bug|regression|crash(es)?|correct(ly)?|prevent|avoid|don'?t|do not|handle"
    r"|resolve[sd]?|restore|preserve|ensure|incorrect(ly)?|wrong|broken|guard|reject",
    "feature": r"feat(ure)?|enhancement|add(s|ed)?|support|implement|introduce|allow|enable|expose|new",
    "refactor": r"refactor\w*|perf|performance|style|clean\s?up|simplify|rename|move|extract|remove|deprecate"
    r"|optimi[sz]e|speed up|replace|inline|tidy",
}
_KIND = re.compile("|".join(rf"\b(?P<{kind}>{words})\b" for kind, words in _WORDS.items()))


@lru_cache(1024)
def language_of(path: str) -> str:
    return _LANGUAGES.get(path.rpartition("/")[2].rpartition(".")[2], "other")


class Modules:
    """The repository's own boundaries: folders with a manifest or a BUILD file, else its top packages."""

    def __init__(self, paths: Iterable[str]) -> None:
        parts = (path.rpartition("/") for path in paths)
        self._roots = {folder for folder, _, name in parts if BUILD_FILE.fullmatch(name)}
        self._known: dict[str, tuple[str, str]] = {}

    def _place(self, path: str) -> tuple[str, str]:
        root = folder = path.rpartition("/")[0]
        if folder not in self._known:
            while root and root not in self._roots:
                root = root.rpartition("/")[0]
            prefix = found[0] if (found := _SOURCE_ROOT.match(folder + "/")) else ""
            inner = folder[len(prefix) :].split("/")
            module = root or (prefix + inner[0]).rstrip("/") or "."
            area = "/".join(root.split("/")[:3]) or (prefix + "/".join(inner[: 1 if prefix else 2])).rstrip("/")
            self._known[folder] = module, area or "."
        return self._known[folder]

    def module(self, path: str) -> str:
        return self._place(path)[0]

    def area(self, path: str) -> str:
        return self._place(path)[1]


def heaviest(weights: Iterable[tuple[str, int]]) -> str:
    totals: dict[str, int] = {}
    for name, weight in weights:
        totals[name] = totals.get(name, 0) + weight
    return max(totals, key=totals.__getitem__, default="other")


def kind_of(pull: PullRequest, lines: Mapping[str, int], adds_a_file: bool) -> str:
    """By its labels, else the first telling word of its title or branch. `lines` is of its source files."""
    if all(language_of(path) in ("other", "bazel") for path in lines):
        return "config"
    for text in (*pull.labels, pull.title, pull.branch):
        if found := _KIND.search(text.lower()):
            return str(found.lastgroup)
    return "refactor" if pull.title.lower().startswith("chore") else "feature" if adds_a_file else "fix"


def complexity_of(lines: int, files: int) -> str:
    """Each file after the first weighs as ten lines."""
    size = lines + 10 * (files - 1)
    return "low" if size <= 20 else "medium" if size <= 100 else "high"
