import resource
import socket

import httpx
import pytest

from mine_prs.curation.watcher import Watcher
from mine_prs.db.database import Database
from mine_prs.db.tables import Attempt
from mine_prs.evaluation.gateway.door import accepting
from mine_prs.evaluation.gateway.meter import Meter
from mine_prs.evaluation.gateway.purse import Purse
from mine_prs.evaluation.gateway.server import open_gateway
from mine_prs.evaluation.ledger import Ledger
from mine_prs.evaluation.providers import Credentials
from tests.evaluation.provider import KEY, Provider


class Room(Watcher):
    """With none, no file of this process can grow. It comes back when the user is told."""

    def __init__(self):
        self._limits, self.said = resource.getrlimit(resource.RLIMIT_FSIZE), []

    def take(self):
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, self._limits[1]))

    def say(self, message):
        resource.setrlimit(resource.RLIMIT_FSIZE, self._limits)
        self.said.append(message)


def test_with_no_room_nothing_more_is_bought_and_what_was_paid_for_waits_to_be_stored(tmp_path):
    db, row, room = Database(tmp_path / "db"), Attempt(pull_id="a-1", digest="d", agent="a"), Room()
    (ledger := Ledger(db, row)).store()
    keys = Credentials({"authorization": KEY}, ())
    meter = Meter(
        "m", lambda usage: usage.output_tokens / 100, Purse(None), 9, keys, tmp_path / "log", enter=ledger.enter
    )
    try:
        with (
            Provider() as provider,
            socket.create_server(("127.0.0.1", 0)) as listener,
            open_gateway(meter, provider.url, ("chat",)) as gateway,
            accepting(listener, gateway.answer),
            httpx.Client(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", trust_env=False, timeout=120) as web,
        ):
            provider.before_last_chunk = room.take
            statuses = [web.post("/chat/completions", json={"model": "m"}).status_code for _ in range(2)]
        row.ending, row.patch = "done", "the patch"
        ledger.store_patiently(room)
    finally:
        room.say("")

    assert (statuses, len(provider.heard), meter.stop) == ([200, 402], 1, "ledger")
    assert "waits up to an hour" in room.said[0]
    with db.reading() as session:
        stored = session.get_one(Attempt, row.id)
    assert (stored.patch, stored.requests, stored.cost_usd) == ("the patch", 1, pytest.approx(0.5))
