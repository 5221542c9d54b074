"""A chat-completions server on loopback that plays a script."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG = object()


def said(content, ending="stop", **more):
    choice = {"index": 0, "finish_reason": ending, "message": {"role": "assistant", "content": content, **more}}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 1000, "completion_tokens": 100}}, {}


def drafted(problem="Adding 1 and 2 gives -1.", goal="It should give 3."):
    return said(json.dumps({"problem": problem, "goal": goal, "constraints": []}))


def refused(status, message="no", **headers):
    return status, {"error": {"message": message}}, {"Retry-After": "0.01"} | headers


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(request | {"key": self.headers["Authorization"]})
        step = server.script.pop(0) if len(server.script) > 1 else server.script[0]
        if step is HANG:
            server.closing.wait()
            return
        status, body, headers = step(request) if callable(step) else step
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextmanager
def provider(*script):
    """The last step repeats."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.script, server.requests, server.closing = list(script), [], threading.Event()
        server.address = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
