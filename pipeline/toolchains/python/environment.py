"""A Python project's environment: found unaided, recorded as exact versions, and made ready for each trial."""

import itertools
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from ...errors import StepError
from ...git import Tree
from ...records import Environment, EnvironmentSettings, Limits, digest
from ...site import Host, Site
from ..protocol import Access, Project
from ..setup import prepare
from . import editable, interpreters, shared
from .backend import Backend, Unbuildable
from .builds import Builds
from .commands import run_install
from .declared import name_of, static_metadata
from .interpreters import Interpreter
from .locks import Lock, find_lock, read_lock
from .manifests import Manifest, find_root
from .needs import find_needs, for_tests, lists_of
from .registry import Refused
from .resolver import Answer, Request, Resolver

__all__ = ["Activated", "activate", "describe", "find_root", "lacks", "resolve"]

_PYTHONS_TRIED = 3
_unbuildable: dict[str, Refused] = {}


@dataclass(frozen=True)
class Activated:
    """All that a sandboxed command needs, beside the working tree itself."""

    python: Path
    env: dict[str, str]
    path: tuple[Path, ...]
    read: tuple[Path, ...]
    write: tuple[Path, ...]


def resolve(project: Project, settings: EnvironmentSettings, site: Site) -> Environment:
    """Fix every version, and prove that they install. Another Python is tried before a test dependency is given up."""
    manifest = Manifest(project.tree, project.root)
    if settings.python:
        pythons = iter([interpreters.named(settings.python, site.host, settings.timeout)])
    else:
        pythons = interpreters.choices(manifest, project.merged_at, site.host, settings.timeout)
    partial: list[Environment] = []
    failures: list[StepError] = []
    for interpreter in itertools.islice(pythons, _PYTHONS_TRIED):
        try:
            environment = _resolve_on(interpreter, project, manifest, settings, site)
        except (Refused, Unbuildable) as error:
            failures.append(error)
            continue
        if "without" not in environment.details:
            return environment
        partial.append(environment)
    if not partial:
        raise failures[0]
    return min(partial, key=lambda environment: len(environment.details["without"].split()))


def _resolve_on(
    interpreter: Interpreter, project: Project, manifest: Manifest, settings: EnvironmentSettings, site: Site
) -> Environment:
    tag = project.tag or "0.1.0"
    resolver = Resolver(site.host, interpreter, project.merged_at, settings.timeout)
    backend = Backend(site, interpreter, settings, tag)
    builds = Builds(project.tree, backend, resolver)
    left_out: list[str] = []
    if settings.install:
        installed = run_install(project.tree, project.root, backend, resolver)
        local = {project.root: manifest.name} | {folder: builds.metadata(folder).name for folder in installed.folders}
        pins = [pin for pin in installed.pins if name_of(pin) not in local.values()]
        pins = _with("pytest", pins, local, resolver)
        origin = "environment.install"
    else:
        needs = find_needs(manifest, builds.metadata)
        local, lock = needs.local, read_lock(manifest, interpreter.markers)
        own = frozenset(filter(None, local.values()))
        request = Request(frozenset(needs.required), frozenset(needs.constraints), frozenset(needs.overrides), own)
        answer, left_out = _most_of(needs.wanted, request, lock, resolver)
        pins, origin = answer.pins, _origin(answer, lock, needs.sources, left_out)
    if any(re.match(r"pytest==[0-8]\.", pin) for pin in pins) and project.tree.grep([".subTest("], project.root):
        with suppress(Refused):  # without the plugin, a test ends at its first failed subtest, and so still fails
            pins = _with("pytest-subtests", pins, local, resolver)
    shared.install(site.host, interpreter, pins, settings.timeout, _month_after(project.merged_at))

    by_git = any(Manifest(project.tree, folder).versioned_by_git for folder in builds.built)
    details = {
        "built": json.dumps(sorted(builds.built)),
        "importable": json.dumps(sorted(set(local) - set(builds.built))),
        "build_packages": "\n".join(builds.pins(builds.requirements)),
        "tag": tag if by_git else "",
        "without": " ".join(left_out),
        "as_of": _month_after(project.merged_at),
    }
    return Environment(
        toolchain="python",
        root=project.root,
        runtime=interpreter.runtime,
        packages=tuple(pins),
        origin=origin,
        details={key: value for key, value in details.items() if value},
        settings=_portable(settings, interpreter),
    )


def _portable(settings: EnvironmentSettings, interpreter: Interpreter) -> EnvironmentSettings:
    """The pins stand for the install commands from here on, so the record needs no index or login that those name."""
    install = tuple(re.sub(r"\w+://\S+", "URL", line) for line in settings.install)
    return settings.but(
        install=install, python=interpreter.runtime if "/" in (settings.python or "") else settings.python
    )


def _month_after(moment: datetime) -> str:
    """Late enough for every pin, and the same for many commits."""
    utc = moment.astimezone(UTC)
    return f"{utc.year + utc.month // 12}-{utc.month % 12 + 1:02}-01T00:00:00Z"


