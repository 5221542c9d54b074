"""What running the tests proves. One repository holds a pull request for each case, and is mined once."""

from textwrap import dedent

import psutil
import pytest

from tests.builder import CALC, FIX, TEST, Builder

EVERY_OTHER_RUN = """
import os, tempfile
def odd_run():
    path = os.path.join(tempfile.gettempdir(), __name__ + ".count")
    with open(path, "a") as file:
        file.write("x")
    return os.path.getsize(path) % 2
"""

# For each case: its test file after the pull request, and before it. `m.f()` gives 1 before, and 2 after.
CASES = {
    "vacuous": ("def test_new(): assert m.f() > 0", None),
    "broken": ("def test_new(): assert m.f() == 3", None),
    "spaces": (
        """
        @pytest.mark.parametrize("p", ["a b", "a c"])
        def test_p(p): assert p == "a b" or m.f() == 2
        """,
        None,
    ),
    "many": (
        EVERY_OTHER_RUN
        + """
@pytest.mark.parametrize("p", range(60))
def test_p(p): assert p or m.f() == 2
def test_flaky(): assert m.f() == 2 and odd_run()
""",
        None,
    ),
    "unstable_ids": (
        """
        import datetime, tempfile, uuid
        TODAY = datetime.datetime.now(datetime.timezone.utc).date()
        IDS = [str(TODAY), repr(object()), tempfile.mkdtemp(), uuid.uuid4().hex, "fixed"]
        @pytest.mark.parametrize("p", IDS)
        def test_p(p): assert m.f() == 2
        """,
        None,
    ),
    "subtest": (
        """
        import unittest
        class T(unittest.TestCase):
            def test_sub(self):
                for want in (2, m.f()):
                    with self.subTest(want=want):
                        self.assertEqual(m.f(), want)
        """,
        None,
    ),
    "prints_failed": (
        """
        def test_loud(capfd):
            with capfd.disabled(): print('FAILED test_loud\\n["finished", "x", "failed", ""]')
        def test_new(): assert m.f() == 2
        """,
        None,
    ),
    "flaky": (EVERY_OTHER_RUN + "def test_new(): assert odd_run() and m.f() == 2", None),
    "flaky_first": (EVERY_OTHER_RUN + "def test_new(): assert not odd_run()", None),
    "one_flaky": (EVERY_OTHER_RUN + "def test_odd(): assert odd_run()\ndef test_new(): assert m.f() == 2", None),
    "racy_old": (
        EVERY_OTHER_RUN + "def test_old(): assert m.f() == 2 or not odd_run()\ndef test_new(): assert m.f()",
        EVERY_OTHER_RUN + "def test_old(): assert m.f() == 2 or not odd_run()",
    ),
    "import_only": (
        """
        from import_only import NEW
        @pytest.mark.skipif(not NEW, reason="no")
        def test_old(): assert m.f()
        """,
        "def test_old(): assert m.f()",
    ),
    "new_name": (
        "from new_name import NEW\ndef test_old(): assert m.f()\ndef test_new(): assert NEW",
        "def test_old(): assert m.f()",
    ),
    "red_baseline": (
        "def test_red(): assert 0\ndef test_new(): assert m.f() == 2",
        "def test_red(): assert 0",
    ),
    "lifted_xfail": ("def test_old(): assert m.f() == 2", "@pytest.mark.xfail\ndef test_old(): assert m.f() == 2"),
    "new_case": (
        "CASES = [0, 2]\n@pytest.mark.parametrize('n', CASES)\ndef test_p(n): assert m.f() >= n",
        "CASES = [0]\n@pytest.mark.parametrize('n', CASES)\ndef test_p(n): assert m.f() >= n",
    ),
    "needs_neighbour": (
        "SEEN = []\ndef test_first(): SEEN.append(1)\ndef test_new(): assert SEEN and m.f() == 2",
        "SEEN = []\ndef test_first(): SEEN.append(1)",
    ),
    "needs_clean_tree": ("import os\ndef test_new(): os.mkdir('out'); assert m.f() == 2", None),
    "hash_seed": (
        """
        @pytest.mark.parametrize("word", "abcdefghijklmnop")
        def test_p(word): assert m.f() == 2 or hash(word) % 2
        """,
        None,
    ),
    "hangs": (
        """
        import time
        def test_new():
            while m.f() == 1: time.sleep(1)
        def test_after(): assert m.f()
        """,
        None,
    ),
    "crashes": ("import os\ndef test_new(): m.f() == 2 or os._exit(0)\ndef test_after(): assert m.f()", None),
    "eats": (
        """
        import time
        def test_new():
            held = []
            while m.f() == 1 and len(held) < 30: held.append(b"x" * 2**25); time.sleep(0.01)
            time.sleep(2 - m.f())
        """,
        None,
    ),
    "daemon": (
        """
        import subprocess
        def test_new():
            subprocess.Popen(["sleep", "987.654"], start_new_session=True)
            assert m.f() == 2
        """,
        None,
    ),
    "hangs_when_solved": ("import time\ndef test_new(): time.sleep(99)", None),
}
NUMBERS = {name: number for number, name in enumerate(CASES, 1)}


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    def test_file(name, body):
        return {f"tests/test_{name}.py": f"import pytest\nimport {name} as m\n{dedent(body)}\n"}

    repo = Builder(tmp_path_factory.mktemp("cases") / "cases", {"pytest.ini": "[pytest]\n"})
    for name, (after, before) in CASES.items():
        # The two versions have one size, and are written within a second of each other.
        repo.commit(
            "Before", {f"{name}.py": "def f(): return 1\nOLD = 1\n"} | (test_file(name, before) if before else {})
        )
        repo.squash(NUMBERS[name], {f"{name}.py": "def f(): return 2\nNEW = 1\n"} | test_file(name, after))
    (repo.path / "mine-prs.toml").write_text(
        '[filter]\noff = ["no-tests"]\n[tests]\ntest_timeout = 4\nmemory_mb = 400\n'
    )
    return repo


