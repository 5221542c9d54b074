"""Reading pull requests from git, and the filters that need no test run."""

from datetime import timedelta

import pytest

from tests.builder import CALC, FIX, START, TEST, Builder


def change(name):
    return {f"{name}.py": f"VALUE = {name!r}\n", f"tests/test_{name}.py": f"def test_{name}():\n    assert {name!r}\n"}


def branch(repo, name, *commits, author="Author"):
    start = repo.git("branch", "--show-current")
    repo.switch(name, new=True)
    for message, files in commits:
        repo.commit(message, files, author)
    repo.switch(start)


def test_a_merge_has_its_branchs_author_and_none_of_what_main_gained_meanwhile(cli, repo):
    branch(repo, "fix", ("Fix", FIX), ("Test", TEST), author="Writer")
    base = repo.commit("Unrelated", {"other.py": "X = 1\n"})
    merge = repo.merge("fix", "Merge pull request #7 from team/fix\n\nFix addition")

    it = cli.screen(repo)[7]

    assert (it["id"], it["title"], it["author"], it["status"]) == ("calc-7", "Fix addition", "Writer", "selected")
    assert (it["base"], it["merge"]) == (base, merge)
    assert (it["source_files"], it["test_files"]) == (["calc.py"], ["tests/test_add.py"])


def test_stacked_pull_requests_each_hold_their_own_files(cli, repo):
    repo.switch("one", new=True)
    repo.commit("One", change("one"))
    branch(repo, "two", ("Two", change("two")))
    repo.switch("main")
    repo.merge("one", "One (#1)")
    repo.merge("two", "Two (#2)")

    found = cli.screen(repo)

    assert [(found[n]["source_files"], found[n]["status"]) for n in (1, 2)] == [
        (["one.py"], "selected"),
        (["two.py"], "selected"),
    ]


def test_a_sync_is_dropped_and_the_pull_requests_inside_it_are_found(cli, repo):
    repo.switch("stable", new=True)
    repo.squash(1, change("one"))
    branch(repo, "two", ("Two", change("two")))
    repo.merge("two", "Two (#2)")
    repo.switch("main")
    repo.merge("stable", "Bring in the latest fixes (#3)")

    assert {n: it["reason"] for n, it in cli.screen(repo).items()} == {1: None, 2: None, 3: "sync"}


def test_a_single_squash_on_stable_is_found_behind_its_sync(cli, repo):
    repo.switch("stable", new=True)
    repo.squash(1, change("one"))
    repo.switch("main")
    repo.merge("stable", "Merge pull request #2 from team/stable\n\nLatest fixes")

    assert {n: it["reason"] for n, it in cli.screen(repo).items()} == {1: None, 2: "sync"}


def test_a_commit_that_cites_an_issue_does_not_displace_its_pull_request(cli, repo):
    branch(repo, "fix", ("Fix the crash (#40)", FIX), ("Test it", TEST))
    repo.merge("fix", "Fix addition (#41)")

    assert {n: it["reason"] for n, it in cli.screen(repo).items()} == {40: "duplicate", 41: None}


@pytest.mark.parametrize(
    ("title", "author", "reason"),
    [
        ("Release 8.4.0", "Author", "sync"),
        ("Merge stable into main", "Author", "sync"),
        ('Revert "Fix addition"', "Author", "revert"),
        ("Bump pytest", "dependabot[bot]", "bot"),
        ("Merge adjacent ranges", "Talbot", None),
        ("Release the lock on errors", "Author", None),
        ("Add a mode and revert the default", "Author", None),
    ],
)
def test_titles_and_authors_decide_the_first_filters(cli, repo, title, author, reason):
    repo.squash(1, FIX | TEST, title, author=author)
    assert cli.screen(repo)[1]["reason"] == reason


def test_a_change_that_lands_again_is_a_duplicate(cli, repo):
    repo.squash(1, FIX | TEST)
    repo.squash(2, {"calc.py": CALC["calc.py"], "tests/test_add.py": None}, 'Revert "Fix addition"')
    repo.squash(3, FIX | TEST, "Fix addition, again")

    assert {n: it["reason"] for n, it in cli.screen(repo).items()} == {1: None, 2: "revert", 3: "duplicate"}


def test_size_counts_source_alone(cli, repo):
    many = "".join(f"X{n} = {n}\n" for n in range(700))
    repo.squash(1, FIX | TEST | {"CHANGES.md": many, "docs/x.py": many, "tests/data.txt": many})
    repo.squash(2, change("two") | {"two.py": many})
    repo.squash(3, {"README.md": "Hello\n", "tests/test_three.py": "X = 1\n"})
    repo.squash(4, {"four.py": "X = 1\n"})

    reasons = {n: it["reason"] for n, it in cli.screen(repo).items()}

    assert reasons == {1: None, 2: "too-large", 3: "no-source", 4: "no-tests"}


def test_one_number_twice_and_two_repositories_of_one_name_are_kept_apart(cli, repo, tmp_path):
    repo.squash(5, change("one"))
    repo.squash(5, change("two"))
    twin = Builder(tmp_path / "elsewhere/calc", CALC)
    twin.squash(5, change("one"))
    cli.screen(repo)
    cli.screen(twin)

    ids = [it["id"] for it in cli.json("list", "--all")]

    assert len(set(ids)) == 3
    assert "calc-5" in ids
    assert "ambiguous" in cli("show", "5", code=1).stderr


def test_another_repositorys_history_merged_in_overwrites_nothing(cli, repo, tmp_path):
    ours = repo.squash(1, change("ours"))
    other = Builder(tmp_path / "other", {"README.txt": "other\n"})
    theirs = other.squash(1, change("theirs"))
    repo.git("fetch", "-q", other.path, "main:other")
    repo.git("merge", "-q", "--allow-unrelated-histories", "-m", "Import other", "other")
    cli.screen(repo)

    files = {it["merge"]: it["source_files"] for it in cli.json("list", "--all")}

    assert files == {ours: ["ours.py"], theirs: ["theirs.py"]}


def test_the_window_starts_at_midnight_utc_and_survives_a_wrong_clock(cli, repo):
    repo.now = START + timedelta(days=9, minutes=-2)
    repo.squash(1, change("one"))
    repo.squash(2, change("two"))
    repo.now -= timedelta(days=300)
    repo.commit("A commit from a wrong clock")
    repo.now = START + timedelta(days=10, minutes=-2)
    repo.squash(3, change("three"))
    repo.squash(4, change("four"))

    assert set(cli.screen(repo, "--since", "2026-03-10", "--until", "2026-03-11")) == {2, 3}
