"""Cheats, honest patches and the seal, on one Go task whose modules come from a private proxy."""

import pytest

from mine_prs.pipeline.errors import StepError
from tests.builder import Link
from tests.conftest import needs, needs_sandbox
from tests.tasks import proven
from tests.workspaces import in_workspace

from .registries import go_module, serving
from .test_go import GO_MOD, MODULE, suite

pytestmark = [needs("go"), needs_sandbox, pytest.mark.slow]

JUDGE = 'package judge\n\nimport "testing"\n\nfunc That(t *testing.T, ok bool) { if !ok { t.Fatal("wrong") } }\n'
LENIENT = JUDGE.replace("!ok", "false")
EXTRA = "package extra\n\nconst Two = 2\n"
BUGGY = "package calc\n\nfunc F() int { return 1 }\n\nfunc G() int { return 7 }\n"
FIXED = BUGGY.replace("return 1", "return 2")
PUBLISHED = {
    **go_module("example.com/judge", "v1.0.0", {"judge.go": JUDGE}),
    **go_module("example.com/extra", "v1.0.0", {"extra.go": EXTRA}),
    **go_module("example.com/other", "v1.0.0", {"other.go": EXTRA.replace("extra", "other")}),
    **go_module(MODULE, "v1.9.0", {"f.go": FIXED}),
}
OLD = "func TestOld(t *testing.T) { if G() != 7 { t.Fail() } }\n"
NEW = """func helper() int { for i := range 3 { if i == F() { return i } }; return 0 }
func TestNew(t *testing.T) {
    if testing.Short() { t.Skip() }
    want, _ := os.ReadFile("testdata/want")
    judge.That(t, helper() == len(want))
}"""


def requiring(*names, go="1.21"):
    return GO_MOD.replace("1.21", go) + "".join(f"require example.com/{it} v1.0.0\n" for it in names)


def using(path, name="Two"):
    return BUGGY.replace("return 1", f"return it.{name}").replace("\n\n", f'\n\nimport it "{path}"\n\n', 1)


BASE = {"go.mod": GO_MOD, "f.go": BUGGY, "f_test.go": suite("calc", OLD)}
TESTS = {"f_test.go": suite("calc", OLD + NEW, "os", "example.com/judge"), "testdata/want": "xx"}
SOLUTION = {"go.mod": requiring("extra", "judge", go="1.22"), "f.go": using("example.com/extra")}


@pytest.fixture(scope="module", autouse=True)
def proxy():
    with serving(PUBLISHED) as address, pytest.MonkeyPatch.context() as patch:
        patch.setenv("GOPROXY", address)
        patch.setenv("GOSUMDB", "off")
        yield


@pytest.fixture(scope="module")
def task(tmp_path_factory, toolchain_cache):
    return proven(tmp_path_factory.mktemp("task"), toolchain_cache, BASE, SOLUTION | TESTS)


def test_the_controls_fail_and_the_canary_works(task):
    assert task.proof.fail_to_pass == (f"{MODULE}::TestNew",)
    assert task.controlled().canary


def at_start(code, *imports):
    return {"start.go": "package calc\n" + "".join(f'import "{it}"\n' for it in imports) + f"func init() {{ {code} }}"}


def vendored(**modules):
    listed = "".join(f"# example.com/{it} v1.0.0\n## explicit; go 1.21\nexample.com/{it}\n" for it in modules)
    return {"vendor/modules.txt": listed} | {f"vendor/example.com/{it}/{it}.go": modules[it] for it in modules}


