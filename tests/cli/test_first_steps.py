"""`demo`, `init` and `doctor`, and installing."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from mine_prs.pipeline import settings
from tests.builder import Builder
from tests.conftest import needs_sandbox

ROOT = Path(__file__).parents[2]


@needs_sandbox
def test_the_demo_goes_the_whole_way_and_approves_only_its_own_sample(cli):
    out = cli("demo").stdout

    assert re.search(r"fail +tally-1 untouched", out) and re.search(r"pass +tally-1 with its solution", out)
    assert re.search(r"scripted:large .* 100(\.0)?%", out) and "These agents are scripted" in out
    assert [one["reviewer"] for one in cli.json("show", "tally-1")[0]["decisions"]] == ["demo"]


def test_without_a_sandbox_the_demo_says_what_it_left_out(cli, path_without_sandbox):
    assert "Left out: grading" in cli("demo", env={"PATH": path_without_sandbox}).stderr


def test_init_writes_settings_that_hold_with_every_example_switched_on(cli, repo):
    cli("init", "--repo", repo.path)
    path = repo.path / "mine-prs.toml"
    assert settings.load(path) == settings.Settings()
    assert "exists" in cli("init", "--repo", repo.path, code=1).stderr

    path.write_text(re.sub(r"(?m)^# (\w+ = )", r"\1", path.read_text()))
    assert settings.load(path).environment.python == "3.12"


def test_doctor_says_how_to_get_what_is_missing(cli, repo, path_without_sandbox):
    checks = {it["name"]: it for it in cli.json("doctor", "--repo", repo.path, env={"PATH": path_without_sandbox})}
    assert checks["python"]["ok"]
    assert not checks["sandbox"]["ok"] and "bubblewrap" in checks["sandbox"]["detail"]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_the_demo_works(cli, tmp_path, source):
    def uv(*args):
        subprocess.run([find_uv_bin(), "-q", *args], check=True, cwd=tmp_path)

    if source == "wheel":
        uv("build", ROOT, "--out-dir", "dist")
        package = next((tmp_path / "dist").glob("*.whl"))
    else:
        copy = Builder(tmp_path / "copy")
        copy.git(f"--work-tree={ROOT}", "add", "--all")
        copy.git("commit", "-qm", "All")
        package = f"git+{copy.path.as_uri()}"
    uv("venv", "--python", sys.executable, "env")
    uv("pip", "install", "--python", "env", package)

    done = subprocess.run(
        [tmp_path / "env/bin/mine-prs", "demo", "--home", cli.home], cwd=tmp_path, capture_output=True
    )

    assert done.returncode == 0, done.stderr.decode()
    assert b"proven" in done.stdout
