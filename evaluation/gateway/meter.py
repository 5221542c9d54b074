"""One attempt's account: what it may still ask, what it has used, and what it did."""

import itertools
import json
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from ...pipeline import process
from ...pipeline.agent_settings import Protocol
from ...pipeline.errors import Problem
from ...pipeline.records import encodable
from ..prices import Price
from ..providers import Credentials
from ..trace import Step, shortened
from ..usage import COUNTS, Metered, Outcome, Usage
from .purse import Purse
from .replies import Json, Reply, read_reply
from .requests import BYTES_A_TOKEN, reaches_out, tool_results, worst_case

_OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)|prompt is too long|too many (input )?tokens|request_too_large", re.I
)
ABANDONED = "the attempt ended first"
Stop = Literal["limit", "budget", "key", "ledger"]
"""Why an attempt can't go on: its own limit, the run's budget, a rejected key, or a cost that can't be stored."""


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(eq=False)
class Flight:
    """A request on its way."""

    protocol: Protocol
    size: int
    worst: float
    number: int = 0
    status: int = 0
    chunks: list[bytes] = field(default_factory=list)
    sent: bool = True
    started: float = field(default_factory=time.monotonic)
    heard: float = field(default_factory=time.monotonic)

    def hear(self, chunk: bytes = b"", status: int = 0) -> None:
        self.chunks.append(chunk)
        self.status, self.heard = status or self.status, time.monotonic()


