"""Runs the benchmarks in turn. With no arguments, those that make their own input.

With a pytest repository and a window, also those on real pull requests: the recipe alone can take a quarter of an hour.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import MINE_PRS, measure


def run(script: str, *args: object) -> None:
    print(f"\n{script}", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(script), *map(str, args)], check=True)


def on_a_repository(repo: Path, window: tuple[str, ...]) -> None:
    run("build_cpu.py", repo, *window)
    with tempfile.TemporaryDirectory() as folder:
        home, bundle = ("--home", Path(folder, "home")), Path(folder, "bundle")
        run("vet_cpu.py", repo, *window[:2], *home)
        task = measure(*MINE_PRS, "list", "--json", *home).rows[0]["id"]
        measure(*MINE_PRS, "approve", task, "--as", "benchmark", *home)
        measure(*MINE_PRS, "freeze", "one", "--as", "benchmark", *home)
        measure(*MINE_PRS, "export", "one", "--format", "bundle", "--out", bundle, *home)
        run("grade_cost.py", bundle, task, *home)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo", type=Path, nargs="?")
    parser.add_argument("--since", default="2026-01-01")
    parser.add_argument("--until", default="2100-01-01")
    args = parser.parse_args()
    window = ("--since", args.since, "--until", args.until)
    run("commands.py", *((args.repo, *window) if args.repo else ()))
    for script in ("growth.py", "review_scale.py", "filter_scale.py", "checkout_speed.py", "gateway_overhead.py"):
        run(script)
    if args.repo:
        on_a_repository(args.repo, window)


if __name__ == "__main__":
    main()
