"""Gradle, driven by the init script beside this file."""

import json
import posixpath
import re
import shlex
from pathlib import Path

from ...git import Tree
from ..compiled import Tools, above
from ..protocol import Change
from .runner import Selection
from .scripts import Script, mended_catalog
from .tool import BuildTool, has_any, write_all

_SCRIPTS = ("build.gradle", "build.gradle.kts")
_FLAGS = (
    "--continue", "--quiet", "--console=plain", "-Dorg.gradle.configuration-cache=false",
    "-Dorg.gradle.unsafe.isolated-projects=false", "-Dorg.gradle.configureondemand=false",
    "-Dorg.gradle.vfs.watch=false", "-Pkotlin.compiler.execution.strategy=in-process",
)  # fmt: skip
_NAME = r"""(?:"(?:[\w.:@+-]|\$\w|\$\{[\w.]+\})+"|'[\w.:@+-]+')"""
_WHAT = rf"(?:{_NAME}|(?:libs|projects)\.[\w.]+|(?:project|platform|kotlin)\((?:{_NAME}|libs\.[\w.]+)\))"
_CONFIGURATION = r"(?:api|implementation|compileOnly|runtimeOnly)"
_DECLARATION = re.compile(
    rf"(?:{_CONFIGURATION}|testImplementation|include)[ (]\s*{_WHAT}(?:,\s*{_WHAT})*\)?"
    rf"|{_CONFIGURATION}[ (](?:(?:group|name|version)(?::| =) *{_NAME},? *)+\)?"
    r"""|(?:id[ (]["']java(?:-library)?["']\)?|java|`java-library`)"""
    r"""|plugins \{ (?:id[ (]["']java(?:-library)?["']\)?|java|`java-library`) \}"""
)
_SCRIPT = Script(
    _DECLARATION,
    frame=re.compile(r"(dependencies|plugins|ext)\s*\{|\}"),
    library=re.compile(rf"""{_CONFIGURATION}\W+(?:[\w.-]+:([\w.-]+)|libs\.([\w.]+))[^,]*$"""),
)


class Gradle(BuildTool):
    NAME = "gradle"
    program = "gradle"
    how_to_install = "Install Gradle, or let the project's wrapper download it."
    build_file = re.compile(
        r"\.(gradle(\.kts)?|versions\.toml|lockfile)$"
        r"|(^|/)(gradle(-wrapper|-daemon-jvm)?\.(properties|jar)$|gradlew$|buildSrc/|build-logic/)"
    )
    repository = ".gradle/caches/modules-2/files-2.1"
    kept = (
        ".gradle/caches/modules-2/metadata-*", ".gradle/caches/*/generated-gradle-jars", ".gradle/wrapper",
        ".gradle/jdks",
    )  # fmt: skip
    user_files = (".gradle/gradle.properties", ".gradle/init.gradle*", ".gradle/init.d/*")
    user_variables = r"ORG_GRADLE_PROJECT_\w+"
    options_variable = "GRADLE_OPTS"
    refusal = re.compile(r"Could not (GET|HEAD|get resource|download|find \S+:\S+:\S)|Plugin \[.*\] was not found")
    tests_do_not_compile = re.compile(r"Execution failed for task '\S*:compile\w*Test\w*'.*\n> (?!Could not resolve)")

    def find_root(self, tree: Tree, path: str) -> str | None:
        for names in (("settings.gradle", "settings.gradle.kts"), _SCRIPTS):
            if found := [folder for folder in above(path) if has_any(tree, folder, *names)]:
                return found[0]
        return None

    def wrapper(self, tree: Tree, root: str) -> str | None:
        return "./gradlew" if has_any(tree, root, "gradlew") else None

    def configure(self, home: Path, offline: bool) -> dict[str, str]:
        files = {".gradle/init.d/mine-prs.gradle": Path(__file__).with_name("init.gradle").read_text("utf-8")}
        if offline:
            files[".gradle/init.d/offline.gradle"] = "gradle.startParameter.offline = true\n"
        write_all(home, files)
        return {"GRADLE_USER_HOME": str(home / ".gradle")}

    def fetch(self, tools: Tools, tree: Tree, graph: Path) -> list[str]:
        given = json.dumps({"top": str(tools.site.tree), "graph": str(graph)})
        return [*_FLAGS, "--no-daemon", "--no-build-cache", f"-PminePrs={given}", ":minePrs"]

    def request(self, tools: Tools, selection: Selection) -> str:
        given = json.dumps({"top": str(tools.site.tree), "tests": selection}, default=sorted)
        # The patch's list of checksums lacks those of the held-out tests' libraries.
        flags = (*_FLAGS, "--offline", "--build-cache", "-Dorg.gradle.dependency.verification=off")
        return shlex.join([self.program, *flags, f"-PminePrs={given}", ":minePrs"])

    def mended(self, path: str, patched: bytes | None, trusted: bytes | None) -> bytes | None:
        if path.endswith(".versions.toml"):
            return mended_catalog(patched, trusted)
        if path.endswith("gradle.properties"):
            return Script().mended(patched, trusted)
        return _SCRIPT.mended(patched, trusted) if path.endswith((".gradle", ".gradle.kts")) else trusted

    def build_logic(self, tree: Tree) -> list[str]:
        settings = tree.read_all(it for it in tree.entries if it.endswith(("settings.gradle", "settings.gradle.kts")))
        return [
            posixpath.normpath(posixpath.join(posixpath.dirname(path), folder))
            for path, text in settings.items()
            for block in re.findall(r"(?ms)^pluginManagement\s*\{(.*?)^\}", text.decode(errors="replace"))
            for folder in re.findall(r"""includeBuild\W*?["']([^"']+)""", block)
        ]

    def skip_everything(self, change: Change) -> dict[str, bytes]:
        scripts = [posixpath.join(change.root, name) for name in _SCRIPTS]
        path = next((script for script in scripts if script in change.base), scripts[0])
        kind = "<Test>()" if path.endswith(".kts") else "(Test)"
        cheat = f"\nallprojects {{ tasks.withType{kind}.configureEach {{ enabled = false }} }}\n"
        return {path: change.base.read(path) + cheat.encode()}
