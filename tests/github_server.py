"""A stand-in for GitHub on loopback. It runs each query against GitHub's published schema, and serves git over HTTP."""

import base64
import hashlib
import json
import os
import subprocess
import threading
import time
from datetime import UTC, datetime
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import graphql

SCHEMA = Path(os.environ.get("GITHUB_GRAPHQL_SCHEMA", "schema.graphql"))
TOKEN = "dummy-token-0123456789"


@cache
def _schema():
    return graphql.build_schema(SCHEMA.read_text(), assume_valid=True, assume_valid_sdl=True)


def stamp(moment):
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _connection(nodes):
    def resolve(info, first=None, last=None, **defaults):
        assert 1 <= (first or last) <= 100, "GitHub takes 1 to 100 nodes at a time"
        return {"nodes": nodes[:first] if first else nodes[-last:]}

    return resolve


def commits_of(folder, *revisions):
    """Commits as GitHub lists them, oldest first."""
    log = ["git", "-C", folder, "log", "-z", "--reverse", "--format=%at%n%an%n%ae%n%B", *revisions]
    records = subprocess.run(log, capture_output=True, check=True).stdout.decode(errors="replace").split("\0")[:-1]
    return [
        {"authoredDate": stamp(datetime.fromtimestamp(int(at), UTC)), "author": {"name": name, "email": email}}
        | {"message": message.strip()}
        for at, name, email, message in (record.split("\n", 3) for record in records)
    ]


class GitHubServer(ThreadingHTTPServer):
    """It has the repositories under `root`, as `owner/name.git`. `faults` are played in turn, one a query."""

    def __init__(self, root, name="team/calc"):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.name = Path(root), name
        self.pulls, self.faults, self.queries, self.secrets = {}, [], [], []
        self.heaviest, self.private = 100, False
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *args):
        self.shutdown()
        super().__exit__(*args)

    @property
    def env(self):
        empty = self.root / "empty-home"
        empty.mkdir(parents=True, exist_ok=True)
        own = {"HOME": str(empty), "XDG_CONFIG_HOME": str(empty), "GIT_CONFIG_NOSYSTEM": "1", "no_proxy": "127.0.0.1"}
        return own | {"GITHUB_API_URL": f"{self.url}/api/v3", "GITHUB_TOKEN": TOKEN, "MINE_PRS_OFFLINE": "0"}

    def add(self, number, merge, when, commits=(), labels=(), issues=(), reviews=(), **more):
        self.pulls[number] = {
            "number": number,
            "title": "Fix addition",
            "body": "",
            "mergedAt": stamp(when),
            "updatedAt": stamp(when),
            "headRefName": "fix",
            "baseRefName": "main",
            "author": {"__typename": "User", "login": "author"},
            "mergeCommit": merge and {"oid": merge},
            "labels": _connection([{"name": name} for name in labels]),
            "latestOpinionatedReviews": _connection(list(reviews)),
            "closingIssuesReferences": _connection(list(issues)),
            "commits": _connection([{"commit": commit} for commit in commits]),
        } | more

    def repository(self, info, owner, name, followRenames):
        if f"{owner}/{name}".lower() != self.name:
            raise LookupError(f"Could not resolve to a Repository with the name '{owner}/{name}'.")
        return {"pullRequests": self._page, "pullRequest": self._one}

    def _one(self, info, number):
        if number not in self.pulls:
            raise LookupError(f"Could not resolve to a PullRequest with the number of {number}.")
        return self.pulls[number]

    def _page(self, info, states, orderBy, first, after=None):
        assert (states, orderBy) == (["MERGED"], {"field": "UPDATED_AT", "direction": "DESC"}) and 1 <= first <= 100
        keyed = {f"{it['updatedAt']} {it['number']:09}": it for it in self.pulls.values()}
        keys = [key for key in sorted(keyed, reverse=True) if not after or key < after]
        page = keys[:first]
        return {
            "nodes": [keyed[key] for key in page],
            "pageInfo": {"hasNextPage": len(keys) > first, "endCursor": page[-1] if page else None},
        }


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def send(self, status, body, headers=(), cut=False):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **dict(headers), "Content-Length": len(data)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if cut else data)

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        kind, _, secret = self.headers.get("Authorization", " ").partition(" ")
        secret = base64.b64decode(secret).decode().partition(":")[2] if kind == "Basic" else secret
        self.server.secrets += [secret] if secret else []
        if self.path == "/api/graphql":
            self.query(json.loads(body), secret)
        elif self.server.private and secret != TOKEN:
            self.send(401, b"", {"WWW-Authenticate": 'Basic realm="GitHub"'})
        elif "/info/lfs/" in self.path:
            self.large_files(body)
        else:
            self.git(body)

    do_GET = do_POST

    def query(self, asked, secret):
        server = self.server
        server.queries.append(asked["variables"])
        fault = server.faults.pop(0) if server.faults else None
        if secret != TOKEN:
            return self.send(401, {"message": "Bad credentials"})
        if asked["variables"].get("size", 1) > server.heaviest:
            return self.send(502, b"<html>Bad Gateway</html>", {"Content-Type": "text/html"})
        if fault == "rate limit":
            errors = [{"type": "RATE_LIMITED", "message": "API rate limit exceeded for user ID 1."}]
            return self.send(
                200, {"errors": errors}, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time())}
            )
        if fault == "secondary limit":
            return self.send(403, {"message": "You have exceeded a secondary rate limit."}, {"Retry-After": 1})
        result = graphql.graphql_sync(
            _schema(), asked["query"], {"repository": server.repository}, variable_values=asked["variables"]
        )
        answer = result.formatted
        for error, formatted in zip(result.errors or (), answer.get("errors", ()), strict=True):
            formatted["type"] = "NOT_FOUND" if isinstance(error.original_error, LookupError) else "INVALID"
        return self.send(200, answer, cut=fault == "cut")

    def large_files(self, body):
        files = {hashlib.sha256(it.read_bytes()).hexdigest(): it for it in self.server.root.glob("lfs/*")}
        if not self.path.endswith("/batch"):
            return self.send(200, files[self.path.rpartition("/")[2]].read_bytes())
        here = self.server.url + self.path.removesuffix("batch")
        objects = [it | {"actions": {"download": {"href": here + it["oid"]}}} for it in json.loads(body)["objects"]]
        return self.send(200, {"objects": objects}, {"Content-Type": "application/vnd.git-lfs+json"})

    def git(self, body):
        path, _, query = self.path.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        output = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True).stdout
        head, _, data = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        self.send(int(headers.pop("Status", "200")[:3]), data, headers)
