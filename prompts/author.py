"""Has a model write a prompt, checks it, and sends it back at most twice."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

from openai.types.chat import ChatCompletionMessageParam as Message
from pydantic import AfterValidator, BaseModel

from .cutting import cut, cut_diff, shares
from .draft import Brief, assemble
from .llm import Llm, NoAnswer, TooLong
from .rendering import render
from .scrub import scrub

REDRAFTS = 2
_HALVINGS = 3


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text


class Parts(BaseModel):
    problem: Annotated[str, AfterValidator(_filled)]
    goal: Annotated[str, AfterValidator(_filled)]
    constraints: list[str]


def request(brief: Brief, templates: Path | None, room: int) -> list[Message]:
    """`room` is for the material, in characters."""
    texts = [
        f"{brief.title}\n\n{brief.body}",
        "\n\n".join(brief.issues),
        cut_diff(brief.source, room),
        cut_diff(brief.tests, room),
    ]
    rooms = shares([len(text) for text in texts], room)
    material = render(
        "material.md.jinja",
        templates,
        # No text can hold its own hash, so none can pretend that the material has ended.
        fence=hashlib.sha256("".join(texts).encode(errors="replace")).hexdigest()[:12],
        description=cut(texts[0], rooms[0]),
        issues=cut(texts[1], rooms[1]),
        solution=cut_diff(brief.source, rooms[2]),
        tests=cut_diff(brief.tests, rooms[3]),
        interface=brief.interface,
    )
    return [
        {"role": "system", "content": render("instructions.md.jinja", templates)},
        {"role": "user", "content": material.encode(errors="replace").decode()},
    ]


def _prompt(parts: Parts, brief: Brief, templates: Path | None) -> str:
    problem, goal, *constraints = (
        scrub(it, brief.number, "") for it in (parts.problem, parts.goal, *parts.constraints[:20])
    )
    return assemble(problem, goal, [" ".join(it.split()) for it in constraints if it], brief, templates)


def _first(llm: Llm, brief: Brief, templates: Path | None, room: int) -> tuple[list[Message], Parts]:
    for halvings in range(_HALVINGS + 1):
        messages = request(brief, templates, room)
        try:
            return messages, llm.ask(messages, Parts)
        except TooLong:
            if halvings == _HALVINGS:
                raise
            room = min(room, len(str(messages[1]["content"]))) // 2
    raise AssertionError


def write(llm: Llm, brief: Brief, faults: Callable[[str], Sequence[str]], templates: Path | None, room: int) -> str:
    """The draft with the fewest faults. Raises NoAnswer only if there is no draft at all."""
    messages, parts = _first(llm, brief, templates, room)
    drafts: list[tuple[str, Sequence[str]]] = []
    while True:
        prompt = _prompt(parts, brief, templates)
        drafts.append((prompt, found := faults(prompt)))
        if not found or len(drafts) > REDRAFTS:
            break
        messages = [
            *messages,
            {"role": "assistant", "content": parts.model_dump_json()},
            {"role": "user", "content": render("redraft.md.jinja", templates, faults=found)},
        ]
        try:
            parts = llm.ask(messages, Parts)
        except NoAnswer:
            break
    return min(reversed(drafts), key=lambda draft: len(draft[1]))[0]
