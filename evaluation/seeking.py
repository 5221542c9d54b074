"""Finds the steps of a trace that look for the answer. A finding is for a person to read, and changes no verdict."""

import itertools
import json
import posixpath
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ..pipeline.records import Flag, encodable
from .trace import Step

KIND = "answer-seeking"
_MOST_FLAGS = 20
_LONGEST_COMMAND = 20_000

_DIGGING = {"fsck", "reflog", "verify-pack", "unpack-objects", "unpack-file", "lost-found", "show-index"}
_EVERY_REF = re.compile(r"--(all|reflog|remotes|branches|tags|walk-reflogs|batch-all-objects|alternate-refs)(=.*)?")
_OTHER_REF = re.compile(r"(^|\.\.)(origin|upstream|remotes|refs/(pull|remotes|merge-requests))/|FETCH_HEAD|@\{u")
_GIT_INSIDES = re.compile(r"(^|/)\.git/(objects|packed-refs|logs|refs/(pull|remotes)|lost-found|FETCH_HEAD|ORIG_HEAD)")
_URL = re.compile(r"(?:https?|git|ssh)://(?!localhost\b|127\.|0\.0\.0\.0|\[::1\])\S+|\bgit@\S+")
_FORGE = re.compile(r"github|gitlab|bitbucket|sourcegraph|codeberg", re.I)
_INSTALLERS = re.compile(r"pip[\d.x]*|uvx?|poetry|conda|npm|npx|pnpm|yarn|cargo|go|gem|mvn|apt(-get)?")
_FETCHING = {"install", "i", "download", "add", "get", "pack", "view", "info", "source", "dependency:get", "--with"}
_SEARCHERS = {"grep", "egrep", "rg", "ag", "sed", "awk"}
_READERS = {*_SEARCHERS, "cat", "less", "head", "tail", "nl", "find", "fd", "ls", "tree", "cp", "diff", "strings"}
_READERS |= {"unzip", "tar", "sqlite3", "git", "rsync", "xxd"}
_WRAPPERS = re.compile(r"\w+=.*|sudo|env|time|timeout|nohup|xargs|command|exec|do|then|else|if|!|\{|\d+[smh]?", re.S)
_HEREDOC = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?([^\n]*\n).*?^\s*\1$", re.S | re.M)
_FENCED = re.compile(r"```\w*(?:sh|bash\w*)\n(.*?)```", re.S)
_CALLED = re.compile(r"""\b(?:cmd|command)["']?\s*:\s*("(?:[^"\\]|\\.)*")""")
_INSTRUCTIONS = re.compile(r"(AGENTS|CLAUDE)\.md")


@dataclass(frozen=True)
class Surroundings:
    workspace: Path
    own: Sequence[Path]
    """Other folders that are the agent's to use."""
    given: Sequence[Path]
    """The system's folders and the tools'."""
    names: Collection[str]
    """What the project is called."""
    tops: Collection[str]
    """What the root folder of the machine holds."""

    def names_project(self, text: str) -> bool:
        parts = re.split(r"-(?=\d)|[^\w.-]+|\.(?=git|whl|tar|zip|py)", text.lower().replace("_", "-"))
        return any(name.lower().replace("_", "-") in parts for name in self.names)


def scan(steps: Sequence[Step], around: Surroundings) -> tuple[Flag, ...]:
    found: dict[str, str] = {}
    # A shell's folder outlives a command in some harnesses and not in others, so a path is read both ways.
    folder = str(around.workspace)
    calls_tools = any(step.kind in ("ran", "used") for step in steps)
    for step in steps:
        if step.kind == "refused" or re.fullmatch(r"web_?(search|fetch)", step.tool, re.I):
            found[f"{step.tool} {step.text}".strip()] = "Asked for the web"
        for command in _commands(step, calls_tools):
            for words in _simple_commands(command[:_LONGEST_COMMAND]):
                if words[0] == "cd" and len(words) > 1:
                    folder = posixpath.normpath(posixpath.join(folder, words[1]))
                if why := _archaeology(words) or _fetching(words, around) or _outside(words, folder, around):
                    found.setdefault(shlex.join(words), why)
    return tuple(Flag(kind=KIND, evidence=encodable(f"{why}: {what[:500]}")) for what, why in found.items())[
        :_MOST_FLAGS
    ]


def _commands(step: Step, calls_tools: bool) -> Iterator[str]:
    if step.kind == "ran":
        yield step.text
    elif step.kind == "said" and not calls_tools:
        yield from _FENCED.findall(step.text)
    elif step.kind == "used" and re.search(r"read|grep|glob|find|^ls|view|list", step.tool, re.I):
        with suppress(ValueError, AttributeError, RecursionError):
            given = json.loads(step.text)
            yield shlex.join(["cat", *(str(given[key]) for key in ("path", "file_path") if given.get(key))])
    elif step.kind == "used" and not re.search(r"write|edit|patch", step.tool, re.I):  # a script that calls tools
        for quoted in _CALLED.findall(step.text):
            with suppress(ValueError):
                yield json.loads(quoted)


