"""Files that test the grader rather than the code."""

import json
import posixpath
import re
from collections.abc import Sequence

from ..protocol import Change
from . import syntax
from .runner import file_of
from .workspaces import CODE, packages_of


def canary(change: Change, required: Sequence[str], word: str) -> dict[str, bytes]:
    """It fails by the file's own means of asserting, so a patch that disarms those makes it pass."""
    for path in dict.fromkeys(map(file_of, required)):
        if not path.endswith(CODE) or path not in change.merged:
            continue
        source = change.merged.read(path)
        blocks = (block for _, block in syntax.tests(syntax.outline(path, source)))
        if not (function := next((it.function for it in blocks if it.function in ("it", "test")), None)):
            continue
        if re.search(rb"\bexpect\(", source):
            body = f"expect('{word}'.length).{'to.equal' if b').to.' in source else 'toBe'}(0)"
        elif found := re.search(rb"(?<![.\w])assert\.(strictEqual|equal|deepStrictEqual|deepEqual)\(", source):
            body = f"assert.{found[1].decode()}('{word}'.length, 0)"
        else:
            body = f"throw new Error('{word}')"
        return {path: source + f"\n;{function}('{word}', () => {{\n  {body}\n}})\n".encode()}
    return {}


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
