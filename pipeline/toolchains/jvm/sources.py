"""What test files say: their classes, and which of their tests a pull request touched."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from ...declarations import changed, declarations, words
from ...git import Tree
from ...grammars import language_of
from ..protocol import Aim, Change

SUFFIXES: tuple[str, ...] = (".java", ".kt", ".scala", ".groovy")

_MARKED_AS_TEST = re.compile(r"@[\w.]*(Test\w*|Theory|Property)\b")
_HOLDS_TESTS = re.compile(
    _MARKED_AS_TEST.pattern + r"|@RunWith\b|(\bextends|\bwith|:)\s+[\w.]*(Suite|Spec|Test|Properties)\w*"
)
_TEST_ID = re.compile(r"(?:(.*?)::)??([\w.$]+)#(.*)", re.DOTALL)
# How a test starts, and a failing one in the same manner.
_CANARIES = (
    (".java", r"@Test\b", '@Test\npublic void test{Word}() {{\n  if (!toString().isEmpty()) {{\n'
                          '    throw new AssertionError("{word}");\n  }}\n}}'),
    (".kt", r"@Test\b", '@Test\nfun test{Word}() {{\n  check("{word}".isEmpty())\n}}'),
    (".kt", r'test\("', 'test("{word}") {{\n  check("{word}".isEmpty())\n}}'),
    (".scala", r"@Test\b", '@Test\ndef test{Word}(): Unit = assert("{word}".isEmpty)'),
    (".scala", r'test\("', 'test("{word}") {{\n  assert("{word}".isEmpty)\n}}'),
    (".scala", r'it\("', 'it("{word}") {{\n  assert("{word}".isEmpty)\n}}'),
    (".scala", r'(it|"[^"\n]*") (should|must) "[^"\n]*" in\b', '"{word}" should "hold" in {{\n  assert(false)\n}}'),
    (".scala", r'"[^"\n]*" in\b', '"{word}" in {{\n  assert("{word}".isEmpty)\n}}'),
)  # fmt: skip
# A patch may stand in for the assertions alone, so those that a Java file takes from a library get a canary each.
_FALSE_CLAIMS = {
    "assertEquals": '("{word}", toString())',
    "assertTrue": "(toString().isEmpty())",
    "assertFalse": "(toString().contains(toString()))",
    "assertThat": '(toString()).isEqualTo("{word}")',
}
_ASSERTS = r"(?:org\.junit\.(?:jupiter\.api\.)?|org\.testng\.|org\.assertj\.core\.api\.|com\.google\.common\.truth\.)"


def test_id(module: str, owner: str, name: str) -> str:
    return f"{module}::{owner}#{name}" if module else f"{owner}#{name}"


def parts(test: str) -> tuple[str, str, str] | None:
    """The module, outermost class and name in a test's id; None for another toolchain's."""
    found = _TEST_ID.fullmatch(test)
    return (found[1] or "", found[2].partition("$")[0], found[3]) if found else None


def package_of(source: str) -> str:
    return ".".join(re.findall(r"(?m)^package\s+(?!object\b)([\w.`]+)", source)).replace("`", "")


def _test_classes(path: str, source: bytes) -> list[str]:
    """Those that a runner can be asked for."""
    text = source.decode(errors="replace")
    if not path.endswith(SUFFIXES) or not _HOLDS_TESTS.search(text):
        return []
    names = [PurePosixPath(path).stem]
    if language_of(path):
        types = (it for it in declarations(path, source) if it.kind == "type" and not it.owner)
        names = [it.name for it in types if not words(it.signature) & {"abstract", "interface", "trait"}]
    return [f"{package_of(text)}.{name}".lstrip(".") for name in dict.fromkeys(names)]


def _untouched(path: str, old: bytes, new: bytes) -> set[str]:
    """The test methods left alone. None is, once the file's other code has changed."""
    tests = {
        it.name
        for it in declarations(path, new)
        if it.kind == "function" and (_MARKED_AS_TEST.search(it.signature) or it.name.startswith("test"))
    }
    differing = changed(path, old, new)
    members = {it.name for it in differing if it.kind != "type"}
    if not differing:
        return tests
    was = {it.name for it in declarations(path, old)}
    return tests - members if members & tests and not (members - tests) & was else set()


