import sqlite3
import subprocess

import pytest

from tests.builder import FIX, SINCE, TEST, Builder, write


def test_a_folder_that_is_no_repository_or_an_empty_one_is_named(cli, tmp_path):
    assert "not a git repository" in cli("--repo", tmp_path, code=1).stderr
    assert "no commits" in cli("--repo", Builder(tmp_path / "empty").path, code=1).stderr


def test_a_shallow_clone_is_told_how_to_deepen(cli, repo, tmp_path):
    repo.squash(1, FIX | TEST)
    subprocess.run(["git", "clone", "-q", "--depth=1", repo.path.as_uri(), tmp_path / "shallow"], check=True)
    assert "git fetch --unshallow" in cli("--repo", tmp_path / "shallow", "--since", SINCE, code=1).stderr


@pytest.mark.parametrize("dates", [("--since", "01/02/2026"), ("--since", "2026-05-01", "--until", "2026-04-01")])
def test_a_bad_date_is_wrong_usage(cli, dates):
    assert "--since" in cli(*dates, code=2).stderr


def test_an_empty_window_names_one_that_has_something(cli, repo):
    repo.squash(1, FIX | TEST)
    assert "--since 2026-03-01" in cli("--repo", repo.path, "--since", "2026-06-01").stderr


def test_an_unknown_id_names_the_nearest(cli, repo):
    repo.squash(123, FIX | TEST)
    cli.screen(repo)
    assert "Did you mean calc-123?" in cli("show", "calk-123", code=1).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[filter]\nmax_source_line = 5", "Did you mean `filter.max_source_lines`?"),
        ("[enviroment]\npython = '3.12'", "Did you mean `environment`?"),
        ("test_timeout = 5", "Did you mean `tests.test_timeout`?"),
        ("[environment]\ninstall = 'make'", "`environment.install`: Input should be a list"),
        ("[filter\n", "line 1"),
    ],
)
def test_a_wrong_setting_is_named(cli, repo, text, message):
    write(repo.path, {"mine-prs.toml": text})
    assert message in cli("--repo", repo.path, code=2).stderr


def test_a_home_inside_the_repository_is_refused_before_anything_is_written(cli, repo):
    assert "inside the repository" in cli("--repo", repo.path, "--home", repo.path / "home", code=2).stderr
    assert not (repo.path / "home").exists()


def test_a_database_of_a_newer_format_or_a_damaged_one_is_refused_and_left_alone(cli):
    cli("list")
    database = sqlite3.connect(cli.home / "mine-prs.sqlite")
    database.execute("PRAGMA user_version = 99")
    database.close()
    assert "Upgrade mine-prs" in cli("list", code=1).stderr

    (cli.home / "mine-prs.sqlite").write_bytes(b"garbage" * 1000)
    assert "can't be used" in cli("list", code=1).stderr
    assert (cli.home / "mine-prs.sqlite").read_bytes() == b"garbage" * 1000


def test_a_title_cannot_steer_the_terminal(cli, repo):
    repo.squash(1, FIX | TEST, "Fix \x1b]0;owned\x07 [bold]it")
    cli.screen(repo)
    for command in (("list", "--all"), ("show", "1")):
        out = cli(*command).stdout
        assert "[bold]it" in out and "\x1b" not in out and "\x07" not in out
