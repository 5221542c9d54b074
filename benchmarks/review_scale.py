"""How the review bench's pages slow down from 100 candidates to 10,000, among ten times as many pull requests."""

import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import httpx
from commands import pad
from measure import MINE_PRS, measure

PAGES = {
    "queue": "",
    "filtered queue": "?flag=welded",
    "candidate": "c/tally-6",
    "candidate with a 5,000-line diff": "c/tally-1",
    "search": "?q=nowhere",
}


def lengthen(home: Path) -> None:
    patch = "diff --git a/big.py b/big.py\nnew file mode 100644\n--- /dev/null\n+++ b/big.py\n@@ -0,0 +1,5000 @@\n"
    patch += "".join(f"+value_{n} = compute({n}, 'text')  # why\n" for n in range(5000))
    with closing(sqlite3.connect(home / "mine-prs.sqlite")) as database, database:
        database.execute(
            "UPDATE revision SET task = json_set(task, '$.solution', ?) WHERE pull_id = 'tally-1'", (patch,)
        )


def grow(home: Path, candidates: int) -> None:
    """One padded pull request in ten becomes a copy of the sample's flagged candidate."""
    pad(home, 10 * candidates)
    with closing(sqlite3.connect(home / "mine-prs.sqlite")) as database, database:
        chosen = "pull.id LIKE 'pad-%0' AND pull.revision IS NULL"
        columns = [row[1] for row in database.execute("PRAGMA table_info(revision)")]
        copy = ", ".join("pull.id" if name == "pull_id" else f"one.[{name}]" for name in columns)
        database.execute(
            f"INSERT INTO revision SELECT {copy} FROM pull, revision AS one WHERE one.pull_id = 'tally-6' AND {chosen}"
        )
        database.execute(f"UPDATE pull SET status = 'pending', reason = NULL, revision = 1 WHERE {chosen}")


def seconds(home: Path) -> dict[str, float]:
    def once(path: str) -> float:
        started = time.perf_counter()
        client.get(path).raise_for_status()
        return time.perf_counter() - started

    argv = [*MINE_PRS, "review", "--home", str(home), "--port", "0", "--no-browser"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            with httpx.Client(base_url=server.stdout.readline().strip(), trust_env=False, timeout=60) as client:
                return {name: min(once(path) for _ in range(9)) for name, path in PAGES.items()}
        finally:
            server.terminate()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        measure(*MINE_PRS, "demo", "--home", folder)
        home = Path(folder)
        lengthen(home)
        times = []
        for candidates in (100, 10_000):
            grow(home, candidates)
            times.append(seconds(home))
    for name in PAGES:
        print(f"{name}: {1000 * times[0][name]:.0f} ms, then {times[1][name] / times[0][name]:.1f} times that")


if __name__ == "__main__":
    main()
