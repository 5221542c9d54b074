"""The demo's agents: a tiny harness, and a provider on loopback that plays a script. Sandbox and gateway are real."""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ..curation.bundle import FrozenTask
from ..pipeline.agent_settings import HarnessSettings, PriceSettings, ProviderSettings
from ..pipeline.settings import Settings
from .gateway import door

_PRICES = {
    "large": PriceSettings(input=50, output=250, cache_read=5),
    "small": PriceSettings(input=10, output=50, cache_read=1),
}
HARNESS = """
import json, os, subprocess, sys, urllib.request
messages = [{"role": "user", "content": sys.stdin.buffer.read().decode()}]
while True:
    body = json.dumps({"model": sys.argv[1], "messages": messages, "max_tokens": 1000}).encode()
    with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as reply:
        messages.append(json.load(reply)["choices"][0]["message"])
    if not messages[-1].get("tool_calls"):
        break
    for call in messages[-1]["tool_calls"]:
        ran = subprocess.getoutput(json.loads(call["function"]["arguments"])["command"])
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": ran})
"""


def _script(model: str, it: FrozenTask, last: bool) -> list[str]:
    """The large model solves every task. On the last, the small one looks for the answer and gives up."""
    if model == "small" and last:
        return ["git log --oneline", "git fsck --lost-found"]
    return ["git ls-files | head -n 100", f"git apply <<'END_OF_PATCH'\n{it.task.solution}END_OF_PATCH"]


@contextmanager
def scripted_settings(tasks: Sequence[FrozenTask]) -> Iterator[Settings]:
    """Settings under which the agents `scripted:large` and `scripted:small` run, while the block lasts."""
    by_prompt = {it.prompt: it for it in tasks}
    last = tasks[-1]

    class Provider(BaseHTTPRequestHandler):
        def log_message(self, format: str, *args: object) -> None:
            pass

        def do_POST(self) -> None:
            request = json.loads(body := self.rfile.read(int(self.headers["content-length"])))
            it, turn = by_prompt[request["messages"][0]["content"]], len(request["messages"]) // 2
            message: dict[str, object] = {"role": "assistant", "content": "That is all."}
            for command in _script(request["model"], it, it is last)[turn : turn + 1]:
                function = {"name": "bash", "arguments": json.dumps({"command": command})}
                message |= {"content": "", "tool_calls": [{"id": f"{turn}", "type": "function", "function": function}]}
            usage = {
                "prompt_tokens": len(body) // 4,
                "prompt_tokens_details": {"cached_tokens": len(it.prompt) // 4 if turn else 0},
                "completion_tokens": len(json.dumps(message)) // 4,
            }
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": message}], "usage": usage}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        provider = ProviderSettings(url=f"http://127.0.0.1:{server.server_port}/v1", models=("*",))
        harness = HarnessSettings(command=(*door.python().argv, "-c", HARNESS, "{model}"))
        try:
            yield Settings(providers={"scripted": provider}, prices=_PRICES, harnesses={"scripted": harness})
        finally:
            server.shutdown()
