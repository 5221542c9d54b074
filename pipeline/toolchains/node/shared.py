"""Third-party packages, installed once for every commit that has the same manifests and lock."""

import json
import os
import platform
import posixpath
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from ... import folders
from ...errors import StepError
from ...records import EnvironmentSettings, digest
from ...sandbox import Command
from ...site import Host
from ..compiled import content
from ..setup import passed_variables
from . import registry, skeleton
from .managers import Manager
from .runtimes import Runtime
from .workspaces import parse_manifest

CACHES = (".cache", ".vite", ".vite-temp", ".vitest", ".tmp")
"""Where tools write inside node_modules."""

_INDEX = "mine-prs-install.json"
_SCRIPT_FAILED = re.compile(
    r"npm (error|ERR!) command (failed|sh)|ELIFECYCLE|node_modules/\S+: Command failed|install script from|YN0009"
)
_OUT_OF_DATE = re.compile(
    r"are in sync|OUTDATED_LOCKFILE|LOCKFILE_CONFIG_MISMATCH|lockfile needs to be updated|lockfile is frozen|YN0028"
)
# These name the registry, and so may hold its login.
_RECORDS = (".package-lock.json", ".yarn-integrity", ".modules.yaml")


@dataclass(frozen=True)
class Recipe:
    root: str
    files: Mapping[str, bytes]
    manager: Manager
    scripts: bool = True


@dataclass(frozen=True)
class Install:
    folder: Path
    """Laid out like the repository."""
    modules: dict[str, bool]
    """Each node_modules folder, and whether it holds packages rather than mere links."""

    def copies_of(self, names: Collection[str]) -> Iterator[tuple[str, str]]:
        """The name and version of each such package that came from a registry, at any depth."""
        for modules in self.modules:
            for parent, _, files in os.walk(self.folder / modules):
                if (name := parent.rpartition("/node_modules/")[2]) in names and "package.json" in files:
                    yield name, str(parse_manifest(content(Path(parent, "package.json"))).get("version", ""))


class ScriptFailed(StepError):
    """A package's own install script failed, as one does that downloads from elsewhere."""


class OutOfDate(StepError):
    """The lock does not match the manifests."""


class NodeTooOld(StepError):
    """For the release of the package manager."""


