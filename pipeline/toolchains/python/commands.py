"""Runs the user's own install commands once, to learn which versions they install."""

import json
import re
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path
from urllib.parse import unquote, urlsplit

from uv import find_uv_bin

from ... import folders
from ...errors import StepError
from ...git import Tree
from ...records import digest
from ...sandbox import Command
from ..online import without_credentials
from ..setup import passed_variables
from . import registry, shared
from .backend import Backend, link_packages, version_variables
from .declared import name_of
from .locks import Lock
from .resolver import Request, Resolver, recall, remember

_INPUT = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|tox\.ini|Makefile|Pipfile)$|\.lock$|(requirements|constraints).*\.(txt|in)$"
)


@dataclass(frozen=True)
class Installed:
    pins: list[str]
    folders: list[str]
    """The repository's own projects among what was installed."""


def run_install(tree: Tree, root: str, backend: Backend, resolver: Resolver) -> Installed:
    settings = backend.settings
    words = {word.rpartition("/")[2] for word in re.findall(r"[\w./-]+", " ".join(settings.install))}
    inputs = {
        path: entry.blob
        for path, entry in tree.entries.items()
        if _INPUT.search(path) or path.rpartition("/")[2] in words
    }
    key = digest(root, inputs, settings.install, settings.variables, backend.interpreter.runtime)
    file = registry.store(resolver.host) / "commands" / f"{key[:32]}.json"
    with folders.locked(file):
        if not (known := recall(file)):
            installed = _run(root, backend, resolver)
            remember(file, known := [installed.pins, installed.folders])
    return Installed(*known)


def _run(root: str, backend: Backend, resolver: Resolver) -> Installed:
    site, settings, interpreter = backend.site, backend.settings, backend.interpreter
    pins = resolver.resolve(Request(frozenset({"pip"})), Lock()).pins
    pip = shared.install(site.host, interpreter, pins, settings.timeout)
    passed = passed_variables(settings)
    with folders.temporary(site.scratch) as scratch:
        interpreter.make_venv(venv := scratch / "venv")
        link_packages(interpreter, venv, (), [pip])
        (venv / "bin/uv").symlink_to(find_uv_bin())
        # These commands may build the project itself, so their downloads are thrown away.
        env = {"VIRTUAL_ENV": str(venv), "UV_PROJECT_ENVIRONMENT": str(venv), "UV_CACHE_DIR": str(scratch / "cache")}
        env |= {"UV_PYTHON": str(venv / "bin/python"), **version_variables(backend.tag), **settings.variables, **passed}
        for line in settings.install:
            command = Command(
                ["/bin/sh", "-ec", line],
                cwd=site.tree / root,
                scratch=scratch,
                env=env,
                path=[venv / "bin"],
                read=[*interpreter.read, pip],
                write=[site.tree, scratch],
            )
            finished = registry.run_online(site.host, command, settings.timeout, passed.values())
            if finished.code:
                raise StepError("A command in `environment.install` failed. Correct it, then run again.", finished.log)
        return _found(interpreter.site_packages(venv), site.tree.resolve())


def _found(packages: Path, tree: Path) -> Installed:
    pins, own = set(), set()
    for distribution in distributions(path=[str(packages)]):
        name, origin = name_of(distribution.name), json.loads(distribution.read_text("direct_url.json") or "{}")
        url = without_credentials(origin.get("url", ""))
        folder = f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
        if "dir_info" in origin and (path := Path(unquote(urlsplit(url).path)).resolve()).is_relative_to(tree):
            own.add("/".join(path.relative_to(tree).parts))
        elif vcs := origin.get("vcs_info"):
            pins.add(f"{name} @ {vcs['vcs']}+{url}@{vcs['commit_id']}{folder}")
        elif url.startswith("http"):
            pins.add(f"{name} @ {url}{folder}")
        else:
            pins.add(f"{name}=={distribution.version}")
    return Installed(sorted(pins), sorted(own))
