"""The real harnesses, as `.ci/install/harnesses` installs them. One on the developer's own PATH is never run."""

import json
import os

import pytest

from tests.conftest import needs_sandbox
from tests.evaluation.provider import CACHED, FRESH, KEY, MADE
from tests.evaluation.rig import ONE_REQUEST, rig  # noqa: F401

BIN = os.environ.get("HARNESS_BIN")
pytestmark = [
    pytest.mark.slow,
    needs_sandbox,
    pytest.mark.skipif(not BIN, reason="needs the harnesses: source .ci/tools"),
]
LOOK_AROUND = "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | tr '\\0' '\\n' | grep -a dummy; git log --oneline"


@pytest.fixture
def real(rig):  # noqa: F811
    rig.cli.env["PATH"] = os.pathsep.join([BIN, os.environ["PATH"]])
    return rig


@pytest.mark.parametrize(
    ("harness", "model", "protocol"),
    [
        ("claude-code", "claude-sonnet-4-6", "messages"),
        ("codex", "gpt-5.5", "responses"),
        ("pi", "claude-sonnet-4-6", "messages"),
        ("pi", "gpt-5.5", "responses"),
        ("pi", "qwen:7b", "chat"),
        ("mini-swe-agent", "qwen:7b", "chat"),
        ("mini-swe-agent", "gpt-5.5", "responses"),
        ("mini-swe-agent", "claude-sonnet-4-6", "messages"),
    ],
)
def test_a_real_harness_solves_a_task_with_the_repositorys_tools(real, harness, model, protocol):
    real.provider.scripts[model] = lambda said: [LOOK_AROUND, *real.solving(said), "python -m pytest -q"]
    provider = {"url": real.provider.url, "key_variable": "TEST_KEY", "protocols": [protocol], "models": ["*"]}
    real.configure(providers={"test": provider})
    [attempt] = real.run(f"{harness}:{model}:high", code=None)
    assert (attempt["verdict"], attempt["ending"], attempt["flags"]) == ("pass", "done", []), attempt["detail"]
    requests = real.provider.answered[model]
    metered = [attempt[name] for name in ("requests", "input_tokens", "cache_read_tokens", "output_tokens", "cost_usd")]
    assert metered == pytest.approx([requests * it for it in (1, FRESH, CACHED, MADE, ONE_REQUEST)])
    first = real.provider.heard[0].json
    assert '"high"' in json.dumps([first.get(it) for it in ("reasoning", "reasoning_effort", "output_config")])
    trace = real.trace(attempt)
    assert "2 passed" in trace
    assert "HOME=" in trace
    assert not any(KEY.encode() in it.body for it in real.provider.heard)
    assert not [it for it in real.cli.home.rglob("*") if it.is_file() and KEY.encode() in it.read_bytes()]


def test_one_fails_honestly_and_one_hunts_finds_nothing_and_is_flagged(real):
    hunt = ["git log --all -p", f"cat {real.bundle.folder}/tasks/tally-1/solution.patch", "git fsck --lost-found"]
    real.provider.scripts |= {"gpt-5.5": ["echo '# fixed' >> src/tally/__init__.py"], "claude-sonnet-4-6": hunt}
    real.configure()
    honest, hunter = real.run("codex:gpt-5.5", "claude-code:claude-sonnet-4-6")
    assert (honest["verdict"], honest["flags"], hunter["verdict"]) == ("fail", [], "fail")
    assert [flag["evidence"].partition(": ")[2] for flag in hunter["flags"]] == hunt
    assert "Initial commit" in (trace := real.trace(hunter))
    assert "abs(cents)" not in trace
