"""Claude Code."""

from ...pipeline.agent_settings import Protocol
from .protocol import ADDRESS, KEY, Job, Launch

PROGRAM = "claude"
INSTALL = "Install it with `npm install -g @anthropic-ai/claude-code`."
PROTOCOLS: tuple[Protocol, ...] = ("messages",)
EFFORTS: tuple[str, ...] = ("low", "medium", "high", "xhigh", "max")

# Left alone, it gives side jobs to other models.
_MODELS = (*(f"ANTHROPIC_DEFAULT_{it}_MODEL" for it in ("HAIKU", "SONNET", "OPUS")), "CLAUDE_CODE_SUBAGENT_MODEL")


def launch(job: Job) -> Launch:
    # It refuses to skip permissions for root, so the tools that would ask are allowed by name.
    tools = ["--permission-mode", "acceptEdits", "--allowedTools", "Bash", "Read", "Glob", "Grep", "Edit", "Write"]
    tools += ["--disallowedTools", "WebSearch", "WebFetch"]
    return Launch(
        ["--print", f"--model={job.model}", *(["--effort", job.effort] if job.effort else []), *tools],
        {
            "ANTHROPIC_BASE_URL": ADDRESS,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            **dict.fromkeys(_MODELS, job.model),
        },
    )
