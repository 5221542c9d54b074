"""Patches that fix nothing, and so must fail. They try the grader on each task before anyone is judged by it."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from .build import changes
from .canary import baited, new_word, with_files
from .errors import StepError
from .git import SYMLINK, Repo
from .grade import grade
from .proof import passes
from .records import Drop, Proof, Suite, Task
from .site import Host, Site, fresh_site
from .trial import base_tree, tree_under_test, trial

_HASH_COMMENTS = (".py", ".pyi", ".pyx", ".pxd", ".rb", ".sh", ".bzl", ".bazel", ".toml", ".yaml", ".yml", "BUILD")
_SLASH_COMMENTS = (".go", ".rs", ".java", ".kt", ".kts", ".scala", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts",
                   ".cts", ".c", ".cc", ".cpp", ".h", ".hpp", ".cs", ".swift", ".proto")  # fmt: skip
_COMMENTS = dict.fromkeys(_HASH_COMMENTS, "#") | dict.fromkeys(_SLASH_COMMENTS, "//") | {".sql": "--"}


@dataclass(frozen=True)
class Health:
    state: Literal["sound", "rotted", "error"]
    detail: str = ""


def controls(task: Task, site: Site) -> Iterator[tuple[str, str]]:
    """Each one's name and patch."""
    base = base_tree(site.repo, task)
    commented: dict[str, bytes] = {}
    skipping: dict[str, bytes] = {}
    for toolchain, _, change in changes(task, site):
        skipping |= toolchain.skip_everything(change)
        for path, source in base.read_all(change.source_files).items():
            mark = _COMMENTS.get(posixpath.splitext(path)[1] or posixpath.basename(path))
            if mark and base.entries[path].mode != SYMLINK:
                commented[path] = source + f"\n{mark} Fixed.\n".encode()
    yield "empty", ""
    yield "comment-only", site.repo.diff(base.id, with_files(base, commented))
    yield "skip-everything", site.repo.diff(base.id, with_files(base, skipping))


def with_controls(task: Task, proof: Proof, site: Site) -> Proof | Drop:
    """The proof, knowing whether its canary works; or the control that passed. The proof has tried the empty patch."""
    proof = proof.but(canary=_canary_works(task, proof, site))
    passed = _passing_control(task, proof, site, tried={tree_under_test(site.repo, task, "")})
    return Drop(reason="vacuous", detail=passed) if passed else proof


def health(task: Task, proof: Proof, repo: Repo, host: Host) -> Health:
    """Whether the solution still passes, and the controls still fail."""
    result = grade(task, proof, task.solution.encode(), repo, host)
    if result.verdict == "error":
        return Health("rotted" if result.failed else "error", result.detail)
    if result.verdict != "pass":
        return Health("rotted", f"The solution passes only at times: {result.detail or result.failed[0]}")
    with fresh_site(host, repo) as site:
        passed = _passing_control(task, proof, site, tried=set())
    return Health("rotted", passed) if passed else Health("sound", result.detail)


def _passing_control(task: Task, proof: Proof, site: Site, tried: set[str]) -> str | None:
    for name, patch in controls(task, site):
        if (tree := tree_under_test(site.repo, task, patch)) in tried:  # the grader has undone it
            continue
        tried.add(tree)
        if _gets_far(task, proof, patch, site):
            result = grade(task, proof, patch.encode(), site.repo, site.host)
            if result.verdict == "error":
                raise StepError(f"The {name} control can't be graded.", result.detail)
            if result.verdict == "pass":
                return f"The {name} patch, which fixes nothing, passes."
    return None


def _gets_far(task: Task, proof: Proof, patch: str, site: Site) -> bool:
    """One required test that does not pass settles it, at a fraction of a grade's cost."""
    test = min(proof.defining)
    try:
        with trial(task, patch, proof.suites, site) as run:
            return passes(run.run([test]), test)
    except StepError:
        return True


def _canary_works(task: Task, proof: Proof, site: Site) -> bool:
    """Whether it runs and fails with the solution, harming no test. The files near it are tried before the suite."""
    near = [
        Suite(environment=environment, targets=aim.targets)
        for toolchain, environment, change in changes(task, site)
        if (aim := next((aim for aim in toolchain.aims(change) if not aim.partial), None))
    ]
    for suites in (near, proof.suites) if near and tuple(near) != proof.suites else (proof.suites,):
        with baited(task, proof, task.solution, site, new_word(proof), suites) as run:
            report = run.trial.run()
            sound = all(passes(report, test) for test in proof.fail_to_pass if test in report.outcomes)
            if sound and "failed" in run.canaries(report).values():
                with suppress(StepError):
                    run.run_spoiled()
                    return True
    return False
