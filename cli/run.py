"""`run` and `attempts`."""

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..evaluation.money import dollars
from ..pipeline.errors import Problem
from . import options
from .options import command_line
from .terminal import coloured, count, plain, print_json, say, suggest, watching

if TYPE_CHECKING:
    from ..curation.home import Home
    from ..db.tables import Attempt
    from ..evaluation.plan import Plan
    from ..evaluation.running import Tally


class Budget(click.ParamType[float]):
    name = "usd"

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = str(value).strip().removeprefix("$")
        if text.lower() == "none":
            return math.inf
        try:
            amount = float(text)
        except ValueError:
            amount = 0
        if not 0 < amount < math.inf:
            self.fail(f"{value!r} is no budget. Write dollars, as 50 or 2.50, or `none`.")
        return amount


@click.command()
@click.argument("name", required=False)
@click.option("--agent", "agents", multiple=True, required=True, metavar="A", help="HARNESS:MODEL[:EFFORT]. Repeat it.")
@click.option("--budget", type=Budget(), metavar="USD", help="The most that this command may spend, or `none`.")
@click.option(
    "--repeats", type=click.IntRange(1, 100), default=1, metavar="N", help="Attempts for each agent and task."
)
@click.option("--task", "only", multiple=True, metavar="ID", help="Only this task. Repeat it.")
@click.option("--race", is_flag=True, help="Stop paying for an agent once a cheaper one is clearly as good.")
@click.option("--bundle", type=options.PATH, metavar="DIR", help="Run an exported bundle, in place of NAME.")
@click.option("--dry-run", is_flag=True, help="Show the plan, and stop.")
@click.option("--yes", "-y", is_flag=True, help="On a terminal, start without asking.")
@options.config_option
@options.jobs_option
@options.cluster_option
@options.json_option
@options.home_option
def run(
    name: str | None,
    agents: tuple[str, ...],
    budget: float | None,
    repeats: int,
    only: tuple[str, ...],
    race: bool,
    bundle: Path | None,
    dry_run: bool,
    yes: bool,
    config: Path | None,
    jobs: int | None,
    as_json: bool,
) -> int:
    """Give a benchmark's tasks to agents, and meter every token. Run it again to resume.

    \b
    mine-prs run v1 --agent claude-code:claude-sonnet-4-6:high --agent pi:gpt-5.5 --budget 200
    """
    if not name and not bundle:
        raise click.UsageError("Name a benchmark, or give --bundle.")
    if budget is None and not dry_run:
        raise click.UsageError("Give --budget USD, or --budget none. To see the likely cost first, add --dry-run.")
    from ..evaluation.plan import find_benchmark, find_settings, make_plan

    home, limit = options.open_home(), None if budget == math.inf else budget
    opened = find_benchmark(home, name, bundle)
    plan = make_plan(home, opened, agents, find_settings(config), limit, repeats=repeats, only=only, race=race)
    print_plan(plan)
    if dry_run:
        return 0
    if any(share.unpaid for share in plan.shares) and not yes and sys.stdin.isatty() and sys.stderr.isatty():
        click.confirm("Start?", default=True, abort=True, err=True)
    tally = carry_out(home, plan, jobs)
    if as_json:
        for attempt in (*tally.lost, *tally.attempts):
            print_json(_record(attempt))
    elif any(share.done for share in plan.shares) or any(it.verdict != "error" for it in tally.attempts):
        print_results(home, plan)
    return int(not tally.complete)


def print_results(home: "Home", plan: "Plan") -> None:
    from ..evaluation.report.stored import stored_findings
    from .report import print_findings

    say()
    print_findings(stored_findings(home, plan.bundle))


