"""The first look at a large history, against `git log --raw` on the same one.

python benchmarks/filter_scale.py                    generated histories of 5,000 and 50,000 pull requests and files
python benchmarks/filter_scale.py --repo PATH        a repository of yours
"""

import argparse
import random
import subprocess
import tempfile
from multiprocessing import Process
from pathlib import Path

from measure import MINE_PRS, measure

START = 1_767_225_600
KINDS = (("py", "test_{}.py", "assert {} == {}"), ("go", "{}_test.go", "assert.Equal(t, {}, {})"))
KINDS += (("ts", "{}.test.ts", "expect({}).toBe({})"),)


def generate(folder: Path, size: int) -> None:
    """Packages of 50 files of 40 lines. Of the pull requests, 60% have source and tests, and 5% are a bot's."""
    chance, files, pairs = random.Random(0), {}, []
    for n in range(size // 2):
        package = n // 25
        ending, test, check = KINDS[package % 3]
        place = f"team{package // 30}/package{package}"
        pairs.append((f"{place}/m{n}.{ending}", f"{place}/{test.format(f'm{n}')}", check))
        files[f"{place}/BUILD"] = [f"# {package}"]
        files[pairs[-1][0]] = [f"value_{n}_{line} = compute({line})" for line in range(40)]
        files[pairs[-1][1]] = [check.format(f"value_{n}_{line}", line) for line in range(40)]
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", folder], check=True)
    with subprocess.Popen(["git", "-C", folder, "fast-import", "--quiet"], stdin=subprocess.PIPE, text=True) as git:

        def commit(number: int, author: str, message: str, paths: list[str]) -> None:
            who = f"{author} <{author}@example.com> {START + number * 60} +0000"
            git.stdin.write(f"commit refs/heads/main\ncommitter {who}\ndata {len(message)}\n{message}\n")
            for path in paths:
                text = "\n".join(files[path]) + "\n"
                git.stdin.write(f"M 100644 inline {path}\ndata {len(text)}\n{text}\n")

        commit(0, "author", "Start", list(files))
        for number in range(1, size + 1):
            at, roll = chance.randrange(len(pairs)), chance.random()
            paths = [source for source, _, _ in pairs[at : at + chance.choice((1, 1, 1, 2, 3))]]
            for path in paths:
                for line in chance.sample(range(40), chance.randint(1, 5)):
                    files[path][line] = f"value_{at}_{line} = compute({number})"
            if roll < 0.6:
                paths.append(pairs[at][1])
                files[paths[-1]].append(pairs[at][2].format(f"value_{at}", number))
            title = f"{chance.choice(('Fix', 'Add', 'Simplify'))} value {at} (#{number})"
            author = "renovate[bot]" if roll > 0.95 else f"author{number % 200}"
            commit(number, author, f"{title}\n\nIt was wrong for some inputs.\n", paths)
    subprocess.run(["git", "-C", folder, "repack", "-adfq"], check=True)


def compare(name: str, repo: Path, since: str) -> None:
    log = measure("git", "-C", repo, "log", "--raw", f"--since={since}")
    with tempfile.TemporaryDirectory() as home:
        ours = measure(*MINE_PRS, "--repo", repo, "--since", since, "--stop-after=filter", "--offline", "--home", home)
    print(
        f"{name}: {ours.out.split(':')[1].split()[0]} pull requests, {ours.peak_mb:.0f} MB; "
        f"wall {ours.wall:.1f} s against {log.wall:.1f} s ({ours.wall / log.wall:.1f} times); "
        f"CPU {ours.cpu:.1f} s against {log.cpu:.1f} s ({ours.cpu / log.cpu:.1f} times)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repo", type=Path)
    parser.add_argument("--since", default="2025-12-01")
    parser.add_argument("--sizes", type=int, nargs="+", default=[5_000, 50_000])
    parser.add_argument("--keep", type=Path, help="a folder that keeps the generated histories for the next run")
    given = parser.parse_args()
    if given.repo:
        compare(given.repo.name, given.repo, given.since)
        return
    with tempfile.TemporaryDirectory() as scratch:
        for size in given.sizes:
            if not (repo := (given.keep or Path(scratch)) / f"history-{size}.git").exists():
                # In a process of its own: a child's peak memory would include ours.
                maker = Process(target=generate, args=(repo, size))
                maker.start()
                maker.join()
            compare(repo.name, repo, given.since)


if __name__ == "__main__":
    main()
