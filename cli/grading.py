"""`checkout` and `grade`."""

from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from . import options
from .options import command_line
from .terminal import coloured, count, plain, print_json, say, suggest, watching

if TYPE_CHECKING:
    from ..pipeline.records import Grade

bundle_option = click.option(
    "--bundle", type=options.PATH, metavar="DIR", help="Take the task from an exported bundle."
)
benchmark_option = click.option(
    "--benchmark", metavar="NAME", help="Take it from this benchmark. [default: the latest that holds it]"
)


@click.command()
@click.argument("name", metavar="ID")
@click.argument("folder", metavar="DIR", type=options.PATH)
@bundle_option
@benchmark_option
@options.home_option
def checkout(name: str, folder: Path, bundle: Path | None, benchmark: str | None) -> None:
    """Make a workspace with no history, and print the prompt."""
    from ..curation import grading

    located = grading.locate(options.open_home(), name, bundle, benchmark)
    grading.checkout(located, folder)
    click.echo(plain(located.it.prompt))
    say(f"The base of {located.it.id} is in {folder}.")
    source = ["--bundle", str(bundle)] if bundle else ["--benchmark", benchmark] if benchmark else []
    suggest("When the work is done", command_line("grade", located.it.id, "--workspace", str(folder), *source))


@click.command()
@click.argument("name", metavar="ID")
@click.option("--patch", type=click.File("rb"), metavar="FILE", help="A patch against the base; - for standard input.")
@click.option("--workspace", type=options.PATH, metavar="DIR", help="A workspace from `checkout`.")
@click.option("--trust-patch", is_flag=True, help="Run it even where there is no sandbox.")
@bundle_option
@benchmark_option
@options.json_option
@options.home_option
def grade(
    name: str,
    patch: IO[bytes] | None,
    workspace: Path | None,
    trust_patch: bool,
    bundle: Path | None,
    benchmark: str | None,
    as_json: bool,
) -> int:
    """Give the verdict on a patch or a workspace. Exits 0 only on `pass`."""
    if (patch is None) == (workspace is None):
        raise click.UsageError("Give either --patch or --workspace.")
    from ..curation import grading

    home = options.open_home()
    located = grading.locate(home, name, bundle, benchmark)
    with watching() as watcher:
        result = grading.grade_work(
            home, located, workspace or (patch.read() if patch else b""), watcher, trusted=trust_patch
        )
    if as_json:
        print_json({"id": located.it.id, **result.model_dump()})
    else:
        print_grade(located.it.id, result)
    return int(result.verdict != "pass")


def print_grade(name: str, result: "Grade") -> None:
    failed = f": {count(len(result.failed), 'required test')} did not pass" if result.failed else ""
    click.echo(f"{coloured(result.verdict)}  {name}{failed}")
    for test in result.failed[:20]:
        why = result.failures.get(test, "").strip().partition("\n")[0]
        click.echo(plain(f"  {test}  {why[:160]}".rstrip()))
    if result.detail:
        click.echo(plain(result.detail))
