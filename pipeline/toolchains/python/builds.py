"""What a project's build needs, and what only its build backend can say about its dependencies."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ... import folders
from ...git import Tree
from ...records import digest
from ..online import without_credentials
from . import declared, registry, shared
from .backend import Backend, Unbuildable
from .declared import Metadata, name_of
from .locks import Lock
from .manifests import MANIFESTS, Manifest, join
from .resolver import Request, Resolver, recall, remember

_ASK_FOR_NOTHING = ("flit_core.buildapi", "uv_build")
# An old setup.py imports these without declaring them.
_TAKEN_FOR_GRANTED = {"numpy": "numpy", "Cython": "cython", "pkg_resources": "setuptools<81", "wheel": "wheel"}


@dataclass
class Builds:
    """The projects of one tree that are to be installed, gathered as they are asked about."""

    tree: Tree
    backend: Backend
    resolver: Resolver
    requirements: set[str] = field(default_factory=set)
    built: list[str] = field(default_factory=list)
    _known: dict[str, Metadata] = field(default_factory=dict)

    def metadata(self, folder: str) -> Metadata:
        if folder not in self._known:
            manifest = Manifest(self.tree, folder)
            self._known[folder] = declared.static_metadata(manifest)
            if manifest.may_build and (report := self._report(manifest)):
                self.built.append(folder)
                self.requirements.update(report["requires"])
                if not manifest.static:
                    self._known[folder] = declared.built_metadata(report["name"], report["dependencies"])
        return self._known[folder]

    def pins(self, requirements: Iterable[str]) -> list[str]:
        if not (lines := frozenset(requirements)):
            return []
        return self.resolver.resolve(Request(lines), Lock()).pins

    def _blobs(self, paths: Iterable[str]) -> dict[str, str]:
        return {path: self.tree.entries[path].blob if path in self.tree else "" for path in paths}

    def _report(self, manifest: Manifest) -> dict[str, Any] | None:
        """What the backend says, or None for an application that was never meant to be built."""
        if manifest.static and manifest.must_build and manifest.backend in _ASK_FOR_NOTHING:
            return {"requires": manifest.build_requirements}
        manifests = self._blobs(join(manifest.root, name) for name in MANIFESTS)
        tools = self.pins(manifest.build_requirements)
        key = digest(
            manifests, self.resolver.interpreter.runtime, [name_of(pin) for pin in tools], self.backend.settings
        )
        file = registry.store(self.resolver.host) / "reports" / f"{key[:32]}.json"
        with folders.locked(file):
            entries = recall(file)
            for entry in entries:
                if self._blobs(entry["read"]) == entry["read"]:
                    return dict(entry)
            try:
                report = self._ask_patiently(manifest)
            except Unbuildable:
                if manifest.must_build or not manifest.static:
                    raise
                return None
            remember(file, [report, *entries[:200]])
            return report

    def _ask_patiently(self, manifest: Manifest) -> dict[str, Any]:
        requirements = manifest.build_requirements
        while True:
            try:
                return self._ask(manifest, requirements)
            except Unbuildable as error:
                modules = re.findall(r"No module named '(\w+)", error.log)[-1:]
                listed = declared.requirements_files(manifest).get("", declared.Listing()).lines
                more = [line for module in modules for line in _TAKEN_FOR_GRANTED.get(module, "").split() or listed]
                if set(more) <= set(requirements):
                    raise
                requirements = [*requirements, *more]

    def _ask(self, manifest: Manifest, requirements: list[str]) -> dict[str, Any]:
        report: dict[str, Any] = {"requires": requirements}
        read: set[str] = set()
        site, interpreter = self.backend.site, self.resolver.interpreter
        for step in ("requires",) if manifest.static and manifest.must_build else ("requires", "metadata"):
            tools = shared.install(site.host, interpreter, self.pins(report["requires"]), self.resolver.timeout)
            with folders.temporary(site.scratch) as venv:
                interpreter.make_venv(venv)
                result = self.backend.call(step, manifest.root, venv, [tools])
            read.update(path for path in result["read"] if path in self.tree)
            report["requires"] = sorted({*report["requires"], *result.get("requires", ())})
            report["name"] = result.get("name", "")
            report["dependencies"] = [without_credentials(line) for line in result.get("dependencies", ())]
        # Its description and version come from these, but not its dependencies.
        return {**report, "read": self._blobs(path for path in read if not re.search(r"(?i)readme|change|hist", path))}
