import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mine_prs.pipeline.git import Entry, Repo, Tree
from mine_prs.pipeline.layout import Layout
from mine_prs.pipeline.records import PathSettings
from mine_prs.pipeline.split import split
from tests.builder import Builder, Link


@pytest.mark.parametrize(
    ("role", "paths"),
    [
        ("source", ["src/latest.py", "src/_pytest/x.py", "src/click/testing.py", "django/test/client.py", "a/b.json"]),
        ("source", ["pkg/history.py", "pkg/contest.py", "pkg/news/views.py", "pkg/changes/apply.py"]),
        (
            "test",
            ["tests/fixtures/a.sql", "a/__snapshots__/x.ambr", "a/testdata/in.txt", "conftest.py", "a/test/x.csv"],
        ),
        ("other", ["CHANGES.rst", "docs/conf.py", "changelog.d/1.fix", "uv.lock", ".github/workflows/ci.yml"]),
    ],
)
def test_a_path_tells_its_role(role, paths):
    layout = Layout(PathSettings(), lambda: ["a/test/test_x.py", "django/test/client.py"])
    assert {path: layout.role(path) for path in paths} == dict.fromkeys(paths, role)


def test_settings_overrule_the_built_in_roles():
    layout = Layout(PathSettings(tests=("checks/",), source=("pkg/test_client.py",)), list)
    assert (layout.role("checks/a.py"), layout.role("pkg/test_client.py")) == ("test", "source")


def test_awkward_changes_split_into_patches_that_plain_git_applies_to_the_merged_tree(tmp_path):
    start = {"a.py": "old\n", "run.sh": "x\n", "moved.py": "same\n", "tests/test_gone.py": "x\n", "l1.py": b"caf\xe9\n"}
    repo = Builder(tmp_path / "r", start)
    base = repo.git("rev-parse", "HEAD^{tree}")
    (repo.path / "run.sh").chmod(0o755)
    repo.commit(
        "Change",
        {
            "a.py": b"one\r\ntwo",
            "l1.py": b"caf\xe9s\n",
            "moved.py": None,
            "pkg/moved.py": "same\n",
            "link.py": Link("a.py"),
            "tests/test_gone.py": None,
            "tests/test_é x.py": "x = 1\n",
            "tests/blob.bin": bytes(range(256)),
        },
    )
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    merged = repo.git("write-tree")
    reader = Repo.create(tmp_path / "reader", borrow=repo.path / ".git/objects")

    halves = split(Tree(reader, base), Tree(reader, merged), PathSettings())

    assert halves.test_files == ["tests/blob.bin", "tests/test_gone.py", "tests/test_é x.py"]
    assert "tests/" not in halves.solution
    assert "+one\r\n" in halves.solution
    repo.git("read-tree", base)
    for patch in (halves.tests, halves.solution):
        repo.git("apply", "--cached", stdin=patch.encode())
    assert repo.git("write-tree") == merged


PATHS = st.sampled_from(["a.py", "b c.py", 'pkg/"q".py', "tests/test_a.py", "tests/d\tx/é.bin", "README.md"])
FILES = st.dictionaries(PATHS, st.tuples(st.sampled_from(["100644", "100755"]), st.binary(max_size=30)), min_size=1)


@settings(max_examples=30)
@given(FILES, FILES)
def test_base_solution_and_tests_always_give_the_merged_tree(old, new):
    with tempfile.TemporaryDirectory() as folder:
        repo = Repo.create(Path(folder, "r"))
        empty = repo.text("mktree")
        base, merged = (
            repo.overlay(empty, {path: Entry(mode, repo.store(data)) for path, (mode, data) in files.items()})
            for files in (old, new)
        )
        halves = split(Tree(repo, base), Tree(repo, merged), PathSettings())
        assert repo.apply(base, halves.tests, halves.solution) == merged
        assert not any(
            change.path.startswith("tests/") for change in repo.changes(base, repo.apply(base, halves.solution))
        )
