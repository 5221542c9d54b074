"""The verdict on a patch, by tests alone."""

from .errors import StepError
from .git import Repo
from .proof import RUNS, passes, repeat, why_not_passed
from .records import Grade, Proof, Task
from .site import Host, fresh_site
from .trial import trial

_MOST_MESSAGES = 200


def grade(task: Task, proof: Proof, patch: bytes, repo: Repo, host: Host) -> Grade:
    """`repo` takes the patch's objects, so it should be one to throw away."""
    try:
        failures = _failures(task, proof, patch, repo, host)
        return _judge(task, proof, failures, repo, host) if failures else Grade(verdict="pass")
    except StepError as error:
        return Grade(verdict="error", detail=str(error))


def _failures(task: Task, proof: Proof, patch: bytes, repo: Repo, host: Host) -> dict[str, str]:
    """The required tests that the patch does not pass, each with the reason."""
    required = (*proof.fail_to_pass, *proof.pass_to_pass)
    try:
        with fresh_site(host, repo) as site, trial(task, patch, proof.suites, site) as run:
            report = run.run()
            failures = {test: why_not_passed(report, test) for test in required if not passes(report, test)}
            # Old tests get further chances, in the same company. The tests that define the task get none.
            for _ in range(RUNS - 1):
                if not failures or not failures.keys().isdisjoint(proof.fail_to_pass):
                    break
                report = run.run()
                failures = {test: why for test, why in failures.items() if not passes(report, test)}
            return failures
    except StepError as error:
        # The patch may have caused it, or this machine. The solution's run tells which.
        with fresh_site(host, repo) as site, trial(task, task.solution, proof.suites, site) as run:
            run.run()
        return dict.fromkeys(proof.fail_to_pass, str(error))


def _judge(task: Task, proof: Proof, failures: dict[str, str], repo: Repo, host: Host) -> Grade:
    """A failure counts only where the solution passes, on this machine and now."""
    defining = set(proof.fail_to_pass)
    with fresh_site(host, repo) as site, trial(task, task.solution, proof.suites, site) as run:
        tests = set(failures)
        # A verdict that rests on old tests alone needs them to pass in the company in which they failed.
        first = run.run(tests) if tests & defining else None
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
