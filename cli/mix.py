"""The table of the repository's mix beside the candidates', and the option that asks for another."""

from itertools import groupby
from typing import TYPE_CHECKING

import click

from .terminal import plain

if TYPE_CHECKING:
    from ..curation.funnel import Funnel
    from ..curation.mix import Share

_MOST_ROWS = 5


class Mix(click.ParamType[dict[str, dict[str, float]]]):
    name = "mix"

    def convert(
        self, value: object, param: click.Parameter | None, ctx: click.Context | None
    ) -> dict[str, dict[str, float]]:
        wanted: dict[str, dict[str, float]] = {}
        for part in str(value).split(","):
            key, _, weight = part.strip().rpartition("=")
            trait, _, name = key.partition(".")
            if not (name and weight.removesuffix("%").replace(".", "", 1).isdecimal()):
                self.fail(f"{part!r} is not TRAIT.VALUE=WEIGHT. Write a mix as kind.fix=60,kind.feature=40.")
            wanted.setdefault(trait, {})[name] = float(weight.removesuffix("%"))
        return wanted


def print_mix(funnel: "Funnel", err: bool) -> None:
    from ..db.tables import Status

    proven = funnel.count(Status.PENDING, Status.APPROVED)
    if not (proven or funnel.count(Status.SELECTED)):
        return
    shares = funnel.mix(Status.PENDING, Status.APPROVED) if proven else funnel.mix(Status.SELECTED)
    heading = f"{'Mix':<46}{'human work':>14}{'candidates' if proven else 'selected':>14}"
    click.echo("\n" + click.style(heading, bold=True), err=err)
    for trait, group in groupby(shares, lambda it: it.trait):
        its = list(group)
        rows = [(it.value, [it]) for it in its]
        if its[_MOST_ROWS + 1 :]:
            rows[_MOST_ROWS:] = [(f"{len(its) - _MOST_ROWS:,} more", its[_MOST_ROWS:])]
        for at, (name, held) in enumerate(rows):
            work = f"{sum(it.work for it in held):>9,}{sum(it.work_share for it in held):>5.0%}"
            chosen = f"{sum(it.chosen for it in held):>9,}{sum(it.chosen_share for it in held):>5.0%}"
            click.echo(f"  {'' if at else trait:<12}{_name(name):<32}{work}{chosen}", err=err)
    if gaps := sorted((it for it in shares if not it.chosen), key=lambda it: -it.work):
        more = f", and {len(gaps) - 8:,} more" if gaps[8:] else ""
        click.echo(f"No task: {', '.join(map(_gap, gaps[:8]))}{more}.", err=err)


def _name(value: str) -> str:
    return plain(value if len(value) <= 31 else f"…{value[-30:]}").replace("\n", " ")


def _gap(share: "Share") -> str:
    return f"{share.trait} {_name(share.value)} ({share.work:,})"
