"""What a harness is told, and what it answers. docs/architecture.md says how to add one."""

import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...pipeline.agent_settings import Protocol

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
PORT = 47811
"""The gateway's, on each sandbox's own loopback."""
ADDRESS = f"http://127.0.0.1:{PORT}"
KEY = "mine-prs-gateway"
"""Harnesses insist on a key. The gateway ignores this one."""


@dataclass(frozen=True)
class Job:
    model: str
    effort: str | None
    protocol: Protocol
    prompt: str
    prompt_file: Path
    """Also its standard input."""
    home: Path


@dataclass(frozen=True)
class Launch:
    arguments: Sequence[str]
    variables: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    """To write first, by their paths in the home folder."""


class Harness(typing.Protocol):
    @property
    def PROGRAM(self) -> str: ...

    @property
    def INSTALL(self) -> str:
        """A sentence for a user who lacks the program."""

    @property
    def PROTOCOLS(self) -> tuple[Protocol, ...]:
        """The best first."""

    @property
    def EFFORTS(self) -> tuple[str, ...]: ...

    def launch(self, job: Job) -> Launch: ...
