"""Cargo's target folder: filled with third-party crates that were compiled once, and rid of what may be stale."""

import json
import os
import posixpath
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import tomlkit

from ... import folders
from ...records import digest
from ..compiled import Tools, above, content, json_lines
from ..protocol import Access
from .environment import Crates, installed, own_settings
from .manifests import loads, table

_HASH = re.compile(r"-([0-9a-f]{16})(?=[./]|$)")
_PARTS = (".fingerprint", "build", "deps")


def store(tools: Tools, crates: Crates) -> Path:
    key = digest(crates.folder.name, str(installed(tools.environment.details["channel"])))
    return tools.site.host.shared("rust") / "compiled" / digest(key, tools.environment.settings.variables)[:24]


def _target(tools: Tools) -> Path:
    return Path(tools.access.env["CARGO_TARGET_DIR"], "debug")


def _write_hollow(folder: Path, manifests: dict[str, str]) -> None:
    """The project's manifests around no code: Cargo compiles the same dependencies for it, with the same features."""
    for path, source in manifests.items():
        (file := folder / path).parent.mkdir(parents=True, exist_ok=True)
        if package := table(data := loads(source.encode()), "package"):
            data = {key: it for key, it in data.items() if key not in ("bin", "test", "bench", "example", "lints")}
            data["lib"] = {**table(data, "lib"), "path": "lib.rs", "harness": True}
            package.pop("default-run", None)
            package["build"] = "build.rs"
            (file.parent / "lib.rs").touch()
            (file.parent / "build.rs").write_text("fn main() {}")
            source = tomlkit.dumps(data)
        file.write_text(source)


def _compile(tools: Tools, crates: Crates, manifests: dict[str, str], selection: Sequence[str]) -> set[str]:
    """The hashes of the third-party units that the selection needs."""
    shared = store(tools, crates)
    with folders.temporary(tools.site.scratch) as hollow:
        _write_hollow(hollow / "tree", manifests)
        (root := hollow / "tree" / tools.environment.root).joinpath("Cargo.lock").write_text(crates.lock)
        (hollow / "config.toml").write_text(crates.config)
        env = {"CARGO_TARGET_DIR": str(shared), "CARGO_HOME": str(hollow), "CARGO_INCREMENTAL": "0"}
        argv = ["cargo", "test", "--lib", "--no-run", "--ignore-rust-version", "--message-format=json", *selection]
        done = tools.output([*argv, *own_settings(tools)], Access(env, write=(shared, hollow)), root)
    foreign = (it for it in json_lines(done.out.splitlines()) if "path+" not in str(it.get("package_id", "path+")))
    paths = (path for it in foreign for path in (*it.get("filenames", ()), it.get("out_dir", "")))
    return {found for path in paths for found in _HASH.findall(path.removeprefix(str(shared)))}


def borrow(tools: Tools, crates: Crates, manifests: dict[str, str], selection: Sequence[str]) -> None:
    shared, own = store(tools, crates), _target(tools)
    key = digest(manifests, crates.lock, selection)[:32]
    if (own / f"linked-{key}").exists():
        return
    with folders.locked(shared):
        shared.mkdir(exist_ok=True)
        if not (memo := shared / key).exists():
            memo.write_text(" ".join(_compile(tools, crates, manifests, selection)))
        for part in _PARTS:
            (own / part).mkdir(parents=True, exist_ok=True)
        wanted = set(memo.read_text().split()) - set(_HASH.findall("/".join(os.listdir(own / ".fingerprint"))))
        for part in reversed(_PARTS):  # a unit counts as there once its fingerprint is
            for source in (shared / "debug" / part).glob("*"):
                if wanted.intersection(_HASH.findall(source.name)):
                    folders.remove(target := own / part / source.name)
                    if source.is_dir():
                        shutil.copytree(source, target, symlinks=True, copy_function=_link_or_copy)
                    else:
                        _link_or_copy(str(source), str(target))
    (own / f"linked-{key}").touch()


def _link_or_copy(source: str, target: str) -> None:
    """Times are kept, as Cargo compares them. The compiler replaces a library, and never writes into one."""
    (os.symlink if source.endswith((".rlib", ".rmeta")) else shutil.copy2)(source, target)


def own_outright(tools: Tools, shared: Path) -> None:
    """Replace the links with copies, for whoever may not see the rest of the store."""
    for file in (*_target(tools).glob("deps/*"), *_target(tools).glob("build/**/*")):
        if file.is_symlink() and (source := file.resolve()).is_relative_to(shared):
            file.unlink()
            shutil.copy2(source, file)


def forget_stale(tools: Tools, files: dict[str, os.stat_result], manifests: dict[str, str]) -> None:
    """Cargo sees a changed source file, but not that a macro or build script would now find other files."""
    file = _target(tools).parent.with_name("files.json")
    now = {path: it.st_ctime_ns for path, it in files.items() if not path.endswith((".md", "Cargo.lock"))}
    before = json.loads(content(file) or b"{}")
    stale: dict[str, bool] = {}
    for path in now.keys() | before.keys():
        if now.get(path) == before.get(path):
            continue
        for folder in above(path):
            source = manifests.get(posixpath.join(folder, "Cargo.toml"), "")
            if name := table(loads(source.encode()), "package").get("name") if before else None:
                edited = path in now and path in before and path.endswith((".rs", "Cargo.toml"))
                if not edited or posixpath.join(folder, "build.rs") in now:
                    stale[name] = stale.get(name, False) or not path.startswith(posixpath.join(folder, "tests/"))
                break
    for name, whole in stale.items():
        for unit in (_target(tools) / ".fingerprint").glob(f"{name}-{'?' * 16}"):
            if whole or any(unit.glob("test-*")):
                folders.remove(unit)
    folders.remove(file)
    file.write_text(json.dumps(now))
