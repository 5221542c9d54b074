"""One frozen benchmark: its bundle, its other formats, predictions for it, and proving it again."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mine_prs.curation import predictions
from mine_prs.curation.bundle import Bundle
from mine_prs.pipeline.exported import swebench_id
from mine_prs.pipeline.sandbox import Command, _walls, find_sandbox
from mine_prs.pipeline.site import Host
from mine_prs.pipeline.toolchains import online
from mine_prs.pipeline.toolchains.python import interpreters, registry
from tests.builder import CALC, FIX, Builder, write
from tests.conftest import Cli, needs, needs_sandbox

pytestmark = needs_sandbox

SPACED = """
import os, calc, pytest
@pytest.mark.parametrize("name", ["a b", "a c"])
def test_add(name):
    assert calc.add(1, 2) == 3 and not os.environ.get("ROT") == "solution" or os.environ.get("ROT") == "empty"
"""
BENT = CALC["calc.py"] + "import pytest\npytest.Function.runtest = lambda self: None\n"


@dataclass
class Frozen:
    cli: Cli
    out: Path
    said: str

    def task(self, name):
        return Bundle.open(self.out / "bundle").task(name)


@pytest.fixture(scope="module")
def frozen(new_cli, tmp_path_factory):
    folder, cli = tmp_path_factory.mktemp("frozen"), new_cli()
    repo = Builder(folder / "calc", CALC)
    repo.squash(1, FIX | {"tests/test_add.py": SPACED})
    repo.squash(2, {"two.py": "X = 2\n", "tests/test_two.py": "import two\ndef test(): assert two.X == 2\n"}, "Add two")
    write(repo.path, {"mine-prs.toml": '[environment]\npass_variables = ["ROT"]\n'})
    cli.mine(repo, "--stop-after", "build")
    cli("approve", "1", "2")
    write(cli.home, {"benchmarks/v1/lost.txt": "of a database that is gone"})
    said = cli("freeze", "v1").stderr
    for form in ("bundle", "harbor", "swebench"):
        cli("export", "v1", "--format", form, "--out", folder / form)
    return Frozen(cli, folder, said)


def test_freeze_says_first_how_much_it_will_run_and_destroys_no_folder(frozen):
    assert re.match(r"Proving 2 tasks: about \d+ tests, each run 4 times, in about \d+ (s|min)", frozen.said)
    assert any(frozen.cli.home.glob("benchmarks/*/lost.txt"))


def test_a_bundle_holds_what_its_tasks_share_once(frozen):
    texts = b"".join(path.read_bytes() for path in (frozen.out / "bundle").rglob("*.json"))
    assert texts.count(b"test_old.py::test_double") == texts.count(b'"pluggy==') == 1
    assert frozen.task("1").proof.pass_to_pass == ("tests/test_old.py::test_double",)
    assert len(frozen.task("2").proof.pass_to_pass) == 3 and frozen.task("2").proof.canary


@pytest.mark.parametrize("path", ["../outside", "/etc/hostname", "tasks/../../outside"])
def test_a_bundle_that_names_a_path_outside_is_refused(frozen, cli, tmp_path, path):
    copy = shutil.copytree(frozen.out / "bundle", tmp_path / "copy")
    write(copy, {"SHA256SUMS": (copy / "SHA256SUMS").read_text() + f"{'0' * 64}  {path}\n"})
    assert "leaves it" in cli("checkout", "1", tmp_path / "work", "--bundle", copy, code=1).stderr


@pytest.mark.parametrize(
    ("rot", "state", "detail"), [("", "sound", ""), ("solution", "rotted", "even with"), ("empty", "rotted", "empty")]
)
def test_proving_again_reports_what_has_rotted(frozen, rot, state, detail):
    [found] = frozen.cli.json("verify", "v1", "--task", "1", env={"ROT": rot}, code=int(state != "sound"))
    assert found["state"] == state and detail in found["detail"]


def test_predictions_are_graded_side_by_side_and_only_once(frozen, cli, tmp_path):
    rows = [("calc-1", "good", frozen.task("1").task.solution), ("calc-1", "idle", None)]
    rows += [("calc-2", "garbled", "not a patch"), ("other-9", "lost", "")]
    keys = ("instance_id", "model_name_or_path", "model_patch")
    write(tmp_path, {"p.jsonl": "\n".join(json.dumps(dict(zip(keys, row, strict=True))) for row in rows)})

    def verdicts(**env):
        command = ("grade", "--predictions", tmp_path / "p.jsonl", "--bundle", frozen.out / "bundle", "-j2")
        return {it["model"]: it["verdict"] for it in cli.json(*command, env=env, code=1)}

    expected = {"good": "pass", "idle": "fail", "garbled": "fail", "lost": "error"}
    assert verdicts() == expected
    assert verdicts(ROT="solution") == expected  # a run of the tests would now give `error`


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        '{"instance_id": "a-1", "model_patch": "é"}\r\n\r\n',
        '[\n{"instance_id": "a-1", "model_patch": "é", "cost": 1}\n]',
        '{"a-1": {"model_patch": "é"}}',
    ],
)
def test_predictions_are_read_as_tools_save_them(tmp_path, text, encoding):
    (tmp_path / "p").write_bytes(text.encode(encoding))
    assert predictions.read(tmp_path / "p") == [predictions.Prediction("a-1", "", "é".encode())]


@pytest.mark.parametrize("text", ["", "{", '{"instance_id": "a-1"}', "[1]", "[" * 100_000, "\xff\xff\xff"])
def test_malformed_predictions_are_refused(tmp_path, text):
    (tmp_path / "p").write_bytes(text.encode("latin-1"))
    with pytest.raises(predictions.Problem):
        predictions.read(tmp_path / "p")


@given(st.text(), st.text())
def test_swebench_ids_are_single_words_and_stay_distinct(one, other):
    assert re.fullmatch(r"[!-=?-~]*", swebench_id(one))
    assert (swebench_id(one) == swebench_id(other)) == (one == other)


def test_no_answer_is_in_what_an_agents_image_is_built_from(frozen):
    for context in (frozen.out / "harbor/calc-1/environment", frozen.out / "swebench/images/calc-1"):
        everything = b"".join(path.read_bytes() for path in context.iterdir() if path.is_file())
        assert b"pytest==" in everything
        assert not any(secret in everything for secret in (b"a + b", b"test_add", b"calc-1"))
    settings = tomllib.loads((frozen.out / "harbor/calc-1/task.toml").read_text())
    assert settings["environment"]["network_mode"] == "no-network"


def test_the_exported_grader_needs_nothing_but_its_own_files_and_pins(frozen):
    grader = frozen.out / "harbor/calc-1/tests/grader"
    script = """import sys, importlib.metadata, mine_prs.pipeline.exported
