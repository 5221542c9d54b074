"""Puts the checks together: for a mined candidate, for a draft of its prompt, and for a task that can only be read."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from ..git import Tree
from ..records import Flag, Proof, Task, digest
from ..site import Site
from ..split import layout_of
from .case import Case
from .experiments import Experiments
from .gaps import too_short, unknowable
from .leaks import leaks
from .records import Findings, VetSettings
from .signs import likely_weld
from .welds import Suspect, new_names, private, suspects

RULES = 1
"""Raise it when vetting changes its mind, and candidates are vetted again."""

_MOST_WELDS = 3
_MOST_TRIED = 5


def _known(base: Tree, task: Task, texts: Collection[str], with_tests: bool) -> set[str]:
    patterns = [part for text in texts for part in ("-e", text)]
    roots = [environment.root or "." for environment in task.environments]
    found = base.repo.run("grep", "-zIFow", *patterns, base.id, "--", *roots, allow=(0, 1)) if patterns else b""
    layout = layout_of(base, base, task.paths)
    hits = {tuple(line.partition(":")[2].split("\0")) for line in found.decode(errors="replace").split("\n")}
    return {hit[-1] for hit in hits if hit[0] and (with_tests or layout.role(hit[0]) == "source")}


def case_of(prompt: str, task: Task, base: Tree) -> Case:
    return Case.of(prompt, task.solution, task.tests, task.paths, partial(_known, base, task))


def _by_reading(found: Sequence[Suspect]) -> list[Flag]:
    return [it.flag(more="Found by reading.") for it in found if it.kind in ("mock", "order")][:_MOST_WELDS]


def _forced_names(case: Case) -> list[Suspect]:
    """Go's and Rust's tests can reach private names, which the drafted interface then lists to keep the task fair."""
    if not (names := private(case) & case.prompt_words):
        return []
    unlisted = case.asking(re.sub(r"(?m)^- `.*` in `.*\.(go|rs)`$", "", case.prompt))
    return [replace(it, listed=True) for it in new_names(unlisted) if it.what in names]


def vet(
    prompt: str, task: Task, proof: Proof, site: Site, settings: VetSettings, earlier: Findings | None
) -> tuple[list[Flag], Findings]:
    """What running showed does not depend on the prompt, so `earlier` findings on the same task are not run again."""
    case = case_of(prompt, task, Tree(site.repo, task.base))
    key = digest(RULES, task, settings)
    findings = earlier if earlier and earlier.key == key else Findings(key=key)
    experiments = Experiments(task, proof, site, settings)
    found = [*suspects(case), *_forced_names(case)]
    tried, welds = dict(findings.welds), list[Flag]()
    for suspect in [it for it in found if it.kind in ("name", "message")][:_MOST_TRIED]:
        if len(welds) == _MOST_WELDS:
            break
        if suspect.demand not in tried and experiments.has_time:
            tried[suspect.demand] = experiments.weld(suspect)
        if flag := tried.get(
            suspect.demand, suspect.flag(more="Found by reading: `vet.seconds` left no time to run it.")
        ):
            welds.append(flag)
    weak = tuple(experiments.weaknesses(case)) if findings.weak is None else findings.weak
    flags = [*welds, *_by_reading(found), *leaks(case), *unknowable(case, found), *too_short(case), *weak]
    return flags, findings.but(welds=tried, weak=weak)


def faults_of_draft(case: Case) -> list[Flag]:
    """Both ways: what it gives away, and what the tests demand that it could state and doesn't."""
    found = suspects(case)
    missing = [it.flag("underspecified") for it in found if it.kind in ("name", "message")]
    return [*leaks(case), *missing, *unknowable(case, found), *too_short(case)]


def audit(case: Case) -> list[Flag]:
    """With no code to run or to look names up in, weaker signs count too."""
    welds = [it.flag() for it in suspects(case)[:_MOST_WELDS]] or likely_weld(case)
    return [*welds, *leaks(case, strict=False), *too_short(case)]
