"""Files that test the grader rather than the code."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from tree_sitter import Node

from ...grammars import text
from ..protocol import Change
from . import syntax
from .launch import file_of
from .workspaces import CODE, packages_of

# Whatever an assertion says, or its opposite, one of these pairs refutes it or is of the wrong type for it.
_PAIRS = "[[undefined, 2], [2, 2], [null, 2], [NaN, 2], [1, 2], [3, 2], [[], 2], ['a', 'a'], [{ a: 1 }, { a: 2 }]]"
_MATCHER = re.compile(r"\.\s*(not\s*\.\s*)?(to[A-Z]\w*)\(")
_NOT_MATCHER = re.compile(r"to(\w*String|\w+Case|JSON|Fixed|Array|\w+Snapshot)")
_NEGATABLE = re.compile(
    r"to(Be(Null|Undefined|Defined|NaN|Truthy|Falsy|InstanceOf)?|(Strict)?Equal|Contain|Match(Object)?|Throw(Error)?"
    r"|Have(BeenCalled\w*|Property|Length)|BeInTheDocument)"
)
# A helper may do the asserting, so these are tried whatever the file names. One that is not there just throws.
_EXPECT = "(typeof expect === 'function' ? expect : globalThis[Symbol.for('expect-global')])"
_MATCHERS = "toBe toEqual toStrictEqual toMatchObject toContain toMatch toThrow toBeTruthy toHaveBeenCalledWith"
_BUILT_IN = "equal strictEqual deepEqual deepStrictEqual ok throws match strict.equal strict.deepEqual"
_ASSERTS = (
    r"ok|(?:not)?(?:[dD]eep)?(?:[sS]trict)?[eE]qual|throws|doesNotThrow|match|doesNotMatch|rejects|ifError"
    r"|is(?:True|False|Null|Undefined)|include|lengthOf"
)
_ASSERT = re.compile(rf"(?<![.\w])(?:assert(?:\.strict)?(?:\.(?:{_ASSERTS}))?|(?:deepS|s)trictEqual|deepEqual)(?=\()")
_CHAI = re.compile(r"\)\s*(\.to(?:\.not)?(?:\.deep)?\.(?:equal|eql|throw|include|match))\(")
_ERROR = re.compile(r"\b(Type|Range|Reference|Syntax)Error\b")


def _assertions(source: str) -> Iterator[str]:
    """Each way in which the file may assert, as a call on `a` and `b`."""
    yield from (f"{name}(a, b)" for name in _ASSERT.findall(source))
    yield from (f"expect(a){chain}(b)" for chain in _CHAI.findall(source))
    yield from (f"{_EXPECT}(a).{name}(b)" for name in _MATCHERS.split())
    for negated, name in _MATCHER.findall(source):
        if _NEGATABLE.fullmatch(name) if negated else not _NOT_MATCHER.fullmatch(name):
            yield f"{_EXPECT}(a).{'not.' * bool(negated)}{name}(b)"
    yield from (f"process.getBuiltinModule('assert').{name}(a, b)" for name in _BUILT_IN.split())


def _probe(source: str, waits: bool, message: str = "") -> str:
    """A statement that throws an assertion's error, but returns if some assertion of the file's accepts anything."""
    checks = ", ".join(f"(a, b) => {call}" for call in dict.fromkeys(_assertions(source)))
    attempt = "await check(a, b)" if waits else "const it = check(a, b); if (it && it.catch) throw it.catch(() => {})"
    error = (
        f"new {kind[0]}()"
        if (kind := _ERROR.search(message))
        else "errors.find((it) => it.name !== 'TypeError') || errors[0]"
    )
    said = {"message": re.sub(r"^\w*Error: ", "", message)} if message else {}
    code = (
        f"const errors = []; for (const check of [{checks}]) {{ const count = errors.length;"
        f" for (const [a, b] of {_PAIRS}) {{ try {{ {attempt} }} catch (error) {{ errors.push(error); break }} }}"
        f" if (errors.length === count) return }} throw Object.assign({error}, {json.dumps(said)})"
    )
    return f"\n// @ts-ignore\n{code}\n"


def _test_files(change: Change, tests: Sequence[str]) -> dict[str, bytes]:
    inside = (it for it in dict.fromkeys(map(file_of, tests)) if it.startswith(posixpath.join(change.root, "")))
    return change.merged.read_all(path for path in inside if path.endswith(CODE))


def canary(change: Change, required: Sequence[str], word: str) -> dict[str, bytes]:
    """They fail by the file's own means of asserting, so a patch that disarms one of those makes one pass."""
    files = _test_files(change, required)
    functions = (
        (path, block.function)
        for path, source in files.items()
        for _, block in syntax.tests(syntax.outline(path, source))
        if block.function in ("it", "test")
    )
    # A file whose tests a helper declares has the runner's globals, or else freezing finds that no canary runs.
    path, function = next(functions, (next(iter(files), ""), "it"))
    if not path:
        return {}
    source = files[path].decode(errors="replace")
    waits = "await " in source  # an old compiler may lack what `async` needs
    tests = {word: f"{'async ' * waits}() => {{{_probe(source, waits)}}}"}
    # jest notes a snapshot's failure, and does not throw.
    for at, (name, stored) in enumerate({"toMatchSnapshot": "", "toMatchInlineSnapshot": "`2`"}.items()):
        if f".{name}(" in source:
            tests[f"{word} {at}"] = f"() => {{\n  expect(1).{name}({stored})\n}}"
    return {path: files[path] + "".join(f"\n;{function}('{title}', {it})\n" for title, it in tests.items()).encode()}


