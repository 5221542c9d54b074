"""`demo`: each step of the manual, on a sample repository."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..pipeline.errors import Problem
from . import options
from .grading import print_grade
from .mine import print_funnel
from .options import command_line
from .run import carry_out, print_results
from .terminal import count, say, suggest, watching

if TYPE_CHECKING:
    from ..curation.home import Home

_NAME = "demo"


def _step(title: str) -> None:
    click.secho(f"\n{title}", bold=True, err=True)


def _run_scripted(home: "Home") -> None:
    from ..evaluation import scripted
    from ..evaluation.plan import find_benchmark, make_plan
    from ..evaluation.stored import SCRIPTED, SCRIPTED_NOTE

    say(SCRIPTED_NOTE)
    bundle = find_benchmark(home, _NAME, None)
    two = bundle.manifest.tasks[:2]
    with scripted.scripted_settings([*map(bundle.task, two)]) as settings:
        plan = make_plan(home, bundle, SCRIPTED, settings, budget=10, only=two)
        if not carry_out(home, plan, jobs=None).complete:
            raise Problem(f"The scripted agents could not run. See `{command_line('attempts')}`.")
    print_results(home, plan)


@click.command()
@options.home_option
@click.pass_context
def demo(context: click.Context) -> None:
    """Run the whole path on a small sample repository. It needs no key and no account."""
    from ..curation import export, freeze, grading, mining, review, sample
    from ..db import queries
    from ..db.tables import Status
    from ..pipeline.sources.history import Window

    if "home" not in context.meta:
        context.meta["home"] = options.given_home() or Path(tempfile.mkdtemp(prefix="mine-prs-demo-"))
    home = options.open_home()

    _step("1. Mine a sample repository")
    repo = home.cache.parent / "demo" / "tally.git"
    sample.create(repo)
    with watching() as watcher:
        funnel = mining.mine(home, mining.Request(repo, Window(sample.START), config=sample.NO_SETTINGS), watcher)
    print_funnel(funnel)
    if funnel.causes:
        raise Problem(f"The sample could not be built. See `{command_line('show', funnel.causes[0][1][0])}`.")

    _step("2. Approve and freeze")
    with home.db.reading() as session:
        frozen_before = queries.has_benchmark(session, _NAME)
    if not frozen_before:
        pending = [pull.id for pull in funnel.pulls if pull.status == Status.PENDING]
        review.decide(home, pending, Status.APPROVED, _NAME)
        say(f'Approved {count(len(pending), "candidate")} as "{_NAME}". On your own code, a person does that.')
        with watching() as watcher:
            freeze.freeze(home, _NAME, _NAME, watcher, repository=funnel.pulls[0].repository)

    _step("3. Export, then check out and grade from the bundle alone")
    with home.scratch() as scratch:
        bundle = export.export(home, _NAME, "bundle", scratch / "bundle")
        located = grading.locate(home, bundle.manifest.tasks[0], bundle.folder)
        grading.checkout(located, scratch / "workspace")
        say(f"Exported {count(len(bundle.manifest.tasks), 'task')}, and checked out {located.it.id}.")
        if home.host.sandbox.isolates:
            works: dict[str, bytes | Path] = {
                "untouched": scratch / "workspace",
                "with its solution": located.it.task.solution.encode(),
            }
            for label, work in works.items():
                with watching() as watcher:
                    result = grading.grade_work(home, located, work, watcher)
                print_grade(f"{located.it.id} {label}", result)
                if result.verdict == "error":
                    raise Problem(f"The sample could not be graded. See `{command_line('doctor')}`.")
        else:
            say(f"Left out: grading and agents, which need a sandbox. {home.host.sandbox.lack}")

    if home.host.sandbox.isolates:
        _step("4. Run two scripted agents on two of the tasks, and report")
        _run_scripted(home)

    say()
    if home.host.sandbox.isolates:
        suggest("For charts", command_line("report", _NAME, "--out", "DIR"))
    suggest("Look around", command_line("show", located.it.id))
    suggest("On your own code", "mine-prs --repo PATH --since 30d")
