"""Sends a step to a Dask worker. The worker runs the very function that a local run would, on a site of its own."""

import ipaddress
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

from . import process
from .errors import Problem, StepError, UsageProblem
from .folders import locked
from .git import Repo, object_format
from .records import digest
from .sandbox import find_sandbox
from .site import Host, Site, kept_site

Result = TypeVar("Result")

_MOST_TRIES = 6
_NO_WORKER_SECONDS = 300


@dataclass(frozen=True)
class _Lacks:
    """A worker's answer when it does not hold a step's trees yet."""

    worker: str
    held: list[str]


@dataclass(frozen=True)
class _Call:
    """One object, so that Dask does not look for its own keys among the arguments."""

    step: Callable[[Site], object]
    repository: str
    trees: tuple[str, ...]
    pack: bytes | None
    after: tuple[str, ...]
    """The trees whose objects the pack leaves out."""
    version: str

    def __call__(self) -> object:
        from distributed import get_worker

        if (here := version("mine-prs")) != self.version:
            raise StepError(f"A worker has mine-prs {here}, and this is {self.version}. Install one version.")
        worker = get_worker()
        home = Path(os.environ.get("MINE_PRS_HOME") or worker.local_directory).resolve()
        vault = Repo.create(home / "vaults" / f"{self.repository}.git", object_format=object_format(self.trees[0]))
        with locked(vault.path):
            if not set(self.trees) <= set(held := vault.taken()):
                if self.pack is None or not set(self.after) <= set(held):
                    return _Lacks(worker.address, held[-8:])
                with tempfile.TemporaryFile() as file:
                    file.write(self.pack)
                    vault.keep(self.trees, file)
        with kept_site(Host(home / "cache", find_sandbox()), vault) as site:
            return self.step(site)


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
        try:
            self._client: Any = Client(address, timeout=20, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, TypeError, ValueError) as error:
            raise Problem(f"No Dask scheduler answers at {address} ({error}). Check the address.") from error
        if not self.slots():
            self.close()
            raise Problem(f"The scheduler at {address} has no worker. Start one with `dask worker {address}`.")

    def slots(self) -> int:
        """How many steps its workers run at once."""
        return int(sum(self._client.nthreads().values()))

    def close(self) -> None:
        self._client.close()

    def run(self, step: Callable[[Site], Result], repo: Repo, trees: Sequence[str]) -> Result:
        """`step` must pickle. If its worker dies, Dask gives it to another, which may lack the trees in turn."""
        call = _Call(step, digest(repo.path)[:16], tuple(trees), None, (), version("mine-prs"))
        where: dict[str, object] = {}
        for _ in range(_MOST_TRIES):
            # Without pure=False, Dask would merge two equal trials into one.
            answer = self._wait(self._client.submit(call, pure=False, **where))
            if not isinstance(answer, _Lacks):
                return cast(Result, answer)
            after = repo.among(answer.held)
            with tempfile.TemporaryFile() as file:
                repo.pack(trees, file, without=after)
                file.seek(0)
                call = replace(call, pack=file.read(), after=after)
            where = {"workers": [answer.worker], "allow_other_workers": True}
        raise StepError("The cluster's workers kept leaving before they could start. Check them, then run again.")

    def _wait(self, future: Any) -> object:
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        idle = 0
        while idle < _NO_WORKER_SECONDS:
            process.raise_if_stopping()
            try:
                return future.result(timeout=1)
            except TimeoutError:
                idle = 0 if self.slots() else idle + 1
            except (KilledWorker, FutureCancelledError) as error:
                raise StepError("The cluster lost a step. Check its workers, then run again.", str(error)) from error
        raise StepError("The cluster has no worker left. Start one, then run again.")
