"""What was stored in each released format opens, whole. The files beside this one are never made again."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from mine_prs.curation.bundle import Bundle
from mine_prs.curation.home import Home
from mine_prs.db.database import Database
from mine_prs.pipeline.toolchains.python.interpreters import installed
from tests.conftest import needs_sandbox

FORMATS = pytest.mark.parametrize("stored", sorted(Path(__file__).parent.glob("format-*")), ids=lambda path: path.name)


def restore(stored, path):
    with closing(sqlite3.connect(path)) as database:
        database.executescript((stored / "mine-prs.sql").read_text())
    return path


@FORMATS
def test_a_stored_home_keeps_its_revisions_decisions_and_benchmark(cli, stored, tmp_path):
    restore(stored, cli.home / "mine-prs.sqlite")
    shutil.copytree(stored / "bundle", cli.home / "benchmarks/v1")

    assert {it["id"]: it["status"] for it in cli.json("list", "--all")} == {"calc-1": "approved", "calc-2": "dropped"}
    (it,) = cli.json("show", "1")
    assert (it["revision"], it["prompt"], it["decisions"][0]["reviewer"]) == (2, "Make add add.\n", "Reviewer")
    assert it["fail_to_pass"] == ["tests/test_add.py::test_add"]
    cli("export", "v1", "--out", tmp_path / "out")


@FORMATS
def test_a_stored_database_is_migrated_to_the_tables_of_a_new_one(stored, tmp_path):
    def columns(path):
        Database(path)
        query = "SELECT m.name, c.name FROM sqlite_master AS m LEFT JOIN pragma_table_info(m.name) AS c"
        with closing(sqlite3.connect(path)) as database:
            return set(database.execute(query))

    assert columns(restore(stored, tmp_path / "old.sqlite")) == columns(tmp_path / "new.sqlite")


@FORMATS
@needs_sandbox
def test_a_stored_bundle_still_grades(cli, stored):
    bundle = stored / "bundle"
    [environment] = Bundle.open(bundle).task("1").task.environments
    if not installed(environment.runtime, Home.at(cli.home).host):
        pytest.skip(f"needs Python {environment.runtime}, on which it was frozen")
    solution = (bundle / "tasks/calc-1/solution.patch").read_text()
    assert [cli.grade("1", patch, "--bundle", bundle)["verdict"] for patch in ("", solution)] == ["fail", "pass"]
