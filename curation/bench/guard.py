"""Lets in only a reviewer's own browser, and tells it to trust nothing but us.

The secret is in the path, not in a cookie: a browser sends a cookie to every port of the host, another user's too.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .seats import Seat

MOST_BYTES = 32 << 20

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",  # under no-referrer, a form's Origin would be null
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


@dataclass(frozen=True)
class Guard:
    app: ASGIApp
    seats: Sequence[Seat]
    origin: str
    """Where browsers reach us, as a browser would write it."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        given = scope["path"].lstrip("/").partition("/")[0].encode(errors="replace")
        seat = next((it for it in self.seats if secrets.compare_digest(given, it.secret.encode())), None)
        refusal = self._refusal(scope["method"], Headers(scope=scope))
        if refusal or not seat:
            status, words = refusal or (
                403,
                "Open the address that `mine-prs review` printed. It is new at each start.",
            )
            await PlainTextResponse(words, status)(scope, receive, send_guarded)
        else:
            await self.app({**scope, "root_path": f"/{seat.secret}", "seat": seat}, receive, send_guarded)

    def _refusal(self, method: str, headers: Headers) -> tuple[int, str] | None:
        host = headers.get("host", "").lower()
        name = host.rpartition(":")[0] if host.rpartition(":")[2].isdigit() else host
        # Any port: the near end of an SSH tunnel may have another than ours.
        if name.strip("[]") not in (*_LOOPBACK, urlsplit(self.origin).hostname):
            return 403, "The bench is not served under this host name. Start it with --url if it should be."
        own = (None, self.origin, f"http://{host}")
        if headers.get("origin") not in own:
            return 403, "The request came from another site."
        if method in ("GET", "HEAD"):
            return None
        if headers.get("sec-fetch-site", "same-origin") != "same-origin":
            return 403, "The request came from another site."
        if "transfer-encoding" in headers:
            return 411, "The request must state its length."
        if int(headers.get("content-length", 0)) > MOST_BYTES:
            return 413, f"That is over {MOST_BYTES >> 20} MB. Go back, and send less or use the terminal."
        return None
