"""`freeze` and `export`."""

from pathlib import Path

import click

from . import options
from .options import command_line
from .terminal import count, say, suggest, watching


@click.command()
@click.argument("name")
@click.option("--keep-saturated", is_flag=True, help="Keep the tasks that every agent passes.")
@options.jobs_option
@options.cluster_option
@options.reviewer_option
@options.home_option
def freeze(name: str, keep_saturated: bool, jobs: int | None, reviewer: str | None) -> None:
    """Prove every approved candidate in full, and make a benchmark."""
    from ..curation.freeze import freeze

    with watching() as watcher:
        frozen = freeze(
            options.open_home(), name, options.who(reviewer), watcher, keep_saturated=keep_saturated, jobs=jobs
        )
    for pull_id, drop in frozen.refused:
        say(f"Refused {pull_id} ({drop.reason}): {drop.detail}")
    say(f"Froze {name}: {count(len(frozen.tasks), 'task')}.")
    suggest("Try a task", command_line("checkout", frozen.tasks[0].id, "DIR"))
    suggest("Write it out", command_line("export", name, "--format", "bundle", "--out", "DIR"))


@click.command()
@click.argument("name")
@click.option("--format", "form", type=click.Choice(["bundle"]), default="bundle", show_default=True)
@click.option("--out", type=options.PATH, required=True, metavar="DIR", help="A new or empty folder.")
@options.home_option
def export(name: str, form: str, out: Path) -> None:
    """Write a benchmark out."""
    from ..curation.export import export

    bundle = export(options.open_home(), name, form, out)
    say(f"Wrote {count(len(bundle.manifest.tasks), 'task')} to {out}. It holds your source code and the solutions.")