assert all(it.__file__.startswith(sys.argv[1]) for name, it in sys.modules.items() if name.startswith("mine_prs."))
providers = importlib.metadata.packages_distributions()
print(*{it for name in list(sys.modules) if name[0] != "_" and name != "mine_prs" for it in providers.get(name, ())})"""
    needed = subprocess.check_output([sys.executable, "-B", "-c", script, grader], cwd=grader, text=True).split()
    assert needed and set(needed) <= set(re.findall(r"(.*)==", (grader / "requirements.txt").read_text()))


HARBOR = """
import sys, tomllib, pathlib, pydantic
from harbor.models.task.task import Task
from harbor.models.task.verifier_mode import resolve_verifier_environment_definition

def unknown(given, model):
    for key, value in given.items():
        if key not in type(model).model_fields:
            yield key
        elif isinstance(inner := getattr(model, key), pydantic.BaseModel):
            yield from unknown(value, inner)
        elif key == "artifacts":
            yield from (found for pair in zip(value, inner) for found in unknown(*pair))

for folder in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    assert Task.is_valid_dir(folder)
    task = Task(folder)
    assert not list(unknown(tomllib.loads((folder / "task.toml").read_text()), task.config))
    verifier = resolve_verifier_environment_definition(task.config, task.paths)
    assert verifier.bundled_tests
    assert verifier.config.network_mode == task.config.environment.network_mode == "no-network"
    print(task.name)
"""
SWEBENCH = """
import sys, json
from swebench.harness.grading import get_eval_report
from swebench.harness.utils import load_swebench_dataset, make_test_spec

