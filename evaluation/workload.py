"""How complex the work is that a team really gives its agents, from their logs.

The unit is an ask: one message from a person, and all that the agent did for it. Its size is the number of calls to the
model, which every log shows, whatever tools the agent used.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..pipeline.errors import Problem

MOST_CALLS = {"low": 10, "medium": 40}
_MOST_LINE_BYTES = 64 << 20


@dataclass
class Workload:
    asks: Counter[str] = field(default_factory=Counter)
    unread: list[str] = field(default_factory=list)
    """Files and lines that were passed over, with the reason."""

    @property
    def mix(self) -> dict[str, float]:
        return {level: self.asks[level] / self.asks.total() for level in (*MOST_CALLS, "high")}


def _events(path: Path, unread: list[str]) -> Iterator[object]:
    bad = []
    with path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(_MOST_LINE_BYTES), b""), 1):
            try:
                yield json.loads(line) if line.strip() else None
            except (ValueError, RecursionError):
                bad.append(number)
    if bad:
        unread.append(f"{path}: line {bad[0]}{f' and {len(bad) - 1:,} more' * (len(bad) > 1)}: not JSON, or too long.")


def _is_typed(content: object) -> bool:
    """Claude Code logs a tool's result as a user's message too."""
    parts = content if isinstance(content, list) else []
    return not any(isinstance(part, dict) and part.get("type") == "tool_result" for part in parts)


def _calls_of_each_ask(events: Iterable[object]) -> list[int]:
    asks: list[set[object]] = [set()]
    for at, event in enumerate(events):
        match event:
            case {"isSidechain": True} | {"isMeta": True} | {"isCompactSummary": True}:
                pass
            case {"type": "user", "message": {"content": content}} if _is_typed(content):
                asks.append(set())
            case {"type": "assistant", "message": {"id": str(reply)}}:  # a line for each block of one reply
                asks[-1].add(reply)
            case {"type": "event_msg", "payload": {"type": "user_message" | "task_started"}}:
                asks.append(set())
            case {"type": "event_msg", "payload": {"type": "token_count", "info": {"total_token_usage": total}}}:
                asks[-1].add(str(total))  # Codex repeats a count when only its rate limits change
            case {"input_tokens": int(), "output_tokens": int()}:
                asks[-1].add(at)
    return [len(calls) for calls in asks if calls]


def read_workload(paths: Iterable[Path]) -> Workload:
    """A folder stands for the .jsonl files below it."""
    workload = Workload()
    files = [file for path in paths for file in (sorted(path.rglob("*.jsonl")) if path.is_dir() else [path])]
    for file in dict.fromkeys(file.resolve() for file in files):
        asks = _calls_of_each_ask(_events(file, workload.unread))
        workload.asks.update(
            next((level for level, most in MOST_CALLS.items() if calls <= most), "high") for calls in asks
        )
        if not asks:
            workload.unread.append(f"{file}: no call to a model is logged there.")
    if not workload.asks:
        advice = (
            "Give JSON Lines logs of the gateway, of Claude Code (~/.claude/projects) or of Codex (~/.codex/sessions)."
        )
        raise Problem("\n".join([f"No work of an agent was found. {advice}", *workload.unread[:5]]))
    return workload
