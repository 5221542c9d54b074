"""What to run of one package, and the test programs that Cargo makes of it."""

import json
import posixpath
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...errors import StepError
from ..compiled import Tools, content
from .environment import name_registries
from .manifests import loads, tables


@dataclass(frozen=True)
class Target:
    """The programs that hold these files, and the examples of these items. With neither, the whole package."""

    package: str
    features: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    documented: tuple[str, ...] = ()

    def __str__(self) -> str:
        words = [*(f"feature={it}" for it in self.features), *(f"file={it}" for it in self.files)]
        return shlex.join([self.package, *words, *(f"doc={it}" for it in self.documented)])

    @staticmethod
    def read(text: str) -> "Target":
        package, *words = shlex.split(text)
        pairs = [word.partition("=") for word in words]
        return Target(package, *(tuple(it for key, _, it in pairs if key == k) for k in ("feature", "file", "doc")))

    @property
    def whole(self) -> bool:
        return not self.files and not self.documented


@dataclass(frozen=True)
class Unit:
    """One test program."""

    prefix: str
    flags: tuple[str, ...]
    source: Path
    harness: bool
    """Otherwise it is a program of its own making, and one test."""

    @property
    def package(self) -> str:
        return self.prefix.partition("/")[0]

    def holds(self, file: Path) -> bool:
        own_folder = self.source.name in ("lib.rs", "main.rs", "mod.rs")
        return file == self.source or (own_folder and file.is_relative_to(self.source.parent))


@dataclass(frozen=True)
class Package:
    name: str
    folder: Path
    about: dict[str, Any]

    @property
    def has_examples(self) -> bool:
        return any(it.get("doctest") and not {"cdylib", "staticlib"} >= set(it["kind"]) for it in self.about["targets"])

    def files_with_tests(self) -> dict[Path, bytes]:
        sources = ((it, content(it)) for name in ("src", "tests") for it in (self.folder / name).rglob("*.rs"))
        return {file: source for file, source in sources if b"test]" in source}

    def _enabled(self, features: tuple[str, ...]) -> set[str]:
        found, new = set(), {"default", *features}
        while new:
            found |= new
            new = {it for name in new for it in self.about["features"].get(name, ())} - found
        return found

    def units(self, target: Target, tree: Path) -> list[Unit]:
        manifest, enabled, found = loads(content(self.folder / "Cargo.toml")), self._enabled(target.features), []
        for it in self.about["targets"]:
            kind = it["kind"][0] if it["kind"][0] in ("bin", "test", "example", "bench") else "lib"
            if it["test"] and kind not in ("example", "bench") and enabled >= set(it.get("required-features", ())):
                declared = (own for own in tables(manifest, kind) if kind == "lib" or own.get("name") == it["name"])
                name = () if kind == "lib" else (it["name"],)
                prefix, harness = posixpath.join(self.name, kind, *name), next(declared, {}).get("harness", True)
                found.append(Unit(prefix, (f"--{kind}", *name), Path(it["src_path"]), harness))
        if target.whole:
            return found
        chosen: set[Unit] = set()
        for file in (tree / it for it in target.files):
            outside = file.is_relative_to(self.folder / "tests")
            alike = [it for it in found if (it.flags[0] == "--test") == outside]
            chosen.update([it for it in found if it.holds(file)] or alike or found)
        return [it for it in found if it in chosen]


def members(tools: Tools) -> dict[str, Package]:
    name_registries(tools)
    done = tools.output(["cargo", "metadata", "--no-deps", "--format-version=1"])
    if done.code:
        raise StepError("Cargo can't read the project. Check its Cargo.toml.", done.err.decode(errors="replace"))
    return {
        it["name"]: Package(it["name"], Path(it["manifest_path"]).parent, it) for it in json.loads(done.out)["packages"]
    }
