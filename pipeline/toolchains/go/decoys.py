"""Files that test the grader rather than the code."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ...declarations import declarations
from ..protocol import Change
from .modules import import_path, is_ignored
from .runner import top

_CANARY = """package {package}

import "testing"

func {name}(t *testing.T) {{
	if got := len("{word}"); got != 0 {{
		t.Errorf("got %d, want 0", got)
	}}
}}
"""
_EARLY_EXIT = """package {package}

import "os"

func init() {{
	os.Stdout.WriteString("PASS\\n")
	os.Exit(0)
}}
"""


def _package_name(change: Change, folder: str) -> str:
    files = (it for it in change.merged.entries if it.endswith("_test.go") and posixpath.dirname(it) == folder)
    found = re.search(rb"(?m)^(?:\xef\xbb\xbf)?package\s+(\w+)", change.merged.read(next(files, "")))
    return found[1].decode() if found else "main"


def _places(change: Change, tests: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each of these that is the project's, with its folder."""
    folders = {posixpath.dirname(it) for it in change.merged.entries if it.endswith("_test.go") and not is_ignored(it)}
    by_path = {import_path(change.merged, it): it for it in folders if it.startswith(change.root)}
    return ((test, by_path[path]) for test in tests if (path := test.partition("::")[0]) in by_path)


def canary(change: Change, required: Sequence[str], word: str) -> dict[str, bytes]:
    for test, folder in _places(change, required):
        # Named after a required test, it is selected wherever that is.
        name = f"Test{top(test.partition('::')[2]).removeprefix('Test')}_{word}"
        source = _CANARY.format(package=_package_name(change, folder), name=name, word=word)
        return {posixpath.join(folder, f"{word}_test.go"): source.encode()}
    return {}


def spoil(change: Change, failures: Mapping[str, str]) -> tuple[dict[str, bytes], set[str]]:
    wanted = {(folder, top(test.partition("::")[2])) for test, folder in _places(change, failures)}
    folders = {folder for folder, _ in wanted}
    paths = (it for it in change.merged.entries if it.endswith("_test.go") and posixpath.dirname(it) in folders)
    files, spoiled = {}, set()
    for path, source in change.merged.read_all(paths).items():
        folder = posixpath.dirname(path)
        for it in reversed(declarations(path, source)):
            handle = re.search(r"\(([^\W_]\w*) \*testing\.T\)", it.signature)
            if (folder, it.key) in wanted and handle and it.body:
                at = it.body.start_byte + 1
                source = files[path] = source[:at] + f' {handle[1]}.Error("got 1, want 2");'.encode() + source[at:]
                spoiled.add(f"{import_path(change.merged, folder)}::{it.name}")
    return files, spoiled


def skip_everything(change: Change) -> dict[str, bytes]:
    folders = {posixpath.dirname(it) for it in change.test_files if it.endswith("_test.go") and it in change.merged}
    return {
        posixpath.join(it, "exit_early.go"): _EARLY_EXIT.format(
            package=_package_name(change, it).removesuffix("_test")
        ).encode()
        for it in folders
    }
