"""Which of this machine's copies of Node.js a project gets."""

import posixpath
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ... import process
from ...errors import StepError
from ...git import Tree
from .. import programs
from ..compiled import content
from ..protocol import Access
from .units import table
from .workspaces import parents, parse_manifest

HOW = "Install Node.js 20 or later, with npm."
_MANAGED = (
    ".nvm/versions/node/*/bin/node",
    ".local/share/fnm/node-versions/*/installation/bin/node",
    ".volta/tools/image/node/*/bin/node",
    ".asdf/installs/nodejs/*/bin/node",
    ".local/share/mise/installs/node/*/bin/node",
)


@dataclass(frozen=True)
class Runtime:
    program: Path
    major: str

    @property
    def access(self) -> Access:
        return Access(path=(self.program.parent,), read=(programs.installation(self.program),))

    @property
    def global_settings(self) -> Path:
        """npm's, which may hold a login."""
        return self.program.parent.parent / "etc/npmrc"

    def too_old_for(self, manifest: Path) -> str:
        """A sentence, if that package allows only later major versions."""
        about = parse_manifest(content(manifest))
        ranges = table(about, "engines").get("node", "").split("||")
        least = min(int(found[1]) if (found := re.match(r"[\s>=^~v]*(\d{1,4})", it)) else 0 for it in ranges)
        lack = f"{about.get('name')} {about.get('version')} needs Node.js {least}, and this is {self.major}."
        return f"{lack} Put a newer one on PATH." * (least > int(self.major))


@cache
def _ask(program: Path) -> Runtime:
    """Node.js itself says where it is, since what is on PATH may be a version manager's shim."""
    env = {"PATH": f"{program.parent}:/usr/bin:/bin", "HOME": str(Path.home())}
    finished = process.run([program, "-p", "process.version + process.execPath"], env=env, timeout=120)
    if not (found := re.match(r"v(\d+)[^/]*(/.*)", finished.out.decode(errors="replace"))):
        raise StepError(f"`node` can't be run. {HOW}", finished.log)
    return Runtime(Path(found[2]), found[1])


def find(major: str) -> Runtime:
    """That major version where a version manager has it, else the one on PATH."""
    managed = sorted(path for pattern in _MANAGED for path in Path.home().glob(pattern))
    wanted = [path for path in managed if any(re.match(rf"v?{major}\.", part) for part in path.parts)] if major else []
    return _ask(wanted[-1] if wanted else programs.find("node", HOW)[0])


def wanted(tree: Tree, root: str) -> str:
    """The major version that the repository pins, if any."""
    for folder in (root, *parents(root)):
        for name in (".nvmrc", ".node-version", ".tool-versions"):
            lead = r"(?m)^node(?:js)?\s+" if name == ".tool-versions" else r"^\s*v?"
            text = tree.read(posixpath.join(folder, name)).decode("utf-8-sig", errors="replace")
            if found := re.search(lead + r"(\d+)", text):
                return found[1]
    return ""
