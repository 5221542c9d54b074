"""Builds real git repositories for tests."""

import os
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from textwrap import dedent

START = datetime(2026, 3, 1, tzinfo=UTC)
SINCE = "2026-02-01"

CALC = {
    "calc.py": "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return a * 2\n",
    "tests/test_old.py": "from calc import double\n\n\ndef test_double():\n    assert double(2) == 4\n",
}
"""A project with a bug and no manifest, which is the quickest kind to test."""
FIX = {"calc.py": CALC["calc.py"].replace("a - b", "a + b")}
TEST = {"tests/test_add.py": "from calc import add\n\n\ndef test_add():\n    assert add(1, 2) == 3\n"}


class Link(str):
    """A file's content that makes it a symbolic link."""


class Executable(str):
    """A file's content that makes it a program."""


class Builder:
    """`files` maps a path to text (dedented), bytes, a Link, or None to delete. Commits are a minute apart."""

    def __init__(self, path, files=None):
        self.path = Path(path)
        self.path.mkdir(parents=True)
        self.now = START
        self.git("init", "-q", "-b", "main")
        if files is not None:
            self.commit("Start", files)

    def git(self, *args, author="Author", stdin=None):
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
        for role in ("AUTHOR", "COMMITTER"):
            env[f"GIT_{role}_NAME"] = author
            env[f"GIT_{role}_EMAIL"] = f"{author.lower().replace(' ', '.')}@example.com"
            env[f"GIT_{role}_DATE"] = self.now.isoformat()
        done = subprocess.run(["git", *args], cwd=self.path, env=env, input=stdin, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode(errors="replace").strip()

    def commit(self, message, files=None, author="Author"):
        write(self.path, files or {})
        self.now += timedelta(minutes=1)
        self.git("add", "--all", "--force")
        self.git("commit", "-q", "--allow-empty", "-m", message, author=author)
        return self.git("rev-parse", "HEAD")

    def squash(self, number, files, title="Fix addition", body="", author="Author"):
        return self.commit(f"{title} (#{number})\n\n{body}", files, author)

    def switch(self, branch, new=False):
        self.git("switch", "-q", *(["-c"] if new else []), branch)

    def merge(self, branch, message, author="Maintainer"):
        self.now += timedelta(minutes=1)
        self.git("merge", "-q", "--no-ff", "-m", message, branch, author=author)
        return self.git("rev-parse", "HEAD")


def write(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        if path.is_symlink() or content is None:
            path.unlink()
        if content is None:
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Link):
            path.symlink_to(content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        if isinstance(content, Executable):
            path.chmod(0o755)
