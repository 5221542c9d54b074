"""Each of our parsers gives a value or a `Problem` for a spoiled file. Set FUZZ for more examples than CI tries."""

import hashlib
import json
import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from mine_prs.curation import auditing, predictions
from mine_prs.curation.bundle import Bundle
from mine_prs.evaluation.gateway.meter import Meter, Refusal
from mine_prs.evaluation.gateway.purse import Purse
from mine_prs.evaluation.prices import find_price
from mine_prs.evaluation.providers import Credentials, Provider
from mine_prs.evaluation.report.attempts_csv import read_attempts
from mine_prs.evaluation.seeking import Surroundings, scan
from mine_prs.evaluation.trace import as_text
from mine_prs.evaluation.workload import read_workload
from mine_prs.pipeline import settings as settings_file
from mine_prs.pipeline import workspace
from mine_prs.pipeline.agent_settings import ProviderSettings
from mine_prs.pipeline.errors import Problem
from mine_prs.pipeline.git import Tree
from mine_prs.pipeline.sources.marks import mark
from mine_prs.pipeline.toolchains.bazel.starlark import with_tests_of
from mine_prs.pipeline.toolchains.go import modules as go
from mine_prs.pipeline.toolchains.junit import read_junit
from mine_prs.pipeline.toolchains.jvm import poms
from mine_prs.pipeline.toolchains.node.managers import manager_for
from mine_prs.pipeline.toolchains.protocol import Report
from mine_prs.pipeline.toolchains.python.locks import read_lock
from mine_prs.pipeline.toolchains.python.manifests import Manifest
from mine_prs.pipeline.toolchains.rust import manifests as cargo
from mine_prs.pipeline.vet import diffs
from mine_prs.prompts.scrub import scrub
from mine_prs.prompts.tidy import tidy
from tests.damage import by_bytes, of_json, of_json_lines, of_toml
from tests.evaluation.provider import WRITERS

EXAMPLES = int(os.environ.get("FUZZ", 25))
BUNDLE = Path(__file__).parent / "db/format-1/bundle"
PARSERS = {}


def parser(strategy, name=None):
    """The function is given the spoiled bytes, and a file that holds them."""
    return lambda read: PARSERS.setdefault(name or read.__name__, (strategy, read))


class Files(Tree):
    """A tree with no repository, since git would take most of the time."""

    def __init__(self, files):
        self.__dict__.update(repo=None, id=object(), entries=files)

    def read_all(self, paths):
        return {path: self.entries[path] for path in paths if path in self.entries}


def through_meter(protocol, request, reply, log):
    """Whatever either side says, the account stays sound and can be stored."""
    price = find_price(Provider("p", ProviderSettings(url="http://127.0.0.1/v1")), "gpt-4o", {})
    meter = Meter("gpt-4o", price, Purse(1000), 10, Credentials({}, ()), log)
    with suppress(Refusal):
        flight = meter.admit(protocol, request, 1000)
        flight.hear(reply, 200)
        meter.settle(flight)
        [it] = meter.requests
        assert 0 <= meter.purse.spent < float("inf")
        assert all(0 <= count < 2**50 for name, count in it if name.endswith("_tokens"))
    as_text(meter.steps)
    json.dumps([flag.model_dump(mode="json") for flag in scan(meter.steps, Surroundings(Path("/w"), [], [], [], []))])


def as_stream(events):
    return "".join(f"data: {it if it == '[DONE]' else json.dumps(it)}\n\n" for it in events).encode()


CALL = {"id": "1", "name": "bash", "input": json.dumps({"command": "git log --all | cat ../x"})}
for _protocol, _write in WRITERS.items():
    _replies = of_json(_write("m", "Hi", CALL, False)) | of_json(_write("m", "Hi", CALL, True), as_stream)
    parser(_replies, f"{_protocol}_reply")(
        lambda data, file, protocol=_protocol: through_meter(protocol, {"model": "gpt-4o"}, data, file)
    )

REQUEST = {
    "model": "gpt-4o",
    "max_tokens": 9,
    "n": 1,
    "service_tier": "flex",
    "previous_response_id": "r",
    "system": "s",
    "tools": [{"type": "namespace", "tools": [{"name": "t", "environment": {"type": "local"}}]}],
    "messages": [{"tool_call_id": "1", "content": [{"text": "x"}, {"image_url": {"url": "data:,"}}]}],
    "input": [{"call_id": "2", "output": "y"}],
}


