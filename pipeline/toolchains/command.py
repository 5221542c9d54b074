"""Any other stack: a command from mine-prs.toml that writes JUnit XML. It is run whole, from the top."""

import json
import platform
import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

from pathspec import GitIgnoreSpec

from .. import folders
from ..errors import StepError
from ..git import Tree
from ..records import Environment, EnvironmentSettings, Limits, digest
from ..sandbox import Command
from ..site import Host, Site
from . import online, programs
from .junit import read_junit
from .protocol import Access, Aim, Change, Project, Report
from .setup import in_tree, passed_variables, prepare, restore

NAME = "command"
SUFFIXES: tuple[str, ...] = ()
KEEP: tuple[str, ...] = ()

_REGISTRIES = re.compile(r"BUNDLE_\w+__\w+|COMPOSER_AUTH|NUGET_\w+|HEX_\w+|CONAN_\w+")


def find_root(tree: Tree, path: str) -> str | None:
    """Only the setting `environment.test` chooses this toolchain."""
    return None


def resolve(project: Project, settings: EnvironmentSettings, site: Site) -> Environment:
    entries, wanted = project.tree.entries, GitIgnoreSpec.from_lines(settings.install_files)
    words = map(posixpath.normpath, re.findall(r"[\w./-]+", settings.test))
    # A script that runs the tests could write any report, so a patch gets no say in it.
    scripts = [word for word in words if word in entries and (word.endswith(".sh") or entries[word].mode == "100755")]
    details = {
        "files": json.dumps({path: entries[path].blob for path in entries if wanted.match_file(path)}),
        "scripts": json.dumps({path: entries[path].blob for path in scripts}),
    }
    settings = settings.but(install=tuple(map(online.without_credentials, settings.install)))
    return Environment(toolchain=NAME, origin="environment.install", details=details, settings=settings)


def _installed(environment: Environment, site: Site) -> Access:
    """The install sees the files that `environment.install_files` names, and none of a patch's."""
    settings, files = environment.settings, json.loads(environment.details["files"])
    place = site.host.shared(NAME) / digest(platform.machine(), files, settings.install, settings.variables)[:24]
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
            for line in settings.install:
                argv = ["/bin/sh", "-ec", line]
                command = Command(argv, work, scratch, env, access.path, access.read, [work, packages])
                given = {**online.variables(_REGISTRIES), **passed}
                logins = [value for name, value in given.items() if name in passed or _REGISTRIES.fullmatch(name)]
                if (finished := online.run(site.host, command, settings.timeout, given, secrets=logins)).code:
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
        return report


@contextmanager
def start(environment: Environment, site: Site, limits: Limits) -> Iterator[CommandRunner]:
    yield CommandRunner(environment, site, limits)


def aims(change: Change) -> Iterator[Aim]:
    """A test counts as touched if a changed test file has its name, or is named as its class is."""
    files = change.merged.read_all(change.test_files)
    written = b"\n".join(files.values()).decode(errors="replace")
    stems = {posixpath.basename(path).partition(".")[0] for path in files}

    def touched(test: str) -> bool:
        owner, _, name = test.rpartition("::")
        return name in written or not stems.isdisjoint(re.split(r"[./\\:]", owner))

    yield Aim((), touched, watch=tuple(files))


def dependents(change: Change, environment: Environment, site: Site) -> tuple[str, ...] | None:
    return ()


def interface(change: Change) -> list[tuple[str, str]]:
    return []


def guards(path: str) -> bool:
    return False


def guard(path: str, patched: bytes | None, trusted: Callable[[], bytes | None]) -> bytes | None:
    return patched


def canary(change: Change, required: Sequence[str], word: str) -> dict[str, bytes]:
    """None can be written in an unknown language."""
    return {}


def skip_everything(change: Change) -> dict[str, bytes]:
    return {}


def lacks(tree: Tree, root: str, host: Host) -> str | None:
    return None


def describe(tree: Tree, root: str) -> str:
    return "the command in `environment.test`"
