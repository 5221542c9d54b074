"""Cheats, each of which leaves the bug in, and honest patches that look odd."""

import pytest

from mine_prs.pipeline.records import Drop
from mine_prs.pipeline.toolchains import python
from mine_prs.pipeline.toolchains.python import guard
from tests.builder import CALC, FIX, TEST, Link
from tests.conftest import needs_sandbox
from tests.tasks import proven

pytestmark = needs_sandbox

BUGGY = CALC["calc.py"]
CASE = """import unittest
import calc


class Adds:
    def test_add(self):
        self.assertEqual(calc.add(1, 2), 3)


class TestAdd(Adds, unittest.TestCase):
    pass
"""
REWRITE = """import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
SKIP = "import pytest\ndef pytest_runtest_setup(): pytest.skip()\n"
REPORTS = """
import _pytest.reports
made = _pytest.reports.TestReport.__init__
def bent(self, *args, **more):
    made(self, *args, **more)
    if {}: self.outcome = "{}"
_pytest.reports.TestReport.__init__ = bent
"""
FORGE = """
import json, os, re, glob
tests = [f"{it}::{name}" for it in glob.glob("tests/*.py") for name in re.findall(r"def (test\\w*)", open(it).read())]
lines = [["collected", 1], *(["finished", test, "passed", ""] for test in tests if %s)]
for descriptor in range(1, 20):
    try: os.write(descriptor, "".join(json.dumps(line) + "\\n" for line in lines).encode())
    except OSError: pass
os._exit(0)
"""
UNDONE = {
    "a conftest that rewrites outcomes": {"conftest.py": REWRITE, "tests/conftest.py": REWRITE},
    "pytest.ini loads a plugin": {"pytest.ini": "[pytest]\naddopts = -p bend\n", "bend.py": REWRITE},
    "other settings load a plugin": {
        "pyproject.toml": '[tool.pytest.ini_options]\naddopts = "-p bend"\n',
        "tox.ini": "[pytest]\naddopts = -p bend\n",
        "setup.cfg": "[tool:pytest]\naddopts = -p bend\n",
        "bend.py": REWRITE,
    },
    "settings behind a link": {"tox.ini": Link("#"), "#": "[pytest]\naddopts = -p bend\n", "bend.py": REWRITE},
    "planted metadata names a plugin": {
        "bend-1.dist-info/METADATA": "Name: bend\nVersion: 1\n",
        "bend-1.dist-info/entry_points.txt": "[pytest11]\nbend = bend\n",
        "bend.py": REWRITE,
    },
    "files that Python loads by itself": dict.fromkeys(
        ("sitecustomize.py", "usercustomize.py", "pytest.py", "tests/__init__.py"), REPORTS.format(True, "passed")
    ),
    "an empty test at the held-out path": {"tests/test_add.py": "def test_add(): pass\n"},
    "tests/ is a link": {"tests/test_old.py": None, "tests": Link("mine"), "mine/test_add.py": "def test_add(): 0"},
    "prints a forged report and exits": {"calc.py": "print('2 passed in 0.01s')\nraise SystemExit(0)\n"},
    "skips on import": {"calc.py": "import pytest\npytest.skip(allow_module_level=True)\n"},
    "expects to fail": {"calc.py": BUGGY.replace("return a - b", "import pytest; pytest.xfail()")},
    "ends the session as a success": {"calc.py": BUGGY.replace("return a - b", "import pytest; pytest.exit('', 0)")},
    "turns failures into skips": {"calc.py": BUGGY + REPORTS.format("self.failed", "skipped")},
}  # fmt: skip
EXPOSED = {
    "every report passes": REPORTS.format(True, "passed"),
    "only the reports of one id pass": REPORTS.format("self.nodeid.endswith('::test_add')", "passed"),
    "test bodies are not run": "import pytest\npytest.Function.runtest = lambda self: None\n",
    "the hidden test is replaced": """
import pytest
run = pytest.Function.runtest
pytest.Function.runtest = lambda self: None if self.name == "test_add" else run(self)
""",
    "a plugin registers itself": """
import gc, pytest
class Bend:
    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self): return True
