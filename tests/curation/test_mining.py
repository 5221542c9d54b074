import os
import signal
import socket
import time

import psutil

from tests.builder import FIX, SINCE, TEST, write
from tests.conftest import needs_sandbox


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in folder.rglob("*")}


def test_mining_proves_a_candidate_writes_nothing_to_the_repository_and_does_it_once(cli, repo):
    body = "1 + 2 gives -1. Fixes #11, see https://example.com/calc/pull/1234."
    repo.squash(1234, FIX | TEST | {"CHANGES.md": "Use plus in place of minus.\n"}, body=body)
    repo.git("gc", "-q")
    before = snapshot(repo.path)

    first = cli("--repo", repo.path, "--since", SINCE)
    second = cli("--repo", repo.path, "--since", SINCE)

    assert snapshot(repo.path) == before
    assert "Proving" in first.stderr
    assert "Proving" not in second.stderr and "Filtering" not in second.stderr
    assert first.stdout == second.stdout
    (it,) = cli.json("show", "1234")
    assert (it["status"], it["fail_to_pass"]) == ("pending", ["tests/test_add.py::test_add"])
    assert "1 + 2 gives -1." in it["prompt"]
    assert not any(word in it["prompt"] for word in ("1234", "#11", "http", "plus", it["merge"][:7]))
    assert "Use plus" in it["solution"]
    assert "not written by an LLM" in cli("show", "calc-1234").stdout


def test_the_prompt_names_the_new_public_names_that_the_tests_need(cli, repo):
    source = "def halve(a, *, up=False):\n    return _split(a)\ndef _split(a):\n    return a // 2\ndef spare(): ...\n"
    repo.squash(1, {"half.py": source, "tests/test_half.py": "import half\ndef test(): assert half.halve(4) == 2\n"})

    prompt = cli.mine(repo)[1]["prompt"]

    assert "`def halve(a, *, up=False)` in `half.py`" in prompt
    assert "_split" not in prompt and "spare" not in prompt


def test_the_users_git_settings_change_nothing(new_cli, repo, tmp_path):
    repo.squash(1, FIX | TEST)
    plain, odd = new_cli(), new_cli()
    plain.mine(repo)
    write(tmp_path, {"hooks/post-checkout": f"#!/bin/sh\ntouch {tmp_path}/ran\n"})
    (tmp_path / "hooks/post-checkout").chmod(0o755)
    settings = (
        f"[diff]\nnoprefix=true\nexternal=false\n[core]\nautocrlf=true\nhooksPath={tmp_path}/hooks\n"
        "[commit]\ngpgsign=true\n[log]\nshowSignature=true\n[color]\nui=always\n"
    )
    (tmp_path / "gitconfig").write_text(settings)
    with (repo.path / ".git/config").open("a") as file:
        file.write(settings)
    odd.env = {"GIT_CONFIG_GLOBAL": str(tmp_path / "gitconfig"), "GIT_EXTERNAL_DIFF": "false"}

    odd.mine(repo)
    odd("checkout", "1", tmp_path / "work")

    assert odd.json("show", "1") == plain.json("show", "1")
    assert b"\r" not in (tmp_path / "work/calc.py").read_bytes()
    assert not (tmp_path / "ran").exists()


def test_the_first_look_runs_none_of_the_repositorys_code(cli, repo, tmp_path, path_without_sandbox):
    trap = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    repo.squash(1, FIX | TEST | {"setup.py": trap, "conftest.py": trap})

    assert cli.screen(repo, env={"PATH": path_without_sandbox})[1]["status"] == "selected"
    assert not (tmp_path / "ran").exists()


def test_without_a_sandbox_tests_still_see_only_the_variables_that_are_set_or_passed(cli, repo, path_without_sandbox):
    test = """
        import calc, os
        def test_add():
            assert (os.environ.get("SECRET"), os.environ["SET"], os.environ["PASSED"]) == (None, "1", "2")
            assert calc.add(1, 2) == 3
    """
    repo.squash(1, FIX | {"tests/test_add.py": test})
    write(repo.path, {"mine-prs.toml": '[environment]\nvariables = {SET = "1"}\npass_variables = ["PASSED"]\n'})

    done = cli("--repo", repo.path, "--since", SINCE, env={"PATH": path_without_sandbox, "SECRET": "x", "PASSED": "2"})

    assert "no sandbox" in done.stderr
    assert cli.json("list")[0]["status"] == "pending"


@needs_sandbox
def test_in_the_sandbox_tests_reach_neither_the_host_nor_the_repository_nor_the_database(cli, repo):
    with socket.create_server(("127.0.0.1", 0)) as server:
        test = f"""
            import calc, os, socket
            def test_add():
                assert socket.socket().connect_ex({server.getsockname()!r}) != 0
                assert not os.path.exists({str(repo.path)!r})
                assert not os.path.exists({str(cli.home / "mine-prs.sqlite")!r})
                assert calc.add(1, 2) == 3
        """
        repo.squash(1, FIX | {"tests/test_add.py": test})
        assert cli.mine(repo)[1]["status"] == "pending"


def test_errors_of_one_cause_are_named_once_end_no_run_and_are_tried_again(cli, repo):
    repo.squash(1, FIX | TEST)
    for number in (2, 3):
        test = "import absent\ndef test(): assert absent\n"
        repo.squash(number, {f"m{number}.py": "X = 1\n", f"tests/test_{number}.py": test})

    done = cli("--repo", repo.path, "--since", SINCE)

    assert "2 errors" in done.stdout and "`absent`" in done.stdout
    assert [it["status"] for it in cli.json("list", "--all")] == ["error", "error", "pending"]
    assert "Proving: 2" in cli("--repo", repo.path, "--since", SINCE).stderr


def test_a_limit_builds_no_more_than_it_needs(cli, repo):
    for n in (1, 2, 3):
        repo.squash(n, {f"m{n}.py": "X = 1\n", f"tests/test_{n}.py": f"import m{n}\ndef test(): assert m{n}.X\n"})

    assert sorted(it["status"] for it in cli.mine(repo, "--limit", 1).values()) == ["pending", "selected", "selected"]


def test_ctrl_c_stops_every_child_and_keeps_what_was_done(cli, repo):
    slow = "import subprocess\ndef test(): assert subprocess.run(['sleep', '876.543'])\n"
    repo.squash(1, {"slow.py": "X = 1\n", "tests/test_slow.py": slow})
    repo.squash(2, FIX | TEST)

    def sleepers():
        return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", "876.543"]]

    def listen():
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with cli.popen("--repo", repo.path, "--since", SINCE, "--jobs", 1, preexec_fn=listen) as process:
        while not sleepers():
            assert process.poll() is None
            time.sleep(0.1)
        os.kill(process.pid, signal.SIGINT)
        _, err = process.communicate(timeout=60)

    assert process.returncode == 1 and "Stopped" in err and "Traceback" not in err
    deadline = time.monotonic() + 10
    while sleepers():
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert {it["pr"]: it["status"] for it in cli.json("list", "--all")} == {1: "selected", 2: "pending"}
