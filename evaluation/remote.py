"""An attempt whose harness runs on a worker.

Its connections are carried to the command's own gateway. So keys, budget, meter and trace stay with the command, and a
worker that dies takes none of them with it.
"""

import itertools
import socket
import threading
from contextlib import suppress
from functools import partial
from queue import SimpleQueue

from ..pipeline.cluster import Cluster
from ..pipeline.git import Repo
from ..pipeline.line import CHUNK_BYTES, Line, LineEnded
from ..pipeline.site import Site
from .gateway.requests import LARGEST_REQUEST
from .seeking import Surroundings
from .working import Desk, Order, Work, work


class _Stream:
    """This machine's end of one carried connection. An empty piece ends one direction."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._pieces: SimpleQueue[bytes] = SimpleQueue()
        self._given = self._written = 0

    def give(self, piece: bytes) -> None:
        """Never waits, since one connection that nobody reads must not hold up the others."""
        self._given += len(piece)
        if self._given - self._written > 2 * LARGEST_REQUEST:
            self.cut()
        else:
            self._pieces.put(piece)

    def cut(self) -> None:
        self._pieces.put(b"")
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)

    def carry(self, number: int, line: Line) -> None:
        with self._connection:
            (writer := threading.Thread(target=self._write, daemon=True)).start()
            with suppress(OSError):
                while piece := self._connection.recv(CHUNK_BYTES):
                    line.send(("piece", number, piece))
            line.send(("piece", number, b""))
            writer.join()

    def _write(self) -> None:
        while piece := self._pieces.get():
            with suppress(OSError):
                self._connection.sendall(piece)
            self._written += len(piece)
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)


class _Streams:
    def __init__(self) -> None:
        self._open: dict[int, _Stream] = {}

    def add(self, number: int, connection: socket.socket) -> None:
        self._open[number] = _Stream(connection)

    def carry(self, number: int, line: Line) -> None:
        self._open[number].carry(number, line)
        del self._open[number]

    def give(self, number: int, piece: bytes) -> None:
        if stream := self._open.get(number):
            stream.give(piece)

    def cut(self) -> None:
        for stream in list(self._open.values()):
            stream.cut()


class _FarDesk:
    """Stands for the command's desk, on the worker."""

    def __init__(self, line: Line) -> None:
        self._line, self._streams, self._numbers = line, _Streams(), itertools.count()
        self._ending: str | None = None
        self._alone = False
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        with suppress(LineEnded):
            while True:
                match self._line.receive():
                    case ("piece", int(number), bytes(piece)):
                        self._streams.give(number, piece)
                    case ("ending", str(ending)):
                        self._ending = ending
        self._alone = True
        self._streams.cut()

    def began(self, around: Surroundings) -> None:
        self._line.send(around)

    def answer(self, connection: socket.socket) -> None:
        self._streams.add(number := next(self._numbers), connection)
        self._line.send(("open", number))
        if self._alone:
            self._streams.cut()
        self._streams.carry(number, self._line)

    def ending(self) -> str | None:
        if self._alone:
            raise LineEnded
        return self._ending

    def ended(self) -> None:
        self.ending()  # a harness that quit because its gateway was gone must not be graded
        self._line.send("ended")


def _work_there(order: Order, line: Line, site: Site) -> Work:
    return work(order, _FarDesk(line), site)


def work_on(cluster: Cluster, order: Order, desk: Desk, repo: Repo) -> Work:
    streams = _Streams()

    def hear(line: Line, message: object) -> None:
        match message:
            case Surroundings():
                desk.began(message)
            case ("open", int(number)):
                ours, gateways = socket.socketpair()
                streams.add(number, ours)
                for job in (partial(streams.carry, number, line), partial(desk.answer, gateways)):
                    threading.Thread(target=job, daemon=True).start()
            case ("piece", int(number), bytes(piece)):
                streams.give(number, piece)
            case "ended":
                desk.ended()
        if ending := desk.ending():
            line.send(("ending", ending))

    try:
        return cluster.converse(partial(_work_there, order), hear, repo, [order.it.task.base])
    finally:
        streams.cut()
