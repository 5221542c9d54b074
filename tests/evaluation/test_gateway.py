import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mine_prs.evaluation.gateway.door import accepting
from mine_prs.evaluation.gateway.meter import Meter
from mine_prs.evaluation.gateway.purse import Purse
from mine_prs.evaluation.gateway.replies import read_reply
from mine_prs.evaluation.gateway.server import open_gateway
from mine_prs.evaluation.prices import find_price
from mine_prs.evaluation.providers import Credentials
from mine_prs.evaluation.providers import Provider as Named
from mine_prs.evaluation.usage import Usage
from mine_prs.pipeline.agent_settings import PriceSettings, ProviderSettings
from tests.evaluation.provider import KEY, PROTOCOLS, WRITERS, Provider, as_chunks

PATHS = {protocol: path for path, protocol in PROTOCOLS.items()}
RATES = {"m": PriceSettings(input=10, output=40, cache_read=1)}
ONE = (100 * 10 + 900 * 1 + 50 * 40) / 1e6
every_protocol = pytest.mark.parametrize("protocol", PATHS)


@pytest.fixture
def provider():
    with Provider() as it:
        yield it


@pytest.fixture
def gateway(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)

    @contextmanager
    def opened(protocol="chat", purse=None, limit=10, rates=RATES, **settings):
        named = Named("test", ProviderSettings(**{"url": provider.url, "key_variable": "TEST_KEY", **settings}))
        keys, price = Credentials.of(named, protocol), find_price(named, "m", rates)
        meter = Meter("m", price, purse or Purse(None), limit, keys, tmp_path / "log.jsonl")
        with (
            socket.create_server(("127.0.0.1", 0)) as listener,
            open_gateway(meter, named.settings.url, (protocol,)) as it,
            accepting(listener, it.answer),
            httpx.Client(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=120, verify=False) as client,
        ):
            meter.client = client
            meter.ask = lambda **more: client.post(PATHS[protocol], json={"model": "m", "max_tokens": 100, **more})
            yield meter

    return opened


@every_protocol
@pytest.mark.parametrize("stream", [True, False])
def test_a_reply_passes_unchanged_and_each_token_is_charged_once_at_its_own_rate(gateway, provider, protocol, stream):
    provider.scripts["m"] = ["ls -l 'é x'"]
    body = json.dumps({"model": "m", "stream": stream, "stream_options": {"include_usage": True}}, indent=3).encode()
    with gateway(protocol) as meter:
        reply = meter.client.post(PATHS[protocol], content=body, headers={"authorization": "no", "x-session": "7"})
    assert (provider.heard[0].body, provider.heard[0].headers["x-session"]) == (body, "7")
    assert reply.content == provider.sent[0]
    [it] = map(json.loads, meter.log.read_text().splitlines())
    counts = [it[f"{name}_tokens"] for name in ("input", "cache_read", "output", "context")]
    assert (it["outcome"], counts, it["cost_usd"]) == ("ok", [100, 900, 50, 1000], pytest.approx(ONE))
    assert [(step.kind, step.text) for step in meter.steps] == [("said", "Next."), ("ran", "ls -l 'é x'")]


def test_a_chunk_arrives_before_the_reply_ends_and_is_billed_though_the_harness_leaves(gateway, provider):
    left = threading.Event()
    provider.before_last_chunk = lambda: left.wait(120)
    with gateway("responses") as meter:
        with meter.client.stream("POST", PATHS["responses"], json={"model": "m", "stream": True}) as reply:
            assert next(reply.iter_lines()) == "event: response.created"
            assert not meter.requests
        left.set()
    assert meter.purse.spent == pytest.approx(ONE)


def test_a_streamed_chat_is_made_to_ask_for_its_counts(gateway, provider):
    with gateway() as meter:
        meter.ask(stream=True)
    assert provider.heard[0].json["stream_options"] == {"include_usage": True}


def test_a_company_gateway_gets_its_own_headers_and_query(gateway, provider, monkeypatch):
    monkeypatch.setenv("TEAM", "payments")
    with gateway(url=provider.url + "/?api-version=1", key_header="api-key", headers={"X-Team": "t-${TEAM}"}) as meter:
        assert meter.ask().status_code == 200
    heard = provider.heard[0]
    assert (heard.path, heard.headers["x-team"]) == ("/v1/chat/completions?api-version=1", "t-payments")


LINK = "https://example.invalid/fix.pdf"


@pytest.mark.parametrize(
    "more",
    [
        {"tools": [{"type": "web_search"}]},
        {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]},
        {"tools": [{"type": "next_years_tool"}]},
        {"tools": [{"googleSearch": {}}]},
        {"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]},
        {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]},
        {"web_search_options": {}},
        {"mcp_servers": [{"url": LINK}]},
        {"input": [{"role": "user", "content": [{"type": "input_file", "file_url": LINK}]}]},
        {"messages": [{"content": [{"type": "document", "source": {"type": "url", "url": LINK}}]}]},
        {"model": "m:online"},
    ],
)
def test_the_providers_web_tools_and_other_models_are_refused(gateway, provider, more):
    with gateway() as meter:
        assert meter.ask(**more).status_code == 403
    assert not provider.heard
    assert [step.kind for step in meter.steps] == ["refused"] * ("model" not in more)


