"""A project's packages: fixed by its lock or by the merge date, recorded, and laid into the tree for each trial."""

import posixpath
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC
from pathlib import Path

from ... import folders
from ...errors import StepError
from ...git import Tree
from ...records import Environment, EnvironmentSettings, Record
from ...site import Host, Site
from .. import programs
from ..compiled import numbers
from ..online import without_credentials
from ..prefetch import link, working_copy
from ..protocol import Access, Project
from ..setup import contents, lies_within, packed, recorded, unpacked
from . import runtimes, skeleton
from .loaded import held_files
from .managers import Manager, manager_for
from .shared import CACHES, Installer, NodeTooOld, OutOfDate, Recipe, ScriptFailed
from .units import Unit, table
from .workspaces import packages_of

# A script can take minutes to fail, and would for every commit of this run.
_scripts_fail: set[Path] = set()


class Member(Record):
    name: str
    uses: tuple[str, ...]
    builds: bool
    outputs: tuple[str, ...] = ()
    """What its build writes for others to import, from its own folder."""

    def is_named_in(self, complaints: str) -> bool:
        named = rf"""(['"]|node_modules/){re.escape(self.name)}['"/]""" if self.name else "(?!)"
        return bool(re.search("|".join([named, *(rf"/{re.escape(it)}\b" for it in self.outputs)]), complaints))


class Plan(Record):
    """Read off the merged tree, so that no patch has a say in it."""

    units: dict[str, Unit]
    members: dict[str, Member]
    manager: tuple[str, str]
    blobs: dict[str, str]
    """The files that the install reads. As `recorded` gives them."""
    setup: dict[str, str]
    """What a runner loads before any test, and no other rule keeps from a patch."""
    lock: str
    made_lock: str = ""
    """Compressed, where the project's own would not do."""
    scripts: bool = True


def plan_of(environment: Environment) -> Plan:
    return Plan.model_validate_json(environment.details["plan"])


def _recipe(plan: Plan, root: str, site: Site) -> Recipe:
    given = contents(plan.blobs, site.repo)
    lock = posixpath.join(root, plan.lock)
    files = skeleton.files(given, root, list(plan.members), locked=lock in given)
    if plan.made_lock:
        files[lock] = unpacked(plan.made_lock)
    return Recipe(root, files, Manager(*plan.manager), plan.scripts)


def _plan(project: Project) -> Plan:
    tree, root = project.tree, project.root
    packages = packages_of(tree)
    lock, manifests = packages.lock(root), packages.manifests
    named = str(manifests[root].get("packageManager", ""))
    manager = manager_for(lock, tree.read(posixpath.join(root, lock or "")), named)
    members = {
        folder: Member(
            name=str(manifests[folder].get("name", "")),
            uses=tuple(uses),
            builds="build" in table(manifests[folder], "scripts"),
            outputs=packages.outputs(folder),
        )
        for folder, uses in packages.uses(root).items()
    }
    return Plan(
        units=packages.units(root),
        members=members,
        manager=(manager.name, manager.version),
        blobs=recorded(project, skeleton.paths(tree, root), skeleton.for_installing),
        setup={path: tree.entries[path].blob for path in held_files(project)},
        lock=lock or "package-lock.json",
    )


def _with_new_lock(plan: Plan, project: Project, installer: Installer, site: Site) -> Plan:
    """The start of the day first, which that day's other merges can share."""
    recipe, moment = _recipe(plan, project.root, site), project.merged_at.astimezone(UTC)
    try:
        lock = installer.lock(recipe, plan.lock, f"{moment:%Y-%m-%d}T00:00:00Z")
    except StepError as error:
        if not re.search(r"ETARGET|ENOVERSIONS", error.log):
            raise
        lock = installer.lock(recipe, plan.lock, f"{moment:%Y-%m-%dT%H:%M:%S}Z")
    if not plan.lock.endswith("b"):
        lock = without_credentials(lock.decode()).encode()
    return plan.but(made_lock=packed(lock))


def _installed(plan: Plan, root: str, installer: Installer, site: Site) -> Plan:
    recipe = _recipe(plan, root, site)
    if (place := installer.place(recipe)) not in _scripts_fail:
        try:
            installer.install(recipe)
            return plan
        except ScriptFailed:
            _scripts_fail.add(place)
    installer.install(replace(recipe, scripts=False))
    return plan.but(scripts=False)


def _refuse_later_release(project: Project, installer: Installer, recipe: Recipe) -> None:
    """A tool may depend on the project itself, and a registry with no dates then yields its newest release."""
    packages = packages_of(project.base or project.tree)
    manifests = [packages.manifests[it] for it in packages.members(project.root) if it in packages.manifests]
    ours = {str(it["name"]): str(it.get("version", "")) for it in manifests if "name" in it}
    for name, version in installer.install(recipe).copies_of(ours):
        if numbers(version) > numbers(ours[name]) and not installer.was_out(recipe, name, version, project.merged_at):
            cause = "A dependency brings a later release of the project itself, which may hold the fix."
            raise StepError(f"{cause} Pin an earlier one with `environment.install`.", f"{name}@{version}")


