"""The one place that starts a process, holds it to its limits and ends its whole tree."""

import os
import secrets
import select
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING

from .errors import StepError

if TYPE_CHECKING:
    import psutil

Argv = Sequence[str | Path]

_MARK = "MINE_PRS_PROCESS"
_WATCH_SECONDS = 0.5
_GATHER_SECONDS = 0.02
"""In a long run, lines are left to pile up for this long: waking for each costs a tenth of a quick test."""
_LOG_BYTES = 64 * 1024
_live: set[subprocess.Popen[bytes]] = set()
_stopping = threading.Event()


class Interrupted(BaseException):
    """The run is stopping. Not an Exception, so that nothing mistakes a killed child for a result."""


class LimitReached(StepError):
    """A process ran out of its time or memory, and was ended."""


@dataclass(frozen=True)
class Finished:
    code: int
    out: bytes
    err: bytes = b""

    @property
    def log(self) -> str:
        return (self.out + self.err).decode(errors="replace")


@contextmanager
def stopping() -> Iterator[None]:
    """End every child now, and start none inside the block: the time for threads to wind up."""
    _stopping.set()
    for child in list(_live):
        _kill_group(child)
    try:
        yield
    finally:
        _stopping.clear()


def raise_if_stopping() -> None:
    if _stopping.is_set():
        raise Interrupted


def _kill_group(child: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)


@contextmanager
def _started(
    argv: Argv,
    cwd: Path | None,
    env: Mapping[str, str],
    stdin: int | IO[bytes],
    stdout: int | IO[bytes],
    stderr: int | IO[bytes],
) -> Iterator[subprocess.Popen[bytes]]:
    raise_if_stopping()
    try:
        child = subprocess.Popen(
            argv, cwd=cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True
        )
    except (FileNotFoundError, PermissionError) as error:
        raise StepError(f"`{argv[0]}` can't be started ({error.strerror}). Install it, then run again.") from error
    _live.add(child)
    try:
        raise_if_stopping()
        yield child
    finally:
        if child.returncode is None:
            _kill_group(child)
        with suppress(BrokenPipeError):
            child.__exit__(None, None, None)
        _live.discard(child)
        raise_if_stopping()


def run(
    argv: Argv,
    *,
    env: Mapping[str, str],
    cwd: Path | None = None,
    stdin: bytes | IO[bytes] = b"",
    stdout: IO[bytes] | None = None,
    timeout: float | None = None,
) -> Finished:
    """Run a program that we trust, such as git. A repository's code goes through the sandbox instead."""
    source, data = (subprocess.PIPE, stdin) if isinstance(stdin, bytes) else (stdin, None)
    with _started(argv, cwd, env, source, stdout or subprocess.PIPE, subprocess.PIPE) as child:
        try:
            out, err = child.communicate(data, timeout)
        except subprocess.TimeoutExpired:
            raise LimitReached(f"`{Path(argv[0]).name}` did not finish in {timeout:g} s. Run again.") from None
        return Finished(child.returncode, out or b"", err)


