"""Opens the port, and serves the bench until it is stopped."""

import html
import ipaddress
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import uvicorn

from ...pipeline.errors import Problem, UsageProblem
from .. import review
from ..home import Home
from . import actions
from .app import application
from .guard import Guard
from .jobs import working
from .seats import Bench, Seat

USUAL_PORT = 8377
"""A browser keeps unsaved text by port, so the same one is tried first each time."""


@dataclass(frozen=True)
class Place:
    port: int | None = None
    address: str = "127.0.0.1"
    url: str | None = None


def _listen(place: Place) -> socket.socket:
    family = socket.AF_INET6 if ":" in place.address else socket.AF_INET
    if place.port is None:
        with suppress(OSError):
            return socket.create_server((place.address, USUAL_PORT), family=family)
    try:
        return socket.create_server((place.address, place.port or 0), family=family)
    except OSError as error:
        advice = "Name another with --port; 0 picks a free one."
        raise Problem(
            f"Port {place.port or 0} of {place.address} can't be opened: {error.strerror}. {advice}"
        ) from error


def _check(place: Place) -> None:
    try:
        everywhere = ipaddress.ip_address(place.address).is_unspecified
    except ValueError:
        raise UsageProblem(f"--expose takes an IP address of this machine, and `{place.address}` is none.") from None
    if everywhere and not place.url:
        raise UsageProblem(f"With --expose {place.address}, say with --url at which address browsers reach the bench.")


def _public_origin(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url.lower())
        usual = {"http": 80, "https": 443}.get(parts.scheme)
        if usual and parts.hostname and not (parts.path.strip("/") or parts.query or parts.username):
            return f"{parts.scheme}://{parts.netloc.removesuffix(f':{usual}') if parts.port else parts.netloc}"
    raise UsageProblem(f"--url takes a scheme and a host with no path, as https://review.example.com, and not `{url}`.")


@contextmanager
def _opened_in_browser(link: str) -> Iterator[None]:
    """By way of a private file, since any user of the machine can read a command's arguments."""
    with tempfile.TemporaryDirectory(prefix="mine-prs-") as folder:
        page = Path(folder, "review.html")
        page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(link)}">')
        threading.Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()
        yield


def serve(
    home: Home,
    names: Sequence[str],
    place: Place,
    announce: Callable[[dict[str, str]], None],
    *,
    at_once: int,
    trusted: bool,
    browser: bool,
) -> None:
    """`announce` is given each reviewer's link once the port is open. The browser opens the first."""
    _check(place)
    public = place.url and _public_origin(place.url)
    review.recount(home)
    with _listen(place) as listener, working(at_once) as jobs, ExitStack() as stack:
        # Connections inherit it. Without it, each page waits 40 ms for an acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host = f"[{place.address}]" if ":" in place.address else place.address
        origin = public or f"http://{host}:{listener.getsockname()[1]}"
        bench = Bench(home, [Seat(name) for name in names], jobs, at_once, trusted)
        app = Guard(application(bench), bench.seats, origin)
        links = {seat.name: f"{origin}/{seat.secret}/" for seat in bench.seats}
        actions.resume(bench)
        if browser:
            stack.enter_context(_opened_in_browser(links[names[0]]))
        announce(links)
        # An access log would hold the secrets.
        config = uvicorn.Config(
            app, log_level="error", access_log=False, lifespan="off", ws="none", timeout_graceful_shutdown=3
        )
        uvicorn.Server(config).run([listener])
