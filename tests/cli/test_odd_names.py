"""Names and messages that are not plain text."""

import sys

import pytest

from tests.builder import CALC, FIX, TEST, Builder

any_bytes = pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not UTF-8")


def test_the_size_of_source_files_with_unusual_names_is_measured(cli, repo):
    repo.squash(1, TEST | {"é x.py": "x = 1", "pkg/a b/c d.py": "y = 1\n", "pkg/empty.py": "", "pkg/z.py": "z = 1\n"})
    (repo.path / "mine-prs.toml").write_text("[filter]\nmax_source_lines = 2\n")
    assert "3 lines" in cli.screen(repo)[1]["detail"]


def test_an_id_that_is_not_utf8_is_unknown(cli):
    assert "No pull request" in cli("show", "\udcff", code=1).stderr


@any_bytes
def test_bytes_that_are_not_utf8_last_from_mining_to_grading(cli, tmp_path):
    raises = "import calc\ndef test_add():\n    if calc.add(1, 2) != {}: raise ValueError('bad \\udc80')\n"
    repo = Builder(tmp_path / "caf\udce9", CALC)
    repo.squash(1, FIX | {"tests/test_\udce9.py": raises.format(3)})
    repo.squash(2, {"other.py": "x = 1\n", "tests/test_other.py": raises.format(4)})

    mined = cli.mine(repo)
    assert (mined[1]["status"], mined[2]["reason"]) == ("pending", "broken")
    cli("approve", "1")
    cli("freeze", "v1")
    cli("export", "v1", "--out", "v1")
    solution = cli.json("show", "1")[0]["solution"]
    assert cli.grade("1", solution, "--bundle", "v1", "--trust-patch")["verdict"] == "pass"
