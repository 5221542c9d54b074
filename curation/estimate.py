"""How much work a freeze will be, told before any test is run."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from ..db.tables import Pull, Revision
from ..pipeline.git import Repo
from ..pipeline.proof import RUNS
from ..pipeline.records import Proof
from .home import Home

Entry = tuple[Pull, Revision]
Size = tuple[int, float]
"""A suite's tests, and the seconds that one run takes."""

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


def _whole_suite(home: Home, entries: Sequence[Entry], measured: Iterable[Size]) -> Size:
    """A guess for one project, from some of its candidates and the suites of its areas that have been run."""
    pull, revision = entries[0]
    proofs = [it.proof for _, it in entries if it.proof]
    roots = _project(pull, revision)[1:]
    counted = _written_tests(home.vault(pull.repository, pull.merge), revision.task.base, roots)
    # A run of a few tests is mostly start-up and compiling, which a larger run pays only once.
    ran, took = max(measured, default=(0, min(it.seconds for it in proofs)))
    size = max(ran, counted, *map(_size, proofs))
    return size, took + (size - ran) * _USUAL_SECONDS


def estimate(home: Home, due: Sequence[Entry], known: Sequence[Entry], jobs: int) -> Estimate:
    """`known` are candidates whose earlier full proofs may tell how large the suites are."""
    by_area = {
        (_project(pull, it), _area(pull)): (_size(full), full.seconds) for pull, it in known if (full := it.full_proof)
    }

    @cache
    def whole(project: tuple[str, ...]) -> Size:
        measured = (size for (other, _), size in by_area.items() if other == project)
        return _whole_suite(home, [it for it in due if it[1].proof and _project(*it) == project], measured)

    tests, seconds = 0, 0.0
    for pull, revision in due:
        if proof := revision.proof:
            project = _project(pull, revision)
            size, took = by_area.get((project, _area(pull))) or whole(project)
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
