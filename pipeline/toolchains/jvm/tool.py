"""What Maven, Gradle and sbt have in common. Each is a subclass, and its one instance is the toolchain."""

import os
import posixpath
import re
import shlex
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from ... import folders
from ...errors import StepError
from ...git import Tree
from ...records import Environment, EnvironmentSettings, Limits
from ...site import Host, Site
from .. import online, prefetch, programs
from ..compiled import Tools, content, later_release
from ..console import SHELL
from ..new_names import new_declarations
from ..protocol import Access, Aim, Change, Project, Runner
from . import artifacts, jdk, modules, sources
from .guarding import LOADS_ITSELF, impostors
from .runner import JvmRunner, Selection

_SOURCE_SET = re.compile(r"(.*?src/\w+/[^/]+)/")
_FLOATING, _PINS = "floating.tsv", "pins.tsv"

Pins = dict[str, str]
"""For each dependency whose version is a range, from `group:name` on, what the range stood for."""


class BuildTool(ABC):
    NAME: str
    SUFFIXES = sources.SUFFIXES
    KEEP: tuple[str, ...] = ()

    program: str
    how_to_install: str
    build_file: re.Pattern[str]
    """Matches the paths of the files that steer the build."""
    repository: str
    """Where in its home folder the tool keeps artifacts."""
    kept: tuple[str, ...] = ()
    """Patterns for what else in that folder is third-party."""
    user_files: tuple[str, ...]
    user_variables: str
    options_variable: str
    refusal: re.Pattern[str]
    """In a log: something could not be downloaded."""
    tests_do_not_compile: re.Pattern[str]
    crash = re.compile(r"(?!)")

    @abstractmethod
    def find_root(self, tree: Tree, path: str) -> str | None: ...

    @abstractmethod
    def configure(self, home: Path, offline: bool) -> dict[str, str]:
        """Write our settings into the tool's home folder. Gives the variables that lead it there."""

    @abstractmethod
    def fetch(self, tools: Tools, tree: Tree, graph: Path) -> list[str]:
        """The arguments of a build that downloads all that tests need. The module graph ends up in `graph`."""

    @abstractmethod
    def request(self, tools: Tools, selection: Selection) -> str:
        """The line that makes `server` run these tests."""

    @abstractmethod
    def mended(self, path: str, patched: bytes | None, trusted: bytes | None) -> bytes | None: ...

    @abstractmethod
    def skip_everything(self, change: Change) -> dict[str, bytes]: ...

    def server(self) -> str:
        """The script of its `Console`."""
        return SHELL

    def wrapper(self, tree: Tree, root: str) -> str | None:
        """The project's own script that downloads the tool, if it is to be tried."""
        return None

    def build_logic(self, tree: Tree) -> list[str]:
        """The folders, other than those that `build_file` matches, whose code runs as part of the build."""
        return []

    def floating(self, home: Path) -> Pins:
        """As the build has just found them. Our script writes them beside the module graph."""
        return _parsed(content(home / _FLOATING).decode())

    def pin(self, home: Path, pins: Pins) -> bool:
        """Hold ranges to what they once stood for. Says whether what was downloaded so far may be of other versions."""
        write_all(home, {_PINS: _written(pins)})
        return False

    def forget_own(self, home: Path) -> None:
        """Take out of the downloads what the build itself has put there: it may be made from the solution."""
        return

    def tidy(self, home: Path) -> None:
        """Make the downloads usable without the user's settings."""
        return

    def user_home(self, home: Path) -> dict[str, str]:
        """The tool's script splits its options at spaces. Java's own variable does not, but Java 8 lacks it."""
        option = f"-Duser.home={home}"
        return {"JDK_JAVA_OPTIONS": shlex.quote(option)} if " " in option else {self.options_variable: option}

    def _inputs(self, root: str, tree: Tree) -> object:
        """A module's first test, or first file in a language, brings a runner or a compiler to download."""
        inside = [path for path in tree.entries if not root or path.startswith(root + "/")]
        files = {path: tree.entries[path].blob for path in inside if self.build_file.search(path)}
        kinds = sorted({found[1] for path in inside if (found := _SOURCE_SET.match(path))})
        return files and (files, kinds)

    def resolve(self, project: Project, settings: EnvironmentSettings, site: Site) -> Environment:
        if lack := self.lacks(project.tree, project.root, site.host):
            raise StepError(f"{lack} Then run again.")
        environment = prefetch.pinned(self.NAME, project, settings, jdk.version(), partial(self._inputs, project.root))
        # Both flags about halve the CPU of a short-lived JVM, but one refuses to start with two collectors.
        chosen = project.tree.grep(["-XX:+Use"], project.root)
        options = "-XX:TieredStopAtLevel=1" + ("" if chosen else " -XX:+UseSerialGC")
        environment = environment.but(details=environment.details | {"options": options})
        pins = content(self._installed(environment, site)[0] / _FLOATING).decode()
        return environment.but(details=environment.details | {"pins": pins}) if pins else environment

    def _access(self, environment: Environment, home: Path, offline: bool) -> Access:
        env = {"JAVA_TOOL_OPTIONS": environment.details["options"], **self.configure(home, offline)}
        return jdk.access() | Access(env, write=(home,))

    def _with_program(self, access: Access, home: Path) -> Access:
        if wrapped := sorted(home.glob(f".*/wrapper/dists/**/bin/{self.program}")):
            return access | Access(path=(wrapped[-1].parent,))
        return access | programs.find(self.program, self.how_to_install)[1]

    def _download(self, environment: Environment, site: Site, trees: list[Tree], target: Path) -> None:
        home, store = site.build / "home", site.host.shared(self.NAME) / "artifacts"
        home.mkdir(parents=True)
        own, pins = artifacts.own_classes(trees), _parsed(environment.details.get("pins", ""))
        artifacts.lend(store, home, own)
        self.pin(home, pins)
        access = self._access(environment, home, offline=False)
        user = online.variables(re.compile(f"JAVA_TOOL_OPTIONS|{self.options_variable}|{self.user_variables}"))
        joined = {name: f"{user[name]} {access.env[name]}" for name in ("JAVA_TOOL_OPTIONS", self.options_variable)
                  if name in user and name in access.env}  # fmt: skip
        files = self._link_user_files(home)
        graph = home / modules.FILE
        for tree in trees:
            site.move(tree.id)
            tools = Tools(site, environment, access)
            if wrapper := self.wrapper(tree, environment.root):
                tools.download(["sh", wrapper, "--version"], Access(joined), user, files)
            tools = replace(tools, access=self._with_program(access, home)).prepared(Access())
            argv = [self.program, *self.fetch(tools, tree, graph)]
            done = tools.download(argv, Access(joined), user, files)
            if self.pin(home, pins):
                done = tools.download(argv, Access(joined), user, files)
            if self.refusal.search(done.log):
                advice = "Check the network, and the registries and credentials in your own settings for it."
                raise StepError(f"{self.NAME} could not download the project's dependencies. {advice}", done.log)
            if not graph.is_file():
                raise StepError(f"{self.NAME} could not read the project's build. Mend it, or the JDK.", done.log)
        self.forget_own(home)
        write_all(home, {_FLOATING: _written(floating := self.floating(home))})
        if copy := artifacts.release_among(floating, home / self.repository, own):
            raise later_release(copy)
        artifacts.collect(home, self.repository, store)
        self.tidy(home)
        patterns = (modules.FILE, _FLOATING, _PINS, self.repository, *self.kept)
        for kept in [it for pattern in patterns for it in home.glob(pattern)]:
            (target / kept.relative_to(home)).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(kept, target / kept.relative_to(home))

    def _link_user_files(self, home: Path) -> list[Path]:
        files = [file for pattern in self.user_files for file in Path.home().glob(pattern) if file.is_file()]
        for file in files:
            place = home / file.relative_to(Path.home())
            place.parent.mkdir(parents=True, exist_ok=True)
            folders.remove(place)
            os.symlink(file, place)
        return files

    def _installed(self, environment: Environment, site: Site) -> tuple[Path, modules.Modules]:
        # A build's default plugins and active profiles go by the versions of the tool and the JDK.
        program = shutil.which(self.program)
        cores = programs.installation(Path(program)).glob(f"lib/{self.NAME}-core-[0-9]*.jar") if program else ()
        tools = " ".join([jdk.version(), *(it.name for it in cores)])
        folder = prefetch.downloads(environment, site, partial(self._download, environment), tools)
        return folder, modules.Modules.parse((folder / modules.FILE).read_text("utf-8"))

    @contextmanager
    def start(self, environment: Environment, site: Site, limits: Limits) -> Iterator[Runner]:
        folder, graph = self._installed(environment, site)
        home = prefetch.working_copy(folder, environment, site)
        access = self._with_program(self._access(environment, home, offline=True), home) | Access(read=(folder,))
        tools = Tools(site, environment, access, limits).prepared(Access())
        with ExitStack() as stack:
            yield JvmRunner(self, tools, graph, stack)

    def aims(self, change: Change) -> Iterator[Aim]:
        return sources.aims(change)

    def dependents(self, change: Change, environment: Environment, site: Site) -> tuple[str, ...] | None:
        graph = self._installed(environment, site)[1]
        inside = f"{change.root}/".lstrip("/")
        paths = [it.path for it in site.repo.changes(change.base.id, change.merged.id)]
        code = {*change.source_files, *change.test_files}
        paths = [it for it in paths if graph.compiling(it) or (it.startswith(inside) and self._counts(it, code))]
        return tuple(sorted(module or "." for module in graph.affected(paths))) or None

    def _counts(self, path: str, code: set[str]) -> bool:
        return path in code or bool(self.build_file.search(path))

    def interface(self, change: Change) -> list[tuple[str, str]]:
        return new_declarations(change, self.SUFFIXES)

    def guards(self, path: str) -> bool:
        return bool(self.build_file.search(path) or LOADS_ITSELF.search(path))

    def guard(self, path: str, patched: bytes | None, trusted: Callable[[], bytes | None]) -> bytes | None:
        return trusted() if patched is None or LOADS_ITSELF.search(path) else self.mended(path, patched, trusted())

    def guard_tree(self, patched: Tree, merged: Tree, is_test: Callable[[str], bool]) -> dict[str, bytes | None]:
        logic = tuple(f"{folder}/" for folder in self.build_logic(merged))
        changed = (it.path for it in patched.repo.changes(patched.id, merged.id))
        paths = [path for path in changed if path.startswith(logic) and not self.guards(path)]
        paths += impostors(patched, merged, is_test)
        return dict.fromkeys(paths) | merged.read_all(paths)

    def canary(self, change: Change, required: Sequence[str], word: str) -> dict[str, bytes]:
        return sources.canary(change, required, word)

    def lacks(self, tree: Tree, root: str, host: Host) -> str | None:
        if not jdk.java_home():
            return jdk.LACK
        return None if self.wrapper(tree, root) else programs.missing(self.program, self.how_to_install)

    def describe(self, tree: Tree, root: str) -> str:
        return f"{self.wrapper(tree, root) or self.program} on {jdk.version()}, at the versions in its build files"


def _parsed(text: str) -> Pins:
    return dict(line.partition("\t")[::2] for line in text.splitlines())


def _written(pins: Pins) -> str:
    return "".join(f"{name}\t{pins[name]}\n" for name in sorted(pins))


def write_all(home: Path, files: Mapping[str, str]) -> None:
    """Code under test may have left a link in a file's place."""
    for name, text in files.items():
        (path := home / name).parent.mkdir(parents=True, exist_ok=True)
        if not path.parent.resolve().is_relative_to(home.resolve()):
            raise StepError("A test has put a link among the build tool's settings. Run `mine-prs gc`.", name)
        folders.remove(path)
        path.write_text(text, "utf-8")


def has_any(tree: Tree, folder: str, *names: str) -> bool:
    """A build under a folder of sources or tests is their material."""
    return not re.search(r"(^|/)src/(main|test|it|sbt-test)/", folder + "/") and any(
        posixpath.join(folder, name) in tree for name in names
    )