def print_plan(plan: "Plan") -> None:
    say(f"Plan for {plan.bundle.manifest.name}, {count(len(plan.tasks), 'task')}:")
    width = max(len(share.agent.name) for share in plan.shares)
    for share in plan.shares:
        provider = share.agent.provider
        work = f"{len(share.turns):,} to run, {share.done:,} done"
        cost = f"likely {dollars(share.likely)} ({share.basis})" if share.unpaid else "nothing to pay"
        key = f" with {provider.settings.key_variable}" if provider.settings.key_variable else ""
        say(f"  {share.agent.name:<{width}}  {work}, {cost}, at {provider.host}{key}")
    if wasted := sum(share.wasted for share in plan.shares):
        say(f"Earlier attempts at these were cut short after {dollars(wasted)}. See `{command_line('attempts')}`.")
    costs = [share.likely for share in plan.shares if share.unpaid]
    likely = None if None in costs else sum(filter(None, costs))
    budget = "No budget" if plan.budget is None else f"Budget {dollars(plan.budget)}"
    limit = dollars(plan.settings.run.attempt_budget)
    saving = ", less what the race saves" if plan.race else ""
    say(f"Likely cost: {dollars(likely)}{saving}. {budget}, and a limit of {limit} an attempt.")
    if likely and plan.budget and likely > plan.budget:
        say("The budget may end the run early. Running it again goes on from there.")


def carry_out(home: "Home", plan: "Plan", jobs: int | None) -> "Tally":
    from ..evaluation.running import Run

    with watching() as watcher:
        running = Run(home, plan, watcher, home.jobs(jobs))
        tally, purse = running.tally, running.tally.purse
        try:
            running.carry_out()
        finally:
            unpriced = sum(it.cost_usd is None for it in tally.attempts)
            spent = f"Metered {dollars(purse.spent)}"
            spent += f", and perhaps {dollars(purse.doubtful)} on replies with no counts" if purse.doubtful else ""
            watcher.say(spent + (f"; the cost of {count(unpriced, 'attempt')} is unknown." if unpriced else "."))
    if purse.lacked is not None:
        say(f"The budget is used up: a request could cost {dollars(purse.lacked)}, and {dollars(purse.left)} is left.")
    errors = [it for it in tally.attempts if it.verdict == "error"]
    if not tally.complete:
        left = f"{count(len(errors), 'attempt')} ended in an error, and {tally.not_started:,} did not start."
        say(f"{left} Run the same command to go on: what is finished is not paid for again.")
    if worth_reading := next((it for it in (*errors, *tally.attempts) if it.id and (it.flags or not it.ending)), None):
        suggest("Read a trace", command_line("attempts", str(worth_reading.id)))
    return tally


def _record(attempt: "Attempt") -> dict[str, object]:
    return {
        "id": attempt.id,
        "task": attempt.pull_id,
        **attempt.model_dump(exclude={"id", "pull_id", "grade", "patch", "trace", "flags"}),
        "detail": attempt.grade.detail if attempt.grade else "",
        "failed": attempt.grade.failed if attempt.grade else (),
        "flags": [{"kind": flag.kind, "evidence": flag.evidence} for flag in attempt.flags],
    }


@click.command()
@click.argument("number", type=click.IntRange(1, 2**62), required=False)
@click.option("--agent", metavar="A", help="Only this agent's.")
@click.option("--task", metavar="ID", help="Only this task's.")
@click.option("--flagged", is_flag=True, help="Only those that looked for the answer.")
@options.json_option
@options.home_option
def attempts(number: int | None, agent: str | None, task: str | None, flagged: bool, as_json: bool) -> None:
    """List the attempts, or show one with its trace and patch."""
    from ..evaluation.stored import stored_attempts

    found = 0
    with options.open_home().db.reading() as session:
        for it in stored_attempts(session, number, agent, task):
            if flagged and not it.flags:
                continue
            found += 1
            if as_json:
                print_json(_record(it) | ({"trace": it.trace, "patch": it.patch} if number else {}))
                continue
            line = f"{it.pull_id}  {it.agent}  {dollars(it.cost_usd)}  {count(it.requests, 'request')}"
            click.echo(f"{it.id:>5}  {coloured(it.verdict or 'ungraded', 9)} {plain(line)}")
            for flag in it.flags:
                click.echo(plain(f"       {flag.kind}: {flag.evidence}"))
            if number:
                parts = (it.grade and "\n".join((it.grade.detail, *it.grade.failed)), it.trace, it.patch)
                click.echo(plain("".join(f"\n{part.strip()}\n" for part in parts if part and part.strip())), nl=False)
    if number and not found:
        raise Problem(f"There is no attempt {number}. See them all with `{command_line('attempts')}`.")
    if not found:
        say("No attempts.")
