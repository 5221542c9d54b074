"""Folders that several commands share, and that a crash must not leave half made."""

import errno
import fcntl
import json
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from .errors import Problem

LEAST_FREE_MB = 64
PARTIAL = ".mine-prs-partial-"


def no_room(path: Path | str) -> OSError:
    """No `StepError`, which a grade may hold against the patch."""
    return OSError(errno.ENOSPC, "the disk is full, or nearly. Make room, as with `mine-prs gc`, and run again", path)


def need_room(folder: Path) -> None:
    """Tests and agents fail in any way when a write does, and that must not pass for their result."""
    for path in (str(folder), tempfile.gettempdir()):
        usage = shutil.disk_usage(path)
        if usage.total and usage.free < LEAST_FREE_MB << 20:
            raise no_room(path)


def remove(path: Path) -> None:
    """Delete whatever is there, read-only folders too, following no link."""
    if path.is_symlink() or (path.exists() and not path.is_dir()):
        path.unlink()
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        path.chmod(stat.S_IRWXU)
        for parent, folders, _ in os.walk(path):
            for folder in folders:
                if not (inner := Path(parent, folder)).is_symlink():
                    inner.chmod(stat.S_IRWXU)
        shutil.rmtree(path)


@contextmanager
def temporary(parent: Path, prefix: str = "") -> Iterator[Path]:
    parent.mkdir(parents=True, exist_ok=True)
    path = Path(tempfile.mkdtemp(dir=parent, prefix=prefix))
    try:
        with _claimed(path, fcntl.LOCK_SH):
            yield path
    finally:
        remove(path)


@contextmanager
def _claimed(folder: Path, how: int) -> Iterator[bool]:
    descriptor, held = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW), False
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, how)
            held = True
        yield held
    finally:
        os.close(descriptor)


def _sweep(parent: Path) -> None:
    """Remove what a killed command left half made: it may hold source and solutions. An empty one may be new."""
    for path in parent.glob(f"{PARTIAL}*"):
        with suppress(OSError), _claimed(path, fcntl.LOCK_EX | fcntl.LOCK_NB) as abandoned:
            if abandoned and (any(path.iterdir()) or time.time() - path.stat().st_mtime > 1):
                remove(path)


@contextmanager
def made_whole(path: Path) -> Iterator[Path | None]:
    """Yields a folder to fill, which then takes the place `path` in one step; or None, if that is filled already."""
    if path.is_dir() and any(path.iterdir()):
        yield None
        return
    with temporary(path.parent, prefix=PARTIAL) as holder:
        (fresh := holder / "new").mkdir()
        yield fresh
        try:
            fresh.rename(path)
        except OSError:
            if not path.is_dir():  # otherwise another command was quicker
                raise


@contextmanager
def kept_whole(path: Path) -> Iterator[Path | None]:
    """As `made_whole`, for a cache entry of few files: it is made again if one of them is lost or changes size."""
    with locked(path):
        try:
            sizes = dict(json.loads((path / "sizes.json").read_bytes()))
            whole = all((path / name).stat().st_size == size for name, size in sizes.items())
        except (OSError, ValueError, TypeError):
            whole = False
        if not whole:
            remove(path)
        with made_whole(path) as fresh:
            yield fresh
            if fresh:
                sizes = {str(it.relative_to(fresh)): it.stat().st_size for it in fresh.rglob("*") if it.is_file()}
                (fresh / "sizes.json").write_text(json.dumps(sizes))


@contextmanager
def filled(path: Path) -> Iterator[Path]:
    """As `made_whole`, for a folder that a user names. An empty one is kept, since a shell may be standing in it."""
    for parent in filter(Path.is_dir, (path, path.resolve().parent)):
        _sweep(parent)
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise Problem(f"{path} is not an empty folder, and nothing is overwritten. Name a new one.")
    if path.is_dir():
        with temporary(path.resolve(), prefix=PARTIAL) as fresh:
            yield fresh
            for entry in list(fresh.iterdir()):
                entry.rename(path / entry.name)
    else:
        with made_whole(path.resolve()) as new:
            assert new
            yield new


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[bool]:
    """Hold a lock on `path` against other threads and commands. Without `wait`, yields whether it was free."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(path.name + ".lock").open("w") as file:
        held = False
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            held = True
        yield held


@cache
def share(path: Path) -> int:
    """Keep `locked(path)` from being had for as long as this process lives. Any number of processes can."""
    descriptor = os.open(path.with_name(path.name + ".lock"), os.O_CREAT | os.O_RDWR, 0o600)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor
