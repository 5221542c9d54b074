"""The one way from a sandbox to its gateway.

A sandbox has a network of its own. Its first program opens a port there, hands the listening socket out to us, and
becomes the harness. So no relay runs inside, and no port of this machine is open to others.
"""

import os
import selectors
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ...pipeline.toolchains.programs import installation
from ..harnesses.installed import Installed
from ..harnesses.protocol import PORT

_MOST_CONNECTIONS = 256
_NAME = ".mine-prs-door"
_INSIDE = f"""
import array, os, signal, socket, sys
with socket.socket() as port, socket.socket(socket.AF_UNIX) as door:
    port.bind(("127.0.0.1", {PORT}))
    port.listen(256)
    door.connect("/tmp/{_NAME}")
    os.unlink("/tmp/{_NAME}")
    door.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [port.fileno()]))])
os.dup2(os.open(sys.argv[1], os.O_RDONLY), 0)
for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(ignored, signal.SIG_DFL)
os.execv(sys.argv[2], sys.argv[2:])
"""


@cache
def python() -> Installed:
    """The system's, which a sandbox sees anyway; failing that, the one that we run on."""
    system = Path("/usr/bin/python3").resolve()
    if system.is_file() and system.is_relative_to("/usr"):
        return Installed((str(system), "-I", "-S"), ())
    ours = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    return Installed((str(ours), "-I", "-S"), (installation(ours),))


def through_door(argv: list[str], stdin: Path) -> list[str]:
    return [*python().argv, "-c", _INSIDE, str(stdin), *argv]


@dataclass(frozen=True)
class Door:
    _socket: socket.socket

    def listener(self) -> socket.socket | None:
        """The sandbox's port, or None if it has not been handed out yet."""
        try:
            connection, _ = self._socket.accept()
        except BlockingIOError:
            return None
        with connection:
            connection.settimeout(60)
            _, handed, _, _ = socket.recv_fds(connection, 1, 1)
        return socket.socket(fileno=handed[0]) if handed else None


@contextmanager
def open_door(tmp: Path) -> Iterator[Door]:
    """`tmp` is the folder that the sandbox has as /tmp."""
    tmp.mkdir(parents=True, exist_ok=True)
    folder = os.open(tmp, os.O_RDONLY)
    with socket.socket(socket.AF_UNIX) as door:
        try:
            door.bind(f"/proc/self/fd/{folder}/{_NAME}")  # a socket's path may have 107 bytes at most
        finally:
            os.close(folder)
        door.listen(1)
        door.setblocking(False)
        yield Door(door)


@contextmanager
def accepting(listener: socket.socket, answer: Callable[[socket.socket], None]) -> Iterator[None]:
    """Give each connection to `answer`, in a thread of its own."""
    room = threading.Semaphore(_MOST_CONNECTIONS)
    waker, woken = socket.socketpair()

    def serve(connection: socket.socket) -> None:
        try:
            answer(connection)
        finally:
            room.release()

    def accept() -> None:
        with selectors.DefaultSelector() as selector:
            for each in (listener, woken):
                selector.register(each, selectors.EVENT_READ)
            while all(key.fileobj is listener for key, _ in selector.select()):
                with suppress(OSError):
                    connection, _ = listener.accept()
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                    if room.acquire(blocking=False):
                        threading.Thread(target=serve, args=(connection,), daemon=True).start()
                    else:
                        connection.close()

    with listener, waker, woken:
        (acceptor := threading.Thread(target=accept, daemon=True)).start()
        try:
            yield
        finally:
            waker.send(b".")
            acceptor.join()
