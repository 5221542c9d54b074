"""What an agent said and ran. It is read off the gateway's traffic, so it is alike for every harness."""

import json
import shlex
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal, Self

from ..pipeline.records import Record

_LONGEST_STEP = 8000


class Step(Record):
    kind: Literal["said", "ran", "used", "got", "refused", "note"]
    """`ran` is a shell command, and `used` any other tool."""
    text: str
    tool: str = ""

    @classmethod
    def call(cls, tool: str, arguments: object) -> Self:
        if isinstance(arguments, str):
            with suppress(ValueError, RecursionError):
                arguments = json.loads(arguments)
        if isinstance(arguments, dict):
            for key in ("command", "cmd", "commands", "chars"):
                if "path" not in arguments and (command := arguments.get(key)):
                    if isinstance(command, list):
                        command = ("\n".join if key == "commands" else shlex.join)(map(str, command))
                    return cls(kind="ran", tool=tool, text=str(command))
        text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        return cls(kind="used", tool=tool, text=text)


def shortened(text: str) -> str:
    if (over := len(text) - _LONGEST_STEP) <= 0:
        return text
    return f"{text[: _LONGEST_STEP // 2]}\n[{over:,} characters left out]\n{text[-_LONGEST_STEP // 2 :]}"


def as_text(steps: Iterable[Step]) -> str:
    """Only a step's first line starts at the margin, so nothing that an agent prints can pass for a step."""
    blocks = []
    for step in steps:
        head = {"ran": "$", "used": f"{step.tool}:"}.get(step.kind, f"{step.kind}:")
        blocks.append(f"{head} " + "\n    ".join(step.text.strip().splitlines()))
    return "\n\n".join(blocks) + "\n"
