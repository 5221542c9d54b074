"""An LLM provider on loopback that plays a script, in all three protocols, streamed or whole."""

import json
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-dummy-5f1c0de7a11b4e62"
PROTOCOLS = {"/v1/chat/completions": "chat", "/v1/responses": "responses", "/v1/messages": "messages"}
FRESH, CACHED, MADE = 100, 900, 50


@dataclass
class Heard:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def chat(model, text, call, stream):
    usage = {"prompt_tokens": FRESH + CACHED, "completion_tokens": MADE, "total_tokens": FRESH + CACHED + MADE}
    usage["prompt_tokens_details"] = {"cached_tokens": CACHED}
    head = {"id": "chatcmpl-1", "created": 1, "model": model, "object": "chat.completion" + ".chunk" * stream}
    reason, message = "tool_calls" if call else "stop", {"role": "assistant", "content": text}
    if call:
        function = {"name": call["name"], "arguments": call["input"]}
        message["tool_calls"] = [{"index": 0, "id": call["id"], "type": "function", "function": function}]
    if not stream:
        return head | {"choices": [{"index": 0, "message": message, "finish_reason": reason}], "usage": usage}
    deltas = [message]
    if call:
        function["arguments"], rest = call["input"][:5], call["input"][5:]
        deltas.append({"tool_calls": [{"index": 0, "function": {"arguments": rest}}]})
    choices = [*({"delta": it, "finish_reason": None} for it in deltas), {"delta": {}, "finish_reason": reason}]
    return [
        *(head | {"choices": [{"index": 0, **it}]} for it in choices),
        head | {"choices": [], "usage": usage},
        "[DONE]",
    ]


def responses(model, text, call, stream):
    usage = {"input_tokens": FRESH + CACHED, "output_tokens": MADE, "total_tokens": FRESH + CACHED + MADE}
    usage |= {"input_tokens_details": {"cached_tokens": CACHED}, "output_tokens_details": {"reasoning_tokens": 10}}
    part = {"type": "output_text", "text": text, "annotations": []}
    items = [{"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]}]
    if call:
        item = {"id": f"fc_{call['id']}", "call_id": call["id"], "name": call["name"], "status": "completed"}
        shape = ("custom_tool_call", "input") if call["name"] == "exec" else ("function_call", "arguments")
        items.append(item | {"type": shape[0], shape[1]: call["input"]})
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": model}
    whole = head | {"status": "completed", "output": items, "usage": usage, "error": None}
    if not stream:
        return whole
    events = [{"type": "response.created", "response": head | {"status": "in_progress", "output": []}}]
    for at, item in enumerate(items):
        events += [{"type": f"response.output_item.{it}", "output_index": at, "item": item} for it in ("added", "done")]
    return [*events, {"type": "response.completed", "response": whole}]


def messages(model, text, call, stream):
    usage = {"input_tokens": FRESH, "cache_read_input_tokens": CACHED, "cache_creation_input_tokens": 0}
    blocks = [({"type": "text", "text": text}, {"text": ""}, {"type": "text_delta", "text": text})]
    if call:
        block = {"type": "tool_use", "id": call["id"], "name": call["name"], "input": json.loads(call["input"])}
        blocks.append((block, {"input": {}}, {"type": "input_json_delta", "partial_json": call["input"]}))
    head = {"id": f"msg_{time.monotonic_ns()}", "type": "message", "role": "assistant", "model": model}
    end = {"stop_reason": "tool_use" if call else "end_turn", "stop_sequence": None}
    if not stream:
        return head | end | {"content": [it[0] for it in blocks], "usage": usage | {"output_tokens": MADE}}
    events = [{"type": "message_start", "message": head | {"content": [], "usage": usage | {"output_tokens": 1}}}]
    for at, (block, empty, delta) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": at, "content_block": block | empty})
        events += [
            {"type": "content_block_delta", "index": at, "delta": delta},
            {"type": "content_block_stop", "index": at},
        ]
    return [
        *events,
        {"type": "message_delta", "delta": end, "usage": {"output_tokens": MADE}},
        {"type": "message_stop"},
    ]


WRITERS = {"chat": chat, "responses": responses, "messages": messages}


def as_chunks(reply):
    if isinstance(reply, dict):
        return [json.dumps(reply).encode()]
    names = [f"event: {it['type']}\n" if "type" in it else "" for it in reply]
    return [
        f"{name}data: {it if it == '[DONE]' else json.dumps(it)}\n\n".encode()
        for name, it in zip(names, reply, strict=True)
    ]


def _shell_call(request, command):
    """A call of whichever shell tool the harness offers."""
    offered = json.dumps([request.get("tools"), [it.get("tools") for it in request.get("input", ())]])
    if '"name": "exec"' in offered:
        return "exec", f"text((await tools.exec_command({{cmd: {json.dumps(command)}, yield_time_ms: 120000}})).output)"
    if '"name": "exec_command"' in offered:
        return "exec_command", json.dumps({"cmd": command, "yield_time_ms": 30000})
    return "Bash" if '"name": "Bash"' in offered else "bash", json.dumps({"command": command})


class Provider(ThreadingHTTPServer):
    """`scripts` has the shell commands for each model. `mishap(request)` may name what goes wrong instead: a status,
    `cut`, `error` (inside a stream) or `uncounted`."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.scripts, self.heard, self.sent, self.answered = {}, [], [], Counter()
        self.mishap = lambda request: None
        self.before_last_chunk = lambda: None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def reply(self, protocol, request):
        said = json.dumps(request.get("messages") or request.get("input"))
        script = self.scripts.get(request["model"], ())
        commands = list(script(said) if callable(script) else script)
        if "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT" in said:
            commands.append("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
        turn = next(at for at in range(1000) if f"call_{at}x" not in said)
        call = None
        if turn < len(commands):
            name, arguments = _shell_call(request, commands[turn])
            call = {"id": f"call_{turn}x", "name": name, "input": arguments}
        return WRITERS[protocol](request["model"], "Next." if call else "Done.", call, bool(request.get("stream")))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        server, headers = self.server, {name.lower(): value for name, value in self.headers.items()}
        server.heard.append(heard := Heard(self.path, headers, self.rfile.read(int(headers["content-length"]))))
        given = headers.get("x-api-key") or headers.get("api-key") or headers.get("authorization", "")
        request, protocol = heard.json, PROTOCOLS.get(self.path.partition("?")[0])
        mishap = server.mishap(request) if given.removeprefix("Bearer ") == KEY else 401
        if isinstance(mishap, int | tuple):
            status, message = mishap if isinstance(mishap, tuple) else (mishap, f"Trouble with the key {given}")
            return self.answer(status, {"error": {"type": "api_error", "message": message}})
        if not protocol:
            return self.answer(200, {"input_tokens": FRESH + CACHED})
        reply = server.reply(protocol, request)
        if mishap == "uncounted":
            reply = {name: it for name, it in reply.items() if name != "usage"}
        if mishap == "error":
            reply = [reply[0], {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}]
        server.answered[request["model"]] += not mishap
        return self.answer(200, reply, cut=mishap == "cut")

    def answer(self, status, reply, cut=False):
        chunks = as_chunks(reply)
        self.server.sent.append(b"".join(chunks))
        with suppress(OSError):
            self.send_response(status)
            self.send_header("content-type", "application/json" if isinstance(reply, dict) else "text/event-stream")
            self.send_header("transfer-encoding", "chunked")
            self.end_headers()
            for at, chunk in enumerate([chunks[0][: None if chunks[1:] else 20]] if cut else [*chunks, b""]):
                if at == len(chunks) - 1:
                    self.server.before_last_chunk()
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.close_connection = cut
