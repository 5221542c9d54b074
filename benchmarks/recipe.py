"""The conventional recipe, as a baseline: for each pull request a new checkout, a new environment, and the whole
suite once with its change and once without. It uses nothing of mine-prs. Prints a JSON row a pull request.
"""

import argparse
import json
import re
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree


def sh(*argv: object, cwd: object = None, check: bool = True) -> str:
    words = [str(word) for word in argv]
    return subprocess.run(words, cwd=cwd, check=check, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout


def results(tree: Path) -> dict[str, set[str]]:
    """For each test, the tags of its JUnit entry: none for a pass."""
    report = tree.parent / "report.xml"
    report.unlink(missing_ok=True)
    pytest = (tree.parent / "venv/bin/python", "-B", "-m", "pytest", "--continue-on-collection-errors")
    sh("env", f"TMPDIR={tree.parent}", *pytest, f"--junit-xml={report}", cwd=tree, check=False)
    cases = ElementTree.parse(report).iter("testcase") if report.exists() else ()
    return {f"{it.get('classname')}::{it.get('name')}": {tag.tag for tag in it} for it in cases}


def fail_to_pass(repo: Path, merge: str, date: str, tests: list[str], packages: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        tree, venv = Path(folder, "tree"), Path(folder, "venv")
        sh("git", "clone", "--shared", "--no-checkout", repo, tree)
        sh("git", "checkout", merge, cwd=tree)
        sh("uv", "venv", venv)
        sh(
            "uv",
            "pip",
            "install",
            "--python",
            venv,
            "--exclude-newer",
            date,
            "-e",
            ".",
            *packages,
            cwd=tree,
            check=False,
        )
        solved = results(tree)
        sh("git", "checkout", f"{merge}^", cwd=tree)
        sh("git", "restore", "--source", merge, "--", *tests, cwd=tree)
        unsolved = results(tree)
    return [test for test, tags in solved.items() if not tags and unsolved.get(test, {"error"}) & {"error", "failure"}]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo", type=Path)
    parser.add_argument("--since", required=True)
    parser.add_argument("--until", required=True)
    parser.add_argument("--install", nargs="*", default=["pytest"])
    args = parser.parse_args()
    window = (f"--since={args.since}T00:00Z", f"--until={args.until}T00:00Z")
    for line in sh("git", "log", *window, "--format=%H %cI %s", cwd=args.repo).splitlines():
        merge, date, subject = line.split(" ", 2)
        if marked := re.search(r"(?:^Merge pull request #|\(#(?=\d+\)$))(\d+)", subject):
            paths = sh("git", "diff", "--name-only", "--no-renames", f"{merge}^", merge, cwd=args.repo).splitlines()
            tests = [path for path in paths if path.split("/")[0] in ("test", "tests", "testing")]
            worth = tests and any(path.endswith(".py") for path in set(paths) - set(tests))
            fixed = fail_to_pass(args.repo.resolve(), merge, date, tests, args.install) if worth else []
            print(json.dumps({"pr": int(marked[1]), "merge": merge, "fail_to_pass": fixed}), flush=True)


if __name__ == "__main__":
    main()
