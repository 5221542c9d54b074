"""`checkout` and `grade`."""

import sys
from collections import Counter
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
@click.argument("name", metavar="[ID]", required=False)
@click.option("--patch", type=click.File("rb"), metavar="FILE", help="A patch against the base; - for standard input.")
@click.option("--workspace", type=options.PATH, metavar="DIR", help="A workspace from `checkout`.")
@click.option("--predictions", type=options.PATH, metavar="FILE", help="A SWE-bench predictions file, in place of ID.")
@click.option("--again", is_flag=True, help="Grade predictions anew, though their verdicts are known.")
@options.jobs_option
@options.cluster_option
@click.option("--trust-patch", is_flag=True, help="Run it even where there is no sandbox.")
@bundle_option
@benchmark_option
@options.json_option
@options.home_option
def grade(
    name: str | None,
    patch: IO[bytes] | None,
    workspace: Path | None,
    predictions: Path | None,
    again: bool,
    jobs: int | None,
    trust_patch: bool,
    bundle: Path | None,
    benchmark: str | None,
    as_json: bool,
) -> int:
    """Give the verdict on a patch, a workspace or many predictions. Exits 0 only on `pass`."""
    if predictions and not (name or patch or workspace):
        return _grade_all(predictions, bundle, benchmark, as_json, jobs=jobs, trusted=trust_patch, again=again)
    if predictions or not name or (patch is None) == (workspace is None):
        raise click.UsageError("Give an ID with either --patch or --workspace, or --predictions alone.")
    from ..curation import grading
    from ..pipeline.workspace import MOST_PATCH_BYTES

    home = options.open_home()
    located = grading.locate(home, name, bundle, benchmark)
    with watching() as watcher:
        result = grading.grade_work(
            home,
            located,
            workspace or (patch.read(MOST_PATCH_BYTES + 1) if patch else b""),
            watcher,
            trusted=trust_patch,
        )
    if as_json:
        print_json({"id": located.it.id, **result.model_dump()})
    else:
        print_grade(located.it.id, result)
    return int(result.verdict != "pass")


def _grade_all(
    file: Path,
    bundle: Path | None,
    benchmark: str | None,
    as_json: bool,
    *,
    jobs: int | None,
    trusted: bool,
    again: bool,
) -> int:
    from ..curation import predictions

    home, given = options.open_home(), predictions.read(file)
    tasks = predictions.locate_all(home, given, bundle, benchmark)
    verdicts: dict[str, Counter[str]] = {}
    with watching() as watcher:
        for it, result in predictions.grade_all(home, given, tasks, watcher, jobs=jobs, trusted=trusted, again=again):
            verdicts.setdefault(it.model, Counter())[result.verdict] += 1
            if as_json:
                print_json({"id": it.instance_id, "model": it.model, **result.model_dump()})
                sys.stdout.flush()
            else:
                print_grade(plain(f"{it.instance_id}  {it.model}".strip()), result)
    for model, counts in sorted(verdicts.items()):
        say(f"{model or 'Verdicts'}: " + ", ".join(f"{number} {verdict}" for verdict, number in counts.most_common()))
    return int(any(set(counts) != {"pass"} for counts in verdicts.values()))


def print_grade(name: str, result: "Grade") -> None:
    failed = f": {count(len(result.failed), 'required test')} did not pass" if result.failed else ""
    click.echo(f"{coloured(result.verdict)}  {name}{failed}")
    for test in result.failed[:20]:
        why = result.failures.get(test, "").strip().partition("\n")[0]
        click.echo(plain(f"  {test}  {why[:160]}".rstrip()))
    if result.detail:
        click.echo(plain(result.detail))
