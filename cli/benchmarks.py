"""`freeze`, `verify` and `export`."""

from pathlib import Path

import click

from . import options
from .options import command_line
from .terminal import coloured, count, plain, print_json, say, suggest, watching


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
@click.argument("name", required=False)
@click.option("--bundle", type=options.PATH, metavar="DIR", help="An exported bundle, in place of NAME.")
@click.option("--task", "ids", multiple=True, metavar="ID", help="Only this task; may be repeated.")
@click.option("--repeat", type=click.IntRange(1, 100), default=1, metavar="N", help="How often. [default: 1]")
@options.jobs_option
@options.json_option
@options.home_option
def verify(
    name: str | None, bundle: Path | None, ids: tuple[str, ...], repeat: int, jobs: int | None, as_json: bool
) -> int:
    """Prove a benchmark's tasks again, and report those that have rotted. Changes nothing."""
    if (name is None) == (bundle is None):
        raise click.UsageError("Give either a benchmark's name or --bundle.")
    from ..curation.bundle import Bundle
    from ..curation.export import open_benchmark
    from ..curation.verify import verify

    home = options.open_home()
    opened = Bundle.open(bundle) if bundle else open_benchmark(home, name or "")
    states = []
    with watching() as watcher:
        for task, health in verify(home, opened, ids, watcher, repeat=repeat, jobs=jobs):
            states.append(health.state)
            if as_json:
                print_json({"id": task, "state": health.state, "detail": health.detail})
            else:
                click.echo(f"{coloured(health.state, 7)} {plain(f'{task}  {health.detail}')}".rstrip())
    say(f"{states.count('sound')} of {count(len(states), 'task')} sound.")
    if "rotted" in states:
        say("A benchmark never changes. Reject what has rotted, then freeze under a new name.")
    return int(set(states) != {"sound"})


@click.command()
@click.argument("name")
@click.option(
    "--format", "form", type=click.Choice(["bundle", "harbor", "swebench"]), default="bundle", show_default=True
)
@click.option("--out", type=options.PATH, required=True, metavar="DIR", help="A new or empty folder.")
@options.home_option
def export(name: str, form: str, out: Path) -> None:
    """Write a benchmark out."""
    from ..curation.export import export

    with watching() as watcher:
        bundle = export(options.open_home(), name, form, out, watcher)
    say(f"Wrote {count(len(bundle.manifest.tasks), 'task')} to {out}. It holds your source code and the solutions.")
