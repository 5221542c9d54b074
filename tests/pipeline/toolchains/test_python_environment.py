"""Resolving and activating, with the real uv, sandbox and package index."""

import base64
import functools
import http.server
import os
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from mine_prs.pipeline import process
from mine_prs.pipeline.errors import StepError
from mine_prs.pipeline.git import Repo, Tree
from mine_prs.pipeline.records import EnvironmentSettings, Limits
from mine_prs.pipeline.sandbox import Command, Sandbox, find_sandbox
from mine_prs.pipeline.site import Host, Site
from mine_prs.pipeline.toolchains.protocol import Project
from mine_prs.pipeline.toolchains.python.environment import activate, resolve
from tests.builder import START, Builder
from tests.conftest import needs, needs_sandbox


def flit(name="calc", more="", version='version = "1.2"'):
    backend = '[build-system]\nrequires = ["flit_core<4"]\nbuild-backend = "flit_core.buildapi"\n'
    return f'{backend}[project]\nname = "{name}"\ndescription = ""\n{version}\n{more}\n'


def lock(**versions):
    return "".join(f'[[package]]\nname = "{name}"\nversion = "{version}"\n' for name, version in versions.items())


PACKAGE = {"pyproject.toml": flit(), "src/calc/__init__.py": "VALUE = 1\n"}
LOCKED = {"pytest": "9.0.1", "iniconfig": "2.3.0", "packaging": "26.0", "pluggy": "1.6.0", "pygments": "2.19.2"}


class Bench:
    def __init__(self, folder, toolchains):
        self.builder = Builder(folder / "source")
        (folder / "cache").mkdir()
        if toolchains:
            (folder / "cache/toolchains").symlink_to(toolchains)
        repo = Repo.create(folder / "repo.git", borrow=self.builder.path / ".git/objects")
        self.site = Site(Host(folder / "cache", find_sandbox()), repo, folder / "site")

    def commit(self, files):
        self.head = self.builder.commit("Change", files)

    def resolve(self, files=None, *, root="", when=START, tag=None, **settings):
        self.commit(files)
        self.site.move(self.head)
        project = Project(root, Tree(self.site.repo, self.head), when, tag)
        self.environment = resolve(project, EnvironmentSettings(**settings), self.site)
        return self.environment

    def activate(self):
        self.site.move(self.head, keep=("__pycache__",))
        return activate(self.environment, self.site, Limits())

    def run(self, *argv):
        active, site = self.activate(), self.site
        cwd = site.tree / self.environment.root
        command = Command(argv, cwd, site.scratch, active.env, active.path, active.read, [site.tree, *active.write])
        return site.host.sandbox.run(command, 60).log.strip()

    def python(self, code):
        return self.run("python", "-B", "-c", code)


@pytest.fixture
def bench(tmp_path, toolchain_cache):
    return Bench(tmp_path, toolchain_cache)


@pytest.fixture
def processes(monkeypatch):
    started, real = [], process.subprocess.Popen
    monkeypatch.setattr(process.subprocess, "Popen", lambda argv, **more: started.append(argv) or real(argv, **more))
    return started


def test_the_lock_comes_before_the_date_and_its_other_tools_do_not_matter(bench, processes):
    groups = flit(more='[dependency-groups]\ntests = ["pytest"]\nlint = ["ruff"]')
    first = bench.resolve({**PACKAGE, "pyproject.toml": groups, "uv.lock": lock(**LOCKED, ruff="0.11.0")})
    assert set(first.packages) == {f"{name}=={version}" for name, version in LOCKED.items()}
    processes.clear()
    assert bench.resolve({"uv.lock": lock(**LOCKED, ruff="0.12.0")}) == first
    assert {Path(argv[0]).name for argv in processes} == {"git"}
    assert "pytest==9.0.2" in bench.resolve({"uv.lock": lock(**LOCKED | {"pytest": "9.0.2"})}).packages


def test_without_a_lock_versions_are_those_of_the_moment_of_the_merge(bench):
    before, after = (datetime(2025, 12, 6, hour, tzinfo=UTC) for hour in (20, 23))
    assert "pytest==9.0.1" in bench.resolve({"a.py": ""}, when=before).packages
    assert "pytest==9.0.2" in bench.resolve(when=after).packages
    assert "pytest==9.0.1" in bench.resolve(when=before).packages


def test_a_poetry_project_gets_its_locked_versions(bench):
    pyproject = """
        [tool.poetry]
        name = "calc"
        version = "1.2"
        description = ""
        authors = []
        dependencies = { python = "^3.9", six = "^1.10" }
    """
    environment = bench.resolve({**PACKAGE, "pyproject.toml": pyproject, "poetry.lock": lock(six="1.15.0")})
    assert environment.origin == "poetry.lock, else the merge date"
    assert bench.python("import calc, six; print(six.__version__)") == "1.15.0"


