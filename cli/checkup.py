"""`init` and `doctor`."""

from dataclasses import asdict
from pathlib import Path

import click

from . import options
from .options import command_line
from .terminal import plain, print_json, say, suggest


@click.command()
@options.repo_option
@click.option("--out", type=options.PATH, metavar="FILE", help="Where to write. [default: the top of the repository]")
@options.home_option
def init(repo: str, out: Path | None) -> None:
    """Write a commented mine-prs.toml from what is detected."""
    from ..curation import checkup

    say(f"Wrote {checkup.init(options.open_home(), Path(repo), out)}.")
    suggest("Next", command_line("--since", "30d"))


@click.command()
@options.repo_option
@options.config_option
@options.json_option
@options.home_option
def doctor(repo: str, config: Path | None, as_json: bool) -> int:
    """Say what is missing, and how to get it."""
    from ..curation import checkup

    checks = list(checkup.doctor(options.open_home(), Path(repo), config))
    for check in checks:
        if as_json:
            print_json(asdict(check))
            continue
        word, colour = ("ok", "green") if check.ok else ("missing", "red") if check.needed else ("warning", "yellow")
        click.echo(f"{click.style(word.ljust(8), fg=colour)} {check.name:<11} {plain(check.detail)}")
    return int(any(check.needed and not check.ok for check in checks))
