"""Any other harness, by a command in mine-prs.toml."""

import os
import re
from pathlib import Path

from ...pipeline.agent_settings import HarnessSettings
from ...pipeline.errors import Problem
from .protocol import ADDRESS, EFFORTS, KEY, Job, Launch

_USUAL = {
    "OPENAI_BASE_URL": f"{ADDRESS}/v1",
    "OPENAI_API_BASE": f"{ADDRESS}/v1",
    "OPENAI_API_KEY": KEY,
    "ANTHROPIC_BASE_URL": ADDRESS,
    "ANTHROPIC_API_KEY": KEY,
}


class Custom:
    def __init__(self, name: str, settings: HarnessSettings) -> None:
        self._name, self._settings = name, settings
        self.PROGRAM = settings.command[0]
        self.INSTALL = f"Install it, or correct `harnesses.{name}.command`."
        self.PROTOCOLS = settings.protocols
        takes_effort = any("{effort}" in it for it in (*settings.command, *settings.variables.values()))
        self.EFFORTS: tuple[str, ...] = EFFORTS if takes_effort else ()

    def folders(self) -> list[Path]:
        more = [Path(os.path.expanduser(it)).absolute() for it in self._settings.read]
        if missing := next((it for it in more if not it.exists()), None):
            raise Problem(f"{missing} does not exist. Correct `harnesses.{self._name}.read`.")
        return more

    def launch(self, job: Job) -> Launch:
        words = {
            "model": job.model,
            "effort": job.effort or "",
            "protocol": job.protocol,
            "prompt": job.prompt,
            "prompt_file": str(job.prompt_file),
            "url": f"{ADDRESS}/v1",
        }

        def filled(text: str) -> str:
            return re.sub(r"\{(\w+)\}", lambda found: words.get(found[1], found[0]), text)

        variables = {name: filled(value) for name, value in self._settings.variables.items()}
        return Launch([*map(filled, self._settings.command[1:])], _USUAL | variables)
