"""GitHub and remotes, against a stand-in on loopback."""

import os
from datetime import timedelta

import pytest

from tests.builder import FIX, SINCE, START, TEST, Builder, write
from tests.conftest import needs
from tests.github_server import SCHEMA, TOKEN, GitHubServer, commits_of
from tests.pipeline.test_history import branch, change

needs_schema = pytest.mark.skipif(not SCHEMA.is_file(), reason="needs GitHub's schema: run `source .ci/tools`")


@pytest.fixture
def github(cli, repo, tmp_path):
    with GitHubServer(tmp_path / "server") as server:
        cli.env = server.env
        repo.git("remote", "add", "origin", f"{server.url}/team/calc.git")
        yield server


def publish(github, repo, name="team/calc"):
    bare = github.root / f"{name}.git"
    if not bare.exists():
        repo.git("init", "-q", "--bare", "-b", "main", bare)
        repo.git("-C", bare, "config", "uploadpack.allowFilter", "true")
    repo.git("push", "-q", bare, "main")
    return f"{github.url}/{name}.git"


def written(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file() and not path.is_symlink())


def rebase(github, repo, number, *commits, listed=()):
    first = repo.git("rev-parse", "HEAD")
    for message, files in commits:
        last = repo.commit(message, files)
    own = commits_of(repo.path, f"{first}..{last}")
    github.add(number, last, repo.now, [*listed, *own])
    return first, own


@needs_schema
def test_github_adds_text_labels_reviews_and_the_kind_of_author(cli, repo, github):
    issue = {"number": 9, "title": "Sums are wrong", "body": "1 + 2 gives -1."}
    reviews = [{"state": "APPROVED", "author": {"__typename": "User", "login": "reviewer"}}]
    merge = repo.squash(1, FIX | TEST)
    github.add(1, merge, repo.now, labels=["enhancement"], issues=[issue], reviews=reviews, body="Why.", author=None)
    for number, facts in {
        2: {"author": {"__typename": "Bot", "login": "updater"}},
        3: {"author": {"__typename": "Bot", "login": "copilot-swe-agent"}},
        4: {"headRefName": "codex/fix-sums"},
        5: {"labels": ["ai-generated"]},
        6: {"body": "Sums.\r\n\r\n🤖 Generated with [Claude Code](https://claude.com/claude-code)"},
        7: {"body": "- [ ] Generated with Copilot"},
    }.items():
        github.add(number, repo.squash(number, change(f"m{number}")), repo.now, **facts)
    github.add(8, "1" * 40, repo.now, baseRefName="gone")
    github.add(10, None, repo.now)

    found = cli.screen(repo)

    assert {n: it["reason"] for n, it in found.items()} == {1: None, 2: "bot", 7: None} | dict.fromkeys(
        (3, 4, 5, 6), "ai-authored"
    ) | dict.fromkeys((8, 10), "unreachable")
    assert "`gone`" in found[8]["detail"]
    (it,) = cli.json("show", 1)
    assert (it["body"], it["issues"], it["reviews"], it["kind"]) == ("Why.", [issue], ["reviewer: approved"], "feature")
    assert TOKEN.encode() not in written(cli.home)
    assert cli.screen(repo, "--offline") == found


@needs_schema
def test_a_rebase_merge_starts_before_its_first_commit_and_holds_none_of_its_stack(cli, repo, github):
    one, listed = rebase(github, repo, 1, ("Fix the crash (#40)", FIX), ("Test it", TEST))
    two, _ = rebase(github, repo, 2, ("Add", {"two.py": "X = 1\n"}), ("Test", change("two")), listed=listed)
    branch(repo, "queued", ("Three", change("three")), author="Writer")
    three = repo.git("rev-parse", "HEAD")
    merge = repo.merge("queued", "Land it", author="github-merge-queue[bot]")
    github.add(3, merge, repo.now, commits_of(repo.path, "queued^!"))

    found = cli.screen(repo)

    assert [(found[n]["base"], found[n]["source_files"], found[n]["status"]) for n in (1, 2, 3)] == [
        (one, ["calc.py"], "selected"),
        (two, ["two.py"], "selected"),
        (three, ["three.py"], "selected"),
    ]
    assert found[40]["reason"] == "duplicate"


