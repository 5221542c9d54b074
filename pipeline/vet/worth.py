"""How likely a candidate is to be worth keeping, which orders the review queue."""

from collections.abc import Sequence
from math import prod

from ..records import Flag

_KEPT = {
    "regressed": 0.3,
    "saturated": 0.3,
    "welded": 0.45,
    "leak": 0.6,
    "underspecified": 0.6,
    "unsolved": 0.7,
    "weak": 0.8,
    "ai-assisted": 0.9,
}
"""Judged, not fitted: a wrong solution is beyond repair, a weld or a prompt needs an edit, a weak test may do."""


def score(flags: Sequence[Flag], lines: int) -> float:
    """From 0 to 1. A change of a line or two seldom tells agents apart, and a huge one is seldom specified."""
    size = min(1.0, 0.6 + lines / 25) * min(1.0, 1.1 - min(lines, 1000) / 2000)
    return round(size * prod(_KEPT.get(kind, 0.9) for kind in {flag.kind for flag in flags}), 3)
