"""What a request used, and what the gateway records of it."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from ..pipeline.agent_settings import Protocol
from ..pipeline.records import Record

COUNTS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
MOST_TOKENS = 10**12
_Count = Annotated[int, Field(ge=0, le=MOST_TOKENS)]


class Usage(Record):
    """Each token is in one count only, whichever way its provider reports it."""

    input_tokens: _Count = 0
    cache_read_tokens: _Count = 0
    cache_write_tokens: _Count = 0
    output_tokens: _Count = 0
    hour_cache_tokens: _Count = 0
    """Those of `cache_write_tokens` that are kept for an hour, at a higher rate."""
    service_tier: str = ""

    @property
    def context_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens


Outcome = Literal["ok", "overflow", "failed", "cut", "refused"]
"""`overflow`: too long for the model. `failed`: the provider gave no answer. `refused`: the gateway didn't ask."""


class Metered(Record):
    """One line of an attempt's gateway log."""

    at: datetime
    protocol: Protocol
    model: str
    outcome: Outcome
    status: int
    detail: str = ""
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    context_tokens: int = 0
    cost_usd: float | None = 0
    estimated: bool = False
    """The reply broke off before its provider gave the counts."""
    tool_calls: int = 0
    seconds: float = 0
