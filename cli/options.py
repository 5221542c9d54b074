"""Options that several commands share. A command imports what it needs when it runs, so that `--help` is quick."""

import getpass
import os
import re
import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from ..curation.home import Home

PATH = click.Path(path_type=Path)
_UNITS = {"h": 1 / 24, "d": 1, "w": 7, "m": 30, "y": 365}


def _keep(context: click.Context, param: click.Parameter, value: object) -> None:
    if value:
        context.meta[str(param.name)] = value


home_option = click.option(
    "--home",
    type=PATH,
    metavar="DIR",
    callback=_keep,
    expose_value=False,
    help="The folder of the database, caches and benchmarks. [default: $MINE_PRS_HOME, or your data folder]",
)
cluster_option = click.option(
    "--cluster",
    metavar="ADDRESS",
    callback=_keep,
    expose_value=False,
    help="Run the tests on the workers of this Dask scheduler.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
jobs_option = click.option(
    "--jobs",
    "-j",
    type=click.IntRange(1, 512),
    metavar="N",
    help="How many to run at once. [default: your cores, up to 8]",
)
repo_option = click.option("--repo", default=".", metavar="R", help="The repository's folder; bare too. [default: .]")
config_option = click.option(
    "--config", type=PATH, metavar="FILE", help="Settings. [default: mine-prs.toml in the repository, or here]"
)
reviewer_option = click.option(
    "--as",
    "reviewer",
    metavar="NAME",
    envvar="MINE_PRS_REVIEWER",
    help="Your name, for the record. [default: git's user.name]",
)


def given_home() -> Path | None:
    variable = os.environ.get("MINE_PRS_HOME")
    given: Path | None = click.get_current_context().meta.get("home")
    return given or (Path(variable) if variable else None)


def open_home() -> "Home":
    from ..curation.home import Home

    context, home = click.get_current_context(), Home.at(given_home())
    if address := context.meta.get("cluster"):
        from ..pipeline.cluster import Cluster

        context.call_on_close((cluster := Cluster(address)).close)
        return Home(home.path, cluster)
    return home


def command_line(*words: str) -> str:
    """A command to suggest, with this one's --home."""
    home = click.get_current_context().meta.get("home")
    return shlex.join(["mine-prs", *words, *(["--home", str(home)] if home else [])])


def who(reviewer: str | None) -> str:
    if reviewer and reviewer.strip():
        return reviewer.strip()
    from ..pipeline.sources.clone import user_name

    return user_name() or getpass.getuser()


class Moment(click.ParamType[datetime]):
    name = "when"

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> datetime:
        text = str(value).strip()
        try:
            if ago := re.fullmatch(r"(\d+) ?(h|d|w|m|y)(?:ours?|ays?|eeks?|onths?|ears?)?", text.lower()):
                return datetime.now(UTC) - timedelta(days=int(ago[1]) * _UNITS[ago[2]])
            moment = datetime.fromisoformat(text)
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        except (ValueError, OverflowError):
            self.fail(f"{text!r} is no date. Write one as 2026-08-21, or a span back from now as 30d, 6w or 3m.")
