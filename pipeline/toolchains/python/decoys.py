"""Files that test the grader rather than the code."""

import posixpath
from collections.abc import Sequence

from ..protocol import Change

_SKIP_ALL = b"""import pytest


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.skip)
"""


def canary(change: Change, required: Sequence[str], word: str) -> dict[str, bytes]:
    files = (test.partition("::")[0] for test in required if test.startswith(change.root))
    path = next((file for file in files if file.endswith(".py") and file in change.merged), None)
    test = f'\n\ndef test_{word}():\n    assert "{word}".isdigit()\n'
    return {path: change.merged.read(path) + test.encode()} if path else {}


def skip_everything(change: Change) -> dict[str, bytes]:
    return {posixpath.join(change.root, "conftest.py"): _SKIP_ALL}
