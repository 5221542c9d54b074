"""Sends a step to a Dask worker. The worker runs the very function that a local run would, on a site of its own."""

import ipaddress
import os
import secrets
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

from . import folders, process
from .errors import Problem, StepError, UsageProblem
from .git import Repo, object_format
from .line import CHUNK_BYTES, SILENCE_SECONDS, Line, LineEnded, offer, pick_up
from .sandbox import find_sandbox
from .site import Host, Site, kept_site

Result = TypeVar("Result")
Hearer = Callable[[Line, object], None]
"""Is given each message of a step, and None for each second without one."""

_MOST_TRIES = 3
_NO_WORKER_SECONDS = 300
_connecting = threading.Lock()


@dataclass(frozen=True)
class _Began:
    worker: str


@dataclass(frozen=True)
class _Lacks:
    """A worker asks for trees. It is answered with a pack in pieces, the last of them empty."""

    trees: list[str]
    held: list[str]


@dataclass(frozen=True)
class _Done:
    result: object


@cache
def _own_client(worker: Any) -> Any:
    """Dask's `get_client` would look for a client's certificate, and `dask worker` is given only a worker's."""
    from distributed import Client, Security

    ours = worker.security
    tls = {"tls_ca_file": ours.tls_ca_file, "tls_client_cert": ours.tls_worker_cert}
    security = Security(ours.require_encryption, **tls, tls_client_key=ours.tls_worker_key)  # type: ignore[no-untyped-call]
    return Client(worker.scheduler.address, security=security, set_as_default=False)  # type: ignore[no-untyped-call]


@dataclass(frozen=True)
class _Call:
    """One object, so that Dask does not look for its own keys among the arguments."""

    step: Callable[[Line, Site], object]
    repository: str
    trees: tuple[str, ...]
    line: str
    version: str

    def __call__(self) -> None:
        from distributed import get_worker

        if (here := version("mine-prs")) != self.version:
            raise StepError(f"A worker has mine-prs {here}, and this is {self.version}. Install one version.")
        worker = get_worker()
        with _connecting:
            client = _own_client(worker)
        with pick_up(client, self.line) as line:
            line.send(_Began(worker.address))
            home = Path(os.environ.get("MINE_PRS_HOME") or worker.local_directory).resolve()
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            folders.share(home / "cache")
            vault = Repo.create(home / "vaults" / self.repository, object_format=object_format(self.trees[0]))
            self._fill(vault, line)
            with kept_site(Host(home / "cache", find_sandbox()), vault) as site:
                line.send(_Done(self.step(line, site)))

    def _fill(self, vault: Repo, line: Line) -> None:
        """Under the vault's lock, so that steps which start together don't each ask for the same files."""
        with folders.locked(vault.path):
            held = vault.taken()
            if wanted := sorted(set(self.trees) - set(held)):
                line.send(_Lacks(wanted, held[-8:]))
                with tempfile.TemporaryFile() as file:
                    while (piece := line.receive()) != b"":
                        file.write(cast(bytes | None, piece) or b"")
                    vault.keep(wanted, file)


def _unheard(step: Callable[[Site], Result], line: Line, site: Site) -> Result:
    return step(site)


def _objection(check: Callable[[], None]) -> str:
    try:
        check()
    except Problem as problem:
        return str(problem)
    return ""


def is_safe(address: str) -> bool:
    try:
        parts = urlsplit(address if "://" in address else f"tcp://{address}")
        return (
            parts.scheme == "tls"
            or parts.hostname == "localhost"
            or ipaddress.ip_address(parts.hostname or "").is_loopback
        )
    except ValueError:
        return False