def _with(name: str, pins: list[str], local: dict[str, str], resolver: Resolver) -> list[str]:
    """The pins, none of them changed, and one more package."""
    have = {*map(name_of, pins), *local.values()}
    if name in have:
        return pins
    exact = frozenset(pin for pin in pins if " @ " not in pin)
    request = Request(frozenset({name}), exact, excluded=frozenset(filter(None, local.values())))
    return sorted([*pins, *(pin for pin in resolver.resolve(request, Lock()).pins if name_of(pin) not in have)])


def _most_of(wanted: set[str], request: Request, lock: Lock, resolver: Resolver) -> tuple[Answer, list[str]]:
    """Resolve and install the request, with as much of `wanted` as can be had. Also gives what could not be."""
    left_out: set[str] = set()
    while True:
        try:
            answer = resolver.resolve(replace(request, requirements=request.requirements | (wanted - left_out)), lock)
            _install_once(answer.pins, resolver)
            return answer, sorted({name_of(line) for line in left_out})
        except Refused as error:
            if not (rest := wanted - left_out):
                raise
            words = [name_of(word) for word in re.findall(r"[A-Za-z][\w.-]*\w", error.log)]
            named = [line for line in rest if name_of(line) in words]
            # The runner is named in most conflicts, and is the last thing to do without.
            blamed = min(named, key=lambda line: (name_of(line) == "pytest", words.index(name_of(line))), default="")
            left_out |= {line for line in rest if not blamed or name_of(line) == name_of(blamed)}


def _install_once(pins: Sequence[str], resolver: Resolver) -> None:
    """A build that fails can take minutes to do so, and would for every commit of this run."""
    key = digest(resolver.host.cache, resolver.interpreter.version, pins)
    if key in _unbuildable:
        raise Refused(_unbuildable[key].cause, _unbuildable[key].log)
    try:
        shared.install(resolver.host, resolver.interpreter, pins, resolver.timeout, _month_after(resolver.when))
    except Refused as error:
        _unbuildable[key] = error
        raise


def _origin(answer: Answer, lock: Lock, sources: Sequence[str], left_out: Sequence[str]) -> str:
    dated = "the merge date" if answer.dated else "the newest releases, as the index gives no dates"
    rest = any(pin not in answer.locked and " @ " not in pin for pin in answer.pins)
    origin = (f"{lock.file}, else {dated}" if rest else lock.file) if answer.locked else dated
    origin += f" ({', '.join(sources)})" if sources else ""
    return origin + (f"; without {', '.join(left_out)}, which could not be installed" if left_out else "")


def activate(environment: Environment, site: Site, limits: Limits) -> Activated:
    """Make the site's tree, as it is now, importable on top of the recorded packages."""
    settings, details = environment.settings, environment.details
    interpreter = interpreters.obtain(environment.runtime, site.host, settings.timeout)

    def install(pins: Sequence[str]) -> Path:
        return shared.install(site.host, interpreter, pins, settings.timeout, details.get("as_of", ""))

    packages = install(environment.packages)
    built, plain = json.loads(details.get("built", "[]")), json.loads(details.get("importable", "[]"))
    # The base of the pull request that made a folder into a project has no manifest there yet.
    early = [folder for folder in built if not editable.can_build(site.tree / folder)]
    venv = editable.prepare(
        Backend(site, interpreter, settings, details.get("tag", "")),
        environment.root,
        [folder for folder in built if folder not in early],
        [*plain, *early],
        packages,
        lambda: install(details.get("build_packages", "").splitlines()),
    )
    access = Access({"VIRTUAL_ENV": str(venv)}, (venv / "bin",), (*interpreter.read, packages, venv))
    access = prepare(environment, site, limits, access)
    return Activated(venv / "bin/python", dict(access.env), access.path, access.read, access.write)


def lacks(tree: Tree, root: str, host: Host) -> str | None:
    """What this machine is missing to test the project, and how to get it."""
    manifest, now = Manifest(tree, root), datetime.now(UTC)
    if not (minors := interpreters.suitable(manifest, now)):
        return f"The project allows no Python of 3.{interpreters.OLDEST} or later. Set `environment.python`."
    if not any(interpreters.installed_for(manifest, now, host)):
        return interpreters.missing(f"3.{minors[0]}")
    return None


def describe(tree: Tree, root: str) -> str:
    """One line on what `resolve` would use."""
    manifest = Manifest(tree, root)
    lock = find_lock(manifest)
    lists = for_tests(lists_of(manifest, static_metadata(manifest).extras))
    sources = [f"{kind} {name}" for kind, name, _ in lists] + (
        [] if manifest.static else ["the package's own metadata"]
    )
    versions = f"versions from {lock[1]}" if lock else "versions as of each merge date"
    return f"Python with pytest; {versions}" + (f"; test dependencies from {', '.join(sources)}" if sources else "")
