"""The command's side of one attempt: its gateway and its clock, and whether its outcome is the agent's own."""

import socket
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ..curation.bundle import FrozenTask
from ..curation.home import Home
from ..pipeline.agent_settings import RunSettings
from ..pipeline.errors import StepError
from ..pipeline.git import Repo
from ..pipeline.records import Flag
from . import remote, seeking
from .agents import Agent
from .gateway.meter import ABANDONED, Meter
from .gateway.server import open_gateway
from .working import Order, Work, work

_GIVING_UP_SECONDS = 30
_MOST_TIME_LOST = 0.1
"""An agent that ran out of time after losing a larger share of it to outages or waits is not graded."""


class Attempting:
    """The `Desk` of one attempt. What it finds out stays readable after an error, since that was paid for too."""

    def __init__(self, agent: Agent, it: FrozenTask, meter: Meter, limits: RunSettings) -> None:
        self._agent, self._it, self.meter, self._limits = agent, it, meter, limits
        self._around: seeking.Surroundings | None = None
        self._began = self._ended = 0.0

    @property
    def flags(self) -> tuple[Flag, ...]:
        return seeking.scan(self.meter.steps, self._around) if self._around else ()

    @property
    def seconds(self) -> float:
        return self._began and (self._ended or time.monotonic()) - self._began

    def work(self, home: Home, repo: Repo, private: Sequence[Path]) -> Work:
        """Raises `StepError` where the outcome would say nothing about the agent."""
        agent, it = self._agent, self._it
        order = Order(
            agent.harness, agent.model, agent.effort, agent.protocols[0], it, self._limits.memory_mb, tuple(private)
        )
        with open_gateway(self.meter, agent.provider.settings.url, agent.protocols) as self._gateway:
            try:
                if home.cluster:
                    done = remote.work_on(home.cluster, order, self, repo)
                else:
                    done = home.run(partial(work, order, self), repo, it.task.base)
            finally:
                self.ended()
        if self.meter.stop and not done.ending.endswith("limit"):  # it may quit on the refusal before we end it
            done = done.but(ending="cost limit")
        if cause := self._not_its_own(done.ending, changed=bool(done.patch.strip())):
            hidden = "".join(f"\nHidden from it, as a later copy of the project: {path}" for path in done.hidden)
            raise StepError(cause, done.log + hidden)
        return done

    def began(self, around: seeking.Surroundings) -> None:
        self._around, self._began = around, time.monotonic()

    def answer(self, connection: socket.socket) -> None:
        self._gateway.answer(connection)

    def ending(self) -> str | None:
        limits = self._limits
        if self.meter.stop:
            return "cost limit"
        allowed = limits.timeout if self.meter.asked else min(limits.start_timeout, limits.timeout)
        return "time limit" if self.seconds > allowed else None

    def ended(self) -> None:
        self._ended = self._ended or time.monotonic()
        self.meter.shut()

    def _not_its_own(self, ending: str, *, changed: bool) -> str | None:
        """An agent that reaches its own limit of time, money, memory or context is graded as it stands."""
        meter, agent = self.meter, self._agent
        program, provider = agent.harness.PROGRAM, agent.provider
        asked = [it for it in meter.requests if it.outcome != "refused" and not it.detail.endswith(ABANDONED)]
        if meter.stop == "budget":
            return "The run's budget ran out before the agent was done."
        if meter.stop == "ledger":
            return "A request's cost could not be stored, so it was not sent. Check the free space of the home's disk."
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
