"""`kill -9` at seeded moments. Set KILLS for more of them than CI tries."""

import os
import random
import sqlite3
import subprocess
import time
from contextlib import closing

import psutil
import pytest

from tests.builder import CALC, FIX, SINCE, TEST, Builder
from tests.conftest import needs_sandbox

KILLS = int(os.environ.get("KILLS", 8))


@pytest.fixture
def history(tmp_path):
    repo = Builder(tmp_path / "calc", CALC)
    repo.squash(1, FIX | TEST)
    repo.squash(2, {"two.py": "X = 2\n", "tests/test_two.py": "import two\ndef test(): assert two.X == 2\n"})
    return repo


def steps(cli, repo):
    """Each command, and what it says when an earlier run of it got to its end."""
    (cli.cwd / "prompt").write_text("Make add add.\n")
    cli.env = {"EDITOR": f"cp {cli.cwd / 'prompt'}"}
    yield ("--repo", repo.path, "--since", SINCE), None
    yield ("edit", "1"), None
    yield ("approve", "1", "2"), None
    yield ("freeze", "v1"), "exists"
    yield ("export", "v1", "--out", cli.cwd / "out"), "not an empty folder"


def outcome(cli):
    checked = subprocess.run(["sha256sum", "-c", "SHA256SUMS"], cwd=cli.cwd / "out", capture_output=True, text=True)
    assert checked.returncode == 0
    return cli.json("list", "--all"), checked.stdout


def assert_sound(cli):
    def users():
        return [p for p in psutil.process_iter(["cmdline"]) if str(cli.home) in " ".join(p.info["cmdline"] or ())]

    deadline = time.monotonic() + 30
    while users():
        assert time.monotonic() < deadline, [p.info for p in users()]
        time.sleep(0.1)
    if (path := cli.home / "mine-prs.sqlite").exists():
        with closing(sqlite3.connect(path)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.slow
@needs_sandbox
def test_killed_at_any_moment_and_run_again_it_gives_the_unbroken_result(new_cli, history):
    unbroken, seconds = new_cli(), []
    for command, _ in steps(unbroken, history):
        started = time.monotonic()
        unbroken(*command)
        seconds.append(time.monotonic() - started)
    rng, kills = random.Random(9), 0
    while kills < KILLS:
        cli = new_cli()
        for (command, finished), length in zip(steps(cli, history), seconds, strict=True):
            for _ in range(2):
                with cli.popen(*command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
                    try:
                        process.wait(rng.uniform(0.2, 0.9) * length)
                    except subprocess.TimeoutExpired:
                        process.kill()
                        kills += 1
                assert_sound(cli)
            done = cli(*command, code=None)
            assert done.returncode == 0 or (finished and finished in done.stderr), done.stderr
        assert outcome(cli) == outcome(unbroken)


@pytest.mark.slow
def test_two_runs_on_one_home_at_once_build_each_candidate_once(cli, history):
    runs = [cli.popen("--repo", history.path, "--since", SINCE) for _ in range(2)]
    logs = [run.communicate()[1] for run in runs]

    assert [run.returncode for run in runs] == [0, 0], logs
    assert sum(log.count("proven    calc-") for log in logs) == 2


@pytest.mark.slow
def test_a_damaged_site_is_made_again(cli, history):
    cli.mine(history, "--pr", 1)
    for path in cli.home.glob("cache/sites/*/*/index"):
        path.write_bytes(b"garbage")
    assert cli.mine(history, "--pr", 2)[2]["status"] == "pending"
