"""Private registries for Go and Cargo, on loopback, which hold packages that a test makes up."""

import gzip
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(files, token=None):
    """Yields its address. `files` may be filled later."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            refused = token and self.headers["Authorization"] != token
            body = b"not for you" if refused else files.get(self.path)
            self.send_response(401 if refused else 404 if body is None else 200)
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            self.wfile.write(body or b"")

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def go_module(path, version, files):
    files = {"go.mod": f"module {path}\n\ngo 1.21\n"} | files
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as zipped:
        for name, text in files.items():
            zipped.writestr(f"{path}@{version}/{name}", text)
    parts = {"info": json.dumps({"Version": version}).encode(), "mod": files["go.mod"].encode()}
    return {f"/{path}/@v/{version}.{end}": it for end, it in (parts | {"zip": archive.getvalue()}).items()}


def crate(name, version, source):
    """`name` has four letters or more."""
    files = {"Cargo.toml": f'[package]\nname = "{name}"\nversion = "{version}"\n', "src/lib.rs": source}
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        for path, text in files.items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    packed = gzip.compress(archive.getvalue(), mtime=0)
    checksum = hashlib.sha256(packed).hexdigest()
    row = {"name": name, "vers": version, "deps": [], "features": {}, "cksum": checksum}
    return {
        f"/{name[:2]}/{name[2:4]}/{name}": json.dumps(row).encode(),
        f"/crates/{name}/{version}/download": packed,
    }
