"""CPU of vetting against that of building, in one home; and the flags that it raises."""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from measure import MINE_PRS, measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo", type=Path)
    parser.add_argument("--since", required=True)
    parser.add_argument("--home", type=Path, help="a new folder in which to keep the candidates, to read their flags")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        mine = (*MINE_PRS, "--repo", args.repo, "--since", args.since, "--home", args.home or scratch, "-j1", "--json")
        build, vet = measure(*mine, "--stop-after", "build"), measure(*mine)
    proven = [row for row in vet.rows if row["status"] == "pending"]
    print(f"{len(proven)} candidates: building {build.cpu:.0f} CPU s, vetting {vet.cpu:.0f} CPU s")
    print(f"ratio: both cost {(build.cpu + vet.cpu) / build.cpu:.2f} times as much as building alone")
    for kind, count in Counter(flag["kind"] for row in proven for flag in row["flags"]).most_common():
        tasks = sum(any(flag["kind"] == kind for flag in row["flags"]) for row in proven)
        print(f"{count:5} {kind}, on {tasks} candidates")


if __name__ == "__main__":
    main()
