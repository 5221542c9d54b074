import re
import socket
import ssl
import threading
from collections import Counter

import psutil
import pytest

from mine_prs.curation.bundle import Bundle
from mine_prs.pipeline.cluster import is_safe
from tests.builder import SINCE
from tests.cluster import certificates, fleet, wait_for
from tests.conftest import needs, needs_sandbox
from tests.evaluation.provider import KEY, Provider
from tests.evaluation.rig import ONE_REQUEST, Rig

pytestmark = [needs_sandbox, needs("openssl")]


def assert_sent_once(homes):
    """A worker notes each tree as its pack arrives."""
    for home in homes:
        [vault] = home.glob("vaults/*.git")
        assert set(Counter((vault / "taken").read_text().split()).values()) == {1}


@pytest.mark.slow
def test_a_cluster_gives_the_results_of_a_local_run_though_a_worker_is_killed(new_cli, repo, tmp_path):
    for n in range(1, 5):
        repo.squash(
            n, {f"m{n}.py": f"X = {n}\n", f"tests/test_{n}.py": f"import m{n}\ndef test(): assert m{n}.X < 4\n"}
        )
    local, remote = new_cli(), new_cli()
    local.mine(repo)

    with fleet(tmp_path, [new_cli().home for _ in range(2)]) as it:
        remote.env, workers = it.env, it.workers
        with remote.popen("--repo", repo.path, "--since", SINCE, "--cluster", it.address) as process:
            victim = wait_for(lambda: next((home for home in workers if any(home.glob("cache/sites/*/0/tree"))), None))
            workers.pop(victim).kill()
            _, err = process.communicate(timeout=600)

        assert process.returncode == 0, err
        assert remote.json("list", "--all") == local.json("list", "--all")
        remote("approve", "1")
        remote("freeze", "v1", "--cluster", it.address)
        assert remote.grade("1", "", "--cluster", it.address)["verdict"] == "fail"
        solution, bundle = remote.json("show", "1")[0]["solution"], remote.home / "benchmarks/v1"
        assert remote.grade("1", solution, "--cluster", it.address, "--bundle", bundle)["verdict"] == "pass"
    assert not (remote.home / "cache/sites").exists()
    assert_sent_once(workers)


def environments(home):
    return [path.stat().st_mtime_ns for path in home.glob("cache/toolchains/python/**/pyvenv.cfg")]


def assert_strangers_are_refused(cli, it, folder):
    host, port = it.address.removeprefix("tls://").split(":")
    context = ssl.create_default_context(cafile=it.env["DASK_DISTRIBUTED__COMM__TLS__CA_FILE"])
    context.check_hostname = False

    def greeting():
        with socket.create_connection((host, int(port)), 300) as plain, context.wrap_socket(plain) as connection:
            try:
                return connection.recv(1)
            except (ssl.SSLError, ConnectionError):
                return b""

    assert not greeting()
    certificates(folder)
    context.load_cert_chain(folder / "me.pem", folder / "me.key")
    assert not greeting()
    context.load_cert_chain(*(it.env[f"DASK_DISTRIBUTED__COMM__TLS__CLIENT__{name}"] for name in ("CERT", "KEY")))
    assert greeting()
    assert "certificates" in cli("freeze", "v2", "--cluster", it.address, code=1).stderr


@pytest.mark.slow
def test_attempts_on_a_cluster_keep_the_budget_the_key_and_the_cost_of_a_killed_worker(cli, tmp_path, pytestconfig):
    bundle = Bundle.open(pytestconfig.rootpath / "tests/db/format-1/bundle")
    solving = f"git apply <<'END'\n{bundle.task('1').task.solution}END"
    homes = [tmp_path / "first", tmp_path / "second"]
    with Provider() as provider, fleet(tmp_path, homes) as it:
        assert_strangers_are_refused(cli, it, tmp_path / "other")
        cli.env = it.env | {"TEST_KEY": KEY}
        provider.scripts |= {
            "good": ["head -c 3000000 /dev/zero | tr '\\0' x", "git fsck", solving],
            "long": ["true"] * 50,
        }
        Rig(cli, provider, bundle).configure(harnesses={"absent": {"command": ["no-such-harness"]}})
        run = ("run", "--bundle", bundle.folder, "--cluster", it.address, "--budget")
        assert re.search("On the worker .* not on PATH", cli(*run, 1, "--agent", "absent:good", code=1).stderr)

        done = cli.json(*run, 1000, "--agent", "tiny:good", "--repeats", 4)
        assert {(each["verdict"], each["requests"], len(each["flags"])) for each in done} == {("pass", 4, 1)}
        assert_sent_once(homes)
        assert list(map(len, installed := list(map(environments, homes)))) == [1, 1]

        provider.heard.clear()
        assert "The budget is used up" in cli(*run, 0.06, "--agent", "tiny:long", "--repeats", 2, code=1).stderr
        assert 0 < len(provider.heard) * ONE_REQUEST <= 0.06

        once, provider.scripts["good"] = threading.Lock(), [solving]

        def kill_its_worker(request):
            if request["messages"][1:] and once.acquire(blocking=False):
                [busy] = [each for each in it.workers.values() if psutil.Process(each.pid).children()]
                busy.kill()

        provider.heard.clear()
        provider.mishap = kill_its_worker
        lost, again = cli.json(*run, 1, "--agent", "tiny:good", "--repeats", 5)
    assert (lost["verdict"], lost["requests"], again["verdict"], again["requests"]) == ("error", 2, "pass", 2)
    assert lost["cost_usd"] + again["cost_usd"] == pytest.approx(len(provider.heard) * ONE_REQUEST)
    assert list(map(environments, homes)) == installed
    assert "git apply" in cli("attempts", lost["id"]).stdout
    assert not (cli.home / "cache/sites").exists()
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_source_is_not_sent_unencrypted_beyond_loopback():
    assert all(map(is_safe, ["tls://scheduler.invalid:8786", "127.0.0.1:8786", "tcp://localhost:1", "tcp://[::1]:1"]))
    assert not any(map(is_safe, ["tcp://scheduler.invalid:8786", "scheduler.invalid:8786", "tcp://[", ""]))
