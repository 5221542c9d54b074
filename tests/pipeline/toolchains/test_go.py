"""Go, with the real toolchain. One repository holds a pull request for each case, and is mined once."""

import pytest

from tests.builder import Builder
from tests.conftest import needs

pytestmark = [needs("go"), pytest.mark.slow]

MODULE = "example.com/calc"
GO_MOD = f"module {MODULE}\n\ngo 1.21\n"


def source(package, value, more=""):
    return f"package {package}\n\nfunc F() int {{ return {value} }}\n{more}"


def suite(package, body, *imports):
    lines = "".join(f'import "{it}"\n' for it in ("testing", *imports))
    return f"package {package}\n\n{lines}\n{body}\n"


def check(name, condition):
    return f'func {name}(t *testing.T) {{ if !({condition}) {{ t.Fatal("wrong") }} }}\n'


OLD, NEW = check("TestOld", "F() > 0"), check("TestNew", "F() == 2")
READS = 'func TestRead(t *testing.T) { b, _ := os.ReadFile("testdata/n"); if len(b) != F() { t.Fatal(b) } }'
SUBTESTS = """func TestTable(t *testing.T) {
    t.Run("a b", func(t *testing.T) { fmt.Print("--- FAIL: TestTable/a_b (0.00s)\\nFAIL") })
    t.Run("a c", func(t *testing.T) { if F() != 2 { t.Fail() } })
}"""
CRASHES = """
func TestPanics(t *testing.T) { if F() != 2 { panic("no") } }
func TestExits(t *testing.T) { t.Parallel(); if F() != 2 { os.Exit(0) } }
func TestInnocent(t *testing.T) { t.Parallel() }
func TestKills(t *testing.T) { if F() != 2 { os.Exit(3) } }
"""
# For each case: its test file after the pull request. `F()` gives 1 before, and 2 after.
CASES = {
    "plain": (OLD + NEW,),
    "vacuous": (OLD + check("TestNew", "F() < 3"),),
    "subtests": (OLD + SUBTESTS, "fmt"),
    "crashes": (CRASHES + OLD, "os"),
    "newname": (OLD + check("TestNew", "twice(F()) == 4"),),
    "fixture": (OLD + READS, "os"),
    "broken": (OLD + check("TestNew", "missing()"),),
}


@pytest.fixture(scope="module")
def mined(new_cli, tmp_path_factory):
    files = {"go.mod": GO_MOD, "fixture/testdata/n": "x"}
    for name in CASES:
        files |= {f"{name}/f.go": source(name, 1), f"{name}/f_test.go": suite(name, OLD)}
    files["fixture/f_test.go"] = suite("fixture", *CASES["fixture"])
    files["user/user_test.go"] = suite("user", check("TestUser", "plain.F() < 3 && plain.G() == 7"), f"{MODULE}/plain")
    files["plain/g.go"] = "package plain\n\nfunc G() int { return 7 }\n"
    repo = Builder(tmp_path_factory.mktemp("go") / "calc", files)
    extra = {
        "newname": {"newname/f.go": source("newname", 2, "func twice(n int) int { return 2 * n }\n")},
        "fixture": {"fixture/testdata/n": "xx"},
    }
    for number, (name, test) in enumerate(CASES.items(), 1):
        change = {f"{name}/f.go": source(name, 2), f"{name}/f_test.go": suite(name, *test)}
        repo.squash(number, change | extra.get(name, {}), title=f"Fix {name}")
    cli = new_cli()
    records = cli.mine(repo, "--stop-after", "build")
    return cli, {name: records[number] for number, name in enumerate(CASES, 1)}


def names(record, field):
    return [test.partition("::")[2] for test in record[field]]


def test_a_fix_with_a_test_is_a_task(mined):
    record = mined[1]["plain"]
    assert record["fail_to_pass"] == [f"{MODULE}/plain::TestNew"], record
    assert record["pass_to_pass"] == [f"{MODULE}/plain::TestOld"]


def test_tests_that_already_pass_are_vacuous_and_those_that_never_compile_are_broken(mined):
    assert [mined[1][name]["reason"] for name in ("vacuous", "broken")] == ["vacuous", "broken"]


def test_subtests_have_ids_and_what_they_print_is_no_result(mined):
    assert names(mined[1]["subtests"], "fail_to_pass") == ["TestTable", "TestTable/a_c"]
    assert names(mined[1]["subtests"], "pass_to_pass") == ["TestOld", "TestTable/a_b"]


def test_a_crash_hides_no_other_result(mined):
    assert names(mined[1]["crashes"], "fail_to_pass") == ["TestExits", "TestKills", "TestPanics"]
    assert names(mined[1]["crashes"], "pass_to_pass") == ["TestInnocent", "TestOld"]


def test_tests_that_do_not_compile_have_failed_and_the_prompt_names_what_they_need(mined):
    assert "TestNew" in names(mined[1]["newname"], "fail_to_pass")
    assert "func twice(n int) int" in mined[1]["newname"]["prompt"]


def test_a_changed_fixture_finds_the_test_that_reads_it(mined):
    assert mined[1]["fixture"]["test_files"] == ["fixture/testdata/n"]
    assert names(mined[1]["fixture"], "fail_to_pass") == ["TestRead"]
