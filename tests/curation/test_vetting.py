import shutil
import sys

import pytest

from mine_prs.curation.home import Home
from mine_prs.curation.saturation import refresh_attempt_flags
from mine_prs.db.tables import Attempt, Pull
from tests.builder import CALC, FIX, SINCE, TEST, Builder
from tests.conftest import needs

HALVE = """

def _checked(a):
    if a % 2:
        raise ValueError(f"cannot halve the odd number {a}")
    return a


def halve(a):
    if a < 0:
        return -halve(-a)
    return _checked(a) // 2
"""
HALVE_TESTS = """
import pytest
import calc


def test_halve():
    assert calc.halve(4) == 2
    assert calc._checked(2) == 2
    with pytest.raises(ValueError, match="the odd number"):
        calc.halve(3)
"""


def flags(record, kind):
    return [flag for flag in record["flags"] if flag["kind"] == kind]


def editor(tmp_path, code):
    script = tmp_path / "editor.py"
    script.write_text(
        f"import sys, pathlib\nfile = pathlib.Path(sys.argv[1])\ntext = file.read_text()\nfile.write_text({code})"
    )
    return {"EDITOR": f"{sys.executable} {script}"}


@pytest.fixture(scope="module")
def mined(new_cli, tmp_path_factory):
    repo, cli = Builder(tmp_path_factory.mktemp("vet") / "calc", CALC), new_cli()
    repo.squash(1, FIX | TEST)
    repo.squash(
        2, {"calc.py": FIX["calc.py"] + HALVE, "tests/test_halve.py": HALVE_TESTS}, "Add halve", "Odd: ValueError."
    )
    assert all(not it["flags"] for it in cli.mine(repo, "--stop-after", "build").values())
    cli.mine(repo, "--stop-after", "vet")
    return repo, cli


@pytest.fixture
def vetted(mined, new_cli):
    cli = new_cli()
    shutil.copytree(mined[1].home, cli.home, dirs_exist_ok=True, ignore=shutil.ignore_patterns("cache"))
    return cli


def test_welds_and_weak_tests_are_proven_by_a_small_diff(vetted):
    fair, unfair = (vetted.json("show", number)[0] for number in (1, 2))
    assert fair["flags"] == []
    name, message = flags(unfair, "welded")
    assert (name["file"], name["line"]) == ("tests/test_halve.py", 8)
    assert "+def _checked_2(a):" in name["proof"]
    assert "tests/test_halve.py::test_halve fails" in name["evidence"]
    assert (message["line"], "halve the number odd" in message["proof"]) == (9, True)
    (weak,) = flags(unfair, "weak")[:1]
    assert (weak["file"], "-    if a < 0:\n+    if False:" in weak["proof"]) == ("calc.py", True)
    assert "+def _checked_2(a):" in vetted("show", 2).stdout
    with Home(vetted.home).db.reading() as session:
        assert session.get(Pull, "calc-1").score > session.get(Pull, "calc-2").score > 0


def test_a_second_run_vets_nothing_but_sees_a_new_regression(mined, vetted):
    repo = mined[0]
    repo.commit("Fix a crash caused by #1")
    assert "Vetting" not in vetted("--repo", repo.path, "--since", SINCE).stderr
    (flag,) = vetted.json("show", 1)[0]["flags"]
    assert (flag["kind"], "crash caused by #1" in flag["evidence"]) == ("regressed", True)


def test_flags_follow_edits_of_the_prompt_and_the_tests(vetted, tmp_path):
    vetted("edit", 2, env=editor(tmp_path, "text + 'Name the helper `_checked`.'"))
    (weld,) = flags(vetted.json("show", 2)[0], "welded")
    assert "the odd number" in weld["evidence"]
    change = "text.replace(', match=\"the odd number\"', '')"
    vetted("edit", 2, "--tests", env=editor(tmp_path, change))
    assert not flags(vetted.json("show", 2)[0], "welded")


def test_a_suspect_that_the_tests_dont_insist_on_is_cleared(cli, repo):
    lenient = HALVE_TESTS.replace("    assert calc._checked(2) == 2\n", "").replace(
        '"the odd number"', '"the odd number|3"'
    )
    repo.squash(1, {"calc.py": CALC["calc.py"] + HALVE, "tests/test_halve.py": lenient}, "Add halve")
    (cli.cwd / "mine-prs.toml").write_text("[vet]\ndamages = 0\n")
    assert [flag["kind"] for flag in cli.mine(repo, "--stop-after", "vet")[1]["flags"]] == ["underspecified"]


