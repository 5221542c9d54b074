"""Times the everyday commands, each as a ratio to a yardstick in the same run.

With a repository and a window, also the mining run: with one job and with two, and again with nothing new.
"""

import argparse
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from measure import MINE_PRS, measure


def quickest(*argv: object) -> float:
    return min(measure(*argv).wall for _ in range(5))


def pad(home: Path, total: int) -> None:
    """Copies of a dropped pull request, until the home holds `total`."""
    with closing(sqlite3.connect(home / "mine-prs.sqlite")) as database, database:
        columns = [row[1] for row in database.execute("PRAGMA table_info(pull)")]
        own = {"id": "'pad-' || n", "merge": "printf('%040d', n)", "number": "n + 1000"}
        database.execute(
            f"WITH RECURSIVE count(n) AS (SELECT COUNT(*) FROM pull UNION ALL SELECT n + 1 FROM count WHERE n + 1 < ?) "
            f"INSERT INTO pull SELECT {', '.join(own.get(name, f'one.{name}') for name in columns)} "
            "FROM count, (SELECT * FROM pull WHERE status = 'dropped' LIMIT 1) AS one",
            (total,),
        )


def everyday(home: Path) -> None:
    click, sqlmodel = (quickest(sys.executable, "-c", f"import {name}") for name in ("click", "sqlmodel"))
    print(f"--help: {quickest(*MINE_PRS, '--help') / click:.1f} times `import click`")
    measure(*MINE_PRS, "demo", "--home", home)
    for total in (10_000, 100_000):
        pad(home, total)
        for command in (("list",), ("show", "tally-1")):
            ratio = quickest(*MINE_PRS, *command, "--home", home) / sqlmodel
            print(f"{command[0]} among {total:,}: {ratio:.1f} times `import sqlmodel`")
        cost = measure(*MINE_PRS, "list", "--all", "--json", "--home", home)
        print(f"list --all --json among {total:,}: {cost.wall:.1f} s, {cost.peak_mb:.0f} MB")


def mining(folder: Path, args: argparse.Namespace) -> None:
    mine = (*MINE_PRS, "--repo", args.repo, "--since", args.since, "--until", args.until, "--offline")
    one, two = (measure(*mine, "--jobs", jobs, "--home", folder / str(jobs)).wall for jobs in (1, 2))
    print(f"--jobs 2: {one / two:.2f} times faster than --jobs 1 ({one:.0f} s)")
    again = quickest(*mine, "--home", folder / "1")
    imports = (
        "import mine_prs.cli.main, mine_prs.curation.mining, mine_prs.curation.building, mine_prs.curation.vetting"
    )
    start_up = quickest(sys.executable, "-c", imports)
    print(f"again, with nothing new: {(again - start_up) / one:.1%} of the first, {start_up:.1f} s of start-up aside")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo", type=Path, nargs="?")
    parser.add_argument("--since", default="30d")
    parser.add_argument("--until", default="0d")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        everyday(Path(folder, "everyday"))
        if args.repo:
            mining(Path(folder), args)


if __name__ == "__main__":
    main()
