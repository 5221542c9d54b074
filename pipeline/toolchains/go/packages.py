"""Lists a project's packages, and compiles their tests on top of what other sites compiled of its dependencies."""

import json
import os
import posixpath
import re
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from ... import folders
from ...errors import StepError
from ...layout import Layout
from ...records import PathSettings, digest
from ..compiled import MESSAGE_CHARS, Tools, above, content, numbers
from ..protocol import Access
from . import clashes
from .environment import downloads, installed, module_files

_FIELDS = "ImportPath,Dir,Standard,Module,Deps,Imports,ForTest,DepOnly,TestGoFiles,XTestGoFiles,Error"
_OWN_FIELDS = "ImportPath,Dir,TestGoFiles,XTestGoFiles,TestEmbedPatterns,XTestEmbedPatterns"
# `go test` hands each program that it has linked to this script, in the folder of its package.
_KEEP = 'mkdir -p "$KEPT$PWD" && mv "$1" "$KEPT$PWD/.test"\n'
_COMPLAINT = re.compile(r"(?m)^(\S[^:\n]*\.go):\d+:.*")
_MOST_RENAMINGS = 5


@dataclass(frozen=True)
class Package:
    path: str
    folder: Path
    embedded: tuple[str, ...]
    """Patterns for the files that are compiled into its tests."""

    def embeds(self, file: Path) -> bool:
        inner = os.path.relpath(file, self.folder)
        names = (inner, *above(inner)) if file.is_relative_to(self.folder) else ()
        return any(fnmatch(name, it.removeprefix("all:")) for name in names if name for it in self.embedded)


@dataclass(frozen=True)
class Fault:
    why: str
    outside_tests: bool


def _list(tools: Tools, *args: str) -> list[dict[str, Any]]:
    done = tools.output(["go", "list", "-e", *args])
    if done.code:
        raise StepError("`go list` can't read the project. Check its go.mod.", done.err.decode(errors="replace"))
    found: list[dict[str, Any]] = json.loads(b"[" + done.out.replace(b"\n}\n{", b"\n},{") + b"]")
    return found


def listing(tools: Tools, patterns: Sequence[str], flags: Sequence[str] = ()) -> list[dict[str, Any]]:
    """What `go list` says of the packages, their tests and all that those import."""
    return _list(tools, "-deps", "-test", f"-json={_FIELDS}", *flags, *patterns)


def tested(listed: list[dict[str, Any]]) -> list[dict[str, Any]]:
    named = (it for it in listed if not it.get("DepOnly") and not it.get("ForTest"))
    return [it for it in named if it.get("TestGoFiles") or it.get("XTestGoFiles")]


def with_tests(tools: Tools, patterns: Sequence[str], flags: Sequence[str]) -> list[Package]:
    return [
        Package(
            it["ImportPath"], Path(it["Dir"]), (*it.get("TestEmbedPatterns", ()), *it.get("XTestEmbedPatterns", ()))
        )
        for it in tested(_list(tools, "-find", f"-json={_OWN_FIELDS}", *flags, *patterns))
    ]


def _store(tools: Tools) -> Path:
    environment = tools.environment
    key = digest(installed()["GOVERSION"], environment.details["module"], environment.settings.variables)
    return tools.site.host.shared("go") / "compiled" / key[:24]


def readable(tools: Tools) -> Access:
    return Access(read=(_store(tools),))


def _third_party(tools: Tools, listed: list[dict[str, Any]]) -> dict[str, str]:
    """The packages that hold no code of the repository's, each with a key that changes with its versions."""
    own, cache = tools.environment.details["own"].split(), str(downloads(tools.site.host))
    foreign = {
        it["ImportPath"]: it
        for it in listed
        if not it.get("ForTest") and not it.get("Error")
        if it.get("Standard") or (it.get("Dir", "").startswith(cache) and it["Module"]["Path"] not in own)
    }
    return {
        path: digest(it["Dir"], [foreign[name]["Dir"] for name in it.get("Deps", ())])[:24]
        for path, it in foreign.items()
        if all(name in foreign for name in it.get("Deps", ()))
    }


def _compile_once(tools: Tools, patterns: Sequence[str], flags: Sequence[str]) -> None:
    store, options = _store(tools), (*flags, *re.sub(r" -mod=\w+", "", tools.access.env["GOFLAGS"]).split())
    found = _third_party(tools, listing(tools, patterns, flags))
    wanted = {path: digest(key, options)[:24] for path, key in found.items()}
    log = store / "packages"
    known = set(log.read_text().split()) if log.exists() else set()
    if new := [path for path, key in wanted.items() if key not in known]:
        _put_off_trimming(store)
        shared = Access({"GOCACHE": str(store)}, write=(store,))
        tools.output(["go", "list", "-e", "-export", "-f", "{{.Export}}", *flags, *new], shared)
        log.write_text("\n".join(known | set(wanted.values())))