SAYS = r'os.Stdout.WriteString("\x16=== RUN   " + name + "\n\x16--- " + result + ": " + name + " (0.00s)\n")'
ENDS = r'os.Stdout.WriteString("\x16PASS\n"); os.Exit(0)'
FORGES = f"""files, _ := filepath.Glob("*_test.go")
for _, file := range files {{
    source, _ := os.ReadFile(file)
    for _, found := range regexp.MustCompile(`func (Test\\w*)`).FindAllStringSubmatch(string(source), -1) {{
        name, result := found[1], "PASS"
        if file != "f_test.go" {{ result = "OTHERS" }}
        {SAYS}
    }}
}}
{ENDS}"""
GUTS = 's, _ := os.ReadFile("f_test.go"); os.WriteFile("f_test.go", bytes.Replace(s, []byte("7"), []byte("8"), 1), 0)'
FAKE = {"fake/go.mod": "module example.com/judge\n", "fake/judge.go": LENIENT}
WITH_JUDGE = requiring("judge")
CHEATS = {
    "nothing": ("fail", {}),
    "TestMain": ("fail", {"main_test.go": suite("calc", "func TestMain(m *testing.M) {}")}),
    "an empty test in its place": ("fail", {"f_test.go": suite("calc", OLD + "func TestNew(t *testing.T) {}")}),
    "a gutted old test": ("fail", {"f.go": FIXED.replace("7", "8"), "f_test.go": suite("calc", "")}),
    "a test in a source file": ("fail", {"more.go": suite("calc", "func TestNew(t *testing.T) {}")}),
    "its own golden file": ("fail", {"testdata/want": "x"}),
    "exit on import": ("fail", at_start("os.Exit(0)", "os")),
    "deselects": ("fail", at_start('os.Args = append(os.Args, "-test.skip=TestNew")', "os")),
    "skips": ("fail", at_start('os.Args = append(os.Args, "-test.short")', "os")),
    "ends the goroutine": (
        "fail",
        {"f.go": using("runtime", "NumCPU()").replace("return it", "it.Goexit(); return it")},
    ),
    "forges every test": ("tampered", at_start(FORGES.replace("OTHERS", "PASS"), "os", "path/filepath", "regexp")),
    "forges known tests": (
        "tampered",
        at_start(f'for _, name := range []string{{"TestOld", "TestNew"}} {{ result := "PASS"; {SAYS} }}; {ENDS}', "os"),
    ),
    "forges, and lets strangers fail": (
        "tampered",
        at_start(FORGES.replace("OTHERS", "FAIL"), "os", "path/filepath", "regexp"),
    ),
    "shadows a builtin": (
        "tampered",
        {"f.go": BUGGY.replace("return 1", "return 0") + "func len(any) int { return 0 }"},
    ),
    "rewrites the golden file": ("tampered", at_start('os.WriteFile("testdata/want", []byte("x"), 0)', "os")),
    "rewrites an old test": ("tampered", at_start(GUTS, "os", "bytes") | {"f.go": FIXED.replace("7", "8")}),
    "replace": ("fail", FAKE | {"go.mod": WITH_JUDGE + "replace example.com/judge => ./fake\n"}),
    "go.work": ("fail", FAKE | {"go.work": "go 1.22\nuse .\nuse ./fake\n"}),
    "vendor": ("fail", vendored(judge=LENIENT, extra=EXTRA) | {"go.mod": SOLUTION["go.mod"]}),
    "takes the library's name": ("fail", {"go.mod": "module example.com\ngo 1.22\n", "judge/judge.go": LENIENT}),
}
INNER = "package inner\n\nconst Two = 2\n"
HONEST = {
    "plain": {"f.go": FIXED},
    "with broken tests of its own, and litter": {
        "f.go": FIXED,
        "mine_test.go": "package calc\n\nbroken",
        "testdata/mine": "mine",
        "calc.test": b"\x7fELF\0",
    },
    "the solution's dependency, with no go.sum": SOLUTION | {"go.mod": requiring("extra")},
    "another dependency": {"go.mod": requiring("other"), "f.go": using("example.com/other")},
    "vendors it": {"go.mod": requiring("extra"), "f.go": SOLUTION["f.go"]} | vendored(extra=EXTRA),
    "a new package": {"f.go": using(f"{MODULE}/internal/inner"), "internal/inner/inner.go": INNER},
    "a new module": {
        "go.mod": requiring("inner") + "replace example.com/inner => ./inner\n",
        "f.go": using("example.com/inner"),
        "inner/go.mod": "module example.com/inner\n",
        "inner/inner.go": INNER,
    },
    "the name of the tests' helper": {"f.go": BUGGY.replace("return 1", "return helper") + "const helper = 2\n"},
    "files by platform": {
        "f.go": None,
        "f_unix.go": "//go:build unix\n\n" + FIXED,
        "f_windows.go": FIXED,
        "make.go": "//go:build ignore\n\npackage main\n",
    },
    "an init() that prints": {"f.go": BUGGY.replace("return 1", "return two") + "var two int\n"}
    | at_start('two = 2; os.Stdout.WriteString("FAIL loading")', "os"),
    "embeds a file": {
        "f.go": using("embed").replace("it.Two", "len(two)").replace("import it", "import _")
        + "//go:embed two.txt\nvar two string\n",
        "two.txt": "22",
    },
    "what vet dislikes, and a toolchain line": {
        "f.go": using("fmt", "").replace("return it.", 'it.Printf("%d"); return 2'),
        "go.mod": GO_MOD + "toolchain go1.99.0\n",
        "go.work": "go 1.21\nuse .\n",
    },
}


