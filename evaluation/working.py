"""The step of an attempt, on whichever machine runs it: seal, start the harness, watch it, checkpoint."""

import os
import socket
import typing
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from ..curation.bundle import FrozenTask
from ..pipeline import folders
from ..pipeline.agent_settings import Protocol
from ..pipeline.errors import Problem, StepError
from ..pipeline.process import LimitReached
from ..pipeline.records import Record
from ..pipeline.sandbox import Command, Sandbox, find_sandbox
from ..pipeline.seal import Sealed, seal
from ..pipeline.site import Site
from ..pipeline.toolchains.protocol import Access
from . import harnesses
from .gateway import door
from .harnesses.installed import Installed
from .harnesses.protocol import Harness, Job
from .seeking import Surroundings


@dataclass(frozen=True)
class Order:
    """All that a worker is told. It has nothing of the provider."""

    harness: Harness
    model: str
    effort: str | None
    protocol: Protocol
    it: FrozenTask
    memory_mb: int
    private: tuple[Path, ...]


class Work(Record):
    ending: str
    patch: bytes
    log: str
    """The end of what the harness printed."""
    hidden: tuple[Path, ...]


class Desk(typing.Protocol):
    """The command's side of an attempt, as the step sees it."""

    def began(self, around: Surroundings) -> None: ...

    def answer(self, connection: socket.socket) -> None:
        """Serve a connection that the harness has made, and close it."""

    def ending(self) -> str | None:
        """Why the harness must stop now, if it must."""

    def ended(self) -> None: ...


def check_machine(needed: Sequence[Harness]) -> None:
    for harness in needed:
        harnesses.locate(harness)
    if not (sandbox := find_sandbox()).isolates:
        raise Problem(f"An agent is run only in a sandbox, and there is none: {sandbox.lack}")


def work(order: Order, desk: Desk, site: Site) -> Work:
    """The site itself has held solutions, and only lends its repository."""
    installed = harnesses.locate(order.harness)
    tools = Access(read=(*installed.read, *door.python().read))
    with seal(order.it.task, site.repo, site.host, tools=tools, private=order.private) as sealed:
        command = _command(order, installed, sealed)
        desk.began(_surroundings(order.it, command))
        ending, log = _watch(sealed.sandbox, command, desk)
        desk.ended()
        return Work(ending=ending, patch=sealed.checkpoint(), log=log, hidden=tuple(sealed.hidden))


def _command(order: Order, installed: Installed, sealed: Sealed) -> Command:
    home = sealed.scratch / "home"
    job = Job(order.model, order.effort, order.protocol, order.it.prompt, home / "task.md", home)
    launch = order.harness.launch(job)
    for name, text in {**launch.files, job.prompt_file.name: job.prompt}.items():
        if not (path := home / name).resolve().is_relative_to(home.resolve()):
            raise StepError(f"The task's set-up left a link at ~/{name}, where the harness's settings go.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    argv = door.through_door([*installed.argv, *launch.arguments], job.prompt_file)
    return replace(sealed.command(argv, Access(env=launch.variables)), memory_mb=order.memory_mb)


def _watch(sandbox: Sandbox, command: Command, desk: Desk) -> tuple[str, str]:
    listener = None
    with door.open_door(command.scratch / "tmp") as way, ExitStack() as port, sandbox.start(command) as child:
        try:
            while (code := child.poll(0.5 if listener else 0.02)) is None:
                if not listener and (listener := way.listener()):
                    port.enter_context(door.accepting(listener, desk.answer))
                folders.need_room(command.scratch)
                if ending := desk.ending():
                    return ending, child.log
        except LimitReached:
            return "memory limit", child.log
        return f"exit status {code}" if code else "done", child.log


def _surroundings(it: FrozenTask, command: Command) -> Surroundings:
    packages = {PurePosixPath(each.root).name for each in it.task.environments}
    names = {it.repository.rpartition("/")[2], *(name for name in packages if "-" in name or "_" in name)}
    return Surroundings(command.cwd, [command.scratch, *command.write], command.let_in(), names, os.listdir("/"))
