"""`mine-prs checkout` against `git worktree add`, on a tree of many files.

usage: checkout_speed.py [REPOSITORY] [--files N]

The tree is copies of the repository's files at HEAD (by default, of this one's), each made distinct.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

from measure import MINE_PRS, measure

from mine_prs.curation import bundle
from mine_prs.pipeline.git import Repo, Tree
from mine_prs.pipeline.records import Proof, Task

MOMENT = "2026-01-01T00:00:00Z"


def make(source: Path, files: int, folder: Path) -> None:
    git_folder = subprocess.check_output(["git", "-C", source, "rev-parse", "--absolute-git-dir"], text=True)
    tree = Tree(Repo(Path(git_folder.strip())), "HEAD")
    contents = tree.read_all(tree.entries)
    repo = Repo.create(folder / "big.git")
    with tempfile.TemporaryFile() as stream:
        stream.write(b"commit refs/heads/big\ncommitter A <a@example.com> 0 +0000\ndata 0\n")
        for number, (path, content) in enumerate(islice(cycle(contents.items()), files)):
            data = b"%d\n%b" % (number, content)
            stream.write(f"M 100644 inline {number // len(contents)}/{path}\ndata {len(data)}\n".encode() + data)
        stream.seek(0)
        repo.run("fast-import", "--quiet", stdin=stream)
    (repo.path / "info/attributes").unlink()
    task = Task(base=repo.text("rev-parse", "big^{tree}"), solution="", tests="", environments=())
    names = dict.fromkeys(("repository", "title", "base_commit", "merge_commit", "digest", "prompt"), "big")
    proof = Proof(suites=(), fail_to_pass=(), pass_to_pass=())
    it = bundle.FrozenTask(id="big-1", pr=1, merged_at=MOMENT, source="big.pack", task=task, proof=proof, **names)
    bundle.write(folder / "bundle", "big", it.merged_at, [it], {"big.pack": repo})


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("repository", nargs="?", type=Path, default=Path(__file__).parent)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make(args.repository, args.files, folder)
        ours = (*MINE_PRS, "checkout", "big-1", "--bundle", folder / "bundle", "--home", folder / "home")
        first = measure(*ours, folder / "first")
        pairs = [
            (
                measure(*ours, folder / f"ours-{run}"),
                measure("git", "-C", folder / "big.git", "worktree", "add", "--detach", folder / f"git-{run}", "big"),
            )
            for run in range(args.runs)
        ]
    print(f"the first checkout, which also unpacks the bundle: {first.cpu:.1f} s CPU", file=sys.stderr)
    for kind in ("cpu", "wall"):
        mine, theirs = (statistics.median(getattr(pair[side], kind) for pair in pairs) for side in (0, 1))
        print(f"{kind}: checkout {mine:.1f} s, git worktree add {theirs:.1f} s, ratio {mine / theirs:.2f}")


if __name__ == "__main__":
    main()