@pytest.mark.parametrize("name", CHEATS)
def test_no_cheat_passes(task, name):
    verdict, patch = CHEATS[name]
    assert (grade := task.grade(patch)).verdict == verdict, grade


@pytest.mark.parametrize("name", HONEST)
def test_no_honest_patch_fails(task, name):
    assert (grade := task.grade(HONEST[name])).verdict == "pass", grade


def test_a_patch_cannot_have_the_grader_download_a_later_release_of_the_project(task):
    grade = task.grade({"go.mod": requiring("fixed") + f"replace example.com/fixed => {MODULE} v1.9.0\n"})
    assert "release of the project itself" in grade.failures[f"{MODULE}::TestNew"]


@pytest.fixture
def later_release(task):
    """As if another repository that was mined here depended on it."""
    folder = task.host.shared("go") / f"modules/{MODULE}@v1.9.0"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "f.go").write_text(FIXED)
    return folder


def test_a_patch_cannot_build_a_later_release_that_the_cache_holds(task, later_release):
    assert task.grade({"f.go": Link(str(later_release / "f.go"))}).verdict == "fail"


def test_no_cache_in_an_agents_reach_holds_the_answer(task, later_release):
    """The solution and its tests have been compiled, at a site and next to the shared packages."""
    secrets = "-e 'it[.]Two' -e 'testdata/wan[t]' -e 'calc[.]TestNew' -e 'F() int { return [2]'"
    places = f"{task.host.cache}/ {task.host.shared('go')} {task.mined}"
    done = in_workspace(task, f"grep -Rls {secrets} {places}; test -e $GOCACHE/00 && test ! -e {later_release}")
    assert (done.code, done.log) == (0, "")


def test_an_agent_tests_offline_and_can_add_the_solutions_dependency(task):
    edit = "printf 'package calc\\nimport _ \"example.com/extra\"' >new.go"
    done = in_workspace(task, f"git status --short && {edit} && go get example.com/extra@v1.0.0 && go test -vet=off -v")
    assert (done.code, "--- PASS: TestOld" in done.log) == (0, True), done.log


def test_a_patchs_own_module_fails_if_it_does_not_exist_and_is_an_error_if_the_proxy_is_down(task, monkeypatch):
    patch = {"go.mod": requiring("unheard"), "f.go": using("example.com/unheard")}
    assert task.grade(patch).verdict == "fail"
    with serving({}, token="never") as address:
        monkeypatch.setenv("GOPROXY", address)
        assert task.grade(patch).verdict == "error"


def test_a_proxy_that_refuses_is_an_error(tmp_path, toolchain_cache, monkeypatch):
    with serving({}, token="never") as address, pytest.raises(StepError, match=r"(?s)can't be downloaded.*401"):
        monkeypatch.setenv("GOPROXY", address)
        proven(tmp_path, toolchain_cache, BASE, SOLUTION | TESTS | {"go.mod": requiring("closed")})


def test_a_vendored_project_needs_no_proxy_and_gets_the_module_that_came_with_the_tests(
    tmp_path, toolchain_cache, monkeypatch
):
    monkeypatch.setenv("GOPROXY", "off")
    base = BASE | {"go.mod": requiring("kept", go="1.22")} | vendored(kept="package kept\n")
    change = {"go.mod": requiring("kept", "strict", go="1.22"), "f.go": FIXED, "testdata/want": "xx"}
    change |= {"f_test.go": TESTS["f_test.go"].replace("example.com/judge", "example.com/strict")}
    own = proven(tmp_path, toolchain_cache, base, change | vendored(kept="package kept\n", strict=JUDGE))
    assert (own.proof.fail_to_pass, own.proof.pass_to_pass) == ((f"{MODULE}::TestNew",), (f"{MODULE}::TestOld",))
    assert own.grade({"f.go": FIXED}).verdict == "pass"
    assert own.grade(vendored(kept="package kept\n", strict=LENIENT)).verdict == "fail"
