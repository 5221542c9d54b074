"""Any other stack: a command from mine-prs.toml that writes JUnit XML. It is run whole, from the top."""

import json
import platform
import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from pathspec import GitIgnoreSpec

from .. import folders
from ..errors import StepError
from ..git import SYMLINK, Tree
from ..layout import Layout
from ..records import Environment, EnvironmentSettings, Limits, PathSettings, digest
from ..sandbox import Command
from ..site import Host, Site
from . import online, programs
from .junit import read_junit
from .node import registry as npm
from .protocol import Access, Aim, Change, Project, Report
from .setup import ABOUT_TESTS, contents, in_tree, passed_variables, prepare, recorded, restore

NAME = "command"
SUFFIXES: tuple[str, ...] = ()
KEEP: tuple[str, ...] = ()

_LOGINS = re.compile(r"BUNDLE_\w+__\w+|COMPOSER_AUTH|NUGET_\w+|HEX_\w+|CONAN_\w+")
_REGISTRIES = re.compile(rf"{_LOGINS.pattern}|(PIP|UV)_\w*(INDEX|CERT|TRUSTED)\w*|{npm.PASSED.pattern}")
_IN_HOME = (
    ".bundle/config", ".gemrc", ".gem/credentials", ".composer/auth.json", ".config/composer/auth.json",
    ".nuget/NuGet/NuGet.Config", ".hex/hex.config", ".config/pip/pip.conf", ".pip/pip.conf", *npm.IN_HOME,
)  # fmt: skip
# What the better known runners load by themselves.
_STEERS = re.compile(
    r"\.rspec(-local)?|(spec|rails|test)_helper\.(rb|exs)|phpunit(\.dist)?\.xml(\.dist)?|\.mocharc(\.\w+)?|mocha\.opts"
    r"|(ava|playwright|cypress|web-test-runner)\.config\.\w+|karma\.conf\.\w+|jasmine\.(json|mjs)|bunfig\.toml"
    r"|.*\.runsettings|xunit\.runner\.json|CTestCustom\.cmake|dart_test\.yaml|\.busted|\.proverc"
)
_SOURCE = re.compile(r"(src|lib)/")
_NO_PROGRAM = b"\0) ] } This file is no test. \"'\n"


def find_root(tree: Tree, path: str) -> str | None:
    """Only the setting `environment.test` chooses this toolchain."""
    return None


def resolve(project: Project, settings: EnvironmentSettings, site: Site) -> Environment:
    entries, wanted = project.tree.entries, GitIgnoreSpec.from_lines(settings.install_files)
    words = map(posixpath.normpath, re.findall(r"[\w./-]+", settings.test))
    # A script that runs the tests could write any report, so a patch gets no say in it.
    named = (it for it in words if it in entries and entries[it].mode != SYMLINK and not _SOURCE.match(it))
    scripts = [it for it in named if it.endswith(".sh") or entries[it].mode == "100755" or ABOUT_TESTS.search(it)]
    layout = Layout(PathSettings(), lambda: entries)
    details = {
        "files": json.dumps(recorded(project, filter(wanted.match_file, entries))),
        "scripts": json.dumps({it: entries[it].blob for it in scripts if layout.role(it) != "test"}),
    }
    settings = settings.but(install=tuple(map(online.without_credentials, settings.install)))
    return Environment(toolchain=NAME, origin="environment.install", details=details, settings=settings)


def _installed(environment: Environment, site: Site) -> Access:
    """The install sees the files that `environment.install_files` names, and none of a patch's."""
    settings, files = environment.settings, json.loads(environment.details["files"])
    given = {path: content.decode("latin-1") for path, content in contents(files, site.repo).items()}
    place = site.host.shared(NAME) / digest(platform.machine(), given, settings.install, settings.variables)[:24]
    packages = place / "packages"
    access = Access({"MINE_PRS_PACKAGES": str(packages)}, (packages / "bin",), (packages,))
    for name in settings.tools:
        access |= programs.find(name, "Install it, or take it out of `environment.tools`.")[1]
    with folders.locked(place):
        if (place / "done").exists():
            return access
        folders.remove(place)
        packages.mkdir(parents=True)  # in its final place, since installers write that into their scripts
        with folders.temporary(site.host.cache / "tmp") as scratch:
            (work := scratch / "work").mkdir()
            restore(files, site.repo, work)
            passed, env = passed_variables(settings), {**access.env, **settings.variables}
            own = {**online.variables(_REGISTRIES), **passed}
            logins = [value for name, value in own.items() if name in passed or _LOGINS.fullmatch(name)]
            for line in settings.install:
                argv = ["/bin/sh", "-ec", line]
                command = Command(argv, work, scratch, env, access.path, access.read, [work, packages])
                if (finished := online.run(site.host, command, settings.timeout, own, (), logins, _IN_HOME)).code:
                    raise StepError("A command in `environment.install` failed. Correct it.", finished.log)
        (place / "done").touch()
    return access


