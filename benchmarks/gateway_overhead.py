"""How much the gateway adds to a streamed reply of one second, with 32 at once.

    python benchmarks/gateway_overhead.py

Provider, gateway and clients are three processes. Rounds with and without the gateway alternate.
"""

import asyncio
import json
import multiprocessing
import os
import socket
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

from mine_prs.db.database import Database
from mine_prs.db.tables import Attempt
from mine_prs.evaluation.gateway.door import accepting
from mine_prs.evaluation.gateway.meter import Meter
from mine_prs.evaluation.gateway.purse import Purse
from mine_prs.evaluation.gateway.server import open_gateway
from mine_prs.evaluation.ledger import Ledger
from mine_prs.evaluation.prices import find_price
from mine_prs.evaluation.providers import Credentials, Provider
from mine_prs.pipeline.agent_settings import ProviderSettings

AT_ONCE, ROUNDS, CHUNKS, MODEL = 32, 9, 50, "gpt-5.5"
TURNS = [{"role": "tool", "tool_call_id": str(at), "content": "word " * 400} for at in range(20)]
BODY = json.dumps({"model": MODEL, "stream": True, "stream_options": {"include_usage": True}, "messages": TURNS})
END = b"0\r\n\r\n"


def chunk(event: object) -> bytes:
    data = f"data: {json.dumps(event)}\n\n".encode()
    return b"%x\r\n%b\r\n" % (len(data), data)


def provide(listener: socket.socket) -> None:
    word = chunk({"choices": [{"delta": {"content": "word "}}]})
    last = chunk({"choices": [{"finish_reason": "stop"}], "usage": {"prompt_tokens": 9000, "completion_tokens": 50}})

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while await reader.read(1):
            await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(len(BODY))
            started = time.monotonic()
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
            for at in range(1, CHUNKS + 1):
                await asyncio.sleep(started + at / CHUNKS - time.monotonic())
                writer.write(word if at < CHUNKS else last + END)

    async def serve() -> None:
        await (await asyncio.start_server(answer, sock=listener)).serve_forever()

    asyncio.run(serve())


def meter(listeners: list[socket.socket], url: str) -> None:
    provider, purse = Provider("test", ProviderSettings(url=url)), Purse(1000)
    price = find_price(provider, MODEL, {})
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        db, keys = Database(Path(folder, "db")), Credentials.of(provider, "chat")
        for at, listener in enumerate(listeners):
            (ledger := Ledger(db, Attempt(pull_id="", digest="", agent=""))).store()
            account = Meter(MODEL, price, purse, 100, keys, Path(folder, str(at)), enter=ledger.enter)
            gateway = stack.enter_context(open_gateway(account, url, ("chat",)))
            stack.enter_context(accepting(listener, gateway.answer))
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()


async def ask(port: int) -> float:
    started = time.monotonic()
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(f"POST /v1/chat/completions HTTP/1.1\r\ncontent-length: {len(BODY)}\r\n\r\n{BODY}".encode())
    assert b"prompt_tokens" in await reader.readuntil(b"\r\n" + END)
    writer.close()
    return time.monotonic() - started


async def seconds(ports: list[int]) -> float:
    return statistics.fmean(await asyncio.gather(*map(ask, ports)))


def main() -> None:
    upstream, *listeners = (socket.create_server(("127.0.0.1", 0), backlog=256) for _ in range(1 + AT_ONCE))
    port, *ports = (it.getsockname()[1] for it in (upstream, *listeners))
    multiprocessing.Process(target=provide, args=(upstream,), daemon=True).start()
    gateway = multiprocessing.Process(target=meter, args=(listeners, f"http://127.0.0.1:{port}/v1"), daemon=True)
    gateway.start()
    asyncio.run(seconds(ports))
    before = sum(psutil.Process(gateway.pid).cpu_times()[:2])
    added = [asyncio.run(seconds(ports)) / asyncio.run(seconds([port] * AT_ONCE)) - 1 for _ in range(ROUNDS)]
    print(f"The gateway adds {statistics.median(added):.1%} (rounds: {min(added):.1%} to {max(added):.1%}).")
    used = sum(psutil.Process(gateway.pid).cpu_times()[:2]) - before
    print(f"It uses {used / ROUNDS / AT_ONCE * 1000:.1f} ms of CPU a reply. Load average: {os.getloadavg()[0]:.1f}.")


if __name__ == "__main__":
    main()
