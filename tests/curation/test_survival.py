"""`kill -9` and a full disk at seeded moments. Set MISHAPS for more of each than CI tries."""

import os
import random
import sqlite3
import subprocess
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from tests.builder import CALC, FIX, SINCE, TEST, Builder
from tests.conftest import Cli, needs, needs_sandbox
from tests.evaluation.provider import KEY, Provider
from tests.evaluation.rig import Rig

MISHAPS = int(os.environ.get("MISHAPS", 5))
pytestmark = [pytest.mark.slow, needs_sandbox]


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    repo = Builder(tmp_path_factory.mktemp("mined") / "calc", CALC)
    repo.squash(1, FIX | TEST)
    repo.squash(2, {"two.py": "X = 2\n", "tests/test_two.py": "import two\ndef test(): assert two.X == 2\n"})
    return repo


@contextmanager
def steps(cli, repo):
    """The provider, and each command with what it says when an earlier run of it got to its end."""
    (cli.cwd / "prompt").write_text("Make add add.\n")
    cli.env |= {"EDITOR": f"cp {cli.cwd / 'prompt'}", "TEST_KEY": KEY}
    with Provider() as provider:
        provider.scripts["good"] = ["sleep 0.2", "sed -i 's/a - b/a + b/' calc.py", "sleep 0.2"]
        (rig := Rig(cli, provider, None)).configure()
        yield (
            provider,
            [
                (("--repo", repo.path, "--since", SINCE), None),
                (("edit", "1"), None),
                (("approve", "1", "2"), None),
                (("freeze", "v1"), "exists"),
                (("export", "v1", "--out", cli.home.parent / "out"), "not an empty folder"),
                (rig.arguments("tiny:good", task=None), None),
            ],
        )


def outcome(cli, provider, root=Path("/")):
    out = root / cli.home.parent.relative_to("/") / "out"
    checked = subprocess.run(["sha256sum", "-c", "SHA256SUMS"], cwd=out, capture_output=True, text=True)
    assert checked.returncode == 0
    attempts = cli.json("attempts")
    unheard = sum(it["requests"] for it in attempts) - len(provider.heard)
    assert 0 <= unheard <= sum(not it["ending"] for it in attempts)  # one may be on record, and not yet sent
    finished = sorted((it["task"], it["verdict"], it["cost_usd"]) for it in attempts if it["ending"])
    return cli.json("list", "--all"), checked.stdout, finished


@pytest.fixture(scope="module")
def unbroken(new_cli, history):
    cli, seconds = new_cli(), []
    with steps(cli, history) as (provider, commands):
        for command, _ in commands:
            started = time.monotonic()
            cli(*command)
            seconds.append(time.monotonic() - started)
        result = outcome(cli, provider)
    assert [verdict for _, verdict, _ in result[2]] == ["pass", "fail"]
    return result, seconds


def assert_no_process_is_left(cli):
    def users():
        return [p for p in psutil.process_iter(["cmdline"]) if str(cli.home) in " ".join(p.info["cmdline"] or ())]

    deadline = time.monotonic() + 120
    while users():
        assert time.monotonic() < deadline, [p.info for p in users()]
        time.sleep(0.1)


