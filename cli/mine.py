"""`mine-prs` with no subcommand: the mining run and its funnel."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from . import options
from .mix import Mix, print_mix
from .options import command_line
from .terminal import coloured, count, plain, print_json, say, suggest, watching
from .vetting import model_option

if TYPE_CHECKING:
    from ..curation.funnel import Funnel


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_Group,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.option(
    "--repo", default=".", metavar="R", help="A clone's folder (bare too), a URL, or owner/name. [default: .]"
)
@click.option(
    "--since", type=options.Moment(), help="The window's start: 30d, 6w, or a date (00:00 UTC). [default: 30d]"
)
@click.option("--until", type=options.Moment(), help="The window's end. [default: now]")
@click.option("--pr", "numbers", type=int, multiple=True, metavar="N", help="Only this pull request; may be repeated.")
@click.option("--branch", metavar="B", help="The line to mine. [default: HEAD]")
@click.option("--path", "paths", multiple=True, metavar="P", help="Only changes to this folder; may be repeated.")
@click.option("--commits", is_flag=True, help="Take each first-parent commit as a change, marked or not.")
@click.option(
    "--offline", is_flag=True, envvar="MINE_PRS_OFFLINE", help="Ask neither GitHub nor the remote for anything."
)
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Prove N candidates, in the mix of the human work.")
@click.option("--mix", type=Mix(), help="Another mix for --limit, as kind.fix=60,kind.feature=40.")
@click.option("--seed", type=int, metavar="N", help="The same seed makes --limit pick the same ones. [default: 0]")
@click.option(
    "--stop-after",
    type=click.Choice(["filter", "build", "vet"]),
    default="vet",
    help="`filter` runs none of the repository's code.",
)
@model_option
@options.jobs_option
@options.cluster_option
@options.config_option
@options.home_option
@options.json_option
@click.version_option(package_name="mine-prs")
@click.pass_context
def mine(
    context: click.Context,
    repo: str,
    since: datetime | None,
    until: datetime | None,
    numbers: tuple[int, ...],
    branch: str | None,
    paths: tuple[str, ...],
    commits: bool,
    offline: bool,
    limit: int | None,
    mix: dict[str, dict[str, float]] | None,
    seed: int | None,
    stop_after: str,
    model: str | None,
    jobs: int | None,
    config: Path | None,
    as_json: bool,
) -> None:
    """Turn merged pull requests into a private benchmark for coding agents.

    \b
    mine-prs --since 30d                       find candidates here, and prove them
    mine-prs --since 30d --stop-after filter   a free first look
    mine-prs demo                              the whole path, on a sample
    """
    if context.invoked_subcommand:
        _refuse_mining_options(context)
        return
    since = since or (datetime.fromtimestamp(0, UTC) if numbers else (until or datetime.now(UTC)) - timedelta(days=30))
    if until and until <= since:
        raise click.UsageError(f"--until ({until:%Y-%m-%d}) must be later than --since ({since:%Y-%m-%d}).")
    if (mix or seed is not None) and not limit:
        raise click.UsageError("--mix and --seed choose among the candidates, so they need --limit N.")
    from ..curation import mining
    from ..pipeline.sources.history import Window

    home = options.open_home()
    request = mining.Request(
        repo,
        Window(since, until),
        numbers,
        branch,
        config,
        limit,
        jobs,
        stop_after,
        paths=paths,
        commits=commits,
        offline=offline,
        mix={**(mix or {}), **({} if seed is None else {"seed": seed})},
        model=model,
    )
    with watching() as watcher:
        funnel = mining.mine(home, request, watcher)
    if as_json:
        from ..db import queries
        from .candidates import as_record

        with home.db.reading() as session:
            for pull in funnel.rows:
                print_json(as_record(queries.find(session, pull.id)))
    if funnel.rows:
        print_funnel(funnel, err=as_json)
        print_mix(funnel, err=as_json)
        _suggest_next(funnel)


def _refuse_mining_options(context: click.Context) -> None:
    for param in context.command.params:
        if (
            param.name in context.params
            and context.get_parameter_source(param.name) is click.core.ParameterSource.COMMANDLINE
        ):
            raise click.UsageError(
                f"{param.opts[0]} before `{context.invoked_subcommand}` has no effect. Put it after, or leave it out."
            )


def print_funnel(funnel: "Funnel", err: bool = False) -> None:
    from ..db.tables import Status
    from ..pipeline.reasons import REASONS

    seen = len(funnel.rows)
    rows = [(reason, number, REASONS[reason]) for reason, number in funnel.dropped]
    rows += [
        row
        for row in (
            ("error", funnel.count(Status.ERROR), "could not be run; the next run tries again"),
            ("selected", funnel.count(Status.SELECTED), "passed the filters, and not built yet"),
        )
        if row[1]
    ]
    proven = funnel.count(Status.PENDING, Status.APPROVED, Status.REJECTED)
    if proven or not funnel.count(Status.SELECTED):
        rows.append(("proven", proven, "tests fail without the solution, and pass with it"))
    click.echo(f"\n{click.style(funnel.repository, bold=True)}: {count(seen, 'pull request')} seen", err=err)
    for name, number, meaning in rows:
        bar = "■" * -(-number * 12 // seen)
        click.echo(f"  {number:>6,}  {coloured(name, 18)} {bar:<12}  {click.style(meaning, dim=True)}", err=err)
    for cause, ids in funnel.causes[:5]:
        click.echo(f"\n{count(len(ids), 'error')}, as {ids[0]}: {plain(cause)}", err=err)


def _suggest_next(funnel: "Funnel") -> None:
    from ..db.tables import Status

    say()
    if funnel.causes:
        suggest("See an error's log", command_line("show", funnel.causes[0][1][0]))
    if funnel.count(Status.SELECTED):
        suggest("See each one", command_line("list", "--all"))
        say("To prove those selected, run the same command without --stop-after or --limit.")
    elif funnel.count(Status.PENDING):
        suggest("Next", command_line("list"))
    elif funnel.count(Status.APPROVED):
        suggest("Next", command_line("freeze", "NAME"))
    else:
        suggest("See why each was left", command_line("list", "--all"))
