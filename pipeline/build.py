"""Turns a pull request that passed the filters into a proven candidate."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import zip_longest

from . import toolchains
from .errors import StepError
from .git import Tree
from .layout import is_generated
from .proof import prove
from .records import Drop, Environment, Proof, Suite, Task
from .settings import Settings
from .site import Site
from .split import layout_of, split
from .toolchains import monorepo, prefetch, protobuf
from .toolchains.protocol import Aim, Change, Project, Toolchain
from .trial import base_tree, held_out_paths, merged_tree, place


@dataclass(frozen=True)
class Order:
    """A pull request to build, as two trees that the site's repository holds."""

    base: str
    merged: str
    merged_at: datetime
    tag: str | None


@dataclass(frozen=True)
class Built:
    task: Task
    proof: Proof
    source_files: list[str]
    test_files: list[str]
    interface: list[tuple[str, str]]


def build(order: Order, settings: Settings, site: Site) -> Built | Drop:
    base, merged = Tree(site.repo, order.base), Tree(site.repo, order.merged)
    halves = split(base, merged, settings.paths)
    if isinstance(halves, Drop):
        return halves
    if not halves.test_files:
        return Drop(reason="no-tests", detail="It changes no test, or only tests inside source code that it adds.")
    if not halves.solution:
        return Drop(reason="no-source", detail="Of its source files it changes only the tests inside them.")
    projects = toolchains.projects(merged, halves.test_files)
    if settings.environment.test:
        projects = {(toolchains.named("command"), ""): halves.test_files}
    if not projects:
        known = ", ".join(it.NAME for it in toolchains.TOOLCHAINS if it.NAME != "command")
        raise StepError(
            f"Its tests belong to no project of a supported kind ({known}). Set `environment.test`.",
            "\n".join(halves.test_files),
        )
    place(site, merged.id)
    environments = tuple(
        toolchain.resolve(Project(root, merged, order.merged_at, order.tag, base), settings.environment, site)
        for toolchain, root in projects
    )
    task = Task(
        base=base.id,
        solution=halves.solution,
        tests=halves.tests,
        environments=environments,
        paths=settings.paths,
        limits=settings.tests,
        merged_at=order.merged_at,
        tag=order.tag,
    )
    proof = prove_touched(task, site)
    if isinstance(proof, Drop):
        return proof
    interface = [
        name
        for toolchain, _, change in changes(task, site)
        for name in (*toolchain.interface(change), *protobuf.interface(change))
    ]
    return Built(task, proof, halves.source_files, halves.test_files, list(dict.fromkeys(interface)))


def changes(task: Task, site: Site) -> Iterator[tuple[Toolchain, Environment, Change]]:
    """The task as each of its projects sees it."""
    base, merged = base_tree(site.repo, task), merged_tree(site.repo, task)
    layout = layout_of(base, merged, task.paths)
    paths = [change.path for change in site.repo.changes(base.id, merged.id)]
    tests = toolchains.projects(merged, held_out_paths(site.repo, task))
    for environment in task.environments:
        toolchain = toolchains.named(environment.toolchain)
        own = (
            held_out_paths(site.repo, task)
            if environment.settings.test
            else tests.get((toolchain, environment.root), [])
        )
        yield toolchain, environment, Change(environment.root, base, merged, layout.having("source", paths), own)


def _any_touched(aims: list[Aim]) -> Callable[[str], bool]:
    return lambda test: any(aim.touched(test) for aim in aims)


def prove_touched(task: Task, site: Site) -> Proof | Drop:
    """The cheap proof: only the tests that the pull request touched, looking wider while a fixture is unread."""
    result: Proof | Drop = Drop(reason="vacuous", detail="It changes no test that can be run.")
    plans = [
        [(environment, aim) for aim in toolchain.aims(change)] for toolchain, environment, change in changes(task, site)
    ]
    plans = [plan for plan in plans if plan]
    rounds = list(zip_longest(*plans))
    for at, found in enumerate(rounds, 1):
        chosen = [step or plan[-1] for step, plan in zip(found, plans, strict=True)]
        aims = [aim for _, aim in chosen]
        finding = prove(
            task,
            [Suite(environment=environment, targets=aim.targets) for environment, aim in chosen],
            site,
            _any_touched(aims),
            watch=[path for aim in aims for path in aim.watch],
            last_aim=at == len(rounds),
        )
        result = finding.result
        doubtful = not finding.settled and any(aim.partial for aim in aims)
        if isinstance(result, Proof) or not (finding.unread or doubtful):
            break
    return result


def _dependent_suites(task: Task, site: Site) -> Iterator[Suite]:
    """A project whose tests the pull request left alone gets its environment only here."""
    base, merged = base_tree(site.repo, task), merged_tree(site.repo, task)
    layout = layout_of(base, merged, task.paths)
    paths = [change.path for change in site.repo.changes(base.id, merged.id)]
    source = layout.having("source", paths)
    code = [path for path in paths if path in source or is_generated(path)]
    settings = task.environments[0].settings
    reached = {} if settings.test else monorepo.reached(merged, layout, code)  # the user's command runs everything
    known = {(toolchain, change.root): (environment, change) for toolchain, environment, change in changes(task, site)}
    for toolchain, root in dict.fromkeys([*known, *reached]):
        place(site, merged.id)
        if (toolchain, root) in known:
            environment, change = known[toolchain, root]
            environment = prefetch.for_tree(environment, merged)
        else:
            project = Project(root, merged, task.merged_at or datetime.now(UTC), task.tag, base)
            environment = toolchain.resolve(project, settings, site)
            change = Change(root, base, merged, source, [])
        targets = () if reached.get((toolchain, root)) else toolchain.dependents(change, environment, site)
        if targets is not None:
            yield Suite(environment=environment, targets=targets)


def prove_in_full(task: Task, first: Proof, site: Site) -> Proof | Drop:
    """The proof that grading rests on: every test that depends on the changed files."""
    suites = list(_dependent_suites(task, site))
    return prove(task, suites, site, first.defining.__contains__, in_full=True).result
