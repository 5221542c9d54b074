import signal
import sqlite3
import threading
from contextlib import closing

import pytest

from mine_prs.evaluation.agents import split_name
from tests.cluster import wait_for
from tests.conftest import needs_sandbox
from tests.evaluation.provider import KEY
from tests.evaluation.rig import ONE_REQUEST, rig  # noqa: F401

pytestmark = needs_sandbox


@pytest.fixture
def it(rig):  # noqa: F811
    rig.provider.scripts |= {"good": rig.solving, "idle": []}
    rig.configure()
    return rig


def test_the_last_part_of_an_agent_is_an_effort_only_if_it_names_one():
    assert split_name("pi:qwen:7b") == ("pi", "qwen:7b", None)
    assert split_name("pi:qwen:7b:high") == ("pi", "qwen:7b", "high")
    assert split_name("pi:max") == ("pi", "max", None)


def test_an_outage_is_an_error_to_retry_and_nothing_is_paid_for_twice(it):
    it.provider.mishap = lambda request: "cut" if "Lose no cent" in str(request) and request["messages"][1:] else None
    first = {each["task"]: each for each in it.run("tiny:good", task=None, code=1)}
    assert [first[task]["verdict"] for task in ("tally-1", "tally-3")] == ["pass", "error"]
    assert "broke off" in first["tally-3"]["detail"]
    assert first["tally-3"]["cost_usd"] > ONE_REQUEST
    [line] = it.cli.json("report")
    assert line["pass_rate"] == 1

    it.provider.mishap = lambda request: None
    assert [(each["task"], each["verdict"]) for each in it.run("tiny:good", task=None)] == [("tally-3", "pass")]
    it.cli("freeze", "v2", "--keep-saturated")
    heard = len(it.provider.heard)
    later = it.cli("run", "v2", "--agent", "tiny:good", "--budget", 1, env={"TEST_KEY": ""})
    assert "0 to run, 2 done" in later.stderr
    assert "100" in later.stdout
    assert len(it.provider.heard) == heard