def thousand(github):
    for number in range(1, 1001):
        github.add(number, f"{number:040x}", START + timedelta(minutes=number // 3))


@needs_schema
def test_a_thousand_take_25_requests_through_every_fault_and_the_next_run_takes_one(cli, repo, github):
    thousand(github)
    github.heaviest, github.faults = 50, [None, None, "rate limit", None, "secondary limit", None, "cut"]

    done = cli("--repo", repo.path, "--since", SINCE, "--stop-after", "filter")

    assert "1,000 pull requests seen" in done.stdout
    assert done.stderr.count("rate limit is reached. Waiting") == 2
    assert len(github.queries) <= 25
    github.queries.clear()
    github.pulls[5] |= {"title": "Renamed", "updatedAt": "2026-06-01T00:00:00Z"}
    assert cli.screen(repo)[5]["title"] == "Renamed"
    assert len(github.queries) == 1


@needs_schema
def test_a_lost_connection_keeps_what_was_fetched_and_a_wider_window_asks_only_for_the_rest(cli, repo, github):
    thousand(github)
    github.faults = [None, None, *["cut"] * 5]

    assert "What was fetched is kept" in cli("--repo", repo.path, "--since", SINCE, code=1).stderr
    assert len(cli.screen(repo, "--offline")) == 200
    github.queries.clear()
    assert len(cli.screen(repo)) == 1000
    assert len(github.queries) == 1 + 8


@needs_schema
def test_one_pull_request_is_asked_for_by_its_number(cli, repo, github):
    base, _ = rebase(github, repo, 7, ("Fix", FIX), ("Test", TEST))

    assert cli.screen(repo, "--pr", 7)[7]["base"] == base
    assert "no merged pull request #8" in cli("--repo", repo.path, "--pr", 8, code=1).stderr
    assert [it["number"] for it in github.queries] == [7, 8]


@needs_schema
def test_a_wrong_token_and_a_missing_repository_are_named(cli, repo, github):
    wrong = cli("--repo", repo.path, env={"GITHUB_TOKEN": "dummy-expired"}, code=1).stderr
    assert "GITHUB_TOKEN" in wrong and "expired" in wrong and "dummy-expired" not in wrong
    github.name = "team/other"
    assert "has no repository team/calc" in cli("--repo", repo.path, code=1).stderr
    assert "team/absent.git can't be fetched from" in cli("--repo", "team/absent", code=1).stderr


@needs_schema
def test_without_a_token_git_serves_and_with_gh_its_token_does(cli, repo, github, tmp_path):
    github.add(1, repo.squash(1, FIX | TEST), repo.now, title="From GitHub")
    write(tmp_path, {"bin/gh": '#!/bin/sh\ntest -n "$LOGIN" && echo "$LOGIN"\n'})
    (tmp_path / "bin/gh").chmod(0o755)
    env = {"GITHUB_TOKEN": "", "PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}

    alone = cli("--repo", repo.path, "--since", SINCE, "--stop-after", "filter", env=env)

    assert alone.stderr.count("git alone serves") == 1 and "1 pull request seen" in alone.stdout
    assert not github.queries
    assert cli.screen(repo, env=env | {"LOGIN": TOKEN})[1]["title"] == "From GitHub"


@needs_schema
def test_owner_and_name_are_cloned_once_then_fetched_and_the_token_is_kept_nowhere(cli, repo, github):
    github.private = True
    repo.squash(1, FIX | TEST)
    url = publish(github, repo)
    first = cli("--repo", "team/calc", "--since", SINCE, "--stop-after", "filter")
    repo.squash(2, change("two"))
    publish(github, repo)

    second = cli("--repo", url, "--since", SINCE, "--stop-after", "filter")

    assert "Cloning" in first.stderr and "Fetching" in second.stderr
    assert [it["id"] for it in cli.json("list", "--all")] == ["calc-2", "calc-1"]
    assert TOKEN.encode() not in written(cli.home) + written(github.root / "empty-home")


def test_the_token_goes_to_no_other_host_and_a_password_in_a_url_is_not_stored(cli, repo, github, tmp_path):
    repo.squash(1, FIX | TEST)
    with GitHubServer(tmp_path / "other") as other:
        other.private = True
        url = publish(other, repo)
        cli.env |= {"GITHUB_API_URL": github.url.replace("127.0.0.1", "localhost") + "/api/v3", "GITHUB_TOKEN": "dummy"}

        cli("--repo", url, code=1)
        assert not other.secrets
        done = cli("--repo", url.replace("//", f"//me:{TOKEN}@"), "--since", SINCE, "--stop-after", "filter")

    assert "1 pull request seen" in done.stdout and set(other.secrets) == {TOKEN} and not other.queries
    assert TOKEN.encode() not in written(cli.home) + done.stderr.encode()


@pytest.mark.parametrize("lacking", ["blob:none", "tree:0"])
def test_a_partial_clone_is_mined_and_gains_nothing(cli, repo, github, tmp_path, lacking):
    repo.squash(1, FIX | TEST)
    repo.commit("Later", {"calc.py": "X = 1\n", "tests/test_add.py": None})
    clone = tmp_path / "partial"
    repo.git("clone", "-q", "--no-checkout", f"--filter={lacking}", publish(github, repo), clone)
    before = written(clone)

    assert "--offline" in cli("--repo", clone, "--since", SINCE, "--offline", code=1).stderr
    assert cli.json("--repo", clone, "--since", SINCE, "--commits", "--path", "calc.py")[0]["status"] == "pending"
    assert written(clone) == before


READS = "from calc import add\ndef test():\n    assert add(1, 2) == int(open({!r}).read())\n"


@needs("git-lfs")
def test_a_large_file_is_fetched_into_the_task(cli, repo, github, tmp_path):
    write(github.root, {"lfs/three": "3\n"})
    pointer = repo.git("lfs", "pointer", f"--file={github.root / 'lfs/three'}") + "\n"
    repo.commit("Data", {".gitattributes": "*.bin filter=lfs -text\n", "data/three.bin": pointer})
    repo.squash(1, FIX | {"tests/test_add.py": READS.format("data/three.bin")})
    before = written(repo.path)

    assert "Git LFS files are missing" in cli.mine(repo, "--commits", "--offline")[1]["detail"]
    assert cli.mine(repo, "--commits")[1]["status"] == "pending"
    cli("checkout", 1, tmp_path / "work")
    assert (tmp_path / "work/data/three.bin").read_text() == "3\n"
    assert written(repo.path) == before


def test_a_submodule_is_fetched_into_the_task_and_moving_it_is_not_self_contained(cli, repo, github, tmp_path):
    library = Builder(tmp_path / "library", {"three.txt": "3\n"})
    publish(github, library, "team/library")

    def point(number, files):
        write(repo.path, files)
        repo.git("add", *files)
        repo.git("update-index", "--add", "--cacheinfo", f"160000,{library.git('rev-parse', 'HEAD')},library")
        repo.git("commit", "-qm", f"Fix addition (#{number})")

    point(1, {".gitmodules": '[submodule "library"]\npath = library\nurl = ../library.git\n'})
    point(2, FIX | {"tests/test_add.py": READS.format("library/three.txt")})
    library.commit("More", {"four.txt": "4\n"})
    point(3, change("three"))

    found = cli.mine(repo, "--commits")

    assert (found[2]["status"], found[3]["reason"]) == ("pending", "not-self-contained")
    cli("checkout", 2, tmp_path / "work")
    assert (tmp_path / "work/library/three.txt").read_text() == "3\n"
