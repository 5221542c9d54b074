"""A project's packages: fixed by its lock or by the merge date, recorded, and laid into the tree for each trial."""

import base64
import os
import posixpath
import re
import shutil
import zlib
from collections.abc import Mapping
from datetime import UTC
from pathlib import Path

from ... import folders
from ...errors import StepError
from ...git import Tree
from ...records import Environment, EnvironmentSettings, Record
from ...site import Host, Site
from .. import programs
from ..online import without_credentials
from ..protocol import Access, Project
from . import runtimes, skeleton
from .managers import Manager, manager_for
from .runner_settings import setup_files
from .shared import CACHES, Installer, OutOfDate, Recipe, ScriptFailed
from .units import Unit, table
from .workspaces import packages_of


class Member(Record):
    name: str
    uses: tuple[str, ...]
    builds: bool


class Plan(Record):
    """Read off the merged tree, so that no patch has a say in it."""

    units: dict[str, Unit]
    members: dict[str, Member]
    manager: tuple[str, str]
    blobs: dict[str, str]
    """The files that the install reads. Each is in the task's base or its solution."""
    setup: dict[str, str]
    """The files that a runner loads before any test."""
    lock: str
    made_lock: str = ""
    """Compressed, where the project's own would not do."""
    scripts: bool = True


def plan_of(environment: Environment) -> Plan:
    return Plan.model_validate_json(environment.details["plan"])


def _recipe(plan: Plan, root: str, site: Site) -> Recipe:
    given = dict(zip(plan.blobs, site.repo.blobs(plan.blobs.values()), strict=True))
    lock = posixpath.join(root, plan.lock)
    files = skeleton.files(given, root, list(plan.members), locked=lock in given)
    if plan.made_lock:
        files[lock] = zlib.decompress(base64.b64decode(plan.made_lock))
    return Recipe(root, files, Manager(*plan.manager), plan.scripts)


def _plan(tree: Tree, root: str) -> Plan:
    packages = packages_of(tree)
    lock, manifests = packages.lock(root), packages.manifests
    named = str(manifests[root].get("packageManager", ""))
    manager = manager_for(lock, tree.read(posixpath.join(root, lock or "")), named)
    members = {
        folder: Member(
            name=str(manifests[folder].get("name", "")),
            uses=tuple(uses),
            builds="build" in table(manifests[folder], "scripts"),
        )
        for folder, uses in packages.uses(root).items()
    }
    return Plan(
        units=packages.units(root),
        members=members,
        manager=(manager.name, manager.version),
        blobs={path: tree.entries[path].blob for path in skeleton.paths(tree, root)},
        setup={path: tree.entries[path].blob for path in setup_files(tree, packages.units(root))},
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
    return plan.but(made_lock=base64.b64encode(zlib.compress(lock)).decode())


def _installed(plan: Plan, root: str, installer: Installer, site: Site) -> Plan:
    try:
        installer.install(_recipe(plan, root, site))
    except ScriptFailed:
        installer.install(_recipe(plan := plan.but(scripts=False), root, site))
    return plan


def resolve(project: Project, settings: EnvironmentSettings, site: Site) -> Environment:
    root = project.root
    runtime = runtimes.find(runtimes.wanted(project.tree, root))
    installer, plan = Installer(site.host, runtime, settings), _plan(project.tree, root)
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
    return Environment(
        toolchain="node",
        root=root,
        runtime=f"Node.js {runtime.major}",
        origin=origin if plan.scripts else f"{origin}; without install scripts, of which one failed",
        details={"plan": plan.model_dump_json(exclude_defaults=True)},
        settings=settings.but(install=tuple(map(without_credentials, settings.install))),
    )


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _lay(modules: Mapping[str, bool], source: Path, site: Site) -> Access:
    """Each node_modules appears at its own place in the tree, so a link to a workspace member leads to the tree's."""
    mounts, write = {}, []
    for at, (name, holds_packages) in enumerate(modules.items()):
        place = site.tree / name
        if not place.parent.is_dir() or place.parent.resolve() != (site.tree.resolve() / name).parent:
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
            copy = _link_or_copy if holds_packages else shutil.copy2
            shutil.copytree(source / name, place, symlinks=True, copy_function=copy)
    return Access(write=tuple(write), mounts=mounts)


def activate(environment: Environment, site: Site) -> tuple[Access, Path]:
    """What it takes to use the recorded packages from the site's tree, and the folder that holds them."""
    plan, runtime = plan_of(environment), runtimes.find(environment.runtime.rpartition(" ")[2])
    install = Installer(site.host, runtime, environment.settings).install(_recipe(plan, environment.root, site))
    modules = site.tree / environment.root / "node_modules"
    env = {"CI": "true", "NO_COLOR": "1", "npm_config_update_notifier": "false", "npm_config_offline": "true"}
    if plan.manager[0] == "pnpm":
        env["NODE_PATH"] = str(modules / ".pnpm/node_modules")
    access = _lay(install.modules, install.folder, site)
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
