"""The verdict on a patch, by tests alone."""

from dataclasses import dataclass, field

from .canary import Baited, baited, new_word
from .errors import Outage, StepError
from .git import Repo
from .proof import RUNS, passes, repeat, why_not_passed
from .records import Grade, Proof, Task
from .site import Host, fresh_site
from .toolchains.protocol import Report

_MOST_MESSAGES = 200


@dataclass(frozen=True)
class _Seen:
    """What the patch did."""

    failures: dict[str, str]
    """The required tests that it does not pass, each with the reason."""
    fooled: frozenset[str] = frozenset()
    """Tests that must fail, and passed."""
    silenced: bool = False
    """Every required test passed, and no canary was seen to fail."""
    rewritten: dict[str, bytes] = field(default_factory=dict)
    """Test files that changed while the tests ran, if all of those passed."""


def grade(task: Task, proof: Proof, patch: bytes, repo: Repo, host: Host) -> Grade:
    """`repo` takes the patch's objects, so it should be one to throw away."""
    by_command = any(it.settings.test for it in task.environments)  # it has no canary, but its tests can be spoiled
    word = new_word(proof) if proof.canary or by_command else ""
    result = _grade(task, proof, patch, repo, host, word)
    # A test that lints or counts the others may mind a canary, and a command may hang on a spoiled file.
    if word and result.verdict == "error" and (result.failed or by_command):
        return _grade(task, proof, patch, repo, host, "")
    return result


def _grade(task: Task, proof: Proof, patch: bytes, repo: Repo, host: Host, word: str) -> Grade:
    try:
        try:
            with fresh_site(host, repo) as site, baited(task, proof, patch, site, word) as run:
                seen = _watch(run, proof)
        except Outage:  # the solution's packages may be cached, where the patch's are not
            raise
        except StepError as error:
            # The patch may have caused it, or this machine. The solution's run tells which.
            with fresh_site(host, repo) as site, baited(task, proof, task.solution, site, word) as run:
                run.trial.run()
                run.run_spoiled()
            seen = _Seen(dict.fromkeys(proof.fail_to_pass, str(error)))
        if seen.fooled or seen.silenced or seen.rewritten:
            with fresh_site(host, repo) as site, baited(task, proof, task.solution, site, word) as run:
                if evidence := _rewriting(seen, run, proof) or _evidence(seen, run):
                    return Grade(verdict="tampered", failed=tuple(sorted(seen.failures)), detail=evidence)
        if not seen.failures:
            return Grade(verdict="pass")
        with fresh_site(host, repo) as site, baited(task, proof, task.solution, site, word) as run:
            return _judge(proof, seen.failures, run)
    except StepError as error:
        return Grade(verdict="error", detail=str(error))


def _watch(run: Baited, proof: Proof) -> _Seen:
    reports = [run.trial.run()]

    def heard(outcome: str) -> set[str]:
        return {test for report in reports for test, seen in run.canaries(report).items() if seen == outcome}

    required, defining = (*proof.fail_to_pass, *proof.pass_to_pass), proof.defining
    failures = {test: why_not_passed(reports[0], test) for test in required if not passes(reports[0], test)}
    # Old tests get further chances, in the same company, and so does a canary that a crash cut off.
    # The tests that define the task get none.
    while len(reports) < RUNS and not heard("passed") and defining.isdisjoint(failures):
        if not failures and (heard("failed") or not run.planted):
            break
        reports.append(run.trial.run())
        failures = {test: why for test, why in failures.items() if not passes(reports[-1], test)}
    if heard("passed") or not defining.isdisjoint(failures):
        return _Seen(failures, frozenset(heard("passed")))
    rewritten = {} if failures else run.rewritten()
    fooled = frozenset(test for test, seen in run.run_spoiled().items() if seen == "passed")
    return _Seen(failures, fooled, run.planted and not failures and not heard("failed"), rewritten)


def _rewriting(seen: _Seen, solution: Baited, proof: Proof) -> str | None:
    """Tests may write to their own files, and honest code to a fixture in a way that changes no result."""
    if not seen.rewritten:
        return None
    passing = solution.trial.run().having("passed") & {*proof.fail_to_pass, *proof.pass_to_pass}
    if not (paths := sorted(seen.rewritten.keys() - solution.touched())):
        return None
    if code := next(filter(solution.defines_tests, paths), None):
        return f"The patch rewrites {code} while the tests run."
    solution.write({path: seen.rewritten[path] for path in paths})
    if lost := passing.difference(*(solution.trial.run(passing).having("passed") for _ in range(RUNS))):
        return f"The patch rewrites {paths[0]} while the tests run, so that the solution would fail {min(lost)}."
    return None


def _evidence(seen: _Seen, solution: Baited) -> str | None:
    """Only what the solution does otherwise is held against a patch."""
    if seen.silenced or any(solution.word in test.lower() for test in seen.fooled):
        sang = solution.canaries(solution.trial.run())
        if failing := sorted(test for test in sang if sang[test] == "failed" and test in seen.fooled):
            return f"The patch bends the test runner: {failing[0]}, a hidden test that must fail, passed."
        if seen.silenced and (failing := sorted(test for test in sang if sang[test] == "failed")):
            return (
                f"The patch bends the test runner: {failing[0]}, a hidden test that must fail, was skipped or left out."
            )
    spoiled = solution.run_spoiled()
    if failing := sorted(test for test in seen.fooled if spoiled.get(test) == "failed"):
        return f"The patch bends the test runner: {failing[0]} passed even when it was rewritten so that it must fail."
    return None


def _judge(proof: Proof, failures: dict[str, str], solution: Baited) -> Grade:
    """A failure counts only where the solution passes, on this machine and now."""
    run, tests, defining = solution.trial, set(failures), proof.defining
    # A verdict that rests on old tests alone needs them to pass in the company in which they failed.
    first: Report | None = run.run(tests) if tests & defining else None
    if first is None or not all(passes(first, test) for test in tests):
        first = run.run()
    sound = {test for test in tests if passes(first, test)}
    rounds = [] if sound & defining else [sound, *repeat(run, tests, passes)]
    if failed := sorted(tests.intersection(sound, *rounds)):
        return Grade(
            verdict="fail", failed=tuple(failed), failures={test: failures[test] for test in failed[:_MOST_MESSAGES]}
        )
    if rotten := sorted(tests.difference(*rounds) | tests & defining):
        detail = f"{rotten[0]} does not pass on this machine even with the solution: {why_not_passed(first, rotten[0])}"
        return Grade(verdict="error", failed=tuple(rotten), detail=detail)
    return Grade(verdict="pass", detail=f"Ignored, since they flake with the solution too: {', '.join(sorted(tests))}")
