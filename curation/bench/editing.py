"""A file's bytes as a text box shows them, and back. A browser sends every line's end as CRLF, whatever it was."""

import re

from ...pipeline.errors import Problem

_MOST_BYTES = 4 << 20


def typed(text: str) -> str:
    return text.replace("\r\n", "\n")


def _ending(content: bytes) -> bytes:
    return b"\r\n" if b"\r\n" in content else b"\n"


def for_box(pull_id: str, path: str, content: bytes) -> str:
    """Refuses a file that would not come back from the box byte for byte."""
    text = typed(content.decode(errors="replace"))
    if len(content) > _MOST_BYTES:
        fault = f"is over {_MOST_BYTES >> 20} MB"
    elif re.search("[\0\r]", text) or from_box(text, content) != content:
        fault = "is not UTF-8 text with one kind of line ending"
    else:
        return text
    raise Problem(f"{path} {fault}. Edit it with `mine-prs edit {pull_id} --file {path}`.")


def from_box(text: str, before: bytes) -> bytes:
    return typed(text).encode().replace(b"\n", _ending(before))
