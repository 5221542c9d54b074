"""`review`."""

from contextlib import suppress

import click

from . import options
from .terminal import plain, say


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="0 picks a free one. [default: 8377, if free]")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option(
    "--invite", "guests", multiple=True, metavar="NAME", help="Print a link in this name too; may be repeated."
)
@click.option("--expose", metavar="IP", help="Listen on this address, beyond loopback. Read docs/review.md first.")
@click.option("--url", metavar="URL", help="Where browsers reach the bench, if through a proxy or by a name.")
@click.option("--trust-patch", is_flag=True, help="Run pasted solutions even where there is no sandbox.")
@options.jobs_option
@options.reviewer_option
@options.home_option
def review(
    port: int | None,
    no_browser: bool,
    guests: tuple[str, ...],
    expose: str | None,
    url: str | None,
    trust_patch: bool,
    jobs: int | None,
    reviewer: str | None,
) -> None:
    """Judge, mend and freeze candidates in a browser.

    The first line of output is the queue's address. It holds a secret, so give it to nobody else.
    """
    from ..curation.bench.server import Place, serve
    from ..pipeline.pool import default_jobs

    names = [options.who(reviewer), *(guest.strip() for guest in guests)]
    if not all(names) or len({name.casefold() for name in names}) < len(names):
        raise click.UsageError(f"Each --invite needs a name of its own, other than yours ({names[0]}).")

    def announce(links: dict[str, str]) -> None:
        for name, link in links.items():
            click.echo(link if name == names[0] else f"{link}  {plain(name)}")
        say(f"Reviewing as {names[0]}. Open the first address if no page appears. Ctrl-C stops the bench.")
        if expose:
            say(f"Listening on {expose} without encryption: whoever sees a link can read solutions and run code here.")

    place = Place(port, expose or Place.address, url)
    with suppress(KeyboardInterrupt):
        at_once = jobs or default_jobs()
        serve(options.open_home(), names, place, announce, at_once=at_once, trusted=trust_patch, browser=not no_browser)
    say("Stopped. Every decision and saved edit is kept.")