def test_a_bundle_runs_in_an_empty_home_with_repeats_and_the_key_stays_outside(it, new_cli):
    it.provider.scripts["good"] = lambda said: ["env; grep -r dummy ~ /proc/[0-9]*/environ", *it.solving(said)]
    cli = new_cli()
    options = ("--bundle", it.bundle.folder, "--config", it.cli.cwd / "mine-prs.toml", "--task", 1, "--repeats", 2)
    done = cli.json("run", "--agent", "tiny:good", "--budget", 5, "-j", 2, *options, env=it.cli.env)
    assert sorted((each["repeat"], each["verdict"]) for each in done) == [(0, "pass"), (1, "pass")]
    assert [each["cost_usd"] for each in done] == [pytest.approx(3 * ONE_REQUEST)] * 2
    with closing(sqlite3.connect(cli.home / "mine-prs.sqlite")) as db:
        assert db.execute("SELECT context_tokens FROM request").fetchall() == [(1000,)] * 6
    assert "OPENAI_BASE_URL" in cli("attempts", 1).stdout
    assert not [path for path in cli.home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_an_agent_at_its_own_limit_is_graded_as_it_stands_but_the_runs_budget_is_no_verdict(it):
    it.provider.scripts["good"] = lambda said: [*it.solving(said), *["true"] * 50]
    result = it.cli(*it.arguments("tiny:good", task=None, budget=0.06), code=1)
    assert "The budget is used up" in result.stderr
    assert "1 attempt ended in an error, and 1 did not start" in result.stderr
    assert 0 < len(it.provider.heard) * ONE_REQUEST <= 0.06
    it.configure(run={"attempt_budget": 2.5 * ONE_REQUEST})
    [attempt] = it.run("tiny:good")
    assert (attempt["verdict"], attempt["ending"], attempt["requests"]) == ("pass", "cost limit", 3)


@pytest.mark.slow
def test_a_harness_that_hangs_or_crashes_is_an_error_and_is_given_up_on(it):
    harnesses = {"hangs": {"command": ["sleep", "600"]}, "crashes": {"command": ["sh", "-c", "echo no config; exit 3"]}}
    it.configure(harnesses=harnesses, run={"start_timeout": 1})
    [hung] = it.run("hangs:good", code=1)
    assert "hung before its first request" in hung["detail"]
    it.configure(harnesses=harnesses)
    crashed = it.run("crashes:good", more=("--repeats", 5), code=1)
    assert [each["verdict"] for each in crashed] == ["error"] * 3
    assert "no config" in crashed[0]["detail"]


@pytest.mark.slow
def test_an_agent_that_hangs_after_its_work_is_graded_as_it_stands(it):
    it.provider.scripts["good"] = lambda said: [it.solving(said)[0] + "\nsleep 3600"]
    it.configure(run={"timeout": 20})
    [attempt] = it.run("tiny:good")
    assert (attempt["verdict"], attempt["ending"]) == ("pass", "time limit")


def test_a_rejected_key_stops_its_agent_at_once(it):
    it.cli.env["TEST_KEY"] = "sk-dummy-expired"
    [attempt] = it.run("tiny:good", task=None, code=1)
    assert "rejects its key. Check TEST_KEY" in attempt["detail"]
    assert "sk-dummy-expired" not in it.trace(attempt)


@pytest.mark.slow
def test_a_stopped_or_killed_attempt_keeps_its_cost_and_an_ungraded_one_is_not_run_again(it):
    asked_twice, release = threading.Semaphore(0), threading.Event()
    it.provider.mishap = lambda request: (
        (asked_twice.release(), release.wait(600), None)[2] if request["messages"][1:] else None
    )
    for ending in (signal.SIGTERM, signal.SIGKILL):
        with it.cli.popen(*it.arguments("tiny:good")) as process:
            assert asked_twice.acquire(timeout=300)
            process.send_signal(ending)
            process.communicate()
    release.set()
    stopped, killed = it.cli.json("attempts")
    assert (killed["verdict"], killed["requests"]) == ("error", 2)
    assert killed["cost_usd"] == stopped["cost_usd"] > ONE_REQUEST

    with closing(sqlite3.connect(it.cli.home / "mine-prs.sqlite")) as db:
        with it.cli.popen(*it.arguments("tiny:good")) as process:
            wait_for(lambda: db.execute("SELECT 1 FROM attempt WHERE ending = 'done'").fetchall())
            process.kill()
            assert "cut short after $0.0" in process.communicate()[1]
        heard = len(it.provider.heard)
        it.run("tiny:good")
        assert db.execute("SELECT verdict FROM attempt").fetchall() == [("error",), ("error",), ("pass",)]
    assert len(it.provider.heard) == heard


def test_an_unpriced_model_runs_only_without_a_budget_and_its_cost_is_unknown(it):
    assert '[prices."novel"]' in it.cli(*it.arguments("tiny:novel"), code=2).stderr
    assert not it.provider.heard
    [attempt] = it.run("tiny:novel", budget="none")
    assert (attempt["verdict"], attempt["cost_usd"]) == ("fail", None)


@pytest.mark.parametrize(
    ("agent", "env", "code", "words"),
    [
        ("codex:anthropic/claude-sonnet-4-6", {}, 2, "codex speaks responses"),
        ("claude-code:good:minimal", {}, 2, "has no effort `minimal`"),
        ("codx:good", {}, 2, "Did you mean codex?"),
        ("tiny:gpt-4o-search-preview", {}, 2, "searches the web"),
        ("absent:good", {}, 1, "`no-such-harness` is not on PATH"),
        ("tiny:idle", {"TEST_KEY": ""}, 1, "needs TEST_KEY"),
        ("tiny:idle", None, 1, "bubblewrap is not installed"),
    ],
)
def test_what_cannot_run_is_refused_before_any_money_is_spent(it, path_without_sandbox, agent, env, code, words):
    it.configure(harnesses={"absent": {"command": ["no-such-harness"]}})
    env = {"PATH": path_without_sandbox} if env is None else env
    assert words in it.cli(*it.arguments("tiny:good", agent), code=code, env=env).stderr
    assert not it.provider.heard


def test_a_dry_run_shows_the_plan_and_its_likely_cost(it):
    plan = it.cli("run", "v1", "--agent", "tiny:good", "--repeats", 3, "--dry-run").stderr
    assert "6 to run, 0 done, likely $18.00" in plan
    assert not it.provider.heard
