"""What is read from a project's files, with none of its code run."""

from datetime import UTC, datetime

import pytest

from mine_prs.pipeline.git import Repo, Tree
from mine_prs.pipeline.sandbox import find_sandbox
from mine_prs.pipeline.site import Host
from mine_prs.pipeline.toolchains.python.declared import poetry_range, static_metadata
from mine_prs.pipeline.toolchains.python.environment import describe, find_root, lacks
from mine_prs.pipeline.toolchains.python.interpreters import suitable
from mine_prs.pipeline.toolchains.python.locks import read_lock
from mine_prs.pipeline.toolchains.python.manifests import Manifest
from mine_prs.pipeline.toolchains.python.needs import find_needs
from tests.builder import Builder

PROJECT = '[project]\nname = "calc"\n'
EXTRAS = PROJECT + '[project.optional-dependencies]\nfast = ["six"]\ndocs = ["sphinx"]\n'


@pytest.fixture
def tree_of(tmp_path):
    def make(files):
        source = Builder(tmp_path / "source", files)
        return Tree(Repo.create(tmp_path / "repo.git", source.path / ".git/objects"), source.git("rev-parse", "HEAD"))

    return make


def test_the_root_is_the_nearest_real_project(tree_of):
    manifests = dict.fromkeys(["pyproject.toml", "libs/a/pyproject.toml", "tests/sample/pyproject.toml"], PROJECT)
    tree = tree_of({**manifests, "tools/pyproject.toml": "[tool.ruff]\n", "calc/setup.py": "def setup(): ...\n"})
    assert find_root(tree, "libs/a/tests/test_a.py") == "libs/a"
    assert [find_root(tree, f"{folder}/a.py") for folder in ("tests/sample", "tools", "calc")] == ["", "", ""]


def test_without_a_manifest_only_python_files_have_a_root(tree_of):
    tree = tree_of({"a.py": "", "a.go": "", "server/requirements.txt": ""})
    assert [find_root(tree, path) for path in ("a.py", "a.go", "server/a.sql")] == ["", None, "server"]


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": EXTRAS + 'test = ["calc[fast]"]\ndev = ["idna"]\n'},
        {"pyproject.toml": EXTRAS + 'dev = ["six", "ruff", "types-six"]\n'},
        {"pyproject.toml": EXTRAS, "tests/test_a.py": "import pytest\nsix = pytest.importorskip('six')\n"},
        {"pyproject.toml": EXTRAS, "tox.ini": "[testenv]\nextras =\n  fast\n  docs: docs\n"},
        {"pyproject.toml": EXTRAS + '[tool.hatch.envs.hatch-test]\nfeatures = ["fast"]\n'},
        {"pyproject.toml": '[dependency-groups]\na = ["six"]\ntests = [{include-group = "a"}]\nlint = ["idna"]\n'},
        {"pyproject.toml": '[dependency-groups]\na = ["six"]\n[tool.tox.env_run_base]\ndependency_groups = ["a"]\n'},
        {"pyproject.toml": '[tool.poetry.group.test.dependencies]\nsix = "*"\n'},
        {"requirements/test.txt": "-r more.txt\n-e .\n", "requirements/more.txt": "six \\\n --hash=sha256:0 # why\n"},
        {"tox.ini": "[base]\ndeps = -r{toxinidir}/a.txt\n[testenv]\ndeps = {[base]deps}\n", "a.txt": "six\n-r a.txt\n"},
        {"Pipfile": '[dev-packages]\nsix = "*"\n'},
    ],
)
def test_test_dependencies_are_found_and_other_tools_are_not(tree_of, files):
    tree = tree_of(files)
    assert find_needs(Manifest(tree, ""), lambda folder: static_metadata(Manifest(tree, folder))).wanted == {"six"}


def test_a_plugin_that_the_settings_rely_on_is_wanted(tree_of):
    manifest = Manifest(tree_of({"pytest.ini": "[pytest]\naddopts = --cov=calc -n auto\n"}), "")
    assert find_needs(manifest, lambda _: static_metadata(manifest)).wanted == {"pytest-cov", "pytest-xdist"}


@pytest.mark.parametrize(
    ("poetry", "standard"),
    [("^1.2", ">=1.2,<2"), ("^0.2.3", ">=0.2.3,<0.3"), ("~1.2.3", ">=1.2.3,<1.3"), ("~2.7 || ^3.6", ">=2.7,<4")],
)
def test_poetry_ranges_are_translated(poetry, standard):
    assert ",".join(poetry_range(poetry)) == standard


def test_a_lock_gives_the_version_for_this_python_and_the_commit_of_a_git_dependency(tree_of):
    lock = """
        package = [
            { name = "a", version = "1", resolution-markers = ["python_full_version < '3.11'"] },
            { name = "a", version = "2", resolution-markers = ["python_full_version >= '3.11'"] },
            { name = "b", version = "1", source = { git = "https://example.com/b?branch=main#abc" } },
        ]
    """
    found = read_lock(Manifest(tree_of({"uv.lock": lock}), ""), {"python_full_version": "3.10.1"})
    assert (found.pins, found.direct) == ({"a==1"}, {"b": "git+https://example.com/b@abc"})


@pytest.mark.parametrize(
    ("files", "best"),
    [
        ({"a.py": ""}, 11),
        ({"pyproject.toml": PROJECT + 'requires-python = "<3.11"\n'}, 10),
        ({"pyproject.toml": PROJECT + 'requires-python = ">=3.12"\n'}, 12),
        ({"setup.py": '"Programming Language :: Python :: 3.9"'}, 9),
        ({".python-version": "3.10.4\n"}, 10),
    ],
)
def test_the_best_python_is_one_that_the_project_supported_at_the_time(tree_of, files, best):
    assert suitable(Manifest(tree_of(files), ""), datetime(2023, 11, 1, tzinfo=UTC))[0] == best


def test_a_project_for_python_2_is_named_as_such(tree_of, tmp_path):
    tree = tree_of({"pyproject.toml": PROJECT + 'requires-python = "<3"\n', "uv.lock": ""})
    assert "allows no Python of 3.8" in lacks(tree, "", Host(tmp_path, find_sandbox()))
    assert describe(tree, "") == "Python with pytest; versions from uv.lock"