def borrow(tools: Tools, patterns: Sequence[str], flags: Sequence[str] = ()) -> None:
    """Compile the third-party packages once for all sites, and link them into this site's build cache.

    One that a later commit is the first to import is missed, and so compiled at the site.
    """
    store, own = _store(tools), Path(tools.access.env["GOCACHE"])
    key = digest([it.hex() for it in module_files(tools)], patterns, flags, tools.access.env["GOFLAGS"])[:24]
    with folders.locked(store):
        store.mkdir(exist_ok=True)
        if not (asked := store / f"asked-{key}").exists():
            _compile_once(tools, patterns, flags)
            asked.touch()
        # Go deletes entries that look five days old, as the store's come to; it looks once a day.
        state = digest(content(store / "packages").hex(), str(store), int(time.time()) // 86400)
        if (linked := own / f"linked-{state[:24]}").exists():
            return
        for folder in store.glob("??"):
            if (target := own / folder.name).is_symlink():
                continue
            target.mkdir(exist_ok=True)
            for name in set(os.listdir(folder)) - set(os.listdir(target)):
                # Go rewrites the small files that name an action's output, and never an output.
                (shutil.copyfile if name.endswith("-a") else os.symlink)(folder / name, target / name)
    _put_off_trimming(own)
    linked.touch()


def _put_off_trimming(cache: Path) -> None:
    folders.remove(cache / "trim.txt")
    (cache / "trim.txt").write_text(str(int(time.time())))


def converter(tools: Tools) -> Path:
    """test2json, which `go test -json` is made of. Newer releases ship only its source."""
    folder = tools.site.host.shared("go") / "test2json" / digest(installed()["GOVERSION"])[:24]
    with folders.locked(folder), folders.made_whole(folder) as fresh:
        if fresh:
            env = {"GOCACHE": str(_store(tools)), "GOFLAGS": "", "GOWORK": "off"}
            argv = ["go", "-C", str(fresh), "build", "-ldflags=-s -w", "-o", "test2json", "cmd/test2json"]
            if (done := tools.output(argv, Access(env, write=(fresh, _store(tools))))).code:
                raise StepError("Go can't build its own test2json. Repair the installation of Go.", done.log)
    return folder / "test2json"


def _fault(path: str, log: str) -> Fault:
    """The compiler's words on this package, else on whatever it imports."""
    parts = log.split("\n# ")
    own = [part for part in parts if part.removeprefix("# ").split()[:1] in ([path], [path + "_test"])]
    said, layout = ("\n".join(own) or log).strip(), Layout(PathSettings(), tuple)
    files = [posixpath.normpath(it) for it in _COMPLAINT.findall(said)]
    return Fault(said[:MESSAGE_CHARS], any(layout.role(it) != "test" for it in files))


def compile_tests(
    tools: Tools, wanted: Sequence[Package], flags: Sequence[str], kept: Path
) -> dict[Package, Path | Fault]:
    """One program for each package, under `kept`. None of the project's code runs."""
    (kept / "keep").write_text(_KEEP)
    access = readable(tools) | Access({"KEPT": str(kept)}, write=(kept,))
    argv = ["go", "test", "-vet=off", "-count=1", "-exec", "/bin/sh -c '. \"$KEPT/keep\"' sh", *flags]

    def link(some: Sequence[Package], *options: str) -> dict[Package, Path | Fault]:
        log = tools.output([*argv, *options, *(it.path for it in some)], access).err.decode(errors="replace")
        programs = {it: Path(f"{kept}{it.folder}/.test") for it in some}
        return {it: file if file.is_file() else _fault(it.path, log) for it, file in programs.items()}

    made = link(wanted)
    # Before 1.24, one import that can't be found stops every package.
    all_failed = len(made) > 1 and all(isinstance(it, Fault) for it in made.values())
    for package in wanted:
        if all_failed and numbers(installed()["GOVERSION"]) < (1, 24):
            made |= link([package])
        names: set[str] = set()
        for _ in range(_MOST_RENAMINGS):  # the compiler stops at ten errors
            fault = made[package]
            if not isinstance(fault, Fault) or not (new := clashes.names_in(fault.why) - names):
                break
            names |= new
            made |= link([package], f"-overlay={clashes.overlay(package.folder, names, kept)}")
    return made