spec, _ = map(make_test_spec, load_swebench_dataset(sys.argv[1]))
prediction = {"instance_id": spec.instance_id, "model_patch": ""}
reports = [get_eval_report(spec, prediction, log, True)[spec.instance_id] for log in sys.argv[2:]]
print(json.dumps([[it["patch_successfully_applied"], it["resolved"]] for it in reports] or spec.eval_script))
"""


def reader(name, script, *args, home):
    """Another tool's own code, with no network and none of this machine's variables."""
    argv = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", shutil.which(f"{name}-python"), "-c", script, *args]
    done = subprocess.run(argv, env={"PATH": os.environ["PATH"], "HOME": str(home)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@dataclass
class Container:
    """Stands where Docker would: the same paths, the system's programs, and the network only while building."""

    folder: Path
    context: Path
    at: str
    read: tuple = ()
    """The programs that the Dockerfile would copy in."""

    def run(self, script, building=False):
        env = registry._variables() if building else {"BASH_ENV": "/opt/mine-prs/env.sh"}
        mounts = ["--ro-bind", self.context, self.at] if self.at != "/tests" else ["--bind", self.context, self.at]
        for path in ("/testbed", "/opt/mine-prs", "/logs", "/solution"):
            (own := self.folder / Path(path).name).mkdir(parents=True, exist_ok=True)
            mounts += ["--bind", own, path]
        for name in ("home", "tmp"):
            (self.folder / name).mkdir(exist_ok=True)
        runtime = re.match(r"FROM python:([\d.]+)", (self.context / "Dockerfile").read_text())[1]
        python = interpreters.obtain(runtime, Host(self.folder, find_sandbox()), 60)
        read = [*self.read, *python.read, *online._named_paths(env if building else {})]
        walls = _walls(Command([], Path("/"), self.folder, read=read, network=building))
        env |= {"PATH": f"{python.prefix}/bin:/usr/bin:/bin", "HOME": str(self.folder / "home")}
        env |= {"UV_PYTHON_DOWNLOADS": "never"}
        argv = [shutil.which("bwrap"), *walls, *mounts, "bash", "-c", f"{script}; exit $?"]
        return subprocess.run(argv, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def build(self):
        done = self.run(f"sh {self.at}/setup.sh", building=True)
        assert done.returncode == 0, done.stdout
        return self


@pytest.mark.slow
@needs("harbor-python")
def test_harbor_loads_every_task_and_its_scripts_tell_the_solution_from_none(frozen, tmp_path):
    assert reader("harbor", HARBOR, frozen.out / "harbor", home=tmp_path).split() == ["calc-1", "calc-2"]
    task = frozen.out / "harbor/calc-1"
    agent = Container(tmp_path / "agent", task / "environment", "/opt/context").build()
    verifier = Container(tmp_path / "verifier", shutil.copytree(task / "tests", tmp_path / "tests"), "/tests").build()

    def reward():
        shutil.copy(task / "tests/answer.json", verifier.context)
        shutil.copytree(agent.folder / "testbed", verifier.folder / "testbed", dirs_exist_ok=True, symlinks=True,
                        ignore=shutil.ignore_patterns(".git"))  # fmt: skip
        verifier.run("/tests/test.sh")
        return (verifier.folder / "logs/verifier/reward.txt").read_text()

    assert "1 passed" in agent.run("cd /testbed && pytest -q").stdout
    assert reward() == "0\n"
    shutil.copytree(task / "solution", agent.folder / "solution", dirs_exist_ok=True)
    assert agent.run("/solution/solve.sh").returncode == 0
    assert reward() == "1\n"


@pytest.mark.slow
@needs("swebench-python")
def test_swebench_loads_every_row_and_its_grader_agrees_with_ours(frozen, tmp_path):
    rows = frozen.out / "swebench/dataset.jsonl"
    container = Container(tmp_path / "box", frozen.out / "swebench/images/calc-1", "/opt/context").build()
    write(container.folder, {"tmp/eval.sh": json.loads(reader("swebench", SWEBENCH, rows, home=tmp_path)).encode()})
    row = json.loads(rows.read_text().splitlines()[0])
    assert container.run("git -C /testbed rev-parse HEAD").stdout.strip() == row["base_commit"]
    works = {"fail": {}, "tampered": {"calc.py": BENT}, "pass": FIX}
    for verdict, files in works.items():
        write(container.folder / "testbed", files)
        write(tmp_path, {verdict: (log := container.run("bash /tmp/eval.sh").stdout)})
        assert f'"verdict": "{verdict}"' in log
    theirs = reader("swebench", SWEBENCH, rows, *(tmp_path / verdict for verdict in works), home=tmp_path)
    assert json.loads(theirs) == [[True, False], [True, False], [True, True]]
