"""Codex."""

import tomlkit

from ...pipeline.agent_settings import Protocol
from .protocol import ADDRESS, Job, Launch

PROGRAM = "codex"
INSTALL = "Install it with `npm install -g @openai/codex`."
PROTOCOLS: tuple[Protocol, ...] = ("responses",)
EFFORTS: tuple[str, ...] = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


def launch(job: Job) -> Launch:
    settings = {
        "model": job.model,
        **({"model_reasoning_effort": job.effort} if job.effort else {}),
        "model_provider": "gateway",
        "approval_policy": "never",
        "sandbox_mode": "danger-full-access",  # of our sandbox, inside which its own can't start
        "web_search": "disabled",
        "allow_login_shell": False,  # a login shell would reset PATH, and lose the repository's tools
        "check_for_update_on_startup": False,
        "analytics": {"enabled": False},
        "model_providers": {"gateway": {"name": "gateway", "base_url": f"{ADDRESS}/v1", "wire_api": "responses"}},
    }
    return Launch(["exec", "--color", "never", "-"], files={".codex/config.toml": tomlkit.dumps(settings)})