@dataclass(frozen=True)
class Installer:
    host: Host
    runtime: Runtime
    settings: EnvironmentSettings

    def _place(self, kind: str, *parts: object) -> Path:
        return self.host.shared("node") / kind / digest(sys.platform, platform.machine(), *parts)[:24]

    def _tool(self, manager: Manager) -> Path | None:
        if not manager.version:
            return None
        place = self._place("managers", manager.package)
        with folders.locked(place), folders.made_whole(place) as fresh:
            if fresh:
                (fresh / "package.json").write_text(json.dumps({"allowScripts": {manager.name: True}}))
                argv = ["npm", "install", "--ignore-scripts=false", manager.package]
                command = Command(argv, fresh, fresh, write=[fresh])
                finished = registry.run(self.host, self.runtime, command, self.settings.timeout, {})
                if finished.code:
                    raise StepError(f"{manager.package} can't be had from the npm registry. Check it.", finished.log)
        name = manager.package.rpartition("@")[0]
        if lack := self.runtime.too_old_for(place / "node_modules" / name / "package.json"):
            raise NodeTooOld(lack)
        return place

    def _run(self, recipe: Recipe, argv: list[str], folder: Path) -> None:
        env = {**recipe.manager.variables(recipe.scripts), **self.settings.variables}
        passed = passed_variables(self.settings)
        if not recipe.scripts:
            env["npm_config_ignore_scripts"] = "true"
        tool = self._tool(recipe.manager)
        path, read = ([tool / "node_modules/.bin"], [tool]) if tool else ([], [])
        command = Command(argv, folder / recipe.root, folder, env, path, read, write=[folder])
        finished = registry.run(self.host, self.runtime, command, self.settings.timeout, passed)
        if finished.code:
            error = registry.failure(recipe.manager.name, finished.log)
            if _OUT_OF_DATE.search(finished.log):
                raise OutOfDate(error.cause, error.log)
            raise ScriptFailed(error.cause, error.log) if _SCRIPT_FAILED.search(finished.log) else error

    def lock(self, recipe: Recipe, name: str, before: str) -> bytes:
        """A lock for manifests that have none, or one that is out of date. Only npm can go by a date."""
        argv = recipe.manager.install(frozen=False, scripts=False)
        if recipe.manager.name == "npm":
            argv += ["--package-lock-only", "--package-lock", f"--before={before}", "--omit-lockfile-registry-resolved"]
        place = self._place("locks", _contents(recipe), argv)
        with folders.locked(place), folders.made_whole(place) as fresh:
            if fresh:
                with folders.temporary(self.host.cache / "tmp") as folder:
                    _write(folder, recipe.files)
                    self._run(replace(recipe, scripts=False), argv, folder)
                    (fresh / "lock").write_bytes((folder / recipe.root / name).read_bytes())
        return (place / "lock").read_bytes()

    def was_out(self, recipe: Recipe, name: str, version: str, by: datetime) -> bool:
        """Whether the registry says that the release is older than that."""
        with folders.temporary(self.host.cache / "tmp") as folder:
            _write(folder, recipe.files)
            argv = ["/bin/sh", "-c", 'npm view --json -- "$0" time >times', f"{name}@{version}"]
            self._run(recipe, argv, folder)
            times = content(folder / recipe.root / "times").decode(errors="replace")
        found = re.search(rf'"{re.escape(version)}": "([\d-]+T[\d:.]+Z)"', times)
        return bool(found and datetime.fromisoformat(found[1]) < by)

    def place(self, recipe: Recipe) -> Path:
        given = (self.settings.install, self.settings.variables)
        return self._place("installs", self.runtime.major, _contents(recipe), recipe.scripts, *given)

    def install(self, recipe: Recipe) -> Install:
        with folders.locked(place := self.place(recipe)):
            if not (place / _INDEX).is_file():
                folders.remove(place)
                with folders.made_whole(place) as fresh:
                    assert fresh
                    self._fill(recipe, fresh)
        return Install(place, json.loads((place / _INDEX).read_text()))

    def _fill(self, recipe: Recipe, folder: Path) -> None:
        _write(folder, recipe.files)
        own = [["/bin/sh", "-ec", line] for line in self.settings.install]
        for argv in own or [recipe.manager.install(frozen=True, scripts=recipe.scripts)]:
            self._run(recipe, argv, folder)
        _link_local_folders(recipe, folder)
        modules = {str(path.relative_to(folder)): _finish(path) for path in _module_folders(folder)}
        for name in registry.SETTINGS_FILES:
            (folder / recipe.root / name).unlink(missing_ok=True)
        (folder / _INDEX).write_text(json.dumps(modules))


def _contents(recipe: Recipe) -> str:
    return digest(
        recipe.root, recipe.manager.package, {path: it.decode("latin-1") for path, it in recipe.files.items()}
    )


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    for path, data in files.items():
        if path.startswith("/") or ".." in path.split("/"):
            raise StepError("The task names a file outside its repository.", path)
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)


def _link_local_folders(recipe: Recipe, folder: Path) -> None:
    """Some package managers copy a `file:` dependency, of which they saw the manifest alone."""
    manifests = {
        posixpath.dirname(path): parse_manifest(data)
        for path, data in recipe.files.items()
        if posixpath.basename(path) == "package.json"
    }
    for owner, name, target in skeleton.local_dependencies(manifests):
        link = folder / owner / "node_modules" / name
        if (folder / target).is_dir() and ".." not in name and not name.startswith("/"):
            folders.remove(link)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(os.path.relpath(folder / target, link.parent))


def _module_folders(folder: Path) -> Iterator[Path]:
    for parent, names, _ in os.walk(folder):
        if "node_modules" in names:
            names.remove("node_modules")
            yield Path(parent, "node_modules")


def _finish(modules: Path) -> bool:
    """Leave no trace of the registry. True if it holds packages."""
    holds = False
    for parent, _, names in os.walk(modules):
        holds = holds or "package.json" in names
        if "config.gypi" in names and parent.endswith("/build"):  # node-gyp lists npm's settings there
            os.unlink(os.path.join(parent, "config.gypi"))
    for name in _RECORDS:
        (modules / name).unlink(missing_ok=True)
    for name in CACHES:
        (modules / name).mkdir(exist_ok=True)
    return holds
