"""The review bench, served by the real command: over HTTP, and in Chromium."""

import re
import shutil
import time
from contextlib import contextmanager

import httpx
import pytest

from mine_prs.db.database import Database
from mine_prs.db.tables import Attempt
from mine_prs.pipeline.records import Flag, Grade
from tests.builder import CALC, FIX, TEST, Builder
from tests.conftest import needs, needs_sandbox

MARKUP = "<script>alert(1)</script>"
WELDED = {
    "half.py": """\
        def halve(n):
            if n % 2:
                raise ValueError('only even numbers can be halved')
            return n // 2
    """,
    "tests/test_half.py": """\
        import pytest
        from half import halve
        def test_halve():
            assert halve(4) == 2
            with pytest.raises(ValueError, match='only even numbers can be halved'):
                halve(3)
    """,
}


@pytest.fixture(scope="module")
def mined(new_cli, tmp_path_factory):
    cli, repo = new_cli(), Builder(tmp_path_factory.mktemp("bench") / "calc", CALC)
    repo.squash(1, FIX | TEST, f"Fix addition {MARKUP}", MARKUP)
    repo.squash(2, WELDED, "Halve numbers", "An odd one is a ValueError.")
    by_bot = {"three.py": "X = 3\n", "tests/test_three.py": "import three\ndef test(): assert three.X == 3\n"}
    repo.squash(3, by_bot, author="helper[bot]")
    cli("--repo", repo.path, "--since", "2026-02-01", "--stop-after", "vet")
    return cli


@pytest.fixture
def links(mined, cli):
    """Of two reviewers, on a copy of the mined home."""
    shutil.copytree(mined.home, cli.home, dirs_exist_ok=True, ignore=shutil.ignore_patterns("cache"))
    with cli.popen("review", "--port", 0, "--no-browser", "--invite", "Guest") as server:
        try:
            yield [server.stdout.readline().split()[0] for _ in range(2)]
        finally:
            server.terminate()
        assert "Traceback" not in server.communicate()[1]


@pytest.fixture
def web(links):
    with httpx.Client(base_url=links[0], follow_redirects=True, trust_env=False, timeout=120) as client:
        yield client


def settled(web, path):
    deadline = time.monotonic() + 300
    while web.get("news").json()["busy"]:
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return web.get(path).text


