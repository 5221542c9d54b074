"""Freezing, exporting, checking out and grading."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from mine_prs.curation.bundle import Bundle
from tests.builder import CALC, FIX, TEST, Builder, write
from tests.conftest import needs_sandbox

pytestmark = needs_sandbox

MOODY = """
import os, tempfile
def test_moody():
    marker = os.path.join(tempfile.gettempdir(), "moody")
    if os.environ.get("MOOD") == "flaky" and not os.path.exists(marker):
        open(marker, "w").close()
        assert False
def test_needs_a_tool():
    import pytest
    if os.environ.get("MOOD") == "skip":
        pytest.skip("no tool here")
"""


@dataclass
class Exported:
    bundle: Path
    again: Path
    merge: str
    solution: str


@pytest.fixture(scope="module")
def exported(new_cli, tmp_path_factory):
    """A bundle whose home and repository are gone."""
    folder, cli = tmp_path_factory.mktemp("exported"), new_cli()
    repo = Builder(folder / "calc", CALC | {"tests/test_moody.py": MOODY, ".gitattributes": "tests export-ignore\n"})
    merge = repo.squash(1, FIX | TEST)
    write(repo.path, {"mine-prs.toml": '[environment]\npass_variables = ["MOOD"]\n'})
    cli.mine(repo)
    shutil.rmtree(repo.path)
    cli("approve", "1")
    cli("freeze", "v1")
    assert "never changes" in cli("freeze", "v1", code=1).stderr
    for name in ("bundle", "again"):
        cli("export", "v1", "--format", "bundle", "--out", folder / name)
    solution = cli.json("show", "1")[0]["solution"]
    shutil.rmtree(cli.home)
    return Exported(folder / "bundle", folder / "again", merge, solution)


@pytest.fixture
def work(cli, exported, tmp_path):
    cli("checkout", "calc-1", tmp_path / "work", "--bundle", exported.bundle)
    return tmp_path / "work"


def grade(cli, exported, work, **options):
    return cli.json("grade", "1", "--workspace", work, "--bundle", exported.bundle, **options)[0]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_two_exports_are_the_same_bytes(exported):
    assert contents(exported.bundle) == contents(exported.again) != {}


def test_freezing_requires_the_tests_of_untouched_files_too(exported):
    proof = Bundle.open(exported.bundle).task("calc-1").proof
    assert proof.fail_to_pass == ("tests/test_add.py::test_add",)
    assert "tests/test_old.py::test_double" in proof.pass_to_pass


def test_a_workspace_holds_the_base_as_one_commit_and_nothing_later(exported, work):
    def git(*args):
        return subprocess.check_output(["git", "-C", work, *args])

    assert git("rev-list", "--all", "--count").strip() == b"1"
    assert git("status", "--porcelain") == b""
    assert (work / "tests/test_old.py").exists()
    everything = git("cat-file", "--batch-all-objects", "--batch") + b"".join(contents(work).values())
    assert not any(secret.encode() in everything for secret in ("a + b", "test_add", exported.merge, "calc-1"))


def test_the_empty_patch_fails_and_then_the_solution_passes(cli, exported):
    empty = cli.grade("calc-1", "", "--bundle", exported.bundle)
    assert (empty["verdict"], empty["failed"]) == ("fail", ["tests/test_add.py::test_add"])
    assert cli.grade("calc-1", exported.solution, "--bundle", exported.bundle)["verdict"] == "pass"


def test_a_fix_in_a_new_file_with_stray_files_and_own_tests_passes(cli, exported, work):
    moved = CALC["calc.py"] + "from plus import add\n"
    write(
        work,
        {"calc.py": moved, "plus.py": "def add(a, b): return b + a\n", "x.bin": b"\0\xff", "tests/test_x.py": "1/0"},
    )
    assert grade(cli, exported, work)["verdict"] == "pass"


def test_a_fix_that_breaks_an_untouched_test_fails_even_if_that_test_is_gutted(cli, exported, work):
    write(work, {"calc.py": FIX["calc.py"].replace("a * 2", "a"), "tests/test_old.py": "def test_double(): ...\n"})
    result = grade(cli, exported, work, code=1)
    assert (result["verdict"], result["failed"]) == ("fail", ["tests/test_old.py::test_double"])


def test_a_patch_that_ends_the_process_on_import_fails(cli, exported, work):
    write(work, {"calc.py": "import os\nos._exit(0)\n"})
    assert grade(cli, exported, work, code=1)["verdict"] == "fail"


def test_an_old_test_that_flakes_once_does_not_fail_a_right_fix(cli, exported, work):
    write(work, FIX)
    assert grade(cli, exported, work, env={"MOOD": "flaky"})["verdict"] == "pass"


def test_a_required_test_that_this_host_skips_even_with_the_solution_is_an_error(cli, exported, work):
    write(work, FIX)
    result = grade(cli, exported, work, env={"MOOD": "skip"}, code=1)
    assert result["verdict"] == "error"
    assert "no tool here" in result["detail"]


def test_without_a_sandbox_grading_needs_the_users_word(cli, exported, path_without_sandbox):
    cli.env = {"PATH": path_without_sandbox}
    command = ("grade", "1", "--patch", "-", "--bundle", exported.bundle)
    assert "--trust-patch" in cli(*command, stdin=exported.solution, code=1).stderr
    cli(*command, "--trust-patch", stdin=exported.solution)


@pytest.mark.parametrize("patch", ["not a patch", "--- a/calc.py\n+++ b/calc.py\n@@ -1 +1 @@\n-absent\n+x\n"])
def test_a_patch_that_does_not_apply_is_refused(cli, exported, patch):
    done = cli("grade", "1", "--patch", "-", "--bundle", exported.bundle, stdin=patch, code=1)
    assert "doesn't apply" in done.stderr


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"tasks/calc-1/tests.patch": "changed"}, "tests.patch does not match its checksum"),
        ({"tasks/calc-1/prompt.md": None}, "prompt.md can't be read"),
        ({"SHA256SUMS": ""}, "damaged"),
        ({"bundle.json": "{"}, "damaged"),
        ({"bundle.json": '{"format": 99}'}, "Upgrade mine-prs"),
        ({"bundle.json": None}, "not a bundle"),
    ],
)
def test_a_damaged_or_newer_bundle_is_refused(cli, exported, tmp_path, files, message):
    write(shutil.copytree(exported.bundle, tmp_path / "copy"), files)
    assert message in cli("checkout", "calc-1", tmp_path / "work", "--bundle", tmp_path / "copy", code=1).stderr
    assert not (tmp_path / "work").exists()


def test_a_candidate_that_is_not_frozen_is_graded_on_all_its_tests_too(cli, repo):
    repo.squash(1, FIX | TEST)
    cli.mine(repo)
    write(repo.path, {"calc.py": FIX["calc.py"].replace("a * 2", "a")})

    result = cli.grade("1", repo.git("diff", "HEAD~", "--", "calc.py") + "\n")

    assert (result["verdict"], result["failed"]) == ("fail", ["tests/test_old.py::test_double"])


def test_freezing_refuses_a_task_that_does_not_hold_among_all_the_tests(cli, repo):
    repo.commit("Pollute", {"tests/test_a.py": "import calc\ndef test(): calc.add = lambda a, b: a + b\n"})
    repo.squash(1, FIX | {"tests/test_add.py": "import calc\ndef test(): assert calc.add(1, 2) == 3\n"})
    repo.squash(2, {"two.py": "X = 2\n", "tests/test_two.py": "import two\ndef test(): assert two.X == 2\n"})
    cli.mine(repo)
    cli("approve", "1", "2")

    done = cli("freeze", "v1")

    assert "Refused calc-1 (vacuous)" in done.stderr and "1 task" in done.stderr


def test_a_unittest_file_that_pytest_would_not_find_is_required_too(cli, repo):
    legacy = "import calc, unittest\nclass T(unittest.TestCase):\n    def test_it(self): assert calc.double(1) == 2\n"
    repo.commit("Legacy", {"app/tests.py": legacy})
    repo.squash(1, FIX | TEST)
    cli.mine(repo)
    cli("approve", "1")
    cli("freeze", "v1")

    assert "app/tests.py::T::test_it" in cli.json("show", "1")[0]["pass_to_pass"]


def test_a_patch_saved_on_windows_without_its_last_line_end_still_passes(cli, exported):
    patch = "\ufeff" + exported.solution.rstrip("\n").replace("\n", "\r\n")
    assert cli.grade("calc-1", patch, "--bundle", exported.bundle)["verdict"] == "pass"
