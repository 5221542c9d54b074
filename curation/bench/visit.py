"""One request of one reviewer, and the pages that answer it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from urllib.parse import quote, urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.responses import HTMLResponse, RedirectResponse, Response

from ...pipeline.errors import Problem
from ...pipeline.records import encodable
from ..home import Home
from . import diffs
from .jobs import Job
from .listing import View
from .seats import Bench, Notice, Seat


def _gist(message: str) -> str:
    """The line of a failure that says most."""
    lines = [line.strip() for line in message.strip().split("\n")]
    return next((line[1:].strip() for line in lines if line.startswith("E ")), lines[0])[:240]


@cache
def templates() -> Environment:
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    environment = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "number": "{:,}".format,
        "counted": lambda number, noun: f"{number:,} {noun}{'s' * (number != 1)}",
        "files": diffs.files,
        "gist": _gist,
        "code_spans": re.compile(r"(`[^`\n]+`)").split,
    }
    return environment


@dataclass(frozen=True)
class Visit:
    bench: Bench
    seat: Seat
    path: Mapping[str, str]
    query: Mapping[str, str]
    form: Mapping[str, str] = field(default_factory=dict)
    upload: bytes = b""

    @property
    def home(self) -> Home:
        return self.bench.home

    @cached_property
    def view(self) -> View:
        return View.of(self.query)

    def number(self, name: str, default: int | None = None) -> int:
        given = self.form.get(name) or self.path.get(name) or self.query.get(name, "")
        if re.fullmatch(r"[0-9]{1,9}", given):
            return int(given)
        if default is None:
            raise Problem(f"The request has no number for `{name}`. Load the page again.")
        return default

    def url(self, *parts: object, **changes: object) -> str:
        """An address of this reviewer's, with the queue's filters. An empty change takes one out."""
        query = urlencode(
            {name: value for name, value in (self.view.query | changes).items() if value}, errors="replace"
        )
        path = "/".join(quote(str(part), safe="") for part in (self.seat.secret, *(parts or ("",))))
        return f"/{path}?{query}" if query else f"/{path}"

    def go(self, *parts: object, notice: Notice | None = None, **changes: object) -> Response:
        self.seat.notice = notice or self.seat.notice
        return RedirectResponse(self.url(*parts, **changes), 303)

    @property
    def tray(self) -> list[Job]:
        return [job for job in self.bench.jobs.newest_first() if job.reviewer == self.seat.name and not job.dismissed]

    def fragment(self, template: str, **context: object) -> str:
        root = f"/{self.seat.secret}"
        page = templates().get_template(f"{template}.html")
        return encodable(
            page.render(context, url=self.url, root=root, view=self.view, me=self.seat.name, tray=self.tray)
        )

    def page(self, template: str, status: int = 200, **context: object) -> Response:
        notice, self.seat.notice = self.seat.notice, None
        return HTMLResponse(self.fragment(template, notice=notice, **context), status)