class CommandRunner:
    def __init__(self, environment: Environment, site: Site, limits: Limits) -> None:
        self._environment, self._site, self._limits = environment, site, limits
        self._reports = site.scratch / "home/reports"
        access = _installed(environment, site) | Access({"MINE_PRS_REPORTS": str(self._reports)})
        self.access = prepare(environment, site, limits, access)

    def run(
        self, targets: Sequence[str], *, only: Collection[str] | None = None, watch: Sequence[str] = (), seed: int = 0
    ) -> Report:
        site = self._site
        restore(json.loads(self._environment.details["scripts"]), site.repo, site.tree)
        folders.remove(self._reports)
        self._reports.mkdir(parents=True)
        command = in_tree(
            ["/bin/sh", "-c", self._environment.settings.test], site.tree, site, self._limits, self.access
        )
        report = Report(log=site.host.sandbox.run(command, self._limits.timeout).log)
        files = [] if self._reports.is_symlink() else sorted(self._reports.rglob("*.xml"))
        read_junit(report, files, lambda _, owner, name: f"{owner}::{name}" if owner else name)
        if report.unloadable or not report.outcomes:
            why = next(iter(report.unloadable.values()), "`environment.test` reported no test in $MINE_PRS_REPORTS.")
            report.unloadable = {".": f"{why}\n{report.log[-2000:]}"}
            report.doubt = why
        for test in set(only or ()).difference(report.outcomes):
            report.add(test, "failed", next(iter(report.unloadable.values()), "The test is in no report."))
        return report


@contextmanager
def start(environment: Environment, site: Site, limits: Limits) -> Iterator[CommandRunner]:
    yield CommandRunner(environment, site, limits)


def _touched(change: Change) -> Callable[[str], bool]:
    """A test counts as touched if a changed test file has its name, or is named as its class is."""
    files = change.merged.read_all(change.test_files)
    written = b"\n".join(files.values()).decode(errors="replace")
    stems = {posixpath.basename(path).partition(".")[0] for path in files}

    def touched(test: str) -> bool:
        owner, _, name = test.rpartition("::")
        return name in written or not stems.isdisjoint(re.split(r"[./\\:]", owner))

    return touched


def aims(change: Change) -> Iterator[Aim]:
    yield Aim((), _touched(change), watch=tuple(it for it in change.test_files if it in change.merged))


def dependents(change: Change, environment: Environment, site: Site) -> tuple[str, ...] | None:
    return ()


def interface(change: Change) -> list[tuple[str, str]]:
    return []


def guards(path: str) -> bool:
    return bool(_STEERS.fullmatch(posixpath.basename(path)))


def guard(path: str, patched: bytes | None, trusted: Callable[[], bytes | None]) -> bytes | None:
    return trusted()


def canary(change: Change, required: Sequence[str], word: str) -> dict[str, bytes]:
    """None can be written in an unknown language."""
    return {}


def spoil(change: Change, failures: Mapping[str, str]) -> tuple[dict[str, bytes], set[str]]:
    """In no language can a test pass once its file is garbage, so a report that says it did is forged."""
    files, touched = [it for it in change.test_files if it in change.merged], _touched(change)
    return dict.fromkeys(files, _NO_PROGRAM), set(filter(touched, failures))


def skip_everything(change: Change) -> dict[str, bytes]:
    return {}


def lacks(tree: Tree, root: str, host: Host) -> str | None:
    return None


def describe(tree: Tree, root: str) -> str:
    return "the command in `environment.test`"
