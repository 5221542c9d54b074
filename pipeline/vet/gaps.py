"""Finds what a solver could not learn from the prompt."""

import re
from collections.abc import Iterator, Sequence

from ..records import Flag
from .case import Case
from .welds import Suspect

_FEW_WORDS = 8
_SMALL = 20


def too_short(case: Case) -> Iterator[Flag]:
    """A bare title may do for a small change. A model that was asked for more, and wrote no more, has failed."""
    own, stock_goal = re.subn(
        r"(?s)## Goal\n\nChange the code in this.*", "", case.prompt.partition("## Constraints")[0]
    )
    count = len(re.sub(r"(?m)^## (Problem|Goal)$", "", own).split())
    lines = len({(piece.path, token.line) for piece in case.source for token in piece.added("word")})
    needs_more = lines > _SMALL and "## Interface" not in case.prompt
    if count < _FEW_WORDS and (needs_more or ("## Goal" in own and not stock_goal)):
        evidence = f"The prompt says too little: {count} word(s), for {lines} new line(s) of code."
        yield Flag(kind="underspecified", evidence=evidence)


def unknowable(case: Case, suspects: Sequence[Suspect]) -> Iterator[Flag]:
    """Expected errors and texts that neither the prompt nor the base's code gives."""
    texts = [it for it in suspects if it.kind == "text"]
    pieces = {it: max(re.split(r"[^A-Za-z ]+", it.what), key=len).strip() for it in texts}
    known = case.known([piece for piece in pieces.values() if piece], True) if texts else set()
    yield from [it.flag("underspecified") for it in texts if " " in pieces[it] and pieces[it] not in known][:2]
    # "Deprecate" in a prompt is as good as `DeprecationWarning`.
    errors = (it for it in suspects if it.kind == "error" and it.what[:8].lower() not in case.prompt.lower())
    yield from [it.flag("underspecified") for it in errors][:2]
