"""The settings of vetting and drafting, and what is stored of a vetting."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from ..records import Flag, Record


class VetSettings(Record):
    damages: NonNegativeInt = 5
    """How many damaged solutions to try on each candidate."""
    seconds: NonNegativeFloat = 600
    """After so long on one candidate, no further trial starts."""


class LlmSettings(Record):
    model: str | None = None
    base_url: Annotated[str, Field(pattern=r"^https?://[^\s/]\S*$")] | None = None
    templates: Path | None = None
    budget: NonNegativeFloat = 10
    budget_tokens: NonNegativeInt = 5_000_000
    prices: tuple[NonNegativeFloat, NonNegativeFloat] | None = None
    jobs: Annotated[int, Field(ge=1, le=64)] = 4
    timeout: Annotated[float, Field(gt=0, le=86_400)] = 120
    retries: Annotated[int, Field(ge=0, le=10)] = 2
    max_input_chars: Annotated[int, Field(ge=1000)] = 60_000
    max_output_tokens: PositiveInt = 6000


class Findings(Record):
    """What running altered solutions showed of one task. None of it depends on the prompt."""

    key: str
    welds: dict[str, Flag | None] = Field(default_factory=dict)
    """By what the tests seemed to demand; None where they accept another name or message."""
    weak: tuple[Flag, ...] | None = None
