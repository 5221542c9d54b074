"""Proves a task by running it: some test that it touched fails without the solution and passes with it, every time."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from .errors import StepError
from .records import Drop, Proof, Suite, Task, encodable
from .site import Site
from .toolchains.protocol import Report
from .trial import Trial, trial

RUNS = 3
"""How often a fail-to-pass test has failed without the solution, and passed with it."""

_MOST_REPEATED_AT_ONCE = 50
"""Of more touched tests, only those that turn out to fail without the solution are repeated, in a further trial."""

_MOST_EXPLAINED = 50

_DATE_SPELLINGS = ("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%Y_%m_%d", "%Y.%m.%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y",
                   "%d-%m-%Y", "%m/%d/%y", "%d %b %Y", "%b %d, %Y", "%B %d, %Y", "%d %B %Y")  # fmt: skip

Seen = Callable[[Report, str], bool]


@dataclass(frozen=True)
class Finding:
    result: Proof | Drop
    unread: bool = False
    """A changed data file was read by none of the tests that ran."""
    settled: bool = False
    """Every test that it touched passed, every time, with the solution."""


def passes(report: Report, test: str) -> bool:
    return report.outcomes.get(test) == "passed"


def fails(report: Report, test: str) -> bool:
    """A test that could not even be loaded has failed."""
    return report.outcomes.get(test, "failed") == "failed"


def unstable_ids(site: Site) -> re.Pattern[str]:
    """Matches a test id that will be another tomorrow, or on another machine."""
    now = datetime.now(UTC)
    days = [now + timedelta(days=shift) for shift in (-1, 0, 1)]
    literal = [day.strftime(spelling) for day in days for spelling in _DATE_SPELLINGS]
    literal += [f"({day.year}, {day.month}, {day.day}" for day in days]
    literal += [str(site.host.cache)]
    clock = rf"(?<!\d){int(now.timestamp()) // 100_000}\d{{5}}"
    address = r" at 0x[0-9a-fA-F]{6,}|0x0*(7[0-9a-f]|5[56]|[af]{2})[0-9a-f]{9}0\b"
    temporary = r"/tmp/tmp\w{8}|pytest-of-|/var/folders/"
    return re.compile("|".join([*map(re.escape, literal), clock, address, temporary]))


def repeat(
    run: Trial, tests: set[str], seen: Seen, *, excused: set[str] | None = None, in_full: bool = False
) -> list[set[str]]:
    """For each further run of the tests, those that did as `seen` says. `in_full` runs all, under other hash seeds.

    One that never does so again may need its neighbours or a clean tree, and gets them; with `excused`, only those do.
    """
    if not tests:
        return []
    seeds = [number if in_full else 0 for number in range(1, RUNS)]
    reports = (run.run(None if in_full else tests, seed=seed) for seed in seeds)
    rounds = [{test for test in tests if seen(report, test)} for report in reports]
    if lonely := (tests if excused is None else tests & excused).difference(*rounds):
        for found, seed in zip(rounds, seeds, strict=True):
            run.restart()
            report = run.run(seed=seed)
            found.update(test for test in lonely if seen(report, test))
    return rounds


def steady(run: Trial, tests: set[str], seen: Seen, in_full: bool = False) -> set[str]:
    """Those of the tests that do again, on every further run, what they did on the first."""
    return tests.intersection(*repeat(run, tests, seen, in_full=in_full))


def prove(
    task: Task,
    suites: Sequence[Suite],
    site: Site,
    is_touched: Callable[[str], bool],
    *,
    watch: Sequence[str] = (),
    last_aim: bool = True,
    in_full: bool = False,
) -> Finding:
    """With `in_full`, every test is repeated with the solution, under other hash seeds too."""
    unstable = unstable_ids(site)
    with trial(task, task.solution, suites, site) as run:
        started = time.monotonic()
        after = run.run(watch=watch)
        seconds = time.monotonic() - started
        if stopped := after.exhausted & after.unloadable.keys():
            raise StepError(f"With the solution, the tests do not finish. {after.unloadable[min(stopped)]}", after.log)
        ids = {test for test in after.outcomes if not unstable.search(test)}
        unread = any(path not in after.readers for path in watch)
        touched = {test for test in ids if is_touched(test)}.union(*after.readers.values()) & ids
        passing = after.having("passed") & ids
        repeated = {test for test in passing if in_full or is_touched(test)}
        if not in_full and len(repeated) > _MOST_REPEATED_AT_ONCE:
            repeated = set()
        flaky = repeated - steady(run, repeated, passes, in_full)
        if in_full:  # the first run also paid for compiling
            seconds = min(seconds, (time.monotonic() - started - seconds) / (RUNS - 1))
        # A file that only a subprocess opens shows no reader: then any test may be its reader.
        blind = unread and last_aim and not touched and bool(after.outcomes)
        if not touched & passing - flaky and not blind:
            failing = touched & after.having("failed") - after.exhausted
            flaky |= failing - steady(run, failing, fails)
            return Finding(_why_none_passes(after, touched, flaky, unread and not last_aim), unread)

    # A fix of an endless loop need not be waited for at length here: the full proof waits as long as a grade will.
    patience = task.limits.test_timeout if in_full else min(task.limits.test_timeout, round(10 + 10 * seconds))
    with trial(task.but(limits=task.limits.but(test_timeout=patience)), "", suites, site) as run:
        before = run.run()
        suspects = {test for test in passing - flaky if fails(before, test)}
        if before.doubt and not suspects <= before.outcomes.keys():
            raise StepError("Without the solution, the build breaks before its tests can pass or fail.", before.doubt)
        if blind:
            touched = suspects & before.having("failed")
        if not suspects & touched:
            settled = not touched & (after.having("failed") | flaky)
            return Finding(_why_none_fails(after, touched, flaky, suspects), unread, settled)
        rounds = repeat(run, suspects, fails, excused=touched)
        failing = suspects.intersection(*rounds)
        # An old test that fails only after the new ones have is hurt by what they leave behind.
        bystanders = (suspects - touched).difference(*rounds)
        flaky |= suspects - failing - bystanders

    if failing & touched and (unconfirmed := failing - repeated):
        with trial(task, task.solution, suites, site) as run:
            flaky |= unconfirmed - steady(run, unconfirmed, passes)

    fail_to_pass = sorted(failing - flaky)
    if not touched.intersection(fail_to_pass):
        return Finding(_why_none_fails(after, touched, flaky, suspects), unread)
    proof = Proof(
        suites=tuple(suites),
        fail_to_pass=tuple(fail_to_pass),
        pass_to_pass=tuple(sorted(passing & (before.having("passed") | bystanders) - flaky)),
        flaky=tuple(sorted(flaky)),
        failures={
            encodable(test): why_not_passed(before, test) if at < _MOST_EXPLAINED else ""
            for at, test in enumerate(sorted(touched.intersection(fail_to_pass)))
        },
        failing={
            encodable(test): why_not_passed(after, test)[:500] for test in sorted(touched & after.having("failed"))
        },
        seconds=round(seconds, 1),
    )
    return Finding(proof)


def why_not_passed(report: Report, test: str) -> str:
    if test in report.outcomes:
        return report.messages.get(test, report.outcomes[test])
    unloadable = (why for name, why in report.unloadable.items() if test.startswith(name.rstrip(".")))
    return next(unloadable, next(iter(report.unloadable.values()), "The test did not run."))


def _some(tests: set[str]) -> str:
    return min(tests) + (f" and {len(tests) - 1} more" if len(tests) > 1 else "")


def _flaky(tests: set[str]) -> Drop:
    return Drop(reason="flaky", detail=f"{_some(tests)} gave different results on the same code.")


def _broken(after: Report, tests: set[str]) -> Drop:
    why = why_not_passed(after, min(tests))
    _raise_if_ours(why)
    return Drop(reason="broken", detail=f"{_some(tests)} failed with the pull request's own solution: {why}")


def _raise_if_ours(message: str) -> None:
    if missing := re.search(r"No module named '([\w]+)'", message):
        advice = "Add it with `environment.install` in mine-prs.toml."
        raise StepError(f"The tests need the module `{missing[1]}`, which the environment lacks. {advice}", message)


def _why_none_passes(after: Report, touched: set[str], flaky: set[str], more_to_try: bool) -> Drop:
    if flaky & touched:
        return _flaky(flaky & touched)
    if exhausted := touched & after.exhausted:
        raise StepError(after.messages[min(exhausted)], f"{_some(exhausted)}, with the solution")
    if failed := touched & after.having("failed"):
        return _broken(after, failed)
    if after.unloadable and not touched and not more_to_try:
        name, why = next(iter(after.unloadable.items()))
        _raise_if_ours(why)
        if not after.outcomes and name.endswith("."):
            raise StepError(
                "The test runner could not start. Its log says why; check the `[environment]` settings.", why
            )
        return Drop(reason="broken", detail=f"{name} can't be loaded with the pull request's own solution: {why}")
    if touched:
        why = why_not_passed(after, min(touched))
        return Drop(reason="vacuous", detail=f"Its tests are skipped on this machine, as {min(touched)} is: {why}")
    return Drop(
        reason="vacuous", detail="No test that runs here under a stable id is new, changed or reads a changed file."
    )


def _why_none_fails(after: Report, touched: set[str], flaky: set[str], suspects: set[str]) -> Drop:
    if flaky & touched:
        return _flaky(flaky & touched)
    if failed := touched & after.having("failed"):
        if exhausted := failed & after.exhausted:
            raise StepError(after.messages[min(exhausted)], f"{_some(exhausted)}, with the solution")
        return _broken(after, failed)
    detail = "The tests that it adds or changes pass without its solution."
    if old := suspects - touched:
        detail += f" Only tests that it left alone fail: {_some(old)}."
    return Drop(reason="vacuous", detail=detail)
