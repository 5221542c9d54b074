import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import settings

from mine_prs.pipeline.sandbox import find_sandbox
from tests.builder import CALC, SINCE, Builder

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=50)
settings.load_profile("seeded")

_PRIVATE = ("MINE_PRS_", "GITHUB_", "GH_", "OPENAI_", "ANTHROPIC_", "CLAUDE", "VISUAL", "EDITOR")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"No test may skip in CI: {report.longrepr}"
    return report


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)} on PATH")


needs_sandbox = pytest.mark.skipif(not find_sandbox().isolates, reason=find_sandbox().lack)


@dataclass
class Cli:
    """Runs the real command, in a process of its own, on one home."""

    home: Path
    cwd: Path
    env: dict = field(default_factory=dict)
    prefix: tuple = ()

    def popen(self, *args, env=None, **options):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_PRIVATE)}
        env = {**inherited, "MINE_PRS_HOME": str(self.home), "MINE_PRS_REVIEWER": "Reviewer", **self.env, **(env or {})}
        env.setdefault("MINE_PRS_OFFLINE", "1")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        argv = [*self.prefix, sys.executable, "-m", "mine_prs.cli", *map(str, args)]
        return subprocess.Popen(argv, cwd=self.cwd, env=env, text=True, **(pipes | options))

    def __call__(self, *args, code=0, env=None, stdin=""):
        with self.popen(*args, env=env) as process:
            out, err = process.communicate(stdin)
        assert "Traceback" not in err, err
        assert code is None or process.returncode == code, out + err
        return subprocess.CompletedProcess(args, process.returncode, out, err)

    def json(self, *args, **options):
        return [json.loads(line) for line in self(*args, "--json", **options).stdout.splitlines()]

    def mine(self, repo, *args, **options):
        """The records of the pull requests seen, by number. They are vetted only if a test asks for that."""
        args = args if "--stop-after" in args else (*args, "--stop-after", "build")
        return {it["pr"]: it for it in self.json("--repo", repo.path, "--since", SINCE, *args, **options)}

    def screen(self, repo, *args, **options):
        return self.mine(repo, "--stop-after", "filter", *args, **options)

    def grade(self, name, patch, *args):
        return self.json("grade", name, "--patch", "-", *args, stdin=patch, code=None)[0]


@pytest.fixture(scope="session")
def toolchain_cache(tmp_path_factory):
    """Third-party packages, installed once for all tests and workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "toolchains"
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture(scope="session")
def new_cli(tmp_path_factory, toolchain_cache):
    def make():
        folder = tmp_path_factory.mktemp("run")
        (folder / "home/cache").mkdir(parents=True)
        (folder / "home/cache/toolchains").symlink_to(toolchain_cache)
        return Cli(folder / "home", folder)

    return make


@pytest.fixture
def cli(new_cli):
    return new_cli()


@pytest.fixture
def repo(tmp_path):
    return Builder(tmp_path / "calc", CALC)


@pytest.fixture(scope="session")
def path_without_sandbox(tmp_path_factory):
    """A PATH that has every program of this machine's but bubblewrap."""
    folder = tmp_path_factory.mktemp("bin")
    for source in os.get_exec_path():
        for program in Path(source).glob("*"):
            if program.name != "bwrap" and not os.path.lexists(folder / program.name):
                (folder / program.name).symlink_to(program)
    return str(folder)