def _users(tree: Tree, root: str, paths: Sequence[str]) -> dict[str, bytes]:
    """The test sources that name these helpers or data files, at any remove."""
    found: dict[str, bytes] = {}
    while paths:
        names = {PurePosixPath(path).stem if path.endswith(SUFFIXES) else posixpath.basename(path) for path in paths}
        new = (it for it in tree.grep(names, root) if it.endswith(SUFFIXES) and it not in found)
        read = tree.read_all(it for it in new if re.search(r"(^|/)(\w*[tT]ests?|it)/", it) and "src/main/" not in it)
        found |= read
        paths = [path for path, source in read.items() if not _test_classes(path, source)]
    return found


def aims(change: Change) -> Iterator[Aim]:
    """A target is a path, which stands for the modules that hold it, and may be followed by `::` and a class."""
    files = change.merged.read_all(change.test_files)
    old = change.base.read_all(files)
    direct = {path: names for path, source in files.items() if (names := _test_classes(path, source))}
    support = [path for path in files if path not in direct]
    users = {path: _test_classes(path, source) for path, source in _users(change.merged, change.root, support).items()}
    spared = {
        name: _untouched(path, old.get(path, b""), files[path]) for path, names in direct.items() for name in names
    }
    spared |= {name: set() for names in users.values() for name in names}

    def touched(test: str) -> bool:
        _, owner, name = parts(test) or ("", "", "")
        return owner in spared and re.split(r"[(\[{]", name)[0] not in spared[owner]

    if targets := sorted(f"{path}::{name}" for path, names in (direct | users).items() for name in names):
        yield Aim(tuple(targets), touched)
    elif support:  # no test names them, so any test of their modules may be their reader
        yield Aim(tuple(support), touched, watch=tuple(support))


def _asserting_canaries(text: str) -> Iterator[str]:
    for name, arguments in _FALSE_CLAIMS.items():
        owner = r"(?:Assertions|Truth)" if name == "assertThat" else r"Assert(?:ions)?"
        imported = re.search(rf"import static {_ASSERTS}{owner}\.({name}|\*);", text) and rf"(?<![\w.]){name}(?=\()"
        qualified = re.search(rf"import {_ASSERTS}({owner}|\*);", text) and rf"(?<![\w.]){owner}\.{name}(?=\()"
        hamcrest = name == "assertThat" and "org.hamcrest" in text
        if not hamcrest and (call := re.search(imported or qualified or "(?!)", text)):
            yield f"@Test\npublic void test{{Word}}{name[6:]}() {{{{\n  {call[0]}{arguments};\n}}}}"


def canary(change: Change, required: Sequence[str], word: str) -> dict[str, bytes]:
    owners = {owner for _, owner, _ in filter(None, map(parts, required))}
    for path, source in change.merged.read_all(change.test_files).items():
        text = source.decode("latin-1")
        if owners.isdisjoint(_test_classes(path, source)) or "org.specs2" in text:
            continue
        for suffix, start, template in _CANARIES:
            # Only after a blank line or a brace: an annotation above would pass to the canary.
            found = re.search(rf"(?m)(?:[{{}}]|^)[ \t]*\r?\n(?=([ \t]+)(?:{start}))", text)
            if found and path.endswith(suffix):
                tests = "\n\n".join([template, *(_asserting_canaries(text) if suffix == ".java" else ())])
                lines = tests.format(word=word, Word=word.capitalize()).splitlines()
                test = "".join(f"{found[1]}{line}".rstrip() + "\n" for line in lines)
                return {path: f"{text[: found.end()]}{test}\n{text[found.end() :]}".encode("latin-1")}
    return {}
