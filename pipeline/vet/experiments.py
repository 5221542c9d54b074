"""Proves doubts by running a task's tests on altered solutions."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ..build import changes
from ..errors import StepError
from ..git import Entry, Tree
from ..layout import Layout
from ..process import LimitReached
from ..proof import passes, why_not_passed
from ..records import Flag, Proof, Suite, Task, encodable
from ..site import Site
from ..toolchains.protocol import Report
from ..trial import trial
from .case import Case
from .damage import Damage, damages
from .diffs import only
from .records import VetSettings
from .rewording import other_name, renamed, reworded
from .welds import Suspect

_MOST_WEAK = 3
_MOST_PROOF_LINES = 40


@dataclass
class Experiments:
    task: Task
    proof: Proof
    site: Site
    settings: VetSettings
    started: float = field(default_factory=time.monotonic)

    @property
    def has_time(self) -> bool:
        return time.monotonic() - self.started < self.settings.seconds

    @cached_property
    def _solved(self) -> Tree:
        return Tree(self.site.repo, self.site.repo.apply(self.task.base, self.task.solution))

    @cached_property
    def _required(self) -> list[str]:
        return [*self.proof.fail_to_pass, *self.proof.pass_to_pass]

    def _run(self, patch: str, task: Task | None = None, suites: Sequence[Suite] = ()) -> Report | None:
        """None if it ran into a limit, which is short here: damaged code often loops for ever."""
        task = task or self.task
        patience = round(10 + 10 * self.proof.seconds)
        limits = task.limits.but(
            test_timeout=min(task.limits.test_timeout, patience), timeout=min(task.limits.timeout, 3 * patience)
        )
        try:
            with trial(task.but(limits=limits), patch, suites or self.proof.suites, self.site) as run:
                return run.run()
        except LimitReached:
            return None

    def _holds(self, report: Report | None) -> bool:
        return report is not None and all(passes(report, test) for test in self._required)

    def _diff(self, tree: str) -> str:
        layout = Layout(self.task.paths, tuple)
        patch = only(self.site.repo.diff(self._solved.id, tree), lambda path: layout.role(path) != "other")
        lines = [line for line in patch.split("\n") if not line.startswith("index ")]
        return "\n".join(lines[:_MOST_PROOF_LINES] + ["…\n"] * (len(lines) > _MOST_PROOF_LINES))

    @cached_property
    def _solution_holds(self) -> bool:
        return self._holds(self._run(self.task.solution))

    def weld(self, suspect: Suspect) -> Flag | None:
        """None if the tests accept the solution with this name or message changed."""
        is_name = suspect.kind == "name"
        patch = (renamed if is_name else reworded)(self.task.solution, suspect.what)
        unproven = suspect.flag(more="Found by reading: running it gave no clear answer.")
        if patch == self.task.solution or (report := self._run(patch)) is None or report.exhausted:
            return unproven
        if not (failed := [test for test in self.proof.fail_to_pass if not passes(report, test)]):
            return None
        if is_name:  # were the new name a change of behaviour, tests that use it would fail too
            alike = self.task.but(solution=patch, tests=renamed(self.task.tests, suspect.what))
            if not (control := self._run(patch, alike)) or not all(
                passes(control, test) or suspect.what in test for test in self._required
            ):
                return unproven
        elif not self._solution_holds:
            raise StepError("Its tests no longer pass with its own solution on this machine.")
        why = why_not_passed(report, failed[0]).strip().splitlines() or [""]
        cause = next((line[1:].strip() for line in why if line.startswith("E ")), why[0])
        change = f"it renamed to `{other_name(suspect.what)}`" if is_name else "it reworded"
        more = encodable(f"With {change} and nothing else changed, {failed[0]} fails: {cause[:160]}")
        return suspect.flag(more=more, proof=self._diff(self.site.repo.apply(self.task.base, patch)))

    @cached_property
    def _whole_files(self) -> list[Suite]:
        """The first proof may have run only the touched tests of a long file. Their neighbours defend code too."""
        aims = (
            (environment, next((aim for aim in toolchain.aims(change) if not aim.partial), None))
            for toolchain, environment, change in changes(self.task, self.site)
        )
        return [Suite(environment=environment, targets=aim.targets) for environment, aim in aims if aim]

    @cached_property
    def _passing_in_whole_files(self) -> set[str]:
        report = self._run(self.task.solution, suites=self._whole_files)
        return report.having("passed") if report else set()

    def _survives(self, damage: Damage) -> Flag | None:
        repo = self.site.repo
        entry = Entry(self._solved.entries[damage.path].mode, repo.store(damage.content))
        tree = repo.overlay(self._solved.id, {damage.path: entry})
        patch = repo.diff(self.task.base, tree)
        if not self._holds(report := self._run(patch)):
            return None
        if not damage.undoes and self._whole_files != list(self.proof.suites):
            report = self._run(patch, suites=self._whole_files)
            if report is None or (report.having("failed") and report.having("failed") & self._passing_in_whole_files):
                return None
        assert report
        count = len(report.having("passed"))
        evidence = f"With {damage.what}, the held-out tests still pass ({count:,} ran)."
        return Flag(kind="weak", evidence=evidence, file=damage.path, line=damage.lines[0], proof=self._diff(tree))

    def weaknesses(self, case: Case) -> list[Flag]:
        source = [piece.hunk for piece in case.source]
        solved = self._solved.read_all({hunk.path: None for hunk in source})
        flags: list[Flag] = []
        undefended: list[Damage] = []
        tries = self.settings.damages
        for damage in damages(source, [piece.hunk for piece in case.tests], solved):
            if not tries or not self.has_time or len(flags) == _MOST_WEAK:
                break
            if any(it.path == damage.path and not set(it.lines).isdisjoint(damage.lines) for it in undefended):
                continue
            tries -= 1
            if flag := self._survives(damage):
                flags.append(flag)
                undefended.append(damage)
        return flags
