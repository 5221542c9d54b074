"""Every command on a generated Python project, and again on one with ten times the files, tests and attempts."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from measure import MINE_PRS, Cost, measure

TESTS_A_FILE = 50
PULL_REQUESTS = 2


def apart(function: Callable, *args: object) -> Cost:
    """In a process of its own, since a child's peak memory includes its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


def generate(folder: Path, files: int) -> None:
    """A tenth as many tests as files, and four attempts for every ten files."""
    tree = {f"shop/p{n // 100}/m{n}.py": f"def value():\n    return {n}\n" for n in range(files)}
    tree["pytest.ini"] = "[pytest]\ntestpaths = tests\n"
    for n in range(max(1, files // 10 // TESTS_A_FILE)):
        tests = (f"def test_{at}():\n    assert m{n}.value() == {n}\n" for at in range(TESTS_A_FILE))
        tree[f"tests/test_m{n}.py"] = "\n\n".join([f"from shop.p{n // 100} import m{n}", *tests])
    commits = [("Start", tree)]
    for n in range(1, PULL_REQUESTS + 1):
        source = tree[f"shop/p0/m{n}.py"] + f"\n\ndef times_{n}(x):\n    return {n} * x\n"
        test = f"from shop.p0 import m{n}\n\n\ndef test_times():\n    assert m{n}.times_{n}(7) == {7 * n}\n"
        commits.append((f"Multiply by {n} (#{n})", {f"shop/p0/m{n}.py": source, f"tests/test_times_{n}.py": test}))
    stream = "".join(
        f"commit refs/heads/main\ncommitter A <a@example.com> {1_780_000_000 + at} +0000\ndata {len(title)}\n{title}\n"
        + "".join(f"M 100644 inline {path}\ndata {len(text)}\n{text}\n" for path, text in written.items())
        for at, (title, written) in enumerate(commits)
    )
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", folder / "shop.git"], check=True)
    subprocess.run(["git", "-C", folder / "shop.git", "fast-import", "--quiet"], input=stream, text=True, check=True)
    (folder / "mine-prs.toml").write_text(f'[environment]\npython = "{sys.executable}"\n')
    chance = random.Random(0)
    rows = (
        f"agent{agent},task{task},{chance.random() < 0.3 + agent / 25:d},{chance.uniform(0.1, 1 + agent):.3f}\n"
        for agent in range(10)
        for task in range(files // 25)
    )
    (folder / "attempts.csv").write_text("agent,task,passed,cost_usd\n" + "".join(rows))


def attempt(folder: Path) -> Cost:
    """A scripted agent, through the real seal and gateway."""
    import tomlkit

    from mine_prs.curation.bundle import Bundle
    from mine_prs.evaluation.scripted import scripted_settings

    with scripted_settings([Bundle.open(folder / "bundle").task("1")]) as settings:
        (folder / "agents.toml").write_text(tomlkit.dumps(settings.model_dump(mode="json", exclude_defaults=True)))
        bare = ("env", "-i", f"PATH={os.environ['PATH']}", f"HOME={folder / 'nobody'}", *MINE_PRS)
        options = ("--agent", "scripted:large", "--task", "shop-1", "--budget", 10, "--config", folder / "agents.toml")
        return measure(*bare, "run", "v1", *options, "--home", folder / "home")


def costs(folder: Path) -> Iterator[tuple[str, Cost]]:
    env = {"MINE_PRS_HOME": str(folder / "home"), "MINE_PRS_REVIEWER": "benchmark", "EDITOR": "sed -i '$aThanks.'"}
    mine = "--repo shop.git --since 2026-01-01 --offline --stop-after"
    lines = [f"{mine} {stage}" for stage in ("filter", "build", "vet")]
    lines += ["doctor --repo shop.git", "list", "show 1", "reject 1 --reason other", "undo 1", "edit 1", "restore 1 1"]
    lines += ["approve 1 2", "freeze v1", "verify v1"]
    lines += [f"export v1 --format {form} --out {form}" for form in ("bundle", "harbor", "swebench")]
    lines += ["audit swebench/dataset.jsonl", "checkout 1 work", "grade 1 --workspace work"]
    lines += ["grade 1 --patch bundle/tasks/shop-1/solution.patch", "run", "attempts", "workload home/attempts"]
    lines += ["report --attempts attempts.csv --out report", "gc"]
    for line in lines:
        if line == "run":
            yield line, apart(attempt, folder)
        else:
            must_pass = "--workspace" not in line
            yield (
                line.replace(mine, "--stop-after"),
                measure(*MINE_PRS, *line.split(), env=env, cwd=folder, check=must_pass),
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=5_000, help="in the smaller project")
    parser.add_argument("--keep", type=Path, help="a new folder that keeps the projects and their homes")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folders = {files: (args.keep or Path(name)) / str(files) for files in (args.files, 10 * args.files)}
        for files, folder in folders.items():
            apart(generate, folder, files)
        for (line, small), (_, large) in zip(*map(costs, folders.values()), strict=True):
            times = f"{small.cpu:5.1f} CPU s, then {large.cpu / small.cpu:4.1f} times that"
            print(f"{line[:42]:42} {times}; {small.peak_mb:3.0f} MB, then {large.peak_mb:3.0f}", flush=True)


if __name__ == "__main__":
    main()