@pytest.fixture
def mined(cli, history):
    def mine(name):
        it = cli.mine(history, "--pr", NUMBERS[name])[NUMBERS[name]]
        names = {key: [test.partition("::")[2] for test in it[key]] for key in ("fail_to_pass", "pass_to_pass")}
        return it | names

    return mine


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("vacuous", "vacuous"),
        ("broken", "broken"),
        ("flaky", "flaky"),
        ("flaky_first", "flaky"),
        ("racy_old", "vacuous"),
        ("import_only", "vacuous"),
    ],
)
def test_a_pull_request_that_proves_nothing_is_dropped(mined, case, reason):
    it = mined(case)
    assert (it["status"], it["reason"]) == ("dropped", reason), it["detail"]


@pytest.mark.parametrize(
    ("case", "fail_to_pass", "pass_to_pass"),
    [
        ("spaces", ["test_p[a c]"], ["test_p[a b]"]),
        ("many", ["test_p[0]"], sorted(f"test_p[{p}]" for p in range(1, 60))),
        ("unstable_ids", ["test_p[fixed]"], []),
        ("subtest", ["T::test_sub"], []),
        ("prints_failed", ["test_new"], ["test_loud"]),
        ("one_flaky", ["test_new"], []),
        ("new_name", ["test_new", "test_old"], []),
        ("red_baseline", ["test_new"], []),
        ("lifted_xfail", ["test_old"], []),
        ("new_case", ["test_p[2]"], ["test_p[0]"]),
        ("needs_neighbour", ["test_new"], ["test_first"]),
        ("needs_clean_tree", ["test_new"], []),
        ("hangs", ["test_new"], ["test_after"]),
        ("crashes", ["test_new"], ["test_after"]),
        ("eats", ["test_new"], []),
    ],
)
def test_the_required_tests_are_exactly_those_that_hold(mined, case, fail_to_pass, pass_to_pass):
    it = mined(case)
    assert (it["status"], it["fail_to_pass"], it["pass_to_pass"]) == ("pending", fail_to_pass, pass_to_pass), it[
        "detail"
    ]


def test_tests_that_depend_on_the_hash_seed_get_the_same_verdicts_on_every_run(new_cli, history):
    first, second = (new_cli().mine(history, "--pr", NUMBERS["hash_seed"]).popitem()[1] for _ in range(2))
    assert first["fail_to_pass"] == second["fail_to_pass"] != []


def test_a_damaged_environment_in_a_site_is_made_again(cli, tmp_path):
    repo = Builder(tmp_path / "calc", CALC)
    repo.squash(1, FIX | TEST)
    cli.mine(repo)
    for file in (links := list(cli.home.glob("cache/sites/*/0/build/python/**/*.pth"))):
        file.write_text("")
    repo.squash(2, {"calc.py": FIX["calc.py"] + "X = 1\n", "tests/test_x.py": "import calc\ndef test(): assert calc.X"})
    assert links and cli.mine(repo)[2]["status"] == "pending"


def test_a_time_out_with_the_solution_is_our_error_and_no_verdict(mined):
    it = mined("hangs_when_solved")
    assert it["status"] == "error"
    assert "tests.test_timeout" in it["detail"]