@parser(of_json(REQUEST))
def request(data, file):
    try:
        given = json.loads(data)
    except (ValueError, RecursionError):  # the server refuses these
        return
    if isinstance(given, dict):
        through_meter("chat", given, b"", file)


CSV = b'Results\nagent,task,passed,cost_usd,kind\na,t1,1,"$1,250.5",fix\nb,t1,false,0.25,fix\n'


@parser(by_bytes(CSV) | st.just(CSV.replace(b"0.25", b"9" * 400)))
def attempts_csv(data, file):
    assert all(it.cost_usd is None or 0 <= it.cost_usd < float("inf") for it in read_attempts(file)[0])


PATCH = (
    """diff --git "a/\\303\\251.py" "b/\\303\\251.py"\n--- "a/\\303\\251.py"\n+++ "b/\\303\\251.py"\n"""
    "@@ -1,2 +1,2 @@\n def add(a, b):\n-    return a - b\n+    return a + b\n\\ No newline at end of file\n"
)
TESTS = "--- /dev/null\n+++ b/test_a.py\n@@ -0,0 +1,2 @@\n+def test():\n+    assert add(1, 2) == 3\n"


@parser(of_json_lines([{"instance_id": "a-1", "model_patch": PATCH, "model_name_or_path": "m"}] * 2))
def predictions_file(data, file):
    predictions.read(file)


@parser(of_json_lines([{"instance_id": "a", "problem_statement": "Fix `add`.", "patch": PATCH, "test_patch": TESTS}]))
def audit_file(data, file):
    list(auditing.audit_file(file))


@parser(
    of_json_lines(
        [
            {"type": "user", "message": {"content": [{"type": "text"}]}},
            {"type": "assistant", "message": {"id": "1"}},
            {"type": "event_msg", "payload": {"type": "token_count", "info": {"total_token_usage": {}}}},
        ]
    )
)
def workload_log(data, file):
    assert sum(read_workload([file]).mix.values()) == pytest.approx(1)


def spoiled_bundle(name, data, file):
    """With a checksum to match, as an edit by a script would leave it."""
    if not (folder := file.with_name("bundle")).exists():
        shutil.copytree(BUNDLE, folder)
    (folder / name).write_bytes(data)
    if name != "SHA256SUMS":
        before, after = (hashlib.sha256(it).hexdigest() for it in ((BUNDLE / name).read_bytes(), data))
        (folder / "SHA256SUMS").write_text((BUNDLE / "SHA256SUMS").read_text().replace(before, after))
    bundle = Bundle.open(folder)
    for task in (*bundle.manifest.tasks, "1"):
        bundle.task(task)


for _name in ("bundle.json", "tasks/calc-1/task.json", "SHA256SUMS"):
    _data = (BUNDLE / _name).read_bytes()
    parser(of_json(json.loads(_data)) if "." in _name else by_bytes(_data), Path(_name).name)(
        lambda data, file, name=_name: spoiled_bundle(name, data, file)
    )


@parser(by_bytes((PATCH + TESTS).encode()) | st.just(PATCH.replace("\\251", "\\ud800").encode()))
def patch(data, file):
    text = data.decode(errors="replace")
    diffs.only(text, bool)
    diffs.hunks(text)
    workspace.accept(data)


MESSAGES = (
    b"Merge pull request #12 from a/b\n\n12: Fix r=a a=b\nMerge in X from a to b\n* commit 'ab':",
    b"Merge pull request 'T' (#1) from b\n\nSee merge request a/b!3",
    b"Fix (#7)\n\n## Cause\nCloses #3, [a](http://b) <!-- c -->\n```diff\n+a\n```\n- Add tests\nSigned-off-by: A",
)


@parser(st.sampled_from(MESSAGES).flatmap(by_bytes))
def commit_message(data, file):
    subject, _, body = data.decode(errors="replace").partition("\n")
    mark(subject, body.strip())
    tidy(subject, scrub(body, 123, PATCH), lambda text: False)


BUILD = b"""load(":a.bzl", "x_test", b = "c")\nSRCS = glob(["*.py"])\nlib(name = "a", srcs = SRCS)
[x_test(name = n, srcs = SRCS + ["t.py"], testonly = True) for n in ("t", "u")]\n"""


