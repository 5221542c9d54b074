"""`report` and `workload`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from . import options
from .options import command_line
from .terminal import count, plain, print_json, say, suggest

if TYPE_CHECKING:
    from ..evaluation.report.findings import Findings


@click.command()
@click.argument("name", required=False)
@click.option(
    "--attempts", type=options.PATH, metavar="CSV", help="Report on this file: agent, task, passed, cost_usd."
)
@click.option("--bundle", type=options.PATH, metavar="DIR", help="Report on the attempts at an exported bundle.")
@click.option(
    "--workload", "logs", type=options.PATH, multiple=True, metavar="LOG", help="Weigh tasks as the work in these logs."
)
@click.option("--out", type=options.PATH, metavar="DIR", help="Also write report.html, its charts and routing.json.")
@options.json_option
@options.home_option
def report(
    name: str | None,
    attempts: Path | None,
    bundle: Path | None,
    logs: tuple[Path, ...],
    out: Path | None,
    as_json: bool,
) -> None:
    """Say which agent gives the most for a dollar.

    By default, on the latest benchmark.
    """
    if sum(map(bool, (name, attempts, bundle))) > 1:
        raise click.UsageError("Give only one of a benchmark's name, --attempts and --bundle.")
    from ..evaluation.workload import read_workload

    mix = read_workload(logs).mix if logs else None
    if attempts:
        from ..evaluation.report.attempts_csv import read_attempts
        from ..evaluation.report.findings import Findings
        from ..evaluation.results import Grid

        results, traits = read_attempts(attempts)
        findings = Findings(attempts.name, Grid(results), traits, mix=mix)
    else:
        from ..curation.bundle import Bundle
        from ..evaluation.report.stored import chosen_benchmark, stored_findings

        home = options.open_home()
        findings = stored_findings(home, Bundle.open(bundle) if bundle else chosen_benchmark(home, name), mix)
    if as_json:
        for standing in findings.standings:
            print_json(findings.record(standing))
    else:
        print_findings(findings)
    if out:
        from ..evaluation.report import page

        say(f"Wrote {page.write(findings, out)}, with its charts, routing.json and report.json.")
    elif not as_json:
        source = (
            ["--attempts", str(attempts)] if attempts else ["--bundle", str(bundle)] if bundle else [findings.title]
        )
        say()
        suggest("For charts", command_line("report", *source, "--out", "DIR"))


def print_findings(findings: "Findings") -> None:
    from ..evaluation.money import dollars
    from ..evaluation.report.findings import percent

    rows = [("agent", "tier", "pass rate", "95% interval", "cost a task", "tasks", "")]
    rows += [
        (
            plain(it.agent).replace("\n", " "),
            str(it.tier or "-"),
            percent(it.pass_rate),
            f"{percent(it.pass_rate_low)} to {percent(it.pass_rate_high)}",
            dollars(it.cost_per_task),
            str(it.tasks),
            "frontier" if it.frontier else "",
        )
        for it in findings.standings
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for at, (agent, *cells) in enumerate(rows):
        line = "  ".join([agent.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        click.secho(line.rstrip(), bold=not at, fg="cyan" if cells[-1] else None)
    for lines in (findings.notes, findings.advice, [findings.routing_advice, *findings.close_calls, *findings.remarks]):
        if lines:
            click.echo(plain("\n" + "\n".join(lines)))


@click.command()
@click.argument("logs", metavar="LOG...", nargs=-1, required=True, type=options.PATH)
@options.json_option
@options.home_option
def workload(logs: tuple[Path, ...], as_json: bool) -> None:
    """Give the complexity mix of what a team asks its agents.

    A LOG is a file, or a folder of them, from the gateway, Claude Code or Codex.
    """
    from ..evaluation.workload import read_workload

    found = read_workload(logs)
    for line in found.unread[:10]:
        say(f"Passed over: {line}")
    if as_json:
        print_json({"asks": found.asks.total(), **found.mix})
        return
    for level, share in found.mix.items():
        click.echo(f"{level:<7} {share:>5.0%}  {count(found.asks[level], 'ask')}")
    if found.asks.total() < 30:
        say("So few asks give only a rough mix. Add more logs.")
    shares = ", ".join(f"{level} = {share:.2f}" for level, share in found.mix.items())
    say(f"\nFor --limit to follow this mix, put in mine-prs.toml:\n  [mix]\n  complexity = {{ {shares} }}")
    suggest("To weigh a report", command_line("report", "--workload", str(logs[0])))