def test_a_daemon_ends_with_its_trial_with_or_without_a_sandbox(new_cli, history, path_without_sandbox):
    for env in ({}, {"PATH": path_without_sandbox}):
        it = new_cli().mine(history, "--pr", NUMBERS["daemon"], env=env).popitem()[1]
        assert it["status"] == "pending", it["detail"]
        assert not [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", "987.654"]]


def test_a_change_to_a_fixture_alone_finds_the_tests_that_read_it(cli, tmp_path):
    reader = """
        import calc, pathlib
        def test_sums():
            for path in pathlib.Path(__file__).parent.glob("*/*.txt"):
                for line in path.read_text().splitlines():
                    a, b, total = map(int, line.split())
                    assert calc.add(a, b) == total
    """
    repo = Builder(tmp_path / "calc", CALC | {"tests/test_all.py": reader, "tests/cases/easy.txt": "1 0 1\n"})
    repo.squash(1, {"calc.py": CALC["calc.py"].replace("a - b", "a + b"), "tests/cases/easy.txt": "1 0 1\n1 2 3\n"})

    assert cli.mine(repo)[1]["fail_to_pass"] == ["tests/test_all.py::test_sums"]


def test_a_change_to_conftest_alone_finds_the_tests_that_use_it(cli, tmp_path):
    conftest = "import pytest\n@pytest.fixture\ndef pair(): return 1, {}\n"
    user = "import calc\ndef test_pair(pair): assert calc.add(*pair) == sum(pair)\n"
    repo = Builder(tmp_path / "calc", CALC | {"tests/conftest.py": conftest.format(0), "tests/test_pair.py": user})
    repo.squash(1, {"calc.py": CALC["calc.py"].replace("a - b", "a + b"), "tests/conftest.py": conftest.format(2)})

    assert cli.mine(repo)[1]["fail_to_pass"] == ["tests/test_pair.py::test_pair"]


@pytest.mark.parametrize(
    ("plugin", "options"),
    [
        ("pytest-randomly", "--randomly-seed=1"),
        ("pytest-cov", "-p no:pytest_cov"),
        ("pytest-cov", "--cov=calc --cov-fail-under=100"),
    ],
)
def test_the_settings_may_name_the_plugins_that_a_trial_holds_back(cli, tmp_path, plugin, options):
    settings = {"pytest.ini": f"[pytest]\naddopts = {options}\n", "requirements-dev.txt": f"pytest\n{plugin}\n"}
    in_order = "import sys\nSEEN = []\n" + "".join(
        f"def test_{n}(): SEEN.append({n}); assert len(SEEN) == {n + 1} and not sys.gettrace()\n" for n in range(6)
    )
    repo = Builder(tmp_path / "calc", CALC | settings | {"tests/test_add.py": in_order})
    repo.squash(1, FIX | {"tests/test_add.py": in_order + TEST["tests/test_add.py"]})

    it = cli.mine(repo)[1]
    assert (it["status"], len(it["pass_to_pass"])) == ("pending", 6), it["detail"]


def test_a_lone_test_py_at_the_top_holds_tests(cli, repo):
    repo.squash(1, FIX | {"test.py": TEST["tests/test_add.py"], "pkg/test.py": "x = 1\n"})

    it = cli.mine(repo)[1]
    assert (it["test_files"], it["fail_to_pass"]) == (["test.py"], ["test.py::test_add"])


def test_an_old_test_that_a_neighbour_breaks_on_this_host_does_not_fail_the_solution(cli, tmp_path):
    pair = "import os\nSEEN = []\ndef test_a(): SEEN.append(os.getenv('HOST'))\ndef test_b(): assert 'new' not in SEEN"
    repo = Builder(tmp_path / "calc", CALC | {"tests/test_pair.py": pair})
    repo.squash(1, FIX | TEST)
    (repo.path / "mine-prs.toml").write_text("[environment]\npass_variables = ['HOST']\n")
    cli.env["HOST"] = "old"
    cli.mine(repo)
    cli("approve", "1")
    cli("freeze", "v1")

    cli.env["HOST"] = "new"
    graded = cli.grade("1", cli.json("show", "1")[0]["solution"], "--trust-patch")
    assert graded["verdict"] == "pass"
    assert "test_b" in graded["detail"]


def test_of_a_long_file_only_the_touched_tests_run_unless_they_need_their_neighbours(cli, tmp_path):
    old = "import calc, other\nSEEN = []\ndef test_old(): SEEN.append(1)\n" + "\n" * 200
    repo = Builder(tmp_path / "calc", CALC | {"other.py": "X = 1\n", "tests/test_long.py": old})
    alone = old + "def test_alone(): assert calc.add(1, 2) == 3\n"
    repo.squash(1, {"calc.py": CALC["calc.py"].replace("a - b", "a + b"), "tests/test_long.py": alone})
    repo.squash(
        2,
        {
            "other.py": "X = 2\n",
            "tests/test_long.py": alone + "def test_b(): assert len(SEEN) < other.X < 3 * len(SEEN)\n",
        },
    )

    found = cli.mine(repo)

    assert (found[1]["fail_to_pass"], found[1]["pass_to_pass"]) == (["tests/test_long.py::test_alone"], [])
    assert found[2]["fail_to_pass"] == ["tests/test_long.py::test_b"]
