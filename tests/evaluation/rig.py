"""The sample repository as a benchmark, and a home that runs it against the scripted provider."""

import json
import shutil
from dataclasses import dataclass

import pytest
import tomlkit

from mine_prs.curation import sample
from mine_prs.curation.bundle import Bundle
from mine_prs.evaluation.gateway import door
from mine_prs.evaluation.scripted import HARNESS
from tests.conftest import Cli
from tests.evaluation.provider import KEY, Provider

ONE_REQUEST = (100 * 10 + 900 * 1 + 50 * 40) / 1e6
_made = []


@dataclass
class Rig:
    cli: Cli
    provider: Provider
    bundle: Bundle

    def configure(self, **tables):
        provider = {
            "url": self.provider.url,
            "key_variable": "TEST_KEY",
            "protocols": ["chat", "responses", "messages"],
        }
        prices = {model: {"input": 10, "output": 40, "cache_read": 1} for model in self.provider.scripts}
        settings = {
            "providers": {"test": provider | {"models": ["*"]}},
            "harnesses": {"tiny": {"command": [*door.python().argv, "-c", HARNESS, "{model}"]}},
            "prices": prices,
        }
        settings |= {name: settings.get(name, {}) | table for name, table in tables.items()}
        (self.cli.cwd / "mine-prs.toml").write_text(tomlkit.dumps(settings))

    def solving(self, said):
        [it] = [it for it in map(self.bundle.task, self.bundle.manifest.tasks) if json.dumps(it.title)[1:20] in said]
        return [f"git apply <<'END'\n{it.task.solution}END"]

    def arguments(self, *agents, task="tally-1", budget=100):
        chosen = [word for agent in agents for word in ("--agent", agent)]
        return ["run", "v1", *chosen, "--budget", budget, "-j", 1, *(["--task", task] if task else [])]

    def run(self, *agents, more=(), code=0, **options):
        return self.cli.json(*self.arguments(*agents, **options), *more, code=code)

    def trace(self, attempt):
        return self.cli.json("attempts", attempt["id"])[0]["trace"]


def _frozen(new_cli):
    if not _made:
        cli = new_cli()
        sample.create(repo := cli.cwd / "tally.git")
        cli("--repo", repo, "--since", "2026-01-01", "--pr", 1, "--pr", 3, "--stop-after", "build")
        cli("approve", "tally-1", "tally-3")
        cli("freeze", "v1")
        _made.append(cli)
    return _made[0]


@pytest.fixture
def rig(new_cli, cli):
    shutil.copytree(_frozen(new_cli).home, cli.home, dirs_exist_ok=True, ignore=shutil.ignore_patterns("cache"))
    cli.env["TEST_KEY"] = KEY
    with Provider() as provider:
        yield Rig(cli, provider, Bundle.open(cli.home / "benchmarks/v1"))