@parser(by_bytes(BUILD))
def starlark(data, file):
    with_tests_of(BUILD, data, bool)
    with_tests_of(data, BUILD, bool)


POM = b"""<?xml version="1.0" encoding="UTF-8"?><project><artifactId>a</artifactId><modules><module>b</module></modules>
<properties><x.version>1</x.version></properties><dependencies><dependency><artifactId>b</artifactId></dependency>
</dependencies></project>"""
DEEP_POM = POM.replace(b">b</artifactId>", b">c</artifactId>" + b"<a>" * 3000 + b"</a>" * 3000)


@parser(by_bytes(POM) | st.just(DEEP_POM))
def pom(data, file):
    poms.mended(data, POM)
    poms.mended(POM, data)
    list(poms.graph(Files({"pom.xml": data, "b/pom.xml": POM}), ""))


JUNIT = b"""<?xml version="1.0" encoding="UTF-8"?><testsuites><testsuite tests="2" time="0.1"><testcase classname="A"
name="a" time="1"><failure message="no">log</failure></testcase><testcase name="b"><skipped/></testcase></testsuite>
</testsuites>"""


@parser(by_bytes(JUNIT) | st.just(b"<testsuite>" * 3000 + b"</testsuite>" * 3000))
def junit(data, file):
    read_junit(Report(), [file], lambda file, group, name: name)


LOCK = """[[package]]\nname = "a"\nversion = "1"\nresolution-markers = ["python_version < '3.9'", "os_name == 'posix'"]
[[package]]\nname = "b"\nversion = "2"\nsource = { git = "https://example.com/b?subdirectory=c#abc" }\n"""


@parser(of_toml(LOCK))
def uv_lock(data, file):
    read_lock(Manifest(Files({"uv.lock": data}), ""), {})


@parser(of_json({"default": {"a": {"version": "==1"}, "b": {"git": "https://example.com/b", "ref": "c"}}}))
def pipfile_lock(data, file):
    read_lock(Manifest(Files({"Pipfile.lock": data}), ""), {})


@parser(by_bytes(b"lockfileVersion: '6.0'\n__metadata:\n  version: 6\n"))
def node_lock(data, file):
    for name in ("pnpm-lock.yaml", "yarn.lock"):
        manager_for(name, data, "")


GO_MOD = b"module a\n\nrequire (\n\tb.c/d v1.0.0 // indirect\n)\nreplace b.c/d => ../d\n"


@parser(by_bytes(GO_MOD))
def go_mod(data, file):
    go.guard("go.mod", data, lambda: GO_MOD)


CARGO = """[package]\nname = "a"\n[workspace]\nmembers = ["b"]\nexclude = ["c"]\n[lib]\ntest = true\n[[bin]]\nname = "a"
[profile.test]\nopt-level = 1\n[target.x.dev-dependencies]\nd = "1"\n[workspace.dependencies]\ne = "1"\n"""


@parser(of_toml(CARGO))
def cargo_toml(data, file):
    cargo.guard("Cargo.toml", data, CARGO.encode)
    cargo.find_root(Files({"Cargo.toml": data}), "src/lib.rs")


SETTINGS = """[filter]\nmax_modules = 3\nbots = ["a*"]\n[mix]\nkind = { fix = 1 }\n[paths]\ntests = ["t/"]
[environment]\nservices = [{ start = "a", ready = "b" }]\nvariables = { A = "b" }\n[llm]\ntemplates = "t"
[tests]\ntimeout = 1\n[providers.p]\nurl = "http://127.0.0.1/v1"\n[harnesses.h]\ncommand = ["h"]\n"""


@parser(of_toml(SETTINGS))
def settings_toml(data, file):
    settings_file.load(file).model_dump_json()


def hang(*_):
    pytest.fail("It took over 10 s of CPU.")


@pytest.mark.parametrize("name", PARSERS)
def test_a_spoiled_file_gives_a_value_or_a_clear_error(name, tmp_path):
    strategy, read = PARSERS[name]

    @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(strategy)
    def check(data):
        (file := tmp_path / "file").write_bytes(data)
        signal.setitimer(signal.ITIMER_VIRTUAL, 10)
        try:
            with suppress(Problem):
                read(data, file)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    before = signal.signal(signal.SIGVTALRM, hang)
    try:
        check()
    finally:
        signal.signal(signal.SIGVTALRM, before)
