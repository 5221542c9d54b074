"""One agent's work on one task: seal, start the harness behind its gateway, watch it, checkpoint."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from ..curation.bundle import FrozenTask
from ..pipeline.agent_settings import RunSettings
from ..pipeline.errors import StepError
from ..pipeline.git import Repo
from ..pipeline.process import LimitReached
from ..pipeline.records import Flag
from ..pipeline.sandbox import Command, Sandbox
from ..pipeline.seal import Sealed, seal
from ..pipeline.site import Host
from ..pipeline.toolchains.protocol import Access
from . import seeking
from .agents import Agent
from .gateway import door
from .gateway.meter import ABANDONED, Meter
from .gateway.server import serving
from .harnesses.protocol import Job

_GIVING_UP_SECONDS = 30
_MOST_TIME_LOST = 0.1
"""An agent that ran out of time after losing a larger share of it to outages or waits is not graded."""


@dataclass(frozen=True)
class Work:
    ending: str
    patch: bytes
    log: str
    """The end of what the harness printed."""


class Attempting:
    """What it finds out stays readable if the work ends in an error, since that was paid for too."""

    def __init__(self, agent: Agent, it: FrozenTask, meter: Meter, limits: RunSettings) -> None:
        self._agent, self._it, self.meter, self._limits = agent, it, meter, limits
        self.flags: tuple[Flag, ...] = ()
        self.seconds = 0.0

    def work(self, repo: Repo, host: Host, private: list[Path]) -> Work:
        """Raises `StepError` where the outcome would say nothing about the agent."""
        tools = Access(read=(*self._agent.installed.read, *door.python().read))
        with seal(self._it.task, repo, host, tools=tools, private=private) as sealed:
            command, started = self._command(sealed), time.monotonic()
            try:
                ending, log = self._watch(sealed.sandbox, command)
            finally:
                self.seconds = time.monotonic() - started
                self.flags = seeking.scan(self.meter.steps, _surroundings(self._it, command))
            patch = sealed.checkpoint()
            if cause := self._not_its_own(ending, changed=bool(patch.strip())):
                hidden = "".join(f"\nHidden from it, as a later copy of the project: {it}" for it in sealed.hidden)
                raise StepError(cause, log + hidden)
            return Work(ending, patch, log)

    def _command(self, sealed: Sealed) -> Command:
        agent, home = self._agent, sealed.scratch / "home"
        job = Job(agent.model, agent.effort, agent.protocols[0], self._it.prompt, home / "task.md", home)
        launch = agent.harness.launch(job)
        for name, text in {**launch.files, job.prompt_file.name: job.prompt}.items():
            if not (path := home / name).resolve().is_relative_to(home.resolve()):
                raise StepError(f"The task's set-up left a link at ~/{name}, where the harness's settings go.")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        argv = door.through_door([*agent.installed.argv, *launch.arguments], job.prompt_file)
        return replace(sealed.command(argv, Access(env=launch.variables)), memory_mb=self._limits.memory_mb)

    def _watch(self, sandbox: Sandbox, command: Command) -> tuple[str, str]:
        meter, limits, listener = self.meter, self._limits, None
        # The sandbox ends before the gateway, which then waits for the counts of replies still under way.
        with door.open_door(command.scratch / "tmp") as way, ExitStack() as gateway, sandbox.start(command) as child:
            started = time.monotonic()
            try:
                while (code := child.poll(0.5 if listener else 0.02)) is None and not meter.stop:
                    if not listener and (listener := way.listener()):
                        gateway.enter_context(listener)
                        gateway.enter_context(
                            serving(listener, meter, self._agent.provider.settings.url, self._agent.protocols)
                        )
                    if time.monotonic() - started > (
                        limits.timeout if meter.asked else min(limits.start_timeout, limits.timeout)
                    ):
                        return "time limit", child.log
            except LimitReached:
                return "memory limit", child.log
            return "cost limit" if meter.stop else f"exit status {code}" if code else "done", child.log

    def _not_its_own(self, ending: str, *, changed: bool) -> str | None:
        """An agent that reaches its own limit of time, money, memory or context is graded as it stands."""
        meter, agent = self.meter, self._agent
        program, provider = agent.harness.PROGRAM, agent.provider
        asked = [it for it in meter.requests if it.outcome != "refused" and not it.detail.endswith(ABANDONED)]
        if meter.stop == "budget":
            return "The run's budget ran out before the agent was done."
        if meter.stop == "key":
            variable = provider.settings.key_variable or f"`providers.{provider.name}.key_variable`"
            return f"The provider `{provider.name}` rejects its key. Check {variable}."
        if asked and asked[-1].outcome in ("failed", "cut"):
            return asked[-1].detail
        if not meter.asked:
            if ending == "time limit":
                return f"`{program}` hung before its first request. If it is only slow, raise `run.start_timeout`."
            return f"`{program}` ended ({ending}) without asking the model. Check that it runs with no network."
        if not any(it.outcome == "ok" for it in asked):
            return f"`{program}` got no answer. {meter.requests[-1].detail if meter.requests else ''}".strip()
        if ending == "time limit" and meter.lost_seconds > _MOST_TIME_LOST * self._limits.timeout:
            return "The time limit came after long waits for the provider or the budget."
        if not ending.endswith("limit") and meter.last_silence > _GIVING_UP_SECONDS:
            return f"`{program}` gave up waiting for the provider."
        if ending.startswith("exit") and not changed and asked[-1].outcome != "overflow":
            return f"`{program}` crashed ({ending}) before it changed anything."
        return None


def _surroundings(it: FrozenTask, command: Command) -> seeking.Surroundings:
    packages = {PurePosixPath(each.root).name for each in it.task.environments}
    names = {it.repository.rpartition("/")[2], *(name for name in packages if "-" in name or "_" in name)}

    def given(path: Path) -> bool:
        """By its nearest folder that exists: a look for what isn't there is a look all the same."""
        return command.shows(next(each for each in (path, *path.parents) if each.exists()))

    return seeking.Surroundings(command.cwd, [command.scratch, *command.write], given, names)