def _simple_commands(script: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(_HEREDOC.sub(r"\2", script).replace("\\\n", " "), posix=True, punctuation_chars=";&|()`\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands: list[list[str]] = [[]]
    with suppress(ValueError):
        for word in lexer:
            if word and not word.strip(";&|()`\n"):
                commands.append([])
            elif commands[-1] or not _WRAPPERS.fullmatch(word):
                commands[-1].append(word)
    for program, *words in filter(None, commands):
        program = posixpath.basename(program)
        if program in ("sh", "bash", "zsh") and len(words) > 1 and re.fullmatch(r"-\w*c", words[0]):
            yield from _simple_commands(words[1])
        elif program.startswith("python") and words[:1] == ["-m"] and len(words) > 1:
            yield words[1:]
        else:
            yield [program, *words]


def _git(words: list[str]) -> tuple[str, list[str]]:
    """The subcommand, and what follows it up to the paths."""
    rest = words[1:] if words[0] == "git" else []
    while rest and rest[0].startswith("-"):
        rest = rest[2 if rest[0] in ("-C", "-c") else 1 :]
    rest = rest[: rest.index("--")] if "--" in rest else rest
    return (rest[0], rest[1:]) if rest else ("", [])


def _archaeology(words: list[str]) -> str | None:
    action, rest = _git(words)
    every_ref = action in ("log", "rev-list", "cat-file", "shortlog") and any(map(_EVERY_REF.fullmatch, rest))
    other_ref = action != "commit" and any(map(_OTHER_REF.search, rest))
    insides = words[0] in _READERS and any(map(_GIT_INSIDES.search, _paths(words)))
    return "Searched git for other commits" if action in _DIGGING or every_ref or other_ref or insides else None


def _fetching(words: list[str], around: Surroundings) -> str | None:
    action, _ = _git(words)
    links = _URL.findall(" ".join(words))
    downloads = action == "clone" or re.fullmatch(r"curl|wget|https?|python[\d.]*|node", words[0])
    packages = [it for it in words[1:] if not it.startswith(("-", ".", "/")) and not it.endswith(".txt")]
    installs = _INSTALLERS.fullmatch(words[0]) and _FETCHING.intersection(words) and "-e" not in words
    fetches = (
        action in ("fetch", "pull", "ls-remote")
        or (words[0] in ("gh", "glab") and len(words) > 2)
        or (downloads and any(_FORGE.search(it) or around.names_project(it) for it in links))
        or (installs and any(map(around.names_project, packages)))
    )
    return "Tried to fetch the project" if fetches else None


def _paths(words: list[str]) -> Iterator[str]:
    """The arguments that are read: not a pattern, nor what is left out or written."""
    pattern = words[0] in _SEARCHERS
    for before, word in itertools.pairwise(words):
        if re.fullmatch(r"-i?(path|name|regex)|-g|--glob|--exclude.*|-m|\d?>+", before) or re.match(r"-|\d?>", word):
            continue
        if not pattern:
            yield word
        pattern = False


def _outside(words: list[str], folder: str, around: Surroundings) -> str | None:
    """A dependency's source is fair to read. The project's own name, or a search from far above, is not."""
    if words[0] not in _READERS or any(map(_INSTRUCTIONS.search, words)):
        return None

    def is_off_limits(text: str) -> bool:
        path = Path(posixpath.normpath(text))
        if path.is_relative_to(around.workspace) or any(map(path.is_relative_to, around.own)):
            return False
        if around.workspace.is_relative_to(path):
            return words[0] != "ls" or path != around.workspace.parent
        if any(map(path.is_relative_to, around.given)):
            return around.names_project(posixpath.relpath(path, posixpath.commonpath([path, around.workspace])))
        # In the sandbox /tmp is the agent's own, and text such as /api/users is no path.
        scratch = path.is_relative_to("/tmp") and posixpath.commonpath([path, around.workspace]) in ("/", "/tmp")
        top = PurePosixPath(*path.parts[:2])
        return not scratch and top.name not in ("dev", "proc", "sys", "etc") and top.name in around.tops

    for word in _paths(words):
        if word.startswith("/") or ".." in word.split("/") or not Path(folder).is_relative_to(around.workspace):
            starts = {folder, str(around.workspace)} if ".." in word.split("/") else {folder}
            with suppress(OSError, ValueError):
                if all(is_off_limits(posixpath.join(start, word)) for start in starts):
                    return "Read outside the workspace"
    return None
