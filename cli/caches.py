"""`gc`."""

from dataclasses import asdict

import click

from . import options
from .terminal import print_json, say


@click.command()
@click.option(
    "--max-gb", type=click.FloatRange(0, 1e9), default=20, show_default=True, help="How much of the caches to keep."
)
@options.json_option
@options.home_option
def gc(max_gb: float, as_json: bool) -> None:
    """Shrink the caches. No decision, benchmark or attempt is touched."""
    from ..curation.caches import shrink

    result = shrink(options.open_home(), int(max_gb * 1e9))
    if as_json:
        print_json(asdict(result))
    else:
        say(f"The caches take {result.after / 1e6:,.0f} MB, down from {result.before / 1e6:,.0f} MB.")
