"""Serves one attempt: passes what its meter admits to the provider, and the reply back as it comes."""

import json
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from http.server import BaseHTTPRequestHandler

import httpx

from ...pipeline.agent_settings import Protocol
from .meter import Flight, Meter, Refusal
from .replies import Json
from .requests import LARGEST_REQUEST

_METERED: dict[str, Protocol] = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/responses/compact": "responses",
    "/messages": "messages",
}
_FREE: dict[str, Protocol] = {"/messages/count_tokens": "messages"}
_PATIENCE_SECONDS = 60
_KEPT_BACK = frozenset((
    "host", "connection", "keep-alive", "content-length", "transfer-encoding", "te", "upgrade", "expect", "cookie",
    "accept-encoding", "content-encoding", "authorization", "proxy-authorization", "x-api-key", "api-key",
    "set-cookie", "location", "server", "date", "alt-svc",
))  # fmt: skip
_TIMEOUT = httpx.Timeout(900, connect=30)


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


@dataclass(frozen=True)
class Gateway:
    meter: Meter
    upstream: httpx.URL
    protocols: tuple[Protocol, ...]
    client: httpx.Client

    def answer(self, connection: socket.socket) -> None:
        """Until the other side has no more to ask."""
        with connection, suppress(OSError):
            _Handler(connection, self)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, connection: socket.socket, gateway: Gateway) -> None:
        self._gateway, self._meter = gateway, gateway.meter
        super().__init__(connection, ("", 0), None)  # type: ignore[arg-type]

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_GET(self) -> None:
        self._refuse(Refusal(404, "The mine-prs gateway passes on requests to the model, and nothing else."))

    do_HEAD = do_PUT = do_DELETE = do_PATCH = do_CONNECT = do_GET

    def do_POST(self) -> None:
        path, _, query = self.path.partition("?")
        path = path.removeprefix("/v1")
        try:
            body, request = self._read()
            if (protocol := _METERED.get(path) or _FREE.get(path)) not in self._gateway.protocols or not protocol:
                return self.do_GET()
            if protocol == "chat" and request.get("stream"):
                body = _asking_for_counts(body, request)
            outgoing = self._outgoing(path, query, body)
            if path in _FREE:
                self._meter.check(protocol, request)
                flight = Flight(protocol, len(body), 0)
            else:
                flight = self._meter.admit(protocol, request, len(body))
        except Refusal as refusal:
            return self._refuse(refusal)
        except RecursionError:
            return self._refuse(Refusal(400, "The request is nested too deeply."))
        trouble = "the gateway failed"
        try:
            trouble = self._relay(outgoing, flight)
        finally:
            if path not in _FREE:
                self._meter.settle(flight, trouble)
        if trouble and not flight.status:
            self._refuse(Refusal(502, f"The provider can't be reached: {self._meter.credentials.hide(trouble)}"))
        self.close_connection |= bool(trouble)
        return None

    def _read(self) -> tuple[bytes, Json]:
        length = self.headers.get("content-length", "")
        if not length.isdecimal() or self.headers.get("content-encoding", "identity") != "identity":
            raise Refusal(411, "Send the request uncompressed, with a Content-Length.")
        if len(length) > 12 or int(length) > LARGEST_REQUEST:
            raise Refusal(413, f"A request may have {LARGEST_REQUEST >> 20} MB at most.")
        body = self.rfile.read(int(length))
        with suppress(ValueError):
            if isinstance(request := json.loads(body), dict):
                return body, request
        raise Refusal(400, "The request is not a JSON object.")

    def _outgoing(self, path: str, query: str, body: bytes) -> httpx.Request:
        base = self._gateway.upstream
        url = base.copy_with(path=base.path.rstrip("/") + path)
        headers = {name.lower(): it for name, it in self.headers.items() if it.isascii() and it.isprintable()}
        headers = {name: it for name, it in headers.items() if name not in _KEPT_BACK}
        return httpx.Request(
            "POST",
            url.copy_merge_params({"beta": "true"}) if query == "beta=true" else url,
            headers={**headers, "accept-encoding": "identity", **self._meter.credentials.headers},
            content=body,
            extensions={"timeout": _TIMEOUT.as_dict()},
        )

    def _relay(self, outgoing: httpx.Request, flight: Flight) -> str:
        """What went wrong, if anything. The reply is read to its end even if the harness leaves, for its counts."""
        hide = self._meter.credentials.hide
        try:
            response = self._gateway.client.send(outgoing, stream=True)
        except httpx.HTTPError as error:
            flight.sent = not isinstance(
                error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError | httpx.UnsupportedProtocol
            )
            return str(error) or type(error).__name__
        try:
            flight.hear(status=response.status_code)
            headers = [(name, hide(it)) for name, it in response.headers.items() if name not in _KEPT_BACK]
            self._start(response.status_code, [*headers, ("transfer-encoding", "chunked")])
            chunks = (
                response.iter_bytes()
                if response.is_success
                else [hide(response.read().decode(errors="replace")).encode()]
            )
            for chunk in filter(None, chunks):
                self._write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
                flight.hear(chunk)
            self._write(b"0\r\n\r\n")
        except httpx.HTTPError as error:
            return str(error) or type(error).__name__
        finally:
            response.close()
        return ""

    def _start(self, status: int, headers: list[tuple[str, str]]) -> None:
        lines = [f"HTTP/1.1 {status} ", *(f"{name}: {value}" for name, value in headers), "", ""]
        self._write("\r\n".join(lines).encode())

    def _write(self, data: bytes) -> None:
        try:
            self.connection.sendall(data)
        except OSError:
            self.close_connection = True

    def _refuse(self, refusal: Refusal) -> None:
        kind = "api_error" if refusal.status >= 500 else "invalid_request_error"
        body = json.dumps({"type": "error", "error": {"type": kind, "message": str(refusal)}}).encode()
        headers = {"content-type": "application/json", "content-length": str(len(body)), "connection": "close"}
        self._start(refusal.status, list(headers.items()))
        self._write(body if self.command != "HEAD" else b"")
        self.close_connection = True


def _asking_for_counts(body: bytes, request: Json) -> bytes:
    """The one change that we make: a streamed chat has no token counts unless it asks."""
    options = given if isinstance(given := request.get("stream_options"), dict) else {}
    if options.get("include_usage"):
        return body
    return json.dumps(request | {"stream_options": options | {"include_usage": True}}).encode()


@contextmanager
def open_gateway(meter: Meter, url: str, protocols: tuple[Protocol, ...]) -> Iterator[Gateway]:
    """When the block ends, the meter's account is final."""
    upstream = httpx.URL(url)
    by_proxy = upstream.host not in ("localhost", "127.0.0.1", "::1")
    with httpx.Client(verify=_tls(), limits=httpx.Limits(max_connections=None), trust_env=by_proxy) as client:
        try:
            yield Gateway(meter, upstream, protocols, client)
        finally:
            meter.close(_PATIENCE_SECONDS)
