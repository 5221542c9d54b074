"""mini-swe-agent."""

import yaml

from ...pipeline.agent_settings import Protocol
from .protocol import ADDRESS, KEY, Job, Launch

PROGRAM = "mini"
INSTALL = "Install it with `uv tool install mini-swe-agent`."
PROTOCOLS: tuple[Protocol, ...] = ("messages", "responses", "chat")
EFFORTS: tuple[str, ...] = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


def launch(job: Job) -> Launch:
    anthropic = job.protocol == "messages"
    options: dict[str, object] = {"api_base": ADDRESS if anthropic else f"{ADDRESS}/v1", "api_key": KEY}
    if job.effort and job.protocol == "responses":
        options["reasoning"] = {"effort": job.effort}
    elif job.effort:  # LiteLLM would silently drop it for a model that it doesn't know
        options |= {"reasoning_effort": job.effort, "allowed_openai_params": ["reasoning_effort"]}
    model = {
        "model_name": f"{'anthropic' if anthropic else 'openai'}/{job.model}",
        "model_class": "litellm_response" if job.protocol == "responses" else "litellm",
        "model_kwargs": options,
    }
    settings = {"run": {"task": job.prompt}, "agent": {"agent_class": "default", "cost_limit": 0}, "model": model}
    return Launch(
        ["--config", "mini.yaml", "--config", str(job.home / "task.yaml")],
        {"MSWEA_CONFIGURED": "true", "MSWEA_COST_TRACKING": "ignore_errors", "LITELLM_LOCAL_MODEL_COST_MAP": "True"},
        {"task.yaml": yaml.safe_dump(settings)},
    )
