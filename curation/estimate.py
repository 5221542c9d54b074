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


def _suites(known: Sequence[Entry]) -> dict[tuple[str, ...], tuple[int, float]]:
    return {_project(*it): (_size(full), full.seconds) for it in known if (full := it[1].full_proof)}


def is_measured(due: Sequence[Entry], known: Sequence[Entry]) -> bool:
    return {_project(*it) for it in due} <= _suites(known).keys()


def estimate(home: Home, due: Sequence[Entry], known: Sequence[Entry], jobs: int) -> Estimate:
    """`known` are candidates whose earlier full proofs may tell how large the suites are."""
    proofs = [(_project(pull, revision), revision.proof) for pull, revision in due if revision.proof]
    suites = _suites(known)
    for pull, revision in due:
        if (key := _project(pull, revision)) not in suites:
            own = [proof for other, proof in proofs if other == key]
            counted = _written_tests(home.vault(pull.repository, pull.merge), revision.task.base, key[1:])
            size = max(counted, *map(_size, own))
            # A run of a few tests is mostly start-up and compiling, which a larger run pays only once.
            suites[key] = size, min(proof.seconds for proof in own) + size * _USUAL_SECONDS
    seconds = sum(_FULL_RUNS * suites[key][1] + _SHORT_RUNS * max(proof.seconds / 2, 0.5) for key, proof in proofs)
    workers = max(1, min(jobs, len(due), jobs if home.cluster else os.cpu_count() or 1))
    return Estimate(sum(suites[key][0] for key, _ in proofs), seconds / workers, is_measured(due, known))


def describe(it: Estimate, tasks: int) -> str:
    span = f"{it.seconds / 3600:.1f} h" if it.seconds > 5400 else f"{it.seconds / 60:.0f} min"
    span = span if it.seconds > 90 else f"{max(it.seconds, 1):.0f} s"
    basis = "by earlier runs" if it.measured else "a rough guess, until a whole suite has been run"
    return (
        f"Proving {tasks:,} task{'s' * (tasks != 1)}: about {it.tests:,} test{'s' * (it.tests != 1)}, "
        f"each run {_FULL_RUNS} times, in about {span} ({basis})."
    )
