"""Pi."""

import json
import re

from ...pipeline.agent_settings import Protocol
from .protocol import ADDRESS, KEY, Job, Launch

PROGRAM = "pi"
INSTALL = "Install it with `npm install -g @earendil-works/pi-coding-agent`, under Node.js 22.19 or later."
PROTOCOLS: tuple[Protocol, ...] = ("messages", "responses", "chat")
EFFORTS: tuple[str, ...] = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

_APIS = {"chat": "openai-completions", "responses": "openai-responses", "messages": "anthropic-messages"}
# Under these names Pi knows each model's context window and way of thinking.
_CATALOGUES = {"messages": ("anthropic", r"claude-"), "responses": ("openai", r"gpt-(?!oss)|o\d")}


def launch(job: Job) -> Launch:
    provider: dict[str, object] = {"baseUrl": ADDRESS if job.protocol == "messages" else f"{ADDRESS}/v1", "apiKey": KEY}
    name, models = _CATALOGUES.get(job.protocol, ("", ""))
    if not name or not re.match(models, job.model):
        model = {"id": job.model, "reasoning": bool(job.effort), "thinkingLevelMap": {"xhigh": "xhigh", "max": "max"}}
        name, provider = "gateway", provider | {"api": _APIS[job.protocol], "models": [model]}
    thinking = ["--thinking", "off" if job.effort == "none" else job.effort] if job.effort else []
    return Launch(
        ["--print", "--offline", "--provider", name, "--model", job.model, *thinking],
        files={".pi/agent/models.json": json.dumps({"providers": {name: provider}})},
    )
