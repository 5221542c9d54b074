"""CPU for each proven task, against the conventional recipe, in one run; and whether their verdicts agree.

mine-prs starts from an empty home, so its figure includes making the environments.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from measure import MINE_PRS, measure


def compare(ours: list[dict], key: list[dict]) -> None:
    by_merge = {row["merge"]: row for row in ours}
    print(f"seen: {sum(row['merge'] in by_merge for row in key)} of {len(key)}")
    outcomes: Counter[tuple[str, str]] = Counter()
    for row in key:
        it = by_merge.get(row["merge"], {"status": "unseen", "reason": None, "detail": ""})
        valid, proven = bool(row.get("fail_to_pass")), it["status"] == "pending"
        there, here = "valid" if valid else "invalid", "proven" if proven else it["reason"] or it["status"]
        outcomes[there, here] += 1
        if valid != proven:
            print(f"  #{row['pr']}: {there} there, {here} here. {it['detail'][:150]}")
    for (theirs, mine), count in sorted(outcomes.items()):
        print(f"{count:5} {theirs} there, {mine} here")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo", type=Path)
    parser.add_argument("--since", required=True)
    parser.add_argument("--until", required=True)
    parser.add_argument("--install", nargs="*", default=["pytest"], help="what the recipe installs beside the project")
    parser.add_argument("--recipe", type=Path, default=Path(__file__).with_name("recipe.py"), help="another baseline")
    parser.add_argument("--key", type=Path, help="JSON lines (pr, merge, fail_to_pass) to compare with as well")
    parser.add_argument("--no-recipe", action="store_true", help="measure mine-prs alone")
    args = parser.parse_args()
    window = ("--since", args.since, "--until", args.until)

    with tempfile.TemporaryDirectory() as home:
        ours = measure(*MINE_PRS, "--repo", args.repo, *window, "--home", home, "--stop-after", "build", "--json")
    proven = sum(row["status"] == "pending" for row in ours.rows)
    each = ours.cpu / max(proven, 1)
    print(f"mine-prs: {proven} proven, {ours.cpu:.0f} CPU s, {each:.2f} s a task, {ours.wall:.0f} s of wall time")
    if args.key:
        compare(ours.rows, [json.loads(line) for line in args.key.read_text().splitlines()])
    if not args.no_recipe:
        theirs = measure(sys.executable, args.recipe, args.repo, *window, "--install", *args.install)
        valid = sum(bool(row.get("fail_to_pass")) for row in theirs.rows)
        print(f"recipe: {valid} valid, {theirs.cpu:.0f} CPU s, {theirs.cpu / max(valid, 1):.2f} s a task")
        print(f"ratio: {theirs.cpu / max(valid, 1) / each:.1f} times less CPU a task")
        compare(ours.rows, theirs.rows)


if __name__ == "__main__":
    main()
