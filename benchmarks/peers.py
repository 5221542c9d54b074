"""CPU for each task, and how many tasks, against homefield and repobench on one pytest repository, in one run.

Install each peer from PyPI into an environment of its own, and name its program. The peers get a clone with no remote,
an empty home folder and a ready test environment, whose cost is not counted. mine-prs pays for its own.
"""

import argparse
import json
import os
import re
import sys
import tempfile
from datetime import date
from pathlib import Path

import yaml
from measure import MINE_PRS, Cost, measure


def bare(folder: Path, *argv: object) -> Cost:
    path = os.pathsep.join([str(folder / "venv/bin"), "/usr/local/bin", os.defpath])
    variables = (f"HOME={folder / 'home'}", f"PATH={path}", "LANG=C.UTF-8", "COLUMNS=200")
    return measure("env", "-i", *variables, *argv, cwd=folder / "clone", check=False)


def homefield(program: Path, folder: Path, since: str) -> tuple[int, float]:
    cost = bare(folder, program, "mine", "--since", since, "--limit", 10_000)
    return int(re.search(r"Mined (\d+) task", cost.out)[1]), cost.cpu


def repobench(program: Path, folder: Path, since: str) -> tuple[int, float]:
    bare(folder, program, "init", "--yes")
    settings = yaml.safe_load((file := folder / "clone/repobench.yml").read_text())
    test = "env PYTHONPATH=src python -m pytest"
    settings["project"] |= {"install_command": None, "test_command": test, "regression_command": test}
    settings["repository"]["lookback_days"] = (date.today() - date.fromisoformat(since)).days
    file.write_text(json.dumps(settings))
    cpu = bare(folder, program, "analyze").cpu + bare(folder, program, "benchmark", "build").cpu
    return len(re.findall(r"\bVALID\b", bare(folder, program, "candidates").out)), cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo", type=Path)
    parser.add_argument("--since", required=True)
    parser.add_argument("--install", nargs="*", default=["pytest"], help="what the peers' tests get beside the project")
    parser.add_argument("--homefield", type=Path)
    parser.add_argument("--repobench", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "home").mkdir()
        measure("git", "clone", args.repo, folder / "clone")
        measure("git", "remote", "remove", "origin", cwd=folder / "clone")
        measure("uv", "venv", "--python", sys.executable, folder / "venv")
        measure("uv", "pip", "install", "--compile-bytecode", "-p", folder / "venv", folder / "clone", *args.install)
        window = ("--repo", folder / "clone", "--since", args.since, "--stop-after", "build", "--offline")
        ours = measure(*MINE_PRS, *window, "--home", folder / "ours", "--json")
        proven = sum(row["status"] == "pending" for row in ours.rows)
        print(f"mine-prs: {proven} tasks, {ours.cpu / proven:.2f} CPU s each", flush=True)
        for peer in (homefield, repobench):
            if program := getattr(args, peer.__name__):
                tasks, cpu = peer(program.absolute(), folder, args.since)
                each = cpu / max(tasks, 1)
                ratios = (
                    f"{each / (ours.cpu / proven):.1f} times less CPU, {proven / max(tasks, 1):.1f} times the tasks"
                )
                print(f"{peer.__name__}: {tasks} tasks, {each:.1f} CPU s each; mine-prs has {ratios}", flush=True)


if __name__ == "__main__":
    main()