@dataclass
class Meter:
    model: str
    price: Price | None
    purse: Purse
    limit: float
    credentials: Credentials
    log: Path
    labels: dict[str, object] = field(default_factory=dict)
    """What each line of the log starts with."""
    enter: Callable[[int, Metered], None] = lambda number, it: None
    """Stores a request under its number: before it is sent, as if it were cut off, and again as it went."""

    def __post_init__(self) -> None:
        self.requests: list[Metered] = []
        self.steps: list[Step] = []
        self.asked = False
        self.stop: Stop | None = None
        self.lost_seconds = 0.0
        """Time that was not the agent's to use: waits for the budget, and outages."""
        self.last_silence = 0.0
        """For how long the provider had kept a request waiting when the attempt ended."""
        self._failing_since: float | None = None
        self._flights: set[Flight] = set()
        self._results: set[tuple[str, int]] = set()
        self._spent = 0.0
        self._remembered = 0
        self._numbers = itertools.count()
        self._open = True
        self._changed = threading.Condition()

    def check(self, protocol: Protocol, request: Json) -> None:
        self.asked = True
        if what := reaches_out(request):
            self.steps.append(Step(kind="refused", text=what))
            raise self._refusal(protocol, 403, f"mine-prs refuses {what}: an attempt has no access to the web.")
        if (model := request.get("model")) != self.model or "models" in request:
            raise self._refusal(protocol, 403, f"This attempt may use {self.model} only, not {str(model)[:80]}.")

    def admit(self, protocol: Protocol, request: Json, size: int) -> Flight:
        """Raises `Refusal`. A flight that it returns must be settled."""
        self.check(protocol, request)
        flight = Flight(protocol, size, self._worst(request, size), next(self._numbers))
        with self._changed:
            for call, text in tool_results(request):
                if (call, hash(text)) not in self._results:
                    self._results.add((call, hash(text)))
                    self.steps.append(Step(kind="got", text=shortened(text)))
            # So the limit is passed by one request at most. Stopping sooner would fail agents that keep within it.
            self._changed.wait_for(
                lambda: not self._flights or self._spent + sum(it.worst for it in self._flights) < self.limit
            )
            if self._spent >= self.limit:
                self.stop = self.stop or "limit"
            if self.stop or not self._open:
                raise self._refusal(protocol, 402, "This attempt has reached its limit.")
            self._flights.add(flight)
            flight.sent, waiting = False, time.monotonic()
        reserved = self.purse.reserve(flight.worst, lambda: self._open)
        with self._changed:
            flight.started = flight.heard = time.monotonic()
            self.lost_seconds += flight.started - waiting
            if reserved and self._open and self._announced(flight):
                flight.sent = True
                return flight
            if reserved:
                self.purse.settle(flight.worst, 0)
            elif self._open:
                self.stop = "budget"
            self._flights.discard(flight)
            self._changed.notify_all()
            raise self._refusal(protocol, 402, "The run has no room for this request.")

    def _announced(self, flight: Flight) -> bool:
        """Whatever becomes of this process, nothing is paid for that is not on record."""
        usage = _guess(flight)
        cost = self.price(usage) if self.price else None
        try:
            self.enter(flight.number, self._entry(flight.protocol, "cut", usage=usage, cost_usd=cost, estimated=True))
        except Problem:
            self.stop = "ledger"
        return self.stop != "ledger"

    def _worst(self, request: Json, size: int) -> float:
        if not self.price:
            return 0
        plain = worst_case(request, size, self._remembered)
        size = plain.input_tokens
        written = plain.but(input_tokens=0, cache_write_tokens=size, hour_cache_tokens=size)
        return max(self.price(plain), self.price(written))

    def settle(self, flight: Flight, trouble: str = "") -> None:
        """`trouble` is what went wrong with the connection."""
        body = b"".join(flight.chunks)
        reply = read_reply(flight.protocol, body)
        outcome, detail = _outcome(flight, reply, body, trouble)
        usage, estimated = reply.usage, False
        if outcome == "cut" and not (usage and reply.whole):
            made = sum(len(step.text) for step in reply.steps) // BYTES_A_TOKEN
            usage, estimated = usage or _guess(flight), True
            usage = usage.but(output_tokens=max(usage.output_tokens, made))
        unbilled = not usage and outcome != "ok"
        cost = self.price(usage) if usage and self.price else 0 if unbilled else None
        usage = usage or Usage()
        with self._changed:
            if flight not in self._flights:
                return
            self._flights.remove(flight)
            self.purse.settle(flight.worst, cost or 0, certain=cost is not None and not estimated)
            self._spent += flight.worst if cost is None else cost
            self._remembered = max(self._remembered, usage.context_tokens + usage.output_tokens)
            if flight.status == 401:
                self.stop = "key"
            self._count_outage(outcome in ("failed", "cut"), flight)
            self.steps += reply.steps if outcome == "ok" else [Step(kind="note", text=self.credentials.hide(detail))]
            it = self._entry(
                flight.protocol,
                outcome,
                flight.status,
                detail,
                usage,
                cost_usd=cost,
                estimated=estimated,
                tool_calls=sum(step.kind != "said" for step in reply.steps),
                seconds=round(time.monotonic() - flight.started, 3),
            )
            self._record(it)
            with suppress(Problem):  # it is stored with the next entry
                self.enter(flight.number, it)
            self._changed.notify_all()

    def _count_outage(self, failing: bool, flight: Flight) -> None:
        if self._failing_since is not None:
            self.lost_seconds += max(flight.started - self._failing_since, 0)
        self._failing_since = None
        if failing and self._open:
            self._failing_since = time.monotonic()
            self.lost_seconds += self._failing_since - flight.started

    def shut(self) -> None:
        """The harness has ended."""
        with self._changed:
            if self._open:
                self._open = False
                self.last_silence = max((time.monotonic() - it.heard for it in self._flights), default=0)
                self.lost_seconds += self.last_silence

    def close(self, patience: float) -> None:
        """A reply that nobody waits for is billed all the same, so it gets `patience` seconds to bring its counts."""
        self.shut()
        deadline = time.monotonic() + patience
        with self._changed:
            try:
                while self._flights and time.monotonic() < deadline:
                    process.raise_if_stopping()
                    self._changed.wait(0.2)
            finally:
                for flight in [it for it in self._flights if it.sent]:
                    self.settle(flight, ABANDONED)

    def _refusal(self, protocol: Protocol, status: int, message: str) -> Refusal:
        with self._changed:
            if self._open:
                self._record(self._entry(protocol, "refused", status, message))
        return Refusal(status, message)

    def _entry(
        self,
        protocol: Protocol,
        outcome: Outcome,
        status: int = 0,
        detail: str = "",
        usage: Usage | None = None,
        **more: object,
    ) -> Metered:
        counts = {name: getattr(usage or Usage(), name) for name in (*COUNTS, "context_tokens")}
        facts = {"protocol": protocol, "model": self.model, "outcome": outcome, "status": status, **counts, **more}
        detail = encodable(self.credentials.hide(detail)[:500])
        return Metered.model_validate({"at": datetime.now(UTC), "detail": detail, **facts})

    def _record(self, it: Metered) -> None:
        self.requests.append(it)
        # The log is a copy for other programs, and is not worth an attempt.
        with suppress(OSError), self.log.open("a", encoding="utf-8") as file:
            file.write(json.dumps(self.labels | it.model_dump(mode="json")) + "\n")


def _guess(flight: Flight) -> Usage:
    return Usage(input_tokens=flight.size // BYTES_A_TOKEN)


def _outcome(flight: Flight, reply: Reply, body: bytes, trouble: str) -> tuple[Outcome, str]:
    if not flight.sent:
        return "failed", f"The provider can't be reached: {trouble}"
    answered = 200 <= flight.status < 300
    if reply.error or (flight.status and not answered):
        said = " ".join((reply.error or body.decode(errors="replace")).split())
        overflow = flight.status == 413 or (flight.status in (200, 400, 422) and _OVERFLOW.search(said))
        outcome: Outcome = "overflow" if overflow else "cut" if answered else "failed"
        return outcome, f"The provider answered {flight.status}: {said}"
    if not reply.whole or (trouble and not reply.usage):
        return "cut", f"The provider's reply broke off: {trouble or 'it has no end'}"
    return "ok", "" if reply.usage else "The provider gave no token counts, so the cost is unknown."