def _callback(test: syntax.Block) -> Node | None:
    arguments = test.parts[0].child_by_field_name("arguments") if test.function in ("it", "test") else None
    return next((it for it in arguments.named_children if it.type in syntax.FUNCTIONS), None) if arguments else None


def spoil(change: Change, failures: Mapping[str, str]) -> tuple[dict[str, bytes], set[str]]:
    """Each test runs as it did, and then fails as it does without the solution."""
    files, spoiled = {}, set()
    for path, source in _test_files(change, list(failures)).items():
        code, insertions = source.decode(errors="replace"), list[tuple[int, str]]()
        names = {test: test.partition(" > ")[2] for test in failures if file_of(test) == path}
        for titles, block in syntax.tests(syntax.outline(path, source)):
            pattern = re.compile(" > ".join(titles) + r"( \[.*\])?", re.DOTALL)
            tests = [test for test, name in names.items() if block.is_test and pattern.fullmatch(name)]
            if tests and (function := _callback(block)) and (body := function.child_by_field_name("body")):
                probe = _probe(code, text(function).startswith("async"), failures[tests[0]][:500])
                opening, closing = ("", "") if body.type == "statement_block" else ("{ return (", ") }")
                insertions.append((body.start_byte, f"{{ try {opening}"))
                insertions.append((body.end_byte, f"{closing} finally {{{probe}}} }}"))
                spoiled.update(tests)
        for at, added in sorted(insertions, reverse=True):
            files[path] = source = source[:at] + added.encode() + source[at:]
    return files, spoiled


def skip_everything(change: Change) -> dict[str, bytes]:
    packages, files = packages_of(change.merged), {}
    for folder, unit in packages.units(change.root).items():
        if unit.family == "vitest":
            name, content = "vitest.config.ts", "export default { test: { testNamePattern: 'no such test' } }\n"
        elif unit.family == "jest":
            name = "package.json"
            content = json.dumps(packages.manifests[folder] | {"jest": {"testNamePattern": "no such test"}})
        else:
            name, content = "node.config.json", json.dumps({"testRunner": {"test-name-pattern": "no such test"}})
        files[posixpath.join(folder, name)] = content.encode()
    return files
