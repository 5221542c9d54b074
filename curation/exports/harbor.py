"""A Harbor dataset: a folder a task, graded in a container that the agent has never touched."""

from pathlib import Path

import tomlkit

from ...pipeline.exported import WORKSPACE
from ...pipeline.git import Repo
from ...pipeline.proof import RUNS
from ...pipeline.records import encodable
from ..bundle import FrozenTask
from . import image

_AGENT_SECONDS = 3600


def _settings(it: FrozenTask) -> dict[str, object]:
    limits = it.task.limits
    installing = sum(each.settings.timeout for each in it.task.environments)
    about = {"repository": it.repository, "merged_at": it.merged_at.isoformat(), **it.traits.model_dump()}
    return {
        "schema_version": "1.4",
        "artifacts": [{"source": str(WORKSPACE), "exclude": [".git"]}],
        "metadata": {"digest": it.digest, **{key: encodable(value) for key, value in about.items() if value}},
        "agent": {"timeout_sec": _AGENT_SECONDS},
        "verifier": {"timeout_sec": installing + 2 * RUNS * limits.timeout, "environment_mode": "separate"},
        "environment": {
            "network_mode": "no-network",
            "build_timeout_sec": 2 * installing + limits.timeout,
            "memory_mb": limits.memory_mb,
            "workdir": str(WORKSPACE),
        },
    }


def write(tasks: list[tuple[FrozenTask, Repo]], out: Path, contexts: image.Contexts) -> None:
    for it, repo in tasks:
        folder = out / it.id
        contexts.write(folder / "environment", it, repo, "agent")
        contexts.write(folder / "tests", it, repo, "verifier")
        files = {
            "instruction.md": it.prompt,
            "task.toml": tomlkit.dumps(_settings(it)),
            "tests/answer.json": image.answer(it),
            "tests/test.sh": image.render("test.sh"),
            "solution/solution.patch": it.task.solution,
            "solution/solve.sh": image.render("solve.sh"),
        }
        for name, text in files.items():
            image.write(folder / name, text)
