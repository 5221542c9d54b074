"""Drafts a task's prompt from a template."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from .scrub import scrub

BY_TEMPLATE = "template"


@dataclass(frozen=True)
class Brief:
    """What is known of a pull request."""

    number: int | None
    title: str
    body: str
    solution: str
    interface: Sequence[tuple[str, str]]


@cache
def _templates() -> Environment:
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    return Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)


def draft(brief: Brief) -> str:
    title = scrub(brief.title, brief.number, solution="")
    body = scrub(brief.body, brief.number, brief.solution)
    return (
        _templates()
        .get_template("task.md.jinja")
        .render(
            problem=f"{title}\n\n{body}".strip(),
            goal="Change the code in this repository so that it behaves as described above.",
            constraints=(),
            interface=brief.interface,
        )
    )
