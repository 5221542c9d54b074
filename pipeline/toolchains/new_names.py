"""The interface of a task in a language with braces: the new public declarations that its held-out tests use."""

from collections.abc import Callable

from ..declarations import declarations, tokens, words
from ..grammars import language_of, parse
from .protocol import Change


def lines_written(change: Change, suffixes: tuple[str, ...]) -> str:
    """The lines that the pull request adds to its test files."""
    tests = change.merged.read_all(path for path in change.test_files if path.endswith(suffixes))
    old = change.base.read_all(tests)
    new = (
        line
        for path, source in tests.items()
        for line in set(source.splitlines()) - set(old.get(path, b"").splitlines())
    )
    return b"\n".join(new).decode(errors="replace")


def _words_used(change: Change, suffixes: tuple[str, ...]) -> set[str]:
    """In the new lines of the tests, less those that only a comment has."""
    code: set[str] = set()
    for path, source in change.merged.read_all(it for it in change.test_files if it.endswith(suffixes)).items():
        code |= words(" ".join(tokens(parse(path, source))) if language_of(path) else source.decode(errors="replace"))
    return words(lines_written(change, suffixes)) & code


def new_declarations(
    change: Change,
    suffixes: tuple[str, ...],
    sees_private: Callable[[str], bool] = lambda path: False,
    used: set[str] | None = None,
    without_tests: Callable[[bytes], bytes] = bytes,
) -> list[tuple[str, str]]:
    """A new signature of an old name counts too: the tests would not compile without it.

    `sees_private` says of a source file whether the tests can use its private names. `used` is the tests' words.
    """
    used = _words_used(change, suffixes) if used is None else used
    sources = change.merged.read_all(path for path in change.source_files if path.endswith(suffixes))
    old = change.base.read_all(sources)
    needed = []
    for path, source in sources.items():
        before = {(it.key, it.signature) for it in declarations(path, old.get(path, b""))}
        for it in declarations(path, without_tests(source)):
            if (it.public or sees_private(path)) and it.name in used and (it.key, it.signature) not in before:
                named = not it.owner or it.owner.rpartition(".")[2] in words(it.signature)
                needed.append((path, it.signature if named else f"{it.owner}: {it.signature}"))
    return needed
