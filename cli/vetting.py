"""`draft` and `audit`."""

from collections import Counter
from pathlib import Path

import click

from ..pipeline.errors import Problem
from . import options
from .options import command_line
from .terminal import coloured, count, plain, print_json, say, suggest, watching

model_option = click.option(
    "--model",
    metavar="M",
    help="Have this LLM write the prompts. It is sent each candidate's text and diff. [default: `llm.model`, or none]",
)


@click.command()
@click.argument("names", metavar="ID...", nargs=-1, required=True)
@model_option
@click.option("--budget", type=click.FloatRange(0), metavar="USD", help="The most to spend. [default: `llm.budget`]")
@options.config_option
@options.home_option
def draft(names: tuple[str, ...], model: str | None, budget: float | None, config: Path | None) -> None:
    """Have an LLM write candidates' prompts again.

    Each new prompt is a new revision, to be approved again. A prompt that a person edited is left alone.
    """
    from ..curation.drafting import redraft

    with watching() as watcher:
        drafted = redraft(options.open_home(), names, model, budget, config, watcher)
    if drafted:
        suggest("Read one", command_line("show", drafted[0]))


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@options.json_option
@options.home_option
def audit(file: Path, as_json: bool) -> None:
    """Vet a data set in SWE-bench's format, by reading alone.

    FILE is JSON or JSON Lines, with instance_id, problem_statement, patch and test_patch. No code is run.
    """
    from ..curation.auditing import BadRow, audit_file

    tasks, bad, kinds = 0, 0, Counter[str]()
    for it in audit_file(file):
        if isinstance(it, BadRow):
            bad += 1
            say(f"{it.place} is skipped: {it.why}")
            continue
        tasks += 1
        kinds.update({flag.kind for flag in it.flags})
        if as_json:
            print_json({"instance_id": it.instance_id, "flags": [flag.model_dump() for flag in it.flags]})
        elif it.flags:
            click.secho(plain(it.instance_id), bold=True)
            for flag in it.flags:
                place = f" ({flag.file}:{flag.line})" if flag.file else ""
                click.echo(f"  {coloured(flag.kind, 14)} {' '.join(plain(flag.evidence + place).split())}")
    if not tasks:
        raise Problem(f"{file} holds no task. Each needs instance_id, problem_statement, patch and test_patch.")
    found = ", ".join(f"{number:,} {kind}" for kind, number in kinds.most_common()) or "no flag"
    say(f"{count(tasks, 'task')}: {found}.")
    if bad:
        raise Problem(f"{count(bad, 'row')} could not be read. Mend them, and run it again.")
