"""The small repository that `demo` mines. Its dates are fixed, so its commits have the same hashes everywhere."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ..pipeline import folders
from ..pipeline.git import Repo

START = datetime(2026, 3, 2, 9, tzinfo=UTC)
NO_SETTINGS = Path(os.devnull)
"""The sample is mined with the defaults, whatever mine-prs.toml lies in the current folder."""

_PERSON = "Demo Author <author@example.com>"
_BOT = "dependabot[bot] <bot@example.com>"
_SOURCE = "src/tally/__init__.py"
_TESTS = "tests/test_tally.py"

_FIRST = {
    "README.md": "# tally\n\nSums, splits and prints amounts of money, in cents.\n",
    "pyproject.toml": """[project]
name = "tally"
version = "1.0"
description = "Amounts of money"
requires-python = ">=3.9"

[dependency-groups]
test = ["pytest"]

[build-system]
requires = ["flit_core>=3.9,<4"]
build-backend = "flit_core.buildapi"
""",
    _SOURCE: '''"""Amounts of money, in cents."""


def show(cents):
    return f"${cents // 100}.{cents % 100:02}"


def share(cents, people):
    return [cents // people] * people
''',
    _TESTS: """import tally


def test_show():
    assert tally.show(1250) == "$12.50"


def test_share():
    assert tally.share(900, 3) == [300, 300, 300]
""",
}

# Author, message, and for each file the text to replace (none: append) and its replacement.
_PULL_REQUESTS: tuple[tuple[str, str, dict[str, tuple[str, str]]], ...] = (
    (
        _PERSON,
        "Show negative amounts correctly (#1)\n\nA refund of 250 cents is shown as $-3.50. It should be -$2.50.",
        {
            _SOURCE: (
                '    return f"${cents // 100}.{cents % 100:02}"',
                '    sign = "-" if cents < 0 else ""\n    return f"{sign}${abs(cents) // 100}.{abs(cents) % 100:02}"',
            ),
            _TESTS: ("", '\n\ndef test_show_a_refund():\n    assert tally.show(-250) == "-$2.50"\n'),
        },
    ),
    (_BOT, "Bump flit_core (#2)", {"pyproject.toml": (">=3.9,<4", ">=3.10,<4")}),
    (
        _PERSON,
        "Lose no cent when sharing (#3)\n\nSharing 1000 cents among three people hands out only 999. "
        "The cents left over should go, one each, to the first people.",
        {
            _SOURCE: (
                "    return [cents // people] * people",
                "    each, left = divmod(cents, people)\n    return [each + (at < left) for at in range(people)]",
            ),
            _TESTS: ("", "\n\ndef test_share_loses_nothing():\n    assert tally.share(1001, 3) == [334, 334, 333]\n"),
        },
    ),
    (_PERSON, "Say how to install (#4)", {"README.md": ("", "\nInstall it with pip.\n")}),
    (
        _PERSON,
        "Tidy sharing (#5)",
        {
            _SOURCE: ("each + (at < left)", "each + 1 if at < left else each"),
            _TESTS: ("", "\n\ndef test_share_alone():\n    assert tally.share(5, 1) == [5]\n"),
        },
    ),
    (
        _PERSON,
        "Read amounts from text (#6)\n\nTurn text such as $1,234.50 or $7 into cents. Other text is a ValueError.",
        {
            _SOURCE: (
                "",
                '\n\ndef parse(text):\n    dollars, _, cents = text.lstrip("$").replace(",", "").partition(".")\n'
                '    if not dollars.isdigit():\n        raise ValueError(f"no dollars in {text!r}")\n'
                '    return int(dollars) * 100 + int(cents.ljust(2, "0"))\n',
            ),
            "tests/test_parse.py": (
                "",
                "import pytest\n\nfrom tally import parse\n\n\ndef test_parse():\n"
                '    assert parse("$1,234.50") == 123450\n    assert parse("$7") == 700\n\n\n'
                'def test_parse_refuses_words():\n    with pytest.raises(ValueError, match="no dollars in"):\n'
                '        parse("a fiver")\n',
            ),
        },
    ),
)


def _data(text: str) -> str:
    return f"data {len(text.encode())}\n{text}\n"


def create(path: Path) -> None:
    files = dict(_FIRST)
    stream = ""
    for day, (author, message, edits) in enumerate(((_PERSON, "Start tally", {}), *_PULL_REQUESTS)):
        for name, (old, new) in edits.items():
            files[name] = files[name].replace(old, new) if old else files.get(name, "") + new
        when = int((START + timedelta(days=day)).timestamp())
        stream += f"commit refs/heads/main\ncommitter {author} {when} +0000\n{_data(message)}"
        stream += "".join(f"M 100644 inline {name}\n{_data(text)}" for name, text in files.items())
    with folders.made_whole(path) as fresh:
        if fresh:
            repo = Repo.create(fresh)
            repo.run("fast-import", "--quiet", stdin=stream.encode())
            repo.run("symbolic-ref", "HEAD", "refs/heads/main")