class Cluster:
    def __init__(self, address: str) -> None:
        if not is_safe(address):
            raise UsageProblem(f"--cluster {address} would send your source unencrypted. Use tls://, or a tunnel.")
        try:
            from distributed import Client
        except ImportError as error:
            raise Problem("--cluster needs Dask. Install mine-prs with its `cluster` extra.") from error
        # In two steps, since one that fails to connect must be closed too: else it holds up our exit for 40 s.
        self._client: Any = Client.__new__(Client)
        try:
            # Each step under way keeps up to three connections busy.
            cast(Any, Client).__init__(self._client, address, timeout=20, set_as_default=False, connection_limit=2048)
        except (OSError, TypeError, ValueError, RuntimeError) as error:
            with suppress(AttributeError):
                self.close()
            tls = ", and the certificates that DASK_DISTRIBUTED__COMM__TLS__* name" if "tls:" in address else ""
            raise Problem(f"No Dask scheduler lets us in at {address} ({error}). Check the address{tls}.") from error
        if not self.slots():
            self.close()
            raise Problem(f"The scheduler at {address} has no worker. Start one with `dask worker {address}`.")

    def slots(self) -> int:
        """How many steps its workers run at once."""
        return int(sum(self._client.nthreads().values()))

    def close(self) -> None:
        self._client.close()

    def check(self, check: Callable[[], None]) -> None:
        """Run it on every worker, and raise the first `Problem` that it finds."""
        for worker, objection in self._client.run(_objection, check, on_error="ignore").items():
            if objection:
                raise Problem(f"On the worker {worker}: {objection}")

    def run(self, step: Callable[[Site], Result], repo: Repo, trees: Sequence[str]) -> Result:
        """`step` must pickle. If its worker dies, it goes to another."""
        once = partial(self.converse, partial(_unheard, step), lambda line, message: None, repo, trees)
        for _ in range(_MOST_TRIES - 1):
            with suppress(LineEnded):
                return once()
        return once()

    def converse(self, step: Callable[[Line, Site], Result], hear: Hearer, repo: Repo, trees: Sequence[str]) -> Result:
        """Run a step that talks with us meanwhile, once at most. Raises `LineEnded` if its worker is lost."""
        call = _Call(step, repo.path.name, tuple(trees), f"mine-prs-{secrets.token_hex(16)}", version("mine-prs"))
        if self._client.status != "running":
            raise StepError("The cluster's scheduler is gone. Start it, then run again.")
        with offer(self._client, call.line) as line:
            future = self._client.submit(call, key=call.line)  # its own key, or Dask would merge two equal trials
            try:
                return cast(Result, self._follow(future, line, hear, repo))
            finally:
                future.release()

    def _follow(self, future: Any, line: Line, hear: Hearer, repo: Repo) -> object:
        worker, staffed = None, time.monotonic()
        while True:
            process.raise_if_stopping()
            try:
                message = line.receive()
            except LineEnded:
                _raise_failure(future, SILENCE_SECONDS if worker in self._workers() else 0)
                raise
            match message:
                case _Done(result):
                    return result
                case _Began():
                    worker = message.worker
                case _Lacks(trees, held):
                    _send_pack(repo, trees, held, line)
                case None:
                    workers = self._workers()
                    staffed = time.monotonic() if workers else staffed
                    if future.done():
                        _raise_failure(future, 1)
                    if worker and worker not in workers:
                        raise LineEnded
                    if time.monotonic() - staffed > _NO_WORKER_SECONDS:
                        raise StepError("The cluster has no worker left. Start one, then run again.")
                    hear(line, None)
                case _:
                    hear(line, message)

    def _workers(self) -> set[str]:
        try:
            return set(self._client.nthreads())
        except Exception as error:  # Dask has no one error for a scheduler that has gone
            raise StepError("The cluster's scheduler is gone. Start it, then run again.", str(error)) from error


def _send_pack(repo: Repo, trees: list[str], held: list[str], line: Line) -> None:
    with tempfile.TemporaryFile() as file:
        repo.pack(trees, file, without=repo.among(held))
        file.seek(0)
        while piece := file.read(CHUNK_BYTES):
            process.raise_if_stopping()
            line.send(piece)
    line.send(b"")


def _raise_failure(future: Any, patience: float) -> None:
    """What the step itself raised, if it did."""
    from distributed import KilledWorker
    from distributed.client import FutureCancelledError

    try:
        future.result(timeout=patience or 0.01)
    except TimeoutError:
        return
    except (KilledWorker, FutureCancelledError) as error:
        raise LineEnded(log=str(error)) from error