def assert_sound(database):
    with closing(sqlite3.connect(database)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert not connection.execute("PRAGMA foreign_key_check").fetchall()


def go_through(cli, commands, seconds, rng, mishap):
    """Each command meets the mishap, if it lasts long enough, and is then run again. Counts the meetings."""
    met = Counter()
    for (command, finished), length in zip(commands, seconds, strict=True):
        for _ in range(0 if command[0] == "approve" else 1 if MISHAPS <= 5 else 2):
            with cli.popen(*command, stdout=subprocess.DEVNULL) as process:
                try:
                    process.wait(rng.uniform(0.3, 0.9) * length)
                except subprocess.TimeoutExpired:
                    met[command[0]] += 1
                    mishap(process)
            assert_no_process_is_left(cli)
        done = cli(*command, code=None)
        assert done.returncode == 0 or (finished and finished in done.stderr), done.stderr
    return met


def rounds(met):
    """A step may end before its moment, which CI lets pass."""
    yield
    while met.total() < MISHAPS > 5:
        yield
    print(dict(met))


def test_killed_at_any_moment_and_run_again_it_gives_the_unbroken_result(new_cli, history, unbroken):
    rng, met = random.Random(9), Counter()
    for _ in rounds(met):
        with steps(cli := new_cli(), history) as (provider, commands):
            met.update(go_through(cli, commands, unbroken[1], rng, subprocess.Popen.kill))
            assert outcome(cli, provider) == unbroken[0]
        assert_sound(cli.home / "mine-prs.sqlite")


@dataclass
class Disk:
    """A small tmpfs, in a namespace that ends with the test."""

    root: Path
    """Where this process sees the namespace's files."""
    filler: Path
    cli: Cli

    def fill(self):
        with self.filler.open("ab", buffering=0) as file, suppress(OSError):
            os.posix_fallocate(file.fileno(), 0, max(psutil.disk_usage(self.filler.parent).free - (1 << 20), 1))
            while True:
                file.write(bytes(4096))


@contextmanager
def small_disk(folder, toolchain_cache):
    (disk := folder / "disk").mkdir(parents=True)
    script = 'mount -t tmpfs -o size=160m tmpfs "$0" && cd "$0" && mkdir -p tmp home/cache && ln -s "$1" home/cache'
    argv = ["unshare", "-Urm", "sh", "-c", f"{script} && echo ready && cat", disk, toolchain_cache]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        inside = ("nsenter", "-t", str(holder.pid), "-U", "-m", "--preserve-credentials", f"--wdns={folder}")
        root = Path(f"/proc/{holder.pid}/root")
        cli = Cli(disk / "home", folder, {"TMPDIR": str(disk / "tmp")}, inside)
        yield Disk(root, root / disk.relative_to("/") / "filler", cli)


@needs("unshare", "nsenter")
def test_a_disk_that_fills_is_no_verdict_and_with_room_again_gives_the_unbroken_result(
    tmp_path, toolchain_cache, history, unbroken
):
    rng, met = random.Random(9), Counter()

    def fill(process):
        disk.fill()
        for line in process.stderr:
            assert "Traceback" not in line and "report this" not in line, line + process.stderr.read()
            if "waits up to an hour" in line:
                disk.filler.write_bytes(b"")
        disk.filler.unlink()

    for number, _ in enumerate(rounds(met)):
        with small_disk(tmp_path / str(number), toolchain_cache) as disk, steps(disk.cli, history) as (provider, it):
            met.update(go_through(disk.cli, it, unbroken[1], rng, fill))
            assert outcome(disk.cli, provider, disk.root) == unbroken[0]
            for path in (disk.filler.parent / "home").glob("mine-prs.sqlite*"):
                (tmp_path / str(number) / path.name).write_bytes(path.read_bytes())
        assert_sound(tmp_path / str(number) / "mine-prs.sqlite")


def test_two_commands_on_one_home_at_once_do_each_piece_of_work_once(cli, history, unbroken):
    logs = []
    with steps(cli, history) as (provider, commands):
        for command, _ in commands:
            runs = [cli.popen(*command) for _ in range(2)]
            logs += [run.communicate()[1] for run in runs]
            assert command[0] == "run" or 0 in [run.returncode for run in runs], logs
        assert outcome(cli, provider) == unbroken[0]
    assert "Traceback" not in "".join(logs)
    assert sum(log.count("proven    calc-") for log in logs) == 4  # once in mining, and once in full
    assert len(provider.heard) == 8


def test_damaged_cache_entries_are_made_again(cli, history, pytestconfig):
    bundle = pytestconfig.rootpath / "tests/db/format-1/bundle"
    cli.mine(history, "--pr", 1)
    cli("checkout", "1", cli.cwd / "first", "--bundle", bundle)
    for folder in ("sites", "bundles"):
        for path in [it for it in (cli.home / "cache" / folder).rglob("*") if it.is_file() and not it.is_symlink()]:
            half = path.read_bytes()[: path.stat().st_size // 2]
            path.unlink()
            path.write_bytes(half)
    assert cli.mine(history, "--pr", 2)[2]["status"] == "pending"
    cli("checkout", "1", cli.cwd / "second", "--bundle", bundle)
    assert (cli.cwd / "second/calc.py").read_text() == CALC["calc.py"]