def test_only_a_reviewers_own_browser_gets_in_and_markup_is_shown_as_text(web, links, cli):
    assert web.get(links[0].rsplit("/", 2)[0] + "/c/calc-1").status_code == 403
    assert web.get("", headers={"Host": "elsewhere.invalid"}).status_code == 403
    assert web.post("c/calc-1/approve", data={"seen": 1}, headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
    assert cli.json("show", "1")[0]["status"] == "pending"

    for path in ("", "c/calc-1", "?status=all&q=alert"):
        page = web.get(path)
        assert "&lt;script&gt;alert" in page.text and MARKUP not in page.text
        assert "default-src 'none'" in page.headers["content-security-policy"]
    found = {
        query: set(re.findall(r"/c/(calc-\d)", web.get(query).text)) for query in ("?flag=welded", "?status=dropped")
    }
    assert found == {"?flag=welded": {"calc-2"}, "?status=dropped": {"calc-3"}}
    assert web.get("c/calc-9").status_code == 404
    form = {"content-type": "application/x-www-form-urlencoded"}
    sent = (web.post("dismiss", content=b"a=".ljust((32 << 20) + more, b"x"), headers=form) for more in (0, 1))
    assert [it.status_code for it in sent] == [204, 413]


def test_attempts_are_listed_with_their_traces_as_text_and_an_error_counts_neither_way(web, cli):
    it = cli.json("show", "1")[0]
    same = {"pull_id": "calc-1", "digest": it["digest"], "agent": f"pi:{MARKUP}", "trace": f"$ echo {MARKUP}"}
    flag, outage = Flag(kind="answer-seeking", evidence=MARKUP), Grade(verdict="error", detail="An outage")
    with Database(cli.home / "mine-prs.sqlite").writing() as session:
        session.add(Attempt(**same, id=1, verdict="pass", patch=it["solution"], cost_usd=1.5, flags=(flag,)))
        session.add(Attempt(**same | {"digest": "earlier"}, id=2, verdict="error", grade=outage))
        session.add(Attempt(**same, id=3, ending="done"))

    page, passed, failed = (web.get(f"c/calc-1{path}").text for path in ("", "/attempt/1", "/attempt/2"))

    assert all(words in page for words in ("1 of 1 graded passed", "$1.50", "cost unknown", "on an earlier revision"))
    assert "calc.py" in passed and "answer-seeking" in passed and "$ echo &lt;script&gt;" in passed
    assert "An outage" in failed and "It changed nothing" in failed
    assert MARKUP not in page + passed + failed
    assert [web.get(path).status_code for path in ("c/calc-2/attempt/1", "c/calc-1/attempt/4")] == [404, 404]


def test_a_stale_edit_is_refused_with_what_changed_and_the_typed_text(web, links, cli):
    web.post(f"{links[1]}c/calc-1/save", data={"mode": "prompt", "seen": 1, "text": "The guest's words"})

    refused = web.post("c/calc-1/save", data={"mode": "prompt", "seen": 1, "text": "My own words"})

    assert refused.status_code == 409
    assert "My own words" in refused.text and "Guest" in refused.text
    assert web.post("c/calc-1/approve", data={"seen": 1}).status_code == 409
    assert cli.json("show", "1")[0]["prompt"] == "The guest's words"


def test_two_edits_are_undone_one_after_the_other(web, cli):
    first = cli.json("show", "1")[0]["prompt"]
    for seen in (1, 2):
        web.post("c/calc-1/save", data={"mode": "prompt", "seen": seen, "text": f"Wording {seen}"})
    assert [web.post("undo").status_code for _ in range(2)] == [200, 200]
    assert cli.json("show", "1")[0]["prompt"] == first


def test_an_edit_that_makes_the_tests_vacuous_cannot_be_approved_until_it_is_undone(web, cli):
    vacuous = "import calc\r\ndef test_zero(): assert calc.add(0, 0) == 0\r\n"
    web.post("c/calc-1/save", data={"mode": "file", "path": "tests/test_add.py", "seen": 1, "text": vacuous})

    assert "pass without its solution" in settled(web, "c/calc-1")
    assert web.post("c/calc-1/approve", data={"seen": 2}).status_code == 422

    web.post("undo")
    assert "test_zero" in web.get("c/calc-1/change/2").text
    settled(web, "c/calc-1")
    web.post("c/calc-1/approve", data={"seen": 3})
    assert cli.json("show", "1")[0]["status"] == "approved"


@needs_sandbox
def test_a_dropped_pull_request_is_built_anyway_and_another_solution_is_tried(web, cli):
    web.post("c/calc-3/build")
    assert "Approve" in settled(web, "c/calc-3")

    patch = cli.json("show", "3")[0]["solution"].replace("X = 3", "X = 1 + 2")
    web.post("c/calc-3/try", data={"mode": "try", "text": patch})
    assert "The tests accept your solution" in settled(web, "c/calc-3")


@contextmanager
def browsing(*addresses):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        pages, faults = [browser.new_context().new_page() for _ in addresses], []
        for page, address in zip(pages, addresses, strict=True):
            page.set_default_timeout(240_000)
            page.on("pageerror", lambda error: faults.append(error))
            page.goto(address)
        yield pages
        browser.close()
    assert faults == []


def press(page, key):
    """A key that leads to another page."""
    with page.expect_navigation():
        page.keyboard.press(key)


@pytest.mark.slow
@needs("chromium")
def test_a_welded_test_is_rewritten_proven_approved_and_frozen_by_keyboard_alone(links, cli):
    with browsing(links[0]) as (page,):
        page.keyboard.press("/")
        page.keyboard.type("halve")
        press(page, "Enter")
        press(page, "Enter")
        assert "welded" in page.inner_text("#work")
        press(page, "t")
        page.keyboard.press("Shift+End")
        page.keyboard.type("with pytest.raises(ValueError):")
        press(page, "Control+Enter")
        page.wait_for_selector(".job.good")
        page.reload()
        press(page, "a")
        press(page, "f")
        press(page, "Enter")
        page.wait_for_selector("#frozen.good")

    (it,) = cli.json("show", "2")
    assert (it["status"], it["revision"]) == ("approved", 2)
    assert "match=" not in it["tests"] and "welded" not in [flag["kind"] for flag in it["flags"]]
    cli("export", "v1", "--out", cli.cwd / "out")


@pytest.mark.slow
@needs("chromium")
def test_of_two_browsers_that_edit_one_prompt_the_second_is_told_and_loses_nothing(links, cli):
    with browsing(*(f"{link}c/calc-1" for link in links)) as pages:
        for page, words in zip(pages, ("First words. ", "Second words. "), strict=True):
            press(page, "e")
            page.keyboard.type(words)
        for page in pages:
            press(page, "Control+Enter")

        assert "First words." in pages[1].inner_text("#refusal")
        assert "Second words." in pages[1].input_value(".editor textarea")
        assert cli.json("show", "1")[0]["prompt"].count("words.") == 1
