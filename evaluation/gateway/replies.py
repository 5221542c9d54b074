"""Reads a provider's reply, streamed or whole, in each protocol: its counts, its words and its tool calls."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ...pipeline.agent_settings import Protocol
from ..trace import Step
from ..usage import Usage

Json = dict[str, Any]


@dataclass
class Reply:
    usage: Usage | None = None
    whole: bool = False
    """Whether it reached its protocol's end."""
    error: str = ""
    steps: list[Step] = field(default_factory=list)

    def said(self, text: str | None) -> None:
        if text and text.strip():
            self.steps.append(Step(kind="said", text=text))

    def called(self, tool: str, arguments: object) -> None:
        self.steps.append(Step.call(tool, arguments))


def read_reply(protocol: Protocol, body: bytes) -> Reply:
    reply = Reply()
    events = list(_events(body))
    for event in events:
        if error := event.get("error") or (event.get("type") == "error" and event):
            reply.error = _message(error)
    try:
        _READERS[protocol](events, reply)
    except (ArithmeticError, AttributeError, KeyError, RecursionError, TypeError, ValueError):
        reply.whole, reply.error = False, reply.error or f"The reply does not follow the `{protocol}` protocol."
    return reply


def _message(error: object) -> str:
    if isinstance(error, dict):
        return ": ".join(str(it) for it in (error.get("code") or error.get("type"), error.get("message")) if it)
    return str(error)


def _events(body: bytes) -> Iterator[Json]:
    """A reply that is not streamed is one event."""
    if body.lstrip().startswith(b"{"):
        texts = [body]
    else:
        blocks = (block.splitlines() for block in re.split(rb"\r?\n\r?\n", body))
        texts = [b"\n".join(line[5:] for line in lines if line.startswith(b"data:")) for lines in blocks]
    for text in texts:
        if text.strip() == b"[DONE]":
            yield {"done": True}
        with suppress(ValueError, RecursionError):
            if isinstance(event := json.loads(text.decode(errors="replace")), dict):
                yield event


def _openai_usage(holder: Json, given: str, made: str) -> Usage | None:
    """OpenAI counts cached tokens inside its input tokens."""
    if not (usage := holder.get("usage")) or not usage.get(given):
        return None
    details = usage.get(f"{given}_details") or {}
    read = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0
    written = details.get("cache_write_tokens") or 0
    return Usage(
        input_tokens=max(usage[given] - read - written, 0),
        cache_read_tokens=read,
        cache_write_tokens=written,
        # Some compatible servers count reasoning in the total alone.
        output_tokens=max(usage.get(made) or 0, (usage.get("total_tokens") or 0) - usage[given]),
        service_tier=holder.get("service_tier") or "",
    )


def _chat(events: list[Json], reply: Reply) -> None:
    words: list[str] = []
    calls: dict[object, list[str]] = {}
    for event in events:
        reply.usage = _openai_usage(event, "prompt_tokens", "completion_tokens") or reply.usage
        reply.whole |= "done" in event
        for choice in event.get("choices") or ():
            reply.whole |= "message" in choice or bool(choice.get("finish_reason"))
            part = choice.get("delta") or choice.get("message") or {}
            words.append(text_of(part.get("content")))
            for at, call in enumerate(part.get("tool_calls") or ()):
                function = call.get("function") or call.get("custom") or {}
                so_far = calls.setdefault(call.get("index", at), ["", ""])
                so_far[0] = so_far[0] or function.get("name") or ""
                so_far[1] += function.get("arguments") or function.get("input") or ""
    reply.said("".join(words))
    for name, arguments in calls.values():
        reply.called(name, arguments)


def _responses(events: list[Json], reply: Reply) -> None:
    items = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    for event in events:
        ends = event.get("type") in ("response.completed", "response.incomplete", "response.failed")
        if response := event["response"] if ends else event if "output" in event and "type" not in event else None:
            reply.whole = True
            reply.usage = _openai_usage(response, "input_tokens", "output_tokens")
            reply.error = _message(response["error"]) if response.get("error") else reply.error
            items = items or response.get("output") or []
    for item in items:
        if item["type"] == "message" and item.get("role") != "user":
            reply.said(text_of(item.get("content")))
        elif item["type"].endswith("_call"):
            arguments = next((item[key] for key in ("arguments", "input", "action", "operation") if key in item), "")
            reply.called(item.get("name") or item["type"].removesuffix("_call"), arguments)


def _messages(events: list[Json], reply: Reply) -> None:
    """Anthropic counts cached tokens beside its input tokens, and a later count replaces an earlier one."""
    counts: Json = {}
    blocks: dict[int, Json] = {}
    pieces: dict[int, list[str]] = {}
    for event in events:
        kind, message = event.get("type"), event.get("message") if event.get("type") == "message_start" else event
        counts |= {name: count for name, count in ((message or {}).get("usage") or {}).items() if count}
        reply.whole |= kind in ("message", "message_stop")
        if kind == "message":
            blocks = dict(enumerate(event["content"]))
        elif kind == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        elif kind == "content_block_delta":
            delta = event["delta"]
            pieces.setdefault(event["index"], []).append(delta.get("text") or delta.get("partial_json") or "")
    usage = Usage(
        input_tokens=counts.get("input_tokens", 0),
        cache_read_tokens=counts.get("cache_read_input_tokens", 0),
        cache_write_tokens=counts.get("cache_creation_input_tokens", 0),
        hour_cache_tokens=counts.get("cache_creation", {}).get("ephemeral_1h_input_tokens") or 0,
        output_tokens=counts.get("output_tokens", 0),
    )
    reply.usage = usage if usage.context_tokens else None
    for at, block in blocks.items():
        streamed = "".join(pieces.get(at, ()))
        if block["type"] == "text":
            reply.said(block["text"] + streamed)
        elif block["type"] == "tool_use":
            reply.called(block["name"], streamed or block["input"])


def text_of(content: object) -> str:
    """Content is a string, or a list of parts."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if isinstance(content, dict):
        return text_of(content.get("text") or content.get("stdout"))
    return content if isinstance(content, str) else ""


_READERS: dict[Protocol, Callable[[list[Json], Reply], None]] = {
    "chat": _chat,
    "responses": _responses,
    "messages": _messages,
}
