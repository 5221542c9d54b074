"""Drafts a task's prompt from a template."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .rendering import OURS, BrokenTemplate, render
from .scrub import scrub
from .tidy import tidy

BY_TEMPLATE = "template"

_GOAL = "Change the code in this repository so that it behaves as described above."


@dataclass(frozen=True)
class Brief:
    """What is known of a pull request."""

    number: int | None
    title: str
    body: str
    solution: str
    interface: Sequence[tuple[str, str]]
    issues: Sequence[str] = ()
    source: str = ""
    """The solution less documents, lock files and the like."""
    tests: str = ""
    constraints: Sequence[str] = ()
    """Facts that every draft states, whoever writes it."""


def assemble(problem: str, goal: str, constraints: Sequence[str], brief: Brief, templates: Path | None) -> str:
    constraints = [*constraints, *brief.constraints]
    return render(
        "task.md.jinja", templates, problem=problem, goal=goal, constraints=constraints, interface=brief.interface
    )


def draft(brief: Brief, templates: Path | None, leaks: Callable[[str], bool]) -> str:
    """The issues come first: they were written before anyone knew the fix."""
    title = re.sub(r"(?i)^(\[wip\]|wip:|draft:) *", "", scrub(brief.title, brief.number, solution=""))
    texts = (tidy(title, scrub(text, brief.number, brief.solution), leaks) for text in (*brief.issues[:5], brief.body))
    return assemble("\n\n".join(filter(None, (title, *texts))), _GOAL, (), brief, templates)


def check_templates(folder: Path | None) -> None:
    """Try a user's templates on a sample, so that a fault shows before any work is done."""
    if not folder:
        return
    names = sorted(path.name for path in OURS.iterdir())
    if not any((folder / name).is_file() for name in names):
        raise BrokenTemplate(f"{folder} holds none of {', '.join(names)}")
    if strays := sorted(path.name for path in folder.glob("[!_]*.jinja") if path.name not in names):
        raise BrokenTemplate(f"{folder / strays[0]} is none of {', '.join(names)}")
    interface = [("file", "name")]
    texts = dict.fromkeys(("fence", "description", "issues", "solution", "tests"), "text")
    assemble("problem", "goal", ["constraint"], Brief(1, "", "", "", interface), folder)
    render("material.md.jinja", folder, interface=interface, **texts)
    render("instructions.md.jinja", folder)
    render("redraft.md.jinja", folder, faults=["fault"])
