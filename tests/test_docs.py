"""The manual's tables agree with the code."""

import re
from pathlib import Path

from mine_prs.cli.main import mine
from mine_prs.pipeline import settings
from mine_prs.pipeline.reasons import REASONS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def test_the_table_of_reasons_is_the_codes():
    table = (ROOT / "docs/reasons.md").read_text().partition("## Flags")[0]
    assert re.findall(r"(?m)^\| `([\w-]+)` \|", table) == list(REASONS)


def test_every_setting_is_documented():
    keys = settings.keys()
    leaves = [key for key in keys if not any(other.startswith(key + ".") for other in keys)]
    assert [key for key in leaves if f"`{key}`" not in MANUAL] == []


def test_every_command_is_documented():
    assert [name for name in mine.commands if not re.search(rf"(`|mine-prs ){name}\b", MANUAL)] == []


def test_every_link_between_pages_leads_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
