"""Go, with the real toolchain. One repository holds a pull request for each case, and is mined once."""

import pytest

from mine_prs.pipeline.errors import StepError
from tests.builder import Builder
from tests.conftest import needs
from tests.tasks import proven

pytestmark = [needs("go"), pytest.mark.slow]

MODULE = "example.com/calc"
GO_MOD = f"module {MODULE}\n\ngo 1.21\n"
CMP = "require github.com/google/go-cmp v0.6.0\n"
IMPATIENT = {"tests": {"test_timeout": 8}}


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
    "tagged": (OLD + NEW,),
    "hangs": (OLD + "func TestLoops(t *testing.T) { for F() != 2 { time.Sleep(time.Second) } }\n" + NEW, "time"),
    "long": ("".join(check(f"TestOld{n}", "F() > 0") for n in range(50)) + NEW,),
    "broken": (OLD + check("TestNew", "missing()"),),
    "cut": (OLD + NEW + "func TestMain(m *testing.M) { os.Exit(0) }", "os"),
    "brokenbase": (OLD + NEW,),
    "embeds": (
        "//go:embed data/*\nvar data embed.FS\n"
        + READS.replace('os.ReadFile("testdata', 'data.ReadFile("data/testdata'),
        "embed",
    ),
    "newmodule": (OLD + check("TestNew", "!cmp.Equal(F(), 0)"), "github.com/google/go-cmp/cmp"),
}


@pytest.fixture(scope="module")
def mined(new_cli, tmp_path_factory):
    files = {"go.mod": GO_MOD, "fixture/testdata/n": "x"}
    for name in CASES:
        files |= {f"{name}/f.go": source(name, 1), f"{name}/f_test.go": suite(name, OLD)}
    files["fixture/f_test.go"] = suite("fixture", *CASES["fixture"])
    files |= {"embeds/f_test.go": suite("embeds", *CASES["embeds"]), "embeds/data/testdata/n": "x"}
    files["brokenbase/f.go"] = source("brokenbase", "missing")
    files["long/f_test.go"] = suite("long", CASES["long"][0].removesuffix(NEW))
    repo = Builder(tmp_path_factory.mktemp("go") / "calc", files)
    extra = {
        "newname": {"newname/f.go": source("newname", 2, "func twice(n int) int { return 2 * n }\n")},
        "tagged": {"tagged/f_test.go": "//go:build integration && !race\n\n" + suite("tagged", OLD + NEW)},
        "newmodule": {"go.mod": GO_MOD + CMP},
        "fixture": {"fixture/testdata/n": "xx"},
        "embeds": {"embeds/data/testdata/n": "xx"},
    }
    for number, (name, test) in enumerate(CASES.items(), 1):
        change = {f"{name}/f.go": source(name, 2), f"{name}/f_test.go": suite(name, *test)}
        repo.squash(number, change | extra.get(name, {}), title=f"Fix {name}")
    cli = new_cli()
    records = cli.mine(repo, "--stop-after", "build", code=None)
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


def test_a_changed_fixture_finds_the_test_that_embeds_it(mined):
    assert names(mined[1]["embeds"], "fail_to_pass") == ["TestRead"]


def test_a_cut_report_or_a_base_that_does_not_build_gives_no_task(mined):
    cut, base = mined[1]["cut"], mined[1]["brokenbase"]
    assert cut["reason"] == "broken" and "ended outside any test" in cut["detail"]
    assert base["status"] == "error" and "undefined: missing" in base["detail"]


def test_a_hang_on_the_solution_is_an_error(tmp_path, toolchain_cache):
    base = {"go.mod": GO_MOD, "f.go": source("calc", 1)}
    loops = suite("calc", "func TestLoops(t *testing.T) { for F() == 2 { time.Sleep(time.Second) } }", "time")
    with pytest.raises(StepError, match=r"(?s)no progress.*TestLoops"):
        proven(tmp_path, toolchain_cache, base, {"f.go": source("calc", 2), "f_test.go": loops}, IMPATIENT)


def test_a_test_does_not_fail_for_lack_of_a_module_that_came_with_it(mined):
    assert mined[1]["newmodule"]["reason"] == "vacuous"


def test_a_hang_hides_no_other_result(mined):
    assert names(mined[1]["hangs"], "fail_to_pass") == ["TestLoops", "TestNew"]


def test_a_test_behind_a_build_tag_is_run_with_it(mined):
    assert names(mined[1]["tagged"], "fail_to_pass") == ["TestNew"]


def test_of_a_long_package_only_the_touched_tests_run_at_first(mined):
    assert (names(mined[1]["long"], "fail_to_pass"), mined[1]["long"]["pass_to_pass"]) == (["TestNew"], [])


G = "func G() int { return 7 }\n"
WORKSPACE = {
    "go.work": "go 1.21\n\nuse (\n\t./calc\n\t./user\n)\n",
    "calc/go.mod": GO_MOD + CMP,
    "calc/f.go": source("calc", 1, G),
    "calc/f_test.go": suite("calc", OLD),
    "user/go.mod": "module example.com/user\n\ngo 1.21\n",
    "user/user_test.go": suite("user", check("TestUser", "calc.G() == 7"), MODULE),
    "user/apart/apart_test.go": suite("apart", check("TestApart", "true")),
}
FIXED = {"calc/f.go": source("calc", 2, G)}


@pytest.fixture(scope="module")
def task(tmp_path_factory, toolchain_cache):
    test = suite("calc", OLD + check("TestNew", "cmp.Equal(F(), 2)"), "github.com/google/go-cmp/cmp")
    change = FIXED | {"calc/f_test.go": test}
    return proven(tmp_path_factory.mktemp("task"), toolchain_cache, WORKSPACE, change)


def test_the_full_proof_runs_dependent_packages_across_a_workspace_and_no_others(task):
    assert task.proof.fail_to_pass == (f"{MODULE}::TestNew",)
    assert task.proof.pass_to_pass == (f"{MODULE}::TestOld", "example.com/user::TestUser")
    assert task.task.environments[0].packages == ("github.com/google/go-cmp@v0.6.0",)


def test_a_workspace_cannot_use_a_stand_in_for_a_module(task):
    fake = {
        "go.work": WORKSPACE["go.work"].replace("./user", "./user\n\t./fake"),
        "fake/go.mod": "module github.com/google/go-cmp\n",
        "fake/cmp/cmp.go": "package cmp\n\nfunc Equal(a, b int) bool { return true }\n",
    }
    assert task.grade(fake).failed == (f"{MODULE}::TestNew",)


def test_a_fix_that_breaks_another_module_of_the_workspace_fails(task):
    assert task.grade({"calc/f.go": source("calc", 2, G.replace("7", "8"))}).failed == ("example.com/user::TestUser",)
