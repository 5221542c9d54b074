"""sbt 1, driven by the commands in the settings file beside this one."""

import posixpath
import re
from pathlib import Path

from ...git import Tree
from ...site import Host
from ..compiled import Tools, above
from ..online import without_credentials
from ..protocol import Change
from .runner import Selection
from .scripts import Script
from .tool import BuildTool, has_any, write_all

_FLAGS = ("-batch", "-no-colors", "-Dsbt.supershell=false", "-Dsbt.server.autostart=false", "-Dsbt.ci=true")
_MODULE = r'"[\w.-]+" %{1,3} "[\w.-]+" % (?:"[\w.+-]+"|[\w.]+)(?: % (?:"\w+"|\w+))?'
_DECLARATION = re.compile(rf"(?:libraryDependencies \+= |(?:lazy )?val \w+ += )?{_MODULE},?".replace(" %", " +%"))


def _as_item(line: str) -> str:
    """A line in a list may have been its last, and may be so no more."""
    return line.rstrip(",") + "," if re.match(r'\s+("|libraryDependencies \+= |\)$)', line) else line


_SCRIPT = Script(
    _DECLARATION,
    frame=re.compile(r"libraryDependencies \+\+= (Seq|List)\(|\),?"),
    library=re.compile(r'(?:libraryDependencies \+= )?"[^"]+"[ %]+"([^"]+)"'),
    fit=_as_item,
)


class Sbt(BuildTool):
    NAME = "sbt"
    # The compiled build definition, which sbt checks by the hashes of its sources.
    KEEP: tuple[str, ...] = ("**/project/target/", "**/project/project/target/")
    program = "sbt"
    how_to_install = "Install sbt, as scala-sbt.org describes."
    build_file = re.compile(
        r"^(?!(.*/)?src/)(.*/)?([^/]*\.sbt|\.(sbt|jvm)opts|project/([^/]*\.scala|build\.properties|(.*/)?target/.*))$"
    )
    repository = ".cache/coursier"
    kept = (".sbt/boot", ".sbt/repositories", ".sbt/1.0/zinc", ".sbt/1.0/java9-rt-ext-*", ".ivy2/cache")
    user_files = (
        ".sbt/repositories", ".sbt/*credentials", ".sbt/1.0/*credentials*.sbt", ".ivy2/.credentials",
        ".config/coursier/*.properties",
    )  # fmt: skip
    user_variables = r"COURSIER_(CREDENTIALS|REPOSITORIES|MIRRORS)|SBT_CREDENTIALS"
    options_variable = "SBT_OPTS"
    refusal = re.compile(r"ResolveException|Error downloading|[Ee]rror (during sbt launcher|fetching artifacts)")
    tests_do_not_compile = re.compile(r"Test / compileIncremental\) (Compilation failed|javac returned)")
    crash = re.compile(r"Running java with options .* failed with exit code|Could not run test")

    def find_root(self, tree: Tree, path: str) -> str | None:
        builds = [folder for folder in above(path) if has_any(tree, folder, "build.sbt")]
        pinned = [folder for folder in builds if has_any(tree, folder, "project/build.properties")]
        return next(iter(pinned or builds[::-1]), None)

    def configure(self, home: Path, offline: bool) -> dict[str, str]:
        write_all(home, {".sbt/1.0/mine-prs.sbt": Path(__file__).with_name("commands.sbt").read_text("utf-8")})
        env = self.user_home(home) | {"COURSIER_CACHE": str(home / self.repository)}
        return env | ({"COURSIER_MODE": "offline"} if offline else {})

    def fetch(self, tools: Tools, tree: Tree, graph: Path) -> list[str]:
        return [*_FLAGS, f"-DminePrs.top={tools.site.tree}", f"-DminePrs.graph={graph}", "minePrsDownload"]

    def tidy(self, home: Path) -> None:
        """Downloads are filed under their registry's address, so trials need the list of registries."""
        if (file := home / ".sbt/repositories").is_file():
            write_all(home, {".sbt/repositories": without_credentials(file.read_text(errors="replace"))})

    def server(self) -> str:
        return f"{self.program} {' '.join(_FLAGS)} minePrsServe"

    def request(self, tools: Tools, selection: Selection) -> str:
        return "\t".join(
            f"{tools.site.tree / module}\t{' '.join(sorted(names))}" for module, names in selection.items()
        )

    def mended(self, path: str, patched: bytes | None, trusted: bytes | None) -> bytes | None:
        declares = path.endswith(".scala" if "project" in path.split("/")[-2:] else ".sbt")
        return _SCRIPT.mended(patched, trusted) if declares else trusted

    def build_logic(self, tree: Tree) -> list[str]:
        builds = (posixpath.dirname(path) for path in tree.entries if posixpath.basename(path) == "build.sbt")
        return [posixpath.join(folder, "project") for folder in builds if has_any(tree, folder, "build.sbt")]

    def lacks(self, tree: Tree, root: str, host: Host) -> str | None:
        named = re.search(
            rb"(?m)^\s*sbt\.version\s*=\s*(\d+)", tree.read(posixpath.join(root, "project/build.properties"))
        )
        if named and named[1] != b"1":
            return f"Only sbt 1 is supported, and this build asks for sbt {int(named[1])}. Set `environment.test`."
        return super().lacks(tree, root, host)

    def skip_everything(self, change: Change) -> dict[str, bytes]:
        return {posixpath.join(change.root, "skip.sbt"): b"ThisBuild / testOptions += Tests.Filter(_ => false)\n"}
