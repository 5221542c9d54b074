"""A company's npm registry and proxy, on loopback."""

import base64
import io
import json
import os
import select
import socket
import ssl
import subprocess
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PASSWORD, PROXY_PASSWORD = "dummy-password", "dummy-for-the-proxy"


def basic(password):
    return base64.b64encode(f"me:{password}".encode()).decode()


class Quiet(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Registry(Quiet):
    """Its server has `releases`, each a manifest, and `times`, the upload dates. It may want a `login`."""

    def do_GET(self):
        if self.server.login and self.headers["Authorization"] != f"Basic {self.server.login}":
            return self.send_error(401)
        name, _, file = self.path[1:].partition("/-/")
        releases = {it["version"]: it for it in self.server.releases if it["name"] == name}
        if not releases:
            return self.send_error(404)
        if file:
            content = json.dumps(releases[file.removeprefix(f"{name}-").removesuffix(".tgz")]).encode()
            with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
                (entry := tarfile.TarInfo("package/package.json")).size = len(content)
                archive.addfile(entry, io.BytesIO(content))
            body = packed.getvalue()
        else:
            versions = {
                version: it | {"dist": {"tarball": f"{self.server.url}{name}/-/{name}-{version}.tgz"}}
                for version, it in releases.items()
            }
            document = {"name": name, "dist-tags": {"latest": max(versions)}, "versions": versions}
            body = json.dumps(document | ({"time": self.server.times} if self.server.times else {})).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body)


class Proxy(Quiet):
    """Wants a password, and leads to its server's `port` whatever is asked for."""

    def do_CONNECT(self):
        if self.headers["Proxy-Authorization"] != f"Basic {basic(PROXY_PASSWORD)}":
            return self.send_error(407)
        self.server.used = True
        self.send_response(200)
        self.end_headers()
        with socket.create_connection(("127.0.0.1", self.server.port)) as far:
            other = {far: self.connection, self.connection: far}
            while data := (end := select.select(list(other), [], [])[0][0]).recv(65536):
                other[end].sendall(data)
        return None


@contextmanager
def serving(handler, certificate=None, **state):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if certificate:
            (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, f"{certificate}.key")
            server.socket = context.wrap_socket(server.socket, server_side=True)
        url = f"http{'s' * bool(certificate)}://127.0.0.1:{server.server_port}/"
        vars(server).update({"url": url, "login": "", "times": {}, "used": False} | state)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def make_certificate(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    argv = ["openssl", "req", *options.split(), "-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost"]
    subprocess.run([*argv, "-out", file, "-keyout", f"{file}.key"], check=True, capture_output=True)
    return file


def new_user(home, monkeypatch):
    """One with none of this machine's registry settings."""
    for name in list(os.environ):
        if name.lower().startswith(("npm_", "node_", "ssl_", "curl_", "netrc")) or "proxy" in name.lower():
            monkeypatch.delenv(name)
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    return home
