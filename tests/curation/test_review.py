import pytest

from tests.builder import FIX, TEST


@pytest.fixture
def mined(cli, repo):
    repo.squash(1, FIX | TEST)
    repo.squash(2, {"README.md": "Hello\n"})
    cli.mine(repo)
    return cli


def editor(folder, text):
    (folder / "typed").write_text(text)
    return {"EDITOR": f"cp {folder / 'typed'}"}


def test_a_decision_keeps_who_when_and_on_which_revision(mined):
    mined("approve", "1", "--as", "First")
    mined("reject", "calc-1", "--reason", "unclear", "--as", "Second")

    (it,) = mined.json("show", "1")

    assert (it["status"], it["reason"]) == ("rejected", "unclear")
    assert [(one["reviewer"], one["verdict"], one["revision"], one["digest"]) for one in it["decisions"]] == [
        ("First", "approved", 1, it["digest"]),
        ("Second", "rejected", 1, it["digest"]),
    ]
    assert all(one["created_at"] for one in it["decisions"])


def test_approving_several_is_all_or_nothing(mined):
    assert "no-source" in mined("approve", "1", "2", code=1).stderr
    assert mined.json("show", "1")[0]["status"] == "pending"


def test_an_edited_prompt_is_a_new_revision_that_needs_approving_again(mined, repo, tmp_path):
    mined("approve", "1")
    mined("edit", "1", env=editor(tmp_path, "Make add add.\n"))

    it = mined.mine(repo)[1]

    assert (it["status"], it["revision"], it["prompt"], it["prompt_by"]) == ("pending", 2, "Make add add.\n", "person")
    assert "revision 2" in mined("approve", "1", "--revision", 1, code=1).stderr


def test_edited_tests_are_proven_again_and_vacuous_ones_cannot_be_approved(mined, tmp_path):
    vacuous = "import calc\ndef test_zero(): assert calc.add(0, 0) == 0\n"
    assert "vacuous" in mined("edit", "1", "--tests", env=editor(tmp_path, vacuous), code=1).stderr
    assert "pass without" in mined("approve", "1", code=1).stderr

    mined("edit", "1", "--tests", env=editor(tmp_path, "import calc\ndef test_two(): assert calc.add(1, 1) == 2\n"))
    mined("approve", "1")

    (it,) = mined.json("show", "1")
    assert (it["revision"], it["fail_to_pass"]) == (3, ["tests/test_add.py::test_two"])


def test_an_editor_that_fails_or_changes_nothing_leaves_the_candidate_as_it_was(mined):
    assert "Nothing was saved" in mined("edit", "1", env={"EDITOR": "false"}, code=1).stderr
    assert "Nothing changed" in mined("edit", "1", env={"EDITOR": "true"}).stderr
    as_windows_saves = "\ufeff" + mined.json("show", "1")[0]["prompt"].replace("\n", "\r\n") + "\r\n"
    assert "Nothing changed" in mined("edit", "1", env=editor(mined.cwd, as_windows_saves)).stderr
    assert "over 100,000 characters" in mined("edit", "1", env=editor(mined.cwd, "x" * 100_001), code=1).stderr
    assert mined.json("show", "1")[0]["revision"] == 1


def test_where_two_approvals_are_needed_one_reviewer_cannot_give_both(mined, repo):
    (repo.path / "mine-prs.toml").write_text("[review]\napprovals = 2\n")

    def status_after(reviewer):
        mined("approve", "1", "--as", reviewer)
        return mined.json("show", "1")[0]["status"]

    assert [status_after(name) for name in ("First", "First", "Second")] == ["pending", "pending", "approved"]
