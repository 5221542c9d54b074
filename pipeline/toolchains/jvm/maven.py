"""Maven, with Surefire's reports."""

import posixpath
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ... import folders
from ...git import Tree
from ..compiled import Tools, above
from ..prefetch import files_under
from ..protocol import Aim, Change
from . import poms
from .runner import Selection
from .tool import BuildTool, Pins, has_any, write_all

# Checks of style, coverage and licences: they cost time, and are no part of a verdict.
_UNCHECKED = ("checkstyle", "spotless.check", "spotless.apply", "pmd", "spotbugs", "rat", "license", "enforcer",
              "animal.sniffer", "fmt", "formatter", "maven.gitcommitid", "maven.buildNumber")  # fmt: skip
_FLAGS = (
    "--batch-mode", "--quiet", "-Dmaven.test.failure.ignore=true", "-Dsurefire.failIfNoSpecifiedTests=false",
    "-DfailIfNoTests=false", "-Dmaven.build.cache.enabled=false", "-Ddevelocity.cache.remote.enabled=false",
    *(f"-D{check}.skip=true" for check in _UNCHECKED),
)  # fmt: skip
_LISTED = re.compile(r"<version>(\w[^<>/\s]*)</version>")


class Maven(BuildTool):
    NAME = "maven"
    program = "mvn"
    how_to_install = "Install Maven, as with `apt install maven`."
    build_file = re.compile(r"(^|/)(pom\.xml$|mvnw$|\.mvn/)")
    repository = ".m2/repository"
    kept = (".m2/wrapper",)
    user_files = (".m2/settings.xml", ".m2/settings-security.xml")
    user_variables = r"MVNW_\w+|MAVEN_(USERNAME|PASSWORD|TOKEN)"
    options_variable = "MAVEN_OPTS"
    # Even in batch mode a colour code may stand before `[ERROR]`.
    # A snapshot that is not found is a module of this build that only `package` would make.
    refusal = re.compile(r"\[ERROR\].*(Could not transfer|Non-resolvable|Could not find artifact (?!\S*SNAPSHOT))")
    tests_do_not_compile = re.compile(r"Failed to execute goal \S+:(testCompile|test-compile) (?!.*resol)")
    crash = re.compile(r"\[ERROR\].*(forked VM terminated|SurefireBooterForkException|timeout .*in the fork)")

    def find_root(self, tree: Tree, path: str) -> str | None:
        """The outermost pom whose modules reach the nearest."""
        found = [folder for folder in above(path) if has_any(tree, folder, "pom.xml")]
        return next((folder for folder in reversed(found) if found[0] in poms.reactor(tree, folder)), None)

    def wrapper(self, tree: Tree, root: str) -> str | None:
        return "./mvnw" if not shutil.which(self.program) and has_any(tree, root, "mvnw") else None

    def configure(self, home: Path, offline: bool) -> dict[str, str]:
        if offline:
            write_all(home, {".m2/settings.xml": "<settings><offline>true</offline></settings>\n"})
        return self.user_home(home) | {"MAVEN_USER_HOME": str(home / ".m2")}

    def fetch(self, tools: Tools, tree: Tree, graph: Path) -> list[str]:
        with graph.open("a", encoding="utf-8") as file:
            file.writelines(poms.graph(tree, tools.environment.root))
        # Surefire downloads its runner only once it has tests to run. With this option its JVM ends before the first.
        return [*_FLAGS, "-Dmaven.surefire.debug=-version", "--fail-never", "test"]

    def _listings(self, home: Path) -> Iterator[tuple[str, Path, list[str]]]:
        """Maven downloads an artifact's list of versions only to choose among them."""
        for file in (repository := home / self.repository).rglob("maven-metadata-*.xml"):
            if versions := _LISTED.findall(
                "".join(re.findall(r"(?s)<versions>.*</versions>", file.read_text("latin-1")))
            ):
                folder = file.parent.relative_to(repository)
                yield f"{'.'.join(folder.parent.parts)}:{folder.name}", file, versions

    def floating(self, home: Path) -> Pins:
        found: dict[str, list[str]] = {}
        for name, _, versions in self._listings(home):
            found.setdefault(name, []).extend(versions)
        return {name: " ".join(dict.fromkeys(versions)) for name, versions in found.items()}

    def pin(self, home: Path, pins: Pins) -> bool:
        """Takes later releases off the lists, which Maven does not download twice in a day."""
        changed = False
        for name, file, versions in list(self._listings(home)):
            known, text = pins.get(name, "").split(), file.read_text("latin-1")
            for later in set(versions).difference(known) if known else ():
                text = text.replace(f"<version>{later}</version>", "").replace(f">{later}<", f">{known[-1]}<")
                file.write_text(text, "latin-1")
                folders.remove(file.with_name(later))
                changed = True
        return changed

    def forget_own(self, home: Path) -> None:
        for listing in list((home / self.repository).rglob("maven-metadata-local.xml")):
            versions = _LISTED.findall(listing.read_text("latin-1")) if listing.is_file() else []
            for it in (listing, *map(listing.with_name, versions)):
                folders.remove(it)

    def tidy(self, home: Path) -> None:
        """Maven notes which registry each file came from, and offline would refuse one from the user's mirror."""
        for file in list(files_under(repository := home / self.repository)):
            if file.name in ("_remote.repositories", "resolver-status.properties") or file.suffix == ".lastUpdated":
                (repository / file).unlink()
            elif file.match("maven-metadata-*.xml"):
                central = (repository / file).with_name("maven-metadata-central.xml")
                if not central.exists():
                    shutil.copy(repository / file, central)

    def request(self, tools: Tools, selection: Selection) -> str:
        chosen = ",".join(posixpath.relpath(f"/{module}", f"/{tools.environment.root}") for module in sorted(selection))
        argv = [self.program, "--offline", *_FLAGS, "--fail-at-end", "--also-make", "--projects", chosen, "test"]
        if all(selection.values()):
            classes = sorted(name.replace(".", "/") for names in selection.values() for name in names)
            argv.append("-Dtest=" + ",".join(f"{name},{name}$*" for name in classes))
        return shlex.join(argv)

    def aims(self, change: Change) -> Iterator[Aim]:
        """Classes named so are Failsafe's, which `mvn test` leaves out."""
        for aim in super().aims(change):
            if targets := tuple(it for it in aim.targets if not re.search(r"::.*(IT|ITCase)$", it)):
                yield replace(aim, targets=targets)

    def mended(self, path: str, patched: bytes | None, trusted: bytes | None) -> bytes | None:
        return poms.mended(patched, trusted) if path.endswith("pom.xml") else trusted

    def skip_everything(self, change: Change) -> dict[str, bytes]:
        return {posixpath.join(change.root, ".mvn/maven.config"): b"-DskipTests\n"}