def test_the_harnesss_own_tools_and_links_in_text_pass(gateway):
    tools = [{"name": "Bash"}, {"type": "function", "function": {"name": "web_search"}}, {"type": "bash_20250124"}]
    content = [{"type": "tool_use", "input": {"url": LINK}}, {"image_url": {"url": "data:,"}}, {"text": LINK}]
    with gateway() as meter:
        assert meter.ask(tools=tools, messages=[{"content": content}]).status_code == 200


def test_nothing_but_a_request_to_the_model_goes_out(gateway, provider):
    with gateway() as meter:
        post = meter.client.post
        replies = [
            meter.client.get("/v1/models"),
            post("/v1/files", json={}),
            post("/v1/messages", json={"model": "m"}),
        ]
        replies += [post(PATHS["chat"], content=body) for body in (b"[1]", b"\xff{", b'{"a":' * 100_000)]
    assert [it.status_code for it in replies] == [404, 404, 404, 400, 400, 400]
    assert not provider.heard


def test_the_budget_holds_with_requests_in_flight(gateway, provider):
    purse = Purse(0.05)

    def ask_until_refused(_):
        with gateway(purse=purse) as meter:
            while meter.ask(messages=[{"content": "word " * 200}]).status_code == 200:
                pass
        return meter.stop

    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(ask_until_refused, range(16))) == {"budget"}
    assert purse.spent == pytest.approx(len(provider.heard) * ONE)
    assert 0.04 < purse.spent <= 0.05


def test_an_attempt_passes_its_limit_by_one_request_at_most(gateway, provider):
    with gateway(limit=2.5 * ONE) as meter, ThreadPoolExecutor(8) as pool:
        statuses = sorted(pool.map(lambda _: meter.ask().status_code, range(8)))
    assert (statuses, meter.stop, len(provider.heard)) == ([200] * 3 + [402] * 5, "limit", 3)


@every_protocol
def test_a_stream_cut_in_the_middle_reaches_the_harness_as_cut_and_is_not_free(gateway, provider, protocol):
    provider.mishap = lambda request: "cut"
    with gateway(protocol) as meter, pytest.raises(httpx.RemoteProtocolError):
        meter.ask(stream=True)
    [it] = meter.requests
    assert (it.outcome, it.estimated, it.cost_usd > 0, meter.purse.doubtful > 0) == ("cut", True, True, True)


@pytest.mark.parametrize(
    ("mishap", "outcome"),
    [
        (529, "failed"),
        ("error", "cut"),
        ((400, "Your credit balance is too low"), "failed"),
        ((400, "prompt is too long: 210000 tokens > 200000 maximum"), "overflow"),
    ],
)
def test_an_outage_is_told_from_a_conversation_that_grew_too_long(gateway, provider, mishap, outcome):
    provider.mishap = lambda request: mishap
    with gateway("messages") as meter:
        reply = meter.ask(stream=True)
    assert [it.outcome for it in meter.requests] == [outcome]
    assert KEY not in reply.text + meter.log.read_text() + repr(meter.steps)


def test_a_provider_that_is_down_costs_nothing(gateway):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with gateway(url=f"http://127.0.0.1:{deaf.getsockname()[1]}/v1") as meter:
            assert meter.ask().status_code == 502
    assert [(it.outcome, it.cost_usd) for it in meter.requests] == [("failed", 0)]


def test_a_reply_with_no_counts_or_no_price_has_an_unknown_cost(gateway, provider):
    with gateway(rates={}) as unpriced:
        unpriced.ask()
    provider.mishap = lambda request: "uncounted"
    with gateway() as uncounted:
        uncounted.ask()
    assert [it.cost_usd for it in unpriced.requests + uncounted.requests] == [None, None]
    assert uncounted.purse.doubtful > 0


def test_listed_prices_charge_each_kind_of_token_once_and_follow_a_requests_size():
    price = find_price(Named("ours", ProviderSettings(url="https://llm.example.invalid/v1")), "claude-sonnet-4-5", {})
    usage = Usage(input_tokens=100, cache_read_tokens=900, cache_write_tokens=30, hour_cache_tokens=10, output_tokens=5)
    assert price(usage) * 1e6 == pytest.approx(100 * 3 + 900 * 0.3 + 20 * 3.75 + 10 * 6 + 5 * 15)
    assert price(Usage(input_tokens=300_000)) == pytest.approx(0.3 * 6)


@given(st.sampled_from(list(WRITERS)), st.text(min_size=1).filter(str.strip), st.booleans(), st.data())
def test_a_reply_is_read_whatever_it_says_and_never_whole_when_cut_before_its_counts(protocol, command, crlf, data):
    call = {"id": "1", "name": "bash", "input": json.dumps({"command": command})}
    body = b"".join(as_chunks(WRITERS[protocol]("m", "data: [DONE]\n\n", call, True)))
    body = body.replace(b"\n", b"\r\n") if crlf else body
    whole = read_reply(protocol, body)
    assert (whole.whole, whole.usage.output_tokens, whole.steps[-1].text) == (True, 50, command)
    part = read_reply(protocol, body[: data.draw(st.integers(0, len(body)))])
    assert not (part.whole and part.usage) or part.usage == whole.usage
