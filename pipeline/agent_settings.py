"""The part of mine-prs.toml that says how agents run: limits, providers, prices and harnesses."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from .records import Record

Protocol = Literal["chat", "responses", "messages"]
_Protocols = Annotated[tuple[Protocol, ...], Field(min_length=1)]
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Rate = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]


class RunSettings(Record):
    """Limits for each attempt."""

    attempt_budget: _Positive = 20
    timeout: _Positive = 3600
    start_timeout: _Positive = 300
    """Seconds in which a harness must send its first request."""
    memory_mb: PositiveInt = 8192


class ProviderSettings(Record):
    url: Annotated[str, Field(pattern=r"^https?://[^\s/@]+(/\S*)?$")]
    """What comes before /chat/completions, /responses or /messages."""
    protocols: _Protocols = ("chat",)
    models: tuple[str, ...] = ()
    """Names that it serves without its prefix; `*` matches anything."""
    key_variable: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")] | None = None
    key_header: _HeaderName | None = None
    headers: dict[_HeaderName, str] = Field(default_factory=dict)
    """`${NAME}` in a value is that variable of the environment."""
    prices_of: str | None = None
    """The genai-prices provider whose prices it charges."""


class PriceSettings(Record):
    """Dollars for a million tokens."""

    input: _Rate
    output: _Rate
    cache_read: _Rate | None = None
    cache_write: _Rate | None = None


class HarnessSettings(Record):
    command: Annotated[tuple[str, ...], Field(min_length=1)]
    protocols: _Protocols = ("chat",)
    variables: dict[str, str] = Field(default_factory=dict)
    read: tuple[str, ...] = ()
    """More files and folders that it needs to see."""