def test_a_failure_of_vetting_loses_no_candidate_and_is_tried_again(cli, repo):
    repo.squash(1, FIX | TEST)
    cli.mine(repo, "--stop-after", "build")
    (cli.home / "vaults").rename(cli.home / "away")
    failed = cli.mine(repo, "--stop-after", "vet")[1]
    assert (failed["status"], [flag["kind"] for flag in failed["flags"]]) == ("pending", ["unvetted"])
    shutil.rmtree(cli.home / "vaults")
    (cli.home / "away").rename(cli.home / "vaults")
    assert cli.mine(repo, "--stop-after", "vet")[1]["flags"] == []


def attempt(cli, number, **verdicts):
    it, home = cli.json("show", number)[0], Home(cli.home)
    with home.db.writing() as session:
        session.add_all(
            Attempt(pull_id=it["id"], digest=it["digest"], agent=name, verdict=v) for name, v in verdicts.items()
        )
    refresh_attempt_flags(home)
    return {flag["kind"] for flag in cli.json("show", number)[0]["flags"]}


def test_freeze_leaves_out_what_three_agents_all_pass(vetted):
    assert attempt(vetted, 1, a="pass", b="pass", c="error") == set()
    assert attempt(vetted, 1, c="pass") == {"saturated"}
    assert "unsolved" in attempt(vetted, 2, a="fail", b="tampered", c="fail")
    vetted("approve", 1)
    assert "--keep-saturated" in vetted("freeze", "none", code=1).stderr
    assert "1 task" in vetted("freeze", "all", "--keep-saturated").stderr
    vetted("approve", 2)
    said = vetted("freeze", "hard").stderr
    assert "saturated" in said and "calc-1" in said and "1 task" in said
    assert attempt(vetted, 1, d="fail") == set()


GO = {
    "go.mod": "module example.com/calc\n\ngo 1.21\n",
    "calc.go": "package calc\n",
}, {
    "calc.go": """
        package calc

        import "errors"

        func isOdd(a int) bool { return a%2 != 0 }

        func Halve(a int) (int, error) {
        \tif a < 0 {
        \t\treturn 0, nil
        \t}
        \tif isOdd(a) {
        \t\treturn 0, errors.New("cannot halve an odd number")
        \t}
        \treturn a / 2, nil
        }
        """,
    "calc_test.go": """
        package calc

        import "testing"

        func TestHalve(t *testing.T) {
        \tif _, err := Halve(3); !isOdd(3) || err.Error() != "cannot halve an odd number" {
        \t\tt.Fatal(err)
        \t}
        }
        """,
}  # fmt: skip
TYPESCRIPT = {
    "package.json": '{"name": "calc", "type": "module", "scripts": {"test": "vitest"}, '
    '"devDependencies": {"vitest": "3.2.4"}}',
    "src/calc.ts": "export const one = 1\n",
}, {
    "src/calc.ts": """
        export function halve(a: number): number {
          if (a < 0) {
            return 0
          }
          if (a % 2) throw new Error('cannot halve an odd number')
          return a / 2
        }
        """,
    "src/calc.test.ts": """
        import { expect, test } from 'vitest'
        import { halve } from './calc'

        test('halve', () => {
          expect(() => halve(3)).toThrow('cannot halve an odd number')
        })
        """,
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "welds"),
    [
        pytest.param(GO, ["may not halve", "func isOdd2("], marks=needs("go"), id="go"),
        pytest.param(TYPESCRIPT, ["may not halve"], marks=needs("node", "npm"), id="typescript"),
    ],
)
def test_planted_faults_are_proven_in_other_languages(cli, tmp_path, files, welds):
    repo = Builder(tmp_path / "calc", files[0])
    repo.squash(1, files[1], "Add halving")
    it = cli.mine(repo, "--stop-after", "vet")[1]
    proofs = "".join(flag["proof"] for flag in flags(it, "welded"))
    assert [weld for weld in welds if weld not in proofs] == [], it
    assert "a < 0) && false" in flags(it, "weak")[0]["proof"]
