"""The copy of a task's base that someone works in, and the patch that their work amounts to."""

import codecs
import re
import tempfile
from pathlib import Path

from . import folders
from .errors import Problem
from .git import Repo, object_format, run_git
from .records import Task, digest

_MARKER = ".git/mine-prs-task"
_LITTER = ("__pycache__/", "*.pyc", ".pytest_cache/", ".venv/", "*.egg-info/")


def _marker(task: Task) -> str:
    return digest("workspace", task.base, task.solution)[:32]


def checkout(task: Task, repo: Repo, folder: Path) -> None:
    """The base as the single commit of a new repository, which holds no other object."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Problem(f"{folder} is not an empty folder. Name a new one.")
    with folders.made_whole(folder.resolve()) as fresh:
        assert fresh
        own = Repo.create(fresh / ".git", object_format=object_format(task.base))
        with tempfile.TemporaryFile() as pack:
            repo.pack([task.base], pack)
            pack.seek(0)
            own.unpack(pack)
        own.run("config", "core.bare", "false")
        own.run("symbolic-ref", "HEAD", "refs/heads/main")
        own.run("update-ref", "HEAD", own.text("commit-tree", "-m", "Initial commit", task.base))
        run_git("read-tree", "--reset", "-u", "HEAD", cwd=fresh)
        (fresh / ".git/info/exclude").write_text("\n".join(_LITTER) + "\n")
        (fresh / _MARKER).write_text(_marker(task) + "\n")


def as_git_wrote(patch: bytes) -> bytes:
    """Undo what editors do to a patch. git never ends a `+++` line with CR, so one there means all lines got one."""
    if re.search(rb"(?m)^\+\+\+ [^\n]*\r$", patch):
        patch = patch.replace(b"\r\n", b"\n")
    patch = patch.removeprefix(codecs.BOM_UTF8)
    return patch if patch.endswith(b"\n") else patch + b"\n"


def checkpoint(task: Task, repo: Repo, folder: Path) -> bytes:
    """All that differs from the base, committed or not, as one patch. The workspace's own `.git` has no say."""
    marker = folder / _MARKER
    if not marker.is_file() or marker.read_text(errors="replace").strip() != _marker(task):
        raise Problem(f"{folder} is not a workspace of this task. Make one with `mine-prs checkout`, or use --patch.")
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "ignore").write_text("\n".join(_LITTER) + "\n")
        env = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_WORK_TREE": str(folder.resolve())}
        repo.run("read-tree", task.base, env=env)
        repo.run("-c", f"core.excludesFile={scratch}/ignore", "add", "--all", env=env, cwd=folder)
        return repo.diff(task.base, repo.run("write-tree", env=env).decode().strip()).encode()