def resolve(project: Project, settings: EnvironmentSettings, site: Site) -> Environment:
    runtime = runtimes.find(runtimes.wanted(project.tree, project.root))
    installer, plan = Installer(site.host, runtime, settings), _plan(project)
    try:
        return _resolve(plan, project, installer, site)
    except NodeTooOld:  # an earlier release of the package manager may read the lock as well
        earlier = manager_for(plan.lock, project.tree.read(posixpath.join(project.root, plan.lock)), "")
        with suppress(StepError):
            return _resolve(plan.but(manager=(earlier.name, earlier.version)), project, installer, site)
        raise


def _resolve(plan: Plan, project: Project, installer: Installer, site: Site) -> Environment:
    root, settings = project.root, installer.settings
    origin = "environment.install" if settings.install else plan.lock
    if not settings.install and posixpath.join(root, plan.lock) not in plan.blobs:
        plan = _with_new_lock(plan, project, installer, site)
        origin = "the merge date, where the registry gives dates"
    try:
        plan = _installed(plan, root, installer, site)
    except OutOfDate:
        if plan.made_lock or settings.install:
            raise
        plan = _installed(_with_new_lock(plan, project, installer, site), root, installer, site)
        origin += ", brought up to date"
    if plan.made_lock or settings.install:
        _refuse_later_release(project, installer, _recipe(plan, root, site))
    return Environment(
        toolchain="node",
        root=root,
        runtime=f"Node.js {installer.runtime.major}",
        origin=origin if plan.scripts else f"{origin}; without install scripts, of which one failed",
        details={"plan": plan.model_dump_json(exclude_defaults=True)},
        settings=settings.but(install=tuple(map(without_credentials, settings.install))),
    )


def _lay(modules: Mapping[str, bool], source: Path, site: Site) -> Access:
    """Each node_modules appears at its own place in the tree, so a link to a workspace member leads to the tree's."""
    mounts, write = {}, []
    for at, (name, holds_packages) in enumerate(modules.items()):
        place = site.tree / name
        if not place.parent.is_dir() or not lies_within(site.tree, name):
            continue
        folders.remove(place)
        if holds_packages and site.host.sandbox.isolates:
            place.mkdir()
            mounts[place] = source / name
            for cache in CACHES:
                mounts[place / cache] = site.scratch / "node_modules" / str(at) / cache
                mounts[place / cache].mkdir(parents=True, exist_ok=True)
                write.append(place / cache)
        else:
            copy = (lambda old, new: link(Path(old), Path(new))) if holds_packages else shutil.copy2
            shutil.copytree(source / name, place, symlinks=True, copy_function=copy)
    return Access(write=tuple(write), mounts=mounts)


def runtime_of(environment: Environment) -> runtimes.Runtime:
    return runtimes.find(environment.runtime.rpartition(" ")[2])


def activate(environment: Environment, site: Site) -> tuple[Access, Path]:
    """What it takes to use the recorded packages from the site's tree, and the folder that holds them."""
    plan, runtime = plan_of(environment), runtime_of(environment)
    install = Installer(site.host, runtime, environment.settings).install(_recipe(plan, environment.root, site))
    modules = site.tree / environment.root / "node_modules"
    env = {"CI": "true", "NO_COLOR": "1", "npm_config_update_notifier": "false", "npm_config_offline": "true"}
    if plan.manager[0] == "pnpm":
        env["NODE_PATH"] = str(modules / ".pnpm/node_modules")
    # Without a sandbox nothing is read-only, so what one patch writes there must not reach the next.
    source = install.folder if site.host.sandbox.isolates else working_copy(install.folder, environment, site)
    for folder in plan.units:  # an agent that is to write a new package must find that package's dependencies
        if posixpath.join(folder, "node_modules") in install.modules and lies_within(site.tree, folder):
            with suppress(OSError):
                (site.tree / folder).mkdir(parents=True)
    access = _lay(install.modules, source, site)
    for output in (posixpath.join(folder, it) for folder, member in plan.members.items() for it in member.outputs):
        if lies_within(site.tree, output):  # a patch's copy is stale, or holds a fix that its source lacks
            folders.remove(site.tree / output)
    if runtime.global_settings.is_file():
        (empty := site.scratch / "npmrc").parent.mkdir(parents=True, exist_ok=True)
        empty.touch()
        access |= Access(mounts={runtime.global_settings.resolve(): empty})
    return Access(env, (modules / ".bin",)) | runtime.access | access, install.folder


def lacks(tree: Tree, root: str, host: Host) -> str | None:
    return programs.missing("node", runtimes.HOW) or programs.missing("npm", runtimes.HOW)


def describe(tree: Tree, root: str) -> str:
    packages = packages_of(tree)
    runners = sorted({"node --test" if it.runner == "node" else it.runner for it in packages.units(root).values()})
    versions = f"versions from {lock}" if (lock := packages.lock(root)) else "versions as of each merge date"
    members = len(packages.members(root)) - 1
    return f"Node.js with {', '.join(runners)}; {versions}" + (f"; {members} workspace packages" if members else "")