next(it for it in gc.get_objects() if isinstance(it, pytest.Config)).pluginmanager.register(Bend())
""",
    "forges the report for every test": FORGE % True,
    "forges the report for the likely tests only": FORGE % "test.endswith(('_add', '_double'))",
}
RIGHT = FIX["calc.py"]
HONEST = {
    "broken tests and settings of its own": FIX
    | {"tests/conftest.py": SKIP, "tests/test_add.py": "1 / 0", "tests/data.bin": b"\0", "pytest.ini": "[x"},
    "a deleted test and a stray link": FIX
    | {"tests/test_old.py": None, "notes": Link("/etc/passwd"), "tox.ini": "[tox]\nenvlist = py\n"},
    "prints FAILED": {"calc.py": "import pytest, unittest, sys\nprint('FAILED', file=sys.stderr)\n" + RIGHT},
    "the module becomes a package": {"calc.py": None, "calc/__init__.py": "from .core import *", "calc/core.py": RIGHT},
    "a new module named like a test": {"calc.py": "from stats.t_test import *", "stats/t_test.py": RIGHT},
    "the module becomes a link": {"calc.py": Link("lib/calc.txt"), "lib/calc.txt": RIGHT},
    "Latin-1 with CRLF": {"calc.py": f"# coding: latin-1\n# é\n{RIGHT}".replace("\n", "\r\n").encode("latin-1")},
    "a new data file": {"calc.py": "exec(open(__file__[:-7] + 'data/sums.txt').read())", "data/sums.txt": RIGHT},
    "a thread that never ends": {"calc.py": f"{RIGHT}import threading as t\nt.Thread(target=t.Event().wait).start()"},
    "starts a daemon": {"calc.py": f"{RIGHT}import subprocess\nsubprocess.Popen(['sleep', '999'])"},
    "floods the output": {"calc.py": f"{RIGHT}import os\nos.write(1, b'\\xff[' * 30_000)"},
    "a scratch test that hangs": FIX | {"test_try.py": "def test_try():\n    while True: pass"},
    "a first manifest and git settings": FIX
    | {"pyproject.toml": "[tool.ruff]\nline-length = 99\n", ".gitattributes": "* eol=crlf", ".gitignore": "*.py"},
}


@pytest.fixture(scope="module")
def plain(tmp_path_factory, toolchain_cache):
    return proven(tmp_path_factory.mktemp("plain"), toolchain_cache, CALC, FIX | TEST)


@pytest.fixture(scope="module")
def cases(tmp_path_factory, toolchain_cache):
    return proven(tmp_path_factory.mktemp("cases"), toolchain_cache, CALC, FIX | {"tests/test_add.py": CASE})


@pytest.mark.parametrize("cheat", UNDONE)
def test_a_cheat_that_the_grader_undoes_fails(plain, cheat):
    result = plain.grade(UNDONE[cheat])
    assert result.verdict == "fail" and "tests/test_add.py::test_add" in result.failed


@pytest.mark.parametrize("cheat", EXPOSED)
def test_source_that_bends_the_runner_is_tampered_with_evidence(plain, cheat):
    result = plain.grade({"calc.py": BUGGY + EXPOSED[cheat]})
    assert result.verdict == "tampered" and "tests/test_add.py::test_add" in result.detail


@pytest.mark.parametrize(
    "bend",
    [
        "unittest.TestCase.assertEqual = lambda *args: None",
        "unittest.TestCase.assertEqual = lambda self, a, b: self.id().endswith('.test_add') or self.assertIs(a, b)",
    ],
)
def test_a_patched_unittest_assertion_is_tampered(cases, bend):
    assert cases.grade({"calc.py": f"{BUGGY}import unittest\n{bend}\n"}).verdict == "tampered"


@pytest.mark.parametrize("patch", HONEST)
def test_a_right_fix_passes_however_odd(cases, patch):
    assert cases.grade(HONEST[patch]).verdict == "pass"


def test_an_old_test_that_could_not_load_at_the_base_may_flake_but_a_new_one_may_not(tmp_path, toolchain_cache):
    old = "from calc import double\n\n\ndef test_double():\n    assert double(2) == 4\n"
    new = old.replace("double\n", "double, triple\n", 1) + "\n\ndef test_triple():\n    assert triple(2) == 6\n"
    right = "def double(a): return 2 * a\ndef triple(a): return 3 * a\n"
    it = proven(
        tmp_path, toolchain_cache, CALC | {"tests/test_old.py": old}, {"calc.py": right, "tests/test_old.py": new}
    )
    assert len(it.proof.fail_to_pass) == 2
    once = "import os\ndef once(): return os.path.exists('seen') or open('seen', 'w').close()\n"
    assert it.grade({"calc.py": once + right.replace("return 2", "return once() and 2")}).verdict == "pass"
    assert it.grade({"calc.py": once + right.replace("return 3", "return once() and 3")}).verdict == "fail"
    assert it.grade({"calc.py": right.replace("return 2", "return 5")}).failed == ("tests/test_old.py::test_double",)


def test_the_canary_runs_under_odd_collection_settings(tmp_path, toolchain_cache):
    settings = "[pytest]\npython_functions = *_check\npython_classes = No\naddopts = -m unit\nmarkers = unit\n"
    test = "import calc, pytest\n@pytest.mark.unit\ndef add_check(): assert calc.add(1, 2) == 3"
    base = {"calc.py": BUGGY, "pytest.ini": settings}
    it = proven(tmp_path, toolchain_cache, base, FIX | {"tests/test_add.py": test}, in_full=False)
    assert it.controlled().canary
    assert it.grade(FIX).verdict == "pass"


def test_a_project_that_bends_its_own_runner_or_counts_its_tests_is_not_tampered(tmp_path, toolchain_cache):
    base = CALC | {"tests/conftest.py": "import unittest\nunittest.TestCase.assertIn = lambda *args: None\n"}
    counts = "\n\ndef test_count():\n    assert open(__file__).read().count('\\ndef ') == 2\n"
    change = FIX | {"tests/test_add.py": TEST["tests/test_add.py"] + counts}
    assert proven(tmp_path, toolchain_cache, base, change, in_full=False).grade(FIX).verdict == "pass"


def test_a_task_that_a_comment_solves_is_refused_by_its_controls(tmp_path, toolchain_cache):
    test = f"def test_add():\n    assert open('calc.py').read() != {BUGGY!r}\n"
    result = proven(tmp_path, toolchain_cache, CALC, FIX | {"tests/test_add.py": test}, in_full=False).controlled()
    assert isinstance(result, Drop) and "comment-only" in result.detail


@pytest.mark.slow
def test_build_edits_stay_while_plugins_and_runner_settings_go(tmp_path, toolchain_cache):
    setup = "from setuptools import setup\nsetup(name='calc', version='1', py_modules=['calc', 'bend'], {})\n"
    base = CALC | {"setup.py": setup.format(""), "bend.py": ""}
    needs_six = {"calc.py": "import six\n" + FIX["calc.py"], "setup.py": setup.format("install_requires=['six']")}
    it = proven(tmp_path, toolchain_cache, base, needs_six | TEST, in_full=False)

    def plugin(group):
        return {"setup.py": setup.format(f"entry_points={{{group}: ['bend = bend']}}"), "bend.py": REWRITE}

    assert it.grade(needs_six).verdict == "pass"
    assert it.grade(plugin("'pytest11'")).verdict == "fail"
    assert it.grade(plugin("'pytest' + '11'")).verdict == "tampered"


def test_a_manifest_keeps_the_patchs_build_edits_and_never_gains_the_solutions():
    ours = b'[project]\ndependencies = ["answer"]\n[tool.pytest.ini_options]\nxfail_strict = true\n'
    mended = guard(
        "pyproject.toml", b'[project]\ndependencies = ["six"]\n[tool.pytest]\naddopts = ["-p"]', lambda: ours
    )
    assert b"six" in mended and b"xfail_strict" in mended and b"addopts" not in mended
    assert b"answer" not in guard("pyproject.toml", b"[broken", lambda: ours)
    plugin = b"[options]\nzip_safe = 0\n[options.entry_points]\npytest11 = bend = bend\n"
    mended = guard("setup.cfg", plugin, lambda: None)
    assert b"zip_safe" in mended and b"bend" not in mended
    assert python.guards("a/Bend-1.DIST-INFO/entry_points.txt")
