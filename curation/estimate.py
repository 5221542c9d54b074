"""How much work a freeze will be, told before any test is run."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from ..db.tables import Pull, Revision
from ..pipeline.git import Repo
from ..pipeline.proof import RUNS
from ..pipeline.records import Proof
from .home import Home

Entry = tuple[Pull, Revision]

_TEST = r"^\s*((async )?def test|func Test|#\[(\w+::)?test\b|@(Parameterized)?Test\b|(it|test)(\.\w+)*\()"
_USUAL_SECONDS = 0.01
_FULL_RUNS = RUNS + 1
_SHORT_RUNS = RUNS + 3


@dataclass(frozen=True)
class Estimate:
    tests: int
    seconds: float
    measured: bool
    """From earlier runs of the whole suites. Otherwise tests were counted in the code, each parameterised one once."""


def _written_tests(repo: Repo, base: str, roots: Sequence[str]) -> int:
    found = repo.run("grep", "-chIP", _TEST, base, "--", *(root or "." for root in roots), allow=(0, 1, 128))
    return sum(map(int, found.split()))


def _size(proof: Proof) -> int:
    return len(proof.fail_to_pass) + len(proof.pass_to_pass)


def _project(pull: Pull, revision: Revision) -> tuple[str, ...]:
    return pull.repository, *sorted(environment.root for environment in revision.task.environments)


def _area(pull: Pull) -> frozenset[str]:
    """In most toolchains, changes to other folders have other dependent tests."""
    return frozenset("/".join(path.split("/")[:-1][:2]) for path in pull.source_files)


def is_measured(due: Sequence[Entry], known: Sequence[Entry]) -> bool:
    return {_project(*it) for it in due} <= {_project(*it) for it in known if it[1].full_proof}


def estimate(home: Home, due: Sequence[Entry], known: Sequence[Entry], jobs: int) -> Estimate:
    """`known` are candidates whose earlier full proofs may tell how large the suites are."""
    proofs = [(pull, revision, revision.proof) for pull, revision in due if revision.proof]
    full = [(_project(pull, it), _area(pull), it.full_proof) for pull, it in known if it.full_proof]
    by_area = {(project, area): (_size(proof), proof.seconds) for project, area, proof in full}
    whole: dict[tuple[str, ...], tuple[int, float]] = {}
    tests, seconds = 0, 0.0
    for pull, revision, proof in proofs:
        if (project := _project(pull, revision)) not in whole:
            own = [it for other, its, it in proofs if _project(other, its) == project]
            counted = _written_tests(home.vault(pull.repository, pull.merge), revision.task.base, project[1:])
            # A run of a few tests is mostly start-up and compiling, which a larger run pays only once.
            measured = (size for (other, _), size in by_area.items() if other == project)
            ran, took = max(measured, default=(0, min(it.seconds for it in own)))
            size = max(ran, counted, *map(_size, own))
            whole[project] = size, took + (size - ran) * _USUAL_SECONDS
        size, took = by_area.get((project, _area(pull)), whole[project])
        tests += size
        seconds += _FULL_RUNS * took + _SHORT_RUNS * max(proof.seconds / 2, 0.5)
    workers = max(1, min(jobs, len(due), jobs if home.cluster else os.cpu_count() or 1))
    return Estimate(tests, seconds / workers, is_measured(due, known))


def describe(it: Estimate, tasks: int) -> str:
    span = f"{it.seconds / 3600:.1f} h" if it.seconds > 5400 else f"{it.seconds / 60:.0f} min"
    span = span if it.seconds > 90 else f"{max(it.seconds, 1):.0f} s"
    basis = "by earlier runs" if it.measured else "a rough guess, until a whole suite has been run"
    return (
        f"Proving {tasks:,} task{'s' * (tasks != 1)}: about {it.tests:,} test{'s' * (it.tests != 1)}, "
        f"each run {_FULL_RUNS} times, in about {span} ({basis})."
    )
