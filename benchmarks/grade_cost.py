"""`mine-prs grade` of a Python task's solution, against `python -m pytest` on the same tree and packages.

usage: grade_cost.py BUNDLE ID [--home DIR]
"""

import argparse
import statistics
from pathlib import Path

from measure import MINE_PRS, measure

from mine_prs.curation import grading
from mine_prs.curation.home import Home
from mine_prs.pipeline.site import fresh_site
from mine_prs.pipeline.trial import trial


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("bundle", type=Path)
    parser.add_argument("id")
    parser.add_argument("--home", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    home = Home.at(args.home)
    located = grading.locate(home, args.id, args.bundle)
    it, pairs = located.it, []
    patch = args.bundle / "tasks" / it.id / "solution.patch"
    for _ in range(args.runs):
        with (
            grading.scratch_repo(home, located.repo, it.task.base) as repo,
            fresh_site(home.host, repo) as site,
            trial(it.task, it.task.solution, it.proof.suites, site) as run,
        ):
            python, root = run.access.path[0] / "python", site.tree / it.task.environments[0].root
            bare = measure(python, "-m", "pytest", "-q", cwd=root, env=dict(run.access.env), check=False)
        ours = measure(*MINE_PRS, "grade", it.id, "--patch", patch, "--bundle", args.bundle, "--home", home.path)
        pairs.append((ours, bare))
    print(bare.out.splitlines()[-1])
    for kind in ("cpu", "wall"):
        mine, theirs = (statistics.median(getattr(pair[side], kind) for pair in pairs) for side in (0, 1))
        print(f"{kind}: grade {mine:.1f} s, pytest {theirs:.1f} s, ratio {mine / theirs:.2f}")


if __name__ == "__main__":
    main()
