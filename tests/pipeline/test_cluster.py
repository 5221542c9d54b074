"""A real Dask scheduler and two workers on loopback, each with a home of its own."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from tests.builder import SINCE
from tests.conftest import needs_sandbox


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


@pytest.fixture
def cluster(tmp_path, new_cli):
    from distributed import Client

    with ExitStack() as stack:

        def start(program, *args, home=""):
            argv = [sys.executable, "-m", f"distributed.cli.dask_{program}", "--host", "127.0.0.1", "--no-dashboard"]
            argv += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", tmp_path / "scheduler.json", *args]
            env = os.environ | {"MINE_PRS_HOME": str(home), "DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
            process = stack.enter_context(subprocess.Popen(argv, env=env, cwd=tmp_path, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        homes = [new_cli().home for _ in range(2)]
        workers = {home: start("worker", "--nthreads", "1", "--no-nanny", home=home) for home in homes}
        file = tmp_path / "scheduler.json"
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        with Client(address, timeout=300) as client:
            client.wait_for_workers(2, timeout=300)
        yield address, workers


@pytest.mark.slow
@needs_sandbox
def test_a_cluster_gives_the_results_of_a_local_run_though_a_worker_is_killed(cluster, new_cli, repo):
    address, workers = cluster
    for n in range(1, 5):
        repo.squash(
            n, {f"m{n}.py": f"X = {n}\n", f"tests/test_{n}.py": f"import m{n}\ndef test(): assert m{n}.X < 4\n"}
        )
    local, remote = new_cli(), new_cli()
    local.mine(repo)

    with remote.popen("--repo", repo.path, "--since", SINCE, "--cluster", address) as process:
        victim = wait_for(lambda: next((home for home in workers if any(home.glob("cache/sites/*/0/tree"))), None))
        workers[victim].kill()
        _, err = process.communicate(timeout=600)

    assert process.returncode == 0, err
    assert remote.json("list", "--all") == local.json("list", "--all")
    remote("approve", "1")
    remote("freeze", "v1", "--cluster", address)
    patches = ("", remote.json("show", "1")[0]["solution"])
    assert [remote.grade("1", patch, "--cluster", address)["verdict"] for patch in patches] == ["fail", "pass"]
    assert not (remote.home / "cache/sites").exists()


def test_source_is_not_sent_unencrypted_beyond_loopback():
    from mine_prs.pipeline.cluster import is_safe

    assert all(map(is_safe, ["tls://scheduler.invalid:8786", "127.0.0.1:8786", "tcp://localhost:1", "tcp://[::1]:1"]))
    assert not any(map(is_safe, ["tcp://scheduler.invalid:8786", "scheduler.invalid:8786", "tcp://[", ""]))
