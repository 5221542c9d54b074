"""The programs that turn a model into a coding agent: one module each, and this table."""

from collections.abc import Mapping

from ...pipeline.agent_settings import HarnessSettings
from . import claude_code, codex, mini_swe_agent, pi
from .custom import Custom
from .installed import Installed, find_installed
from .protocol import Harness

_BUILT_IN: dict[str, Harness] = {"claude-code": claude_code, "codex": codex, "pi": pi, "mini-swe-agent": mini_swe_agent}


def known(given: Mapping[str, HarnessSettings]) -> dict[str, Harness]:
    return {**_BUILT_IN, **{name: Custom(name, settings) for name, settings in given.items()}}


def locate(harness: Harness) -> Installed:
    """As this machine has it."""
    found = find_installed(harness.PROGRAM, harness.INSTALL)
    return Installed(found.argv, (*found.read, *(harness.folders() if isinstance(harness, Custom) else ())))
