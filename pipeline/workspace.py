"""The copy of a task's base that someone works in, and the patch that their work amounts to."""

import codecs
import re
from pathlib import Path

from . import folders
from .errors import Problem
from .git import GitError, PatchError, Repo, Tree, object_format, run_git
from .records import Task, digest
from .snapshot import LITTER, snapshot

MOST_PATCH_BYTES = 100 << 20
COMMIT_MESSAGE = "Initial commit"

_MARKER = "mine-prs-task"
_HEADER = re.compile(rb"(?m)^diff --git (.*)|^(?:rename|copy) (?:from|to) (.*)|^--- (.*)\n\+\+\+ (.*)\n@@ ")
# git would take `/etc/x` for `etc/x`.
_OUTSIDE = re.compile(rb'^"?([ab]/)?/(?!dev/null\b)| "?b//|(^"?|/)(\.\.|\.git)/', re.IGNORECASE)


def _marker(task: Task) -> bytes:
    return digest("workspace", task.base, task.solution)[:32].encode() + b"\n"


def make_repository(task: Task, repo: Repo, tree: str, folder: Path, *, write_files: bool) -> None:
    """Give the folder a `.git` with `tree` as its single commit, and no other object."""
    folders.remove(folder / ".git")
    own = Repo.create(folder / ".git", borrow=repo.objects, object_format=object_format(tree))
    listing = repo.run("rev-list", "--objects", "--no-object-names", tree)
    # No search for deltas, and the pack comes with its index: nothing is inflated or hashed again.
    own.run("pack-objects", "-q", "--window=0", "--delta-base-offset", own.objects / "pack/pack", stdin=listing)
    (own.objects / "info/alternates").unlink()
    with (own.path / "config").open("a") as config:
        config.write("[core]\n\tbare = false\n[user]\n\tname = Developer\n\temail = developer@localhost\n")
    own.run("symbolic-ref", "HEAD", "refs/heads/main")
    own.run("update-ref", "HEAD", own.text("commit-tree", "-m", COMMIT_MESSAGE, tree))
    run_git("read-tree", "--reset", *(["-u"] if write_files else []), "HEAD", cwd=folder)
    (own.path / "info/exclude").write_text("\n".join(LITTER) + "\n")
    (own.path / _MARKER).write_bytes(_marker(task))


def checkout(task: Task, repo: Repo, folder: Path) -> None:
    """The base as the single commit of a new repository."""
    with folders.filled(folder) as fresh:
        try:
            make_repository(task, repo, task.base, fresh, write_files=True)
        except GitError as error:
            if "invalid path" not in error.log:
                raise
            raise Problem(
                f"The task's base holds a path that leaves the workspace, so it is refused: {error.log}"
            ) from error


def accept(patch: bytes) -> bytes:
    """The patch as git wrote it, unless it is too large or names a file outside the tree."""
    unpacked = sum(map(int, re.findall(rb"(?m)^literal (\d{1,30})\r?$", patch)))
    if max(len(patch), unpacked) > MOST_PATCH_BYTES:
        raise PatchError(f"The patch holds over {MOST_PATCH_BYTES >> 20} MB. Leave out build output and data.")
    patch = _as_git_wrote(patch)
    for name in (name for names in _HEADER.findall(patch) for name in names if _OUTSIDE.search(name)):
        shown = name[:200].decode(errors="replace")
        raise PatchError(f"The patch names a path outside the working tree ({shown}). Make it with `git diff`.")
    return patch


def _as_git_wrote(patch: bytes) -> bytes:
    """Undo what editors do to a patch. git never ends a `+++` line with CR, so one there means all lines got one."""
    if patch.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell's `>` writes
        patch = patch.decode("utf-16", "replace").encode()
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