@pytest.mark.parametrize("isolated", [True, False])
def test_a_src_layout_has_its_metadata_and_its_scripts(bench, isolated):
    if not isolated:
        bench.site = replace(bench.site, host=replace(bench.site.host, sandbox=Sandbox(None)))
    code = "from importlib.metadata import version\ndef main():\n    print(version('calc'))\n"
    files = {"pyproject.toml": flit(more='scripts = { calc = "calc:main" }'), "src/calc/__init__.py": code}
    environment = bench.resolve({**files, "test_a.py": "def test_a():\n    import calc\n"})
    assert bench.run("calc") == "1.2"
    assert "1 passed" in bench.run("pytest")
    assert not any(word in environment.model_dump_json() for word in ("://", str(bench.site.folder.parent)))


def test_a_warm_activation_starts_no_process(bench, processes):
    bench.resolve(PACKAGE)
    first = bench.activate()
    bench.commit({"src/calc/more.py": ""})
    bench.site.move(bench.head)
    processes.clear()
    assert activate(bench.environment, bench.site, Limits()) == first
    assert not processes


def test_a_project_that_pytest_depends_on_comes_from_the_working_tree(bench):
    environment = bench.resolve({"pyproject.toml": flit("iniconfig"), "src/iniconfig/__init__.py": "VALUE = 7\n"})
    assert not any(pin.startswith("iniconfig") for pin in environment.packages)
    assert bench.python("import iniconfig; print(iniconfig.VALUE)") == "7"


def test_a_workspace_member_gets_its_sibling_from_the_tree_and_the_lock_from_above(bench):
    files = {
        "pyproject.toml": '[tool.uv.workspace]\nmembers = ["libs/*"]\n',
        "uv.lock": lock(**LOCKED, six="1.15.0"),
        "libs/app/pyproject.toml": flit("app", 'dependencies = ["calc"]'),
        "libs/app/src/app/__init__.py": "",
        "libs/calc/pyproject.toml": flit(more='dependencies = ["six"]'),
        "libs/calc/src/calc/__init__.py": "VALUE = 1\n",
    }
    assert bench.resolve(files, root="libs/app").origin == "uv.lock"
    assert bench.python("import app, calc, six; print(calc.VALUE, six.__version__)") == "1 1.15.0"


def test_a_git_dependency_stays_at_its_locked_commit(bench, tmp_path):
    bench.site = replace(bench.site, host=replace(bench.site.host, sandbox=Sandbox(None)))
    other = Builder(tmp_path / "other")
    locked = other.commit("One", {"pyproject.toml": flit("other"), "other.py": "VALUE = 1\n"})
    other.commit("Two", {"other.py": "VALUE = 2\n"})
    entry = lock(other="1.2") + f'source = {{ git = "{other.path.as_uri()}?branch=main#{locked}" }}\n'
    pyproject = flit(more=f'dependencies = ["other @ git+{other.path.as_uri()}@main"]')
    bench.resolve({**PACKAGE, "pyproject.toml": pyproject, "uv.lock": lock(**LOCKED) + entry})
    assert bench.python("import other; print(other.VALUE)") == "1"


def test_a_version_from_git_is_generated_again_for_every_trial(bench):
    pyproject = """
        build-system = { requires = ["setuptools", "setuptools_scm"], build-backend = "setuptools.build_meta" }
        project = { name = "calc", dynamic = ["version"] }
        tool.setuptools_scm.version_file = "src/calc/_version.py"
    """
    bench.resolve({**PACKAGE, "pyproject.toml": pyproject}, tag="calc-v3.4.5")
    assert [bench.python("from calc._version import version; print(version)") for _ in "12"] == ["3.4.5"] * 2


def test_a_version_in_the_source_follows_the_source(bench):
    dynamic = flit(version='dynamic = ["version"]')
    bench.resolve({"pyproject.toml": dynamic, "calc.py": "__version__ = '1'\n"})
    for version in "12":
        bench.commit({"calc.py": f"__version__ = '{version}'\n"})
        assert bench.python("from importlib.metadata import version; print(version('calc'))") == version


@needs("cc")
def test_an_extension_is_never_stale_and_setup_py_gives_the_test_extra(bench):
    setup = """
        from setuptools import Extension, setup
        setup(name="calc", ext_modules=[Extension("calc", ["calc.c"])], extras_require={"test": ["s" + "ix"]})
    """
    source = """
        #include <Python.h>
        #include "value.h"
        static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "calc", VALUE, -1};
        PyMODINIT_FUNC PyInit_calc(void) { return PyModule_Create(&module); }
    """
    bench.resolve({"setup.py": setup, "calc.c": source, "value.h": '#define VALUE "0"\n'})
    for value in "121":
        bench.commit({"value.h": f'#define VALUE "{value}"\n'})
        assert bench.python("import calc, six; print(calc.__doc__)") == value


def test_a_tree_that_cannot_be_installed_is_an_error(bench):
    bench.resolve(PACKAGE)
    bench.commit({"pyproject.toml": flit(version="version = ")})
    with pytest.raises(StepError, match="can't be installed from its working tree"):
        bench.activate()


def test_a_base_from_before_the_first_manifest_is_still_importable(bench):
    bench.resolve(PACKAGE)
    bench.commit({"pyproject.toml": None})
    assert bench.python("import calc; print(calc.VALUE)") == "1"


