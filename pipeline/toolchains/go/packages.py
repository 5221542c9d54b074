"""Lists a project's packages, and compiles their tests on top of what other sites compiled of its dependencies."""

import json
import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ... import folders
from ...errors import StepError
from ...records import digest
from ..compiled import MESSAGE_CHARS, Tools, numbers
from ..protocol import Access
from .environment import downloads, installed

_FIELDS = "ImportPath,Dir,Standard,Module,Deps,Imports,ForTest,DepOnly,TestGoFiles,XTestGoFiles,TestEmbedFiles,XTestEmbedFiles,Error"  # noqa: E501
# `go test` hands each program that it has linked to this script, in the folder of its package.
_KEEP = 'mkdir -p "$KEPT$PWD" && mv "$1" "$KEPT$PWD/.test"\n'


@dataclass(frozen=True)
class Package:
    path: str
    folder: Path
    embedded: tuple[Path, ...]
    """The files that are compiled into its tests."""
    program: Path | None
    fault: str


def listing(tools: Tools, patterns: Sequence[str], flags: Sequence[str] = ()) -> list[dict[str, Any]]:
    """What `go list` says of the packages, their tests and all that those import."""
    done = tools.output(["go", "list", "-e", "-deps", "-test", f"-json={_FIELDS}", *flags, *patterns])
    if done.code:
        raise StepError("`go list` can't read the project. Check its go.mod.", done.err.decode(errors="replace"))
    found: list[dict[str, Any]] = json.loads(b"[" + done.out.replace(b"\n}\n{", b"\n},{") + b"]")
    return found


def tested(listed: list[dict[str, Any]]) -> list[dict[str, Any]]:
    named = (it for it in listed if not it.get("DepOnly") and not it.get("ForTest"))
    return [it for it in named if it.get("TestGoFiles") or it.get("XTestGoFiles")]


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


def borrow(tools: Tools, listed: list[dict[str, Any]], flags: Sequence[str] = ()) -> None:
    """Compile the third-party packages once for all sites, and link them into this site's build cache."""
    store, own = _store(tools), Path(tools.access.env["GOCACHE"])
    wanted = {path: digest(key, flags)[:24] for path, key in _third_party(tools, listed).items()}
    # Go deletes entries that look five days old, as the store's come to; it looks once a day.
    linked = own / f"linked-{digest(wanted, str(store), int(time.time()) // 86400)[:24]}"
    if linked.exists():
        return
    with folders.locked(store):
        store.mkdir(exist_ok=True)
        log = store / "packages"
        known = set(log.read_text().split()) if log.exists() else set()
        if new := [path for path, key in wanted.items() if key not in known]:
            _put_off_trimming(store)
            # The index would describe the project's own files.
            shared = Access({"GOCACHE": str(store), "GODEBUG": "goindex=0"}, write=(store,))
            tools.output(["go", "list", "-e", "-export", "-f", "{{.Export}}", *flags, *new], shared)
            log.write_text("\n".join(known | set(wanted.values())))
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
            env = {"GOCACHE": str(_store(tools)), "GOFLAGS": "", "GOWORK": "off", "GODEBUG": "goindex=0"}
            argv = ["go", "-C", str(fresh), "build", "-ldflags=-s -w", "-o", "test2json", "cmd/test2json"]
            if (done := tools.output(argv, Access(env, write=(fresh, _store(tools))))).code:
                raise StepError("Go can't build its own test2json. Repair the installation of Go.", done.log)
    return folder / "test2json"


def _fault(path: str, log: str) -> str:
    """The compiler's words on this package, else on whatever it imports."""
    parts = log.split("\n# ")
    own = [part for part in parts if part.removeprefix("# ").split()[:1] in ([path], [path + "_test"])]
    return ("\n".join(own) or log).strip()[:MESSAGE_CHARS]


def compile_tests(tools: Tools, patterns: Sequence[str], flags: Sequence[str], kept: Path) -> list[Package]:
    """One program for each package, under `kept`. None of the project's code runs."""
    listed = listing(tools, patterns, flags)
    if not (wanted := tested(listed)):
        return []
    borrow(tools, listed, flags)
    (kept / "keep").write_text(_KEEP)
    access = readable(tools) | Access({"KEPT": str(kept)}, write=(kept,))
    argv = ["go", "test", "-vet=off", "-count=1", "-exec", "/bin/sh -c '. \"$KEPT/keep\"' sh", *flags]

    def program(package: dict[str, Any]) -> Path:
        return Path(f"{kept}{package['Dir']}/.test")

    log = tools.output([*argv, *(it["ImportPath"] for it in wanted)], access).err.decode(errors="replace")
    faults = {it["ImportPath"]: _fault(it["ImportPath"], log) for it in wanted if not program(it).is_file()}
    if len(wanted) == len(faults) > 1 and numbers(installed()["GOVERSION"]) < (1, 24):
        for path in faults:  # there, one import that can't be found stops every package
            faults[path] = _fault(path, tools.output([*argv, path], access).err.decode(errors="replace"))
    return [
        Package(
            it["ImportPath"],
            Path(it["Dir"]),
            tuple(Path(it["Dir"], name) for name in (*it.get("TestEmbedFiles", ()), *it.get("XTestEmbedFiles", ()))),
            program(it) if program(it).is_file() else None,
            faults.get(it["ImportPath"], ""),
        )
        for it in wanted
    ]
