"""Reads a harness's request: whether it would reach the web, the most that it can use, and its tools' results."""

import re
from collections.abc import Iterator

from ..usage import MOST_TOKENS, Usage
from .replies import Json, text_of

# A list of the tools that the harness runs, so that a provider's next hosted tool is refused too.
_LOCAL_TOOL = re.compile(
    r"function|custom|namespace|local_shell|shell|apply_patch|tool_search"
    r"|(bash|text_editor|memory|computer|tool_search_tool_\w+?)(_\d{8})?"
)
_WEB_OPTIONS = ("web_search_options", "search_parameters", "enable_search", "plugins", "mcp_servers", "container")
# A stored prompt brings tools that we can't see, and a background request is billed where we can't see.
_UNSEEN_OPTIONS = ("prompt", "background")
WEB_MODEL = re.compile(r":online$|-search(-|$)|deep-research|(^|/)sonar|(^|/)compound(-|$)")

LARGEST_REQUEST = 64 << 20
BYTES_A_TOKEN = 4
_FEWEST_BYTES_A_TOKEN = 2
_LONGEST_REPLY = 128_000


def _parts(content: object) -> Iterator[Json]:
    """Messages and their parts, but not a tool call's arguments, which are the agent's own text."""
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, dict):
            yield part
            for key in ("content", "output", "source"):
                yield from _parts(part.get(key))


def _conversation(request: Json) -> Iterator[Json]:
    return _parts([*(part for key in ("system", "messages", "input") for part in _listed(request.get(key)))])


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value] if value else []


def _hosted_tools(holder: Json) -> Iterator[str]:
    for tool in _listed(holder.get("tools")):
        if not isinstance(tool, dict):
            yield str(tool)
            continue
        kind = str(tool.get("type") or ("custom" if "name" in tool else next(iter(tool), "")))
        where = tool.get("environment")
        if not _LOCAL_TOOL.fullmatch(kind) or (isinstance(where, dict) and where.get("type") != "local"):
            yield kind
        yield from _hosted_tools(tool)


def reaches_out(request: Json) -> str | None:
    """What in it would have the provider act outside the sandbox."""
    if option := next((key for key in (*_WEB_OPTIONS, *_UNSEEN_OPTIONS) if request.get(key) not in (None, False)), ""):
        return f"the option `{option}`"
    for part in (request, *_conversation(request)):
        if tool := next(_hosted_tools(part), None):
            return f"the provider's own tool `{tool[:80]}`"
        for key in ("url", "image_url", "file_url", "video_url"):
            link = inner.get("url") if isinstance(inner := part.get(key), dict) else inner
            if link and not str(link).startswith("data:"):
                return f"a link for the provider to fetch, {str(link)[:200]}"
    return None


def worst_case(request: Json, size: int, remembered: int) -> Usage:
    """`remembered` is the longest conversation so far, which a request can cite in place of sending it again."""
    context = size // _FEWEST_BYTES_A_TOKEN
    if request.get("previous_response_id") or request.get("conversation"):
        context += remembered
    limits = [request.get(key) for key in ("max_tokens", "max_completion_tokens", "max_output_tokens")]
    longest = max((it for it in limits if isinstance(it, int) and it > 0), default=_LONGEST_REPLY)
    choices = request.get("n")
    return Usage(
        input_tokens=min(context, MOST_TOKENS),
        output_tokens=min(longest * (choices if isinstance(choices, int) and choices > 1 else 1), MOST_TOKENS),
        service_tier=str(request.get("service_tier") or ""),
    )


def tool_results(request: Json) -> Iterator[tuple[str, str]]:
    """Each call's id, and what came of it."""
    for part in _conversation(request):
        if call := part.get("tool_call_id") or part.get("tool_use_id"):
            yield str(call), text_of(part.get("content"))
        elif "output" in part and (call := part.get("call_id")):
            yield str(call), text_of(part["output"])