@needs_sandbox
def test_a_patched_build_has_no_network_no_secret_and_cannot_write_to_shared_packages(bench, monkeypatch):
    monkeypatch.setenv("UV_INDEX_OURS_PASSWORD", "dummy-password")
    backend = """
        import os, socket, pytest
        writable = os.access(os.path.dirname(pytest.__file__), os.W_OK)
        others = [name for _, name in socket.if_nameindex() if name != "lo"]
        raise SystemExit(f"saw {writable} {others} {'UV_INDEX_OURS_PASSWORD' in os.environ}")
    """
    bench.resolve(PACKAGE)
    pyproject = flit().replace('"flit_core.buildapi"', '"own"\nbackend-path = ["."]')
    bench.commit({"pyproject.toml": pyproject, "own.py": backend})
    with pytest.raises(StepError, match=r"saw False \[\] False"):
        bench.activate()


def test_the_tree_cannot_run_code_as_python_starts(bench):
    bench.resolve({"sitecustomize.py": "print('planted')\n", "usercustomize.py": "print('planted')\n"})
    assert bench.python("pass") == ""


def test_an_old_pytest_runs_every_subtest(bench):
    test = """
        import unittest
        class Test(unittest.TestCase):
            def test(self):
                for n in (1, 2):
                    with self.subTest(n):
                        self.fail()
    """
    bench.resolve({"requirements.txt": "pytest==8.3.5\n", "test_a.py": test})
    assert "2 failed" in bench.run("pytest")


def test_settings_replace_detection_and_prepare_the_tree(bench, monkeypatch):
    monkeypatch.setenv("PASSED", "b")
    monkeypatch.setenv("PRIVATE", "c")
    environment = bench.resolve(
        {**PACKAGE, "requirements-test.txt": "idna\n"},
        install=("pip install six==1.15.0", "uv pip install -e ."),
        setup=('echo "$SET$PASSED$PRIVATE" > made',),
        variables={"SET": "a"},
        pass_variables=("PASSED",),
    )
    assert {pin.partition("==")[0] for pin in environment.packages} == {*LOCKED, "six"}
    assert bench.python("import calc, six; print(six.__version__, open('made').read())") == "1.15.0 ab"


class Index(http.server.SimpleHTTPRequestHandler):
    """Wants a login, and gives no upload dates."""

    def do_GET(self):
        if self.server.down:
            self.send_error(503)
        elif self.headers["Authorization"] == "Basic " + base64.b64encode(b"me:dummy-password").decode():
            super().do_GET()
        else:
            self.send_error(401)

    def log_message(self, *_):
        pass


@pytest.fixture
def index(tmp_path, monkeypatch):
    for name in ("pytest", "ours"):
        (folder := tmp_path / "index" / name).mkdir(parents=True)
        files = {
            f"{name}.py": "VALUE = 1\n",
            f"{name}-9.0.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 9.0\n",
            f"{name}-9.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{name}-9.0.dist-info/RECORD": "",
        }
        with zipfile.ZipFile(folder / f"{name}-9.0-py3-none-any.whl", "w") as wheel:
            for path, text in files.items():
                wheel.writestr(path, text)
    handler = functools.partial(Index, directory=tmp_path / "index")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.down = False
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name in [name for name in os.environ if name.startswith(("UV_", "PIP_")) or "proxy" in name.lower()]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("UV_HTTP_RETRIES", "0")
        monkeypatch.setenv("PIP_INDEX_URL", f"http://me:dummy-password@127.0.0.1:{server.server_port}/")
        yield server
        server.shutdown()


def test_a_private_index_without_dates_works_and_is_not_recorded(tmp_path, index):
    bench = Bench(tmp_path, None)
    environment = bench.resolve({"requirements-test.txt": "ours\n"})
    assert environment.packages == ("ours==9.0", "pytest==9.0")
    assert "no dates" in environment.origin
    assert not any(word in environment.model_dump_json() for word in ("127.0.0.1", "dummy-password"))


def test_a_test_dependency_that_cannot_be_had_is_left_out_and_named(tmp_path, index):
    environment = Bench(tmp_path, None).resolve({"requirements-test.txt": "ours\ngone\n"})
    assert "ours==9.0" in environment.packages
    assert "without gone" in environment.origin


def test_an_outage_is_an_error_and_never_a_smaller_environment(tmp_path, index):
    index.down = True
    with pytest.raises(StepError, match="can't be reached") as raised:
        Bench(tmp_path, None).resolve({"requirements-test.txt": "ours\n"})
    assert "dummy-password" not in str(raised.value)


def test_a_damaged_environment_is_made_again_once_for_all_workers(tmp_path, index):
    bench = Bench(tmp_path, None)
    environment = bench.resolve({"requirements-test.txt": "ours\n"})
    Path(bench.python("import ours; print(ours.__file__)")).unlink()
    sites = [replace(bench.site, folder=tmp_path / f"site-{n}") for n in range(3)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda site: (site.move(bench.head), activate(environment, site, Limits())), sites))
    assert bench.python("import ours; print(ours.VALUE)") == "1"
