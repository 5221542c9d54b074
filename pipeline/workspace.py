"""The copy of a task's base that someone works in, and the patch that their work amounts to."""

import codecs
import re
from pathlib import Path

from . import folders
from .errors import Problem
from .git import Repo, Tree, object_format, run_git
from .records import Task, digest
from .snapshot import litter, snapshot

MOST_PATCH_BYTES = 100 << 20

_MARKER = "mine-prs-task"


def _marker(task: Task) -> bytes:
    return digest("workspace", task.base, task.solution)[:32].encode() + b"\n"


def make_repository(task: Task, repo: Repo, tree: str, folder: Path, *, write_files: bool) -> None:
    """Give the folder a `.git` with `tree` as its single commit, and no other object."""
    folders.remove(folder / ".git")
    own = Repo.create(folder / ".git", object_format=object_format(tree))
    listing = repo.run("rev-list", "--objects", "--no-object-names", tree)
    # No search for deltas, and the pack comes with its index: nothing is inflated or hashed again.
    repo.run("pack-objects", "-q", "--window=0", "--delta-base-offset", own.objects / "pack/pack", stdin=listing)
    own.run("config", "core.bare", "false")
    with (own.path / "config").open("a") as config:
        config.write("[user]\n\tname = Developer\n\temail = developer@localhost\n")
    own.run("symbolic-ref", "HEAD", "refs/heads/main")
    own.run("update-ref", "HEAD", own.text("commit-tree", "-m", "Initial commit", tree))
    run_git("read-tree", "--reset", *(["-u"] if write_files else []), "HEAD", cwd=folder)
    (own.path / "info/exclude").write_text("\n".join(litter()) + "\n")
    (own.path / _MARKER).write_bytes(_marker(task))


def checkout(task: Task, repo: Repo, folder: Path) -> None:
    """The base as the single commit of a new repository."""
    with folders.filled(folder) as fresh:
        make_repository(task, repo, task.base, fresh, write_files=True)


def as_git_wrote(patch: bytes) -> bytes:
    """Undo what editors do to a patch. git never ends a `+++` line with CR, so one there means all lines got one."""
    if re.search(rb"(?m)^\+\+\+ [^\n]*\r$", patch):
        patch = patch.replace(b"\r\n", b"\n")
    patch = patch.removeprefix(codecs.BOM_UTF8)
    return patch if patch.endswith(b"\n") else patch + b"\n"


def checkpoint(task: Task, repo: Repo, folder: Path) -> tuple[bytes, list[str]]:
    """All that differs from the base, committed or not, as one patch; and the files too large to go into it."""
    marker = folder / ".git" / _MARKER
    plain = not (marker.is_symlink() or marker.parent.is_symlink()) and marker.is_file()
    if not plain or marker.stat().st_size > 100 or marker.read_bytes() != _marker(task):
        raise Problem(f"{folder} is not a workspace of this task. Make one with `mine-prs checkout`, or use --patch.")
    tree, left_out = snapshot(folder.resolve(), Tree(repo, task.base))
    return repo.diff(task.base, tree).encode(), left_out