class Child:
    """A process that may misbehave. Every wait on it has a limit of time and of memory."""

    def __init__(self, process: subprocess.Popen[bytes], log: IO[bytes], memory_mb: int) -> None:
        self._process = process
        self._log = log
        self._memory_mb = memory_mb
        self._unread = b""
        self._log_start = 0

    @property
    def log(self) -> str:
        """The end of what it has printed."""
        return self.log_since(max(self._log_start, self.printed - _LOG_BYTES))

    def forget_log(self) -> None:
        self._log_start = self.printed

    @property
    def printed(self) -> int:
        """How many bytes it has printed."""
        return os.fstat(self._log.fileno()).st_size

    def log_since(self, start: int) -> str:
        return os.pread(self._log.fileno(), max(0, self.printed - start), start).decode(errors="replace")

    def send(self, line: str) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(line.encode() + b"\n")
            self._process.stdin.flush()

    def close_input(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def lines(self, timeout: float, patience: float) -> Iterator[bytes]:
        """Its lines of standard output, for `timeout` seconds in all and `patience` between any two."""
        assert self._process.stdout
        pipe = self._process.stdout.fileno()
        poll = select.poll()
        poll.register(pipe, select.POLLIN)
        started = heard = watched = time.monotonic()
        while True:
            *whole, self._unread = self._unread.split(b"\n")
            yield from whole
            if whole:
                heard = time.monotonic()
            if poll.poll(_WATCH_SECONDS * 1000):
                if not (chunk := os.read(pipe, 1 << 20)):
                    raise_if_stopping()
                    return
                self._unread += chunk
                if len(chunk) < 4096 and time.monotonic() - started > _WATCH_SECONDS:
                    time.sleep(_GATHER_SECONDS)
            now = time.monotonic()
            if now - heard > patience:
                raise LimitReached(f"A test made no progress for {patience:g} s (`tests.test_timeout`).", self.log)
            if now - watched >= _WATCH_SECONDS:
                watched = now
                self._watch(started, timeout)

    def wait(self, timeout: float) -> int:
        started = time.monotonic()
        while True:
            with suppress(subprocess.TimeoutExpired):
                code = self._process.wait(_WATCH_SECONDS)
                raise_if_stopping()
                return code
            self._watch(started, timeout)

    def poll(self, seconds: float) -> int | None:
        """Its exit status, or None if it still runs after `seconds`. Only its memory is limited."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        if self._process.returncode is None and seconds >= _WATCH_SECONDS:
            self._watch(time.monotonic(), float("inf"))
        raise_if_stopping()
        return self._process.returncode

    def _watch(self, started: float, timeout: float) -> None:
        import psutil

        if time.monotonic() - started > timeout:
            raise LimitReached(f"A command did not finish in {timeout:g} s. Raise its `timeout` setting.", self.log)
        used = 0
        for member in _family(self._process.pid):
            with suppress(psutil.Error):
                used += member.memory_info().rss
        if used > self._memory_mb << 20:
            raise LimitReached(f"A command used over {self._memory_mb} MB. Raise `tests.memory_mb`.", self.log)


def _family(pid: int) -> list["psutil.Process"]:
    import psutil

    try:
        root = psutil.Process(pid)
        return [root, *root.children(recursive=True)]
    except psutil.Error:
        return []


def _kill_marked(mark: str) -> None:
    """A daemon leaves its parent's process group, but keeps the variables that it inherited."""
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(_MARK) == mark:
                process.kill()


@contextmanager
def supervise(
    argv: Argv, *, cwd: Path, env: Mapping[str, str], memory_mb: int, talk: bool, contained: bool
) -> Iterator[Child]:
    """Start a stranger's code; nothing of it outlives the block.

    With `talk`, its standard input and output are ours to use. `contained` says that its death ends its descendants.
    """
    with tempfile.TemporaryFile() as log, ExitStack() as stack:
        if not contained:
            env = {**env, _MARK: secrets.token_hex(8)}
            stack.callback(_kill_marked, env[_MARK])
        stdin, stdout = (subprocess.PIPE, subprocess.PIPE) if talk else (subprocess.DEVNULL, log.fileno())
        process = stack.enter_context(_started(argv, cwd, env, stdin, stdout, log))
        try:
            yield Child(process, log, memory_mb)
        finally:
            _end(process, contained)


def _end(process: subprocess.Popen[bytes], contained: bool) -> None:
    """An orderly exit first: only a process that its parent has waited for has its CPU time counted."""
    import psutil

    if process.stdin:
        with suppress(BrokenPipeError):
            process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_WATCH_SECONDS)
    if process.poll() is None:
        family, deadline = _family(process.pid)[1:], time.monotonic() + _WATCH_SECONDS
        for member in reversed(family):  # children first, and each parent gets a moment to wait for its own
            with suppress(psutil.Error):
                member.kill()
                while member.is_running() and time.monotonic() < deadline:
                    time.sleep(0.005)
        if contained:  # it is gone only once its descendants are
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
    if not contained:
        _kill_group(process)
