"""Finds Rust, fixes the versions of a project's crates, and unpacks them where an offline Cargo finds them."""

import json
import os
import posixpath
import re
import shutil
from dataclasses import dataclass, replace
from datetime import UTC
from functools import cache, lru_cache
from pathlib import Path

import tomlkit

from ... import folders, process
from ...errors import StepError
from ...git import Tree
from ...records import Environment, EnvironmentSettings, Limits, digest
from ...site import Host, Site
from .. import online, programs
from ..compiled import Tools, content, later_release, numbers
from ..protocol import Access, Project
from .manifests import Table, loads, manifest, name_of, table, tables

_HOW = "Install Rust, from rustup.rs."
_REGISTRY = re.compile(r"CARGO_(REGISTRY|REGISTRIES|HTTP|NET|SOURCE)_\w+")
_USUAL_SOURCE = "registry+https://github.com/rust-lang/crates.io-index"
_CRATES_IO = '[source.crates-io]\nreplace-with = "vendored-sources"\n[source.vendored-sources]\ndirectory = ""'


@dataclass(frozen=True)
class Rust:
    sysroot: Path
    version: str
    platform: str


@cache
def _rust(channel: str, path: str) -> Rust:
    if lack := programs.missing("cargo", _HOW) or programs.missing("rustc", _HOW):
        raise StepError(f"{lack} Then run again.")
    # Stable Rust builds what an earlier release did, so the default serves for one that isn't installed.
    for name in dict.fromkeys((channel, "nightly" if channel.startswith("nightly") else "")):
        env = {**os.environ, "RUSTUP_AUTO_INSTALL": "0", **({"RUSTUP_TOOLCHAIN": name} if name else {})}
        if not (done := process.run(["rustc", "--print", "sysroot"], env=env, cwd=Path("/"))).code:
            about = process.run(["rustc", "-vV"], env=env, cwd=Path("/")).log
            facts = dict(re.findall(r"(?m)^(\w+): (.*)", about))
            return Rust(Path(os.fsdecode(done.out.strip())).resolve(), facts["release"], facts["host"])
    raise StepError(f"Rust is not installed. Run `rustup toolchain install {channel or 'stable'}`.", done.log)


def installed(channel: str) -> Rust:
    return _rust(channel, os.environ.get("PATH", ""))


def _channel(tree: Tree, root: str) -> str:
    names = (posixpath.join(folder, it) for folder in (root, "") for it in ("rust-toolchain", "rust-toolchain.toml"))
    source = next(iter(tree.read_all(names).values()), b"")
    channel = str(table(loads(source), "toolchain").get("channel", source.decode(errors="replace").strip()))
    return channel if re.fullmatch(r"\w[\w.-]*", channel) else ""


def lacks(tree: Tree, root: str, host: Host) -> str | None:
    try:
        installed(_channel(tree, root))
    except StepError as error:
        return error.cause
    return programs.missing("cc", "Rust links with it. Install a C compiler, as with `apt install build-essential`.")


def describe(tree: Tree, root: str) -> str:
    what = "a workspace" if "workspace" in manifest(tree, root) else f"the package {name_of(tree, root)}"
    versions = "at the versions in Cargo.lock" if posixpath.join(root, "Cargo.lock") in tree else "as of each merge"
    return f"Rust: {what}, with its crates {versions}, tested with `cargo test`"


def tools_for(environment: Environment, site: Site, limits: Limits) -> Tools:
    rust = installed(environment.details["channel"])
    own = site.build / "rust" / digest(environment.root)[:8]
    (own / "home").mkdir(parents=True, exist_ok=True)
    env = {
        "CARGO_HOME": str(own / "home"),
        "CARGO_TARGET_DIR": str(own / "target"),
        "CARGO_NET_OFFLINE": "true",
        "CARGO_PROFILE_DEV_DEBUG": "0",
        "CARGO_PROFILE_TEST_DEBUG": "0",
        "CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS": "fallback",
        "INSTA_UPDATE": "no",
        # Any value lets the test harness report in JSON. This one names a crate, so no real one gets unstable features.
        "RUSTC_BOOTSTRAP": "mine_prs",
    }
    access = Access(env, (rust.sysroot / "bin",), (rust.sysroot,), (own,))
    for program in ("cargo", "cc"):
        if not (rust.sysroot / "bin" / program).exists() and shutil.which(program):
            access |= programs.find(program, _HOW)[1]
    return Tools(site, environment, access, limits)


def files_of(tools: Tools) -> dict[str, os.stat_result]:
    """Every file of the tree, since a path dependency may lie anywhere in it."""
    found: dict[str, os.stat_result] = {}
    for folder, inner, names in os.walk(tools.site.tree):
        inner[:] = [it for it in inner if it not in (".git", "node_modules", "__pycache__")]
        prefix = folder[len(str(tools.site.tree)) + 1 :]
        found |= {posixpath.join(prefix, name): os.lstat(f"{folder}/{name}") for name in names}
    return found


def manifests_of(tools: Tools, files: dict[str, os.stat_result]) -> dict[str, str]:
    """The files that decide what Cargo downloads and how it compiles that."""
    paths = (it for it in sorted(files) if re.search(r"(^|/)(Cargo\.toml|\.cargo/config(\.toml)?)$", it))
    return {path: content(tools.site.tree / path).decode(errors="replace") for path in paths}


def _user_files() -> list[Path]:
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    return [
        file for it in ("config", "config.toml", "credentials", "credentials.toml") if (file := home / it).is_file()
    ]


def _cargo_online(
    tools: Tools, *args: str | Path, write: tuple[Path, ...] = (), unstable: bool = False
) -> process.Finished:
    downloads = tools.site.host.shared("rust") / "downloads"
    with folders.locked(downloads), folders.temporary(tools.site.scratch) as home:
        for name in ("registry", "git"):
            (downloads / name).mkdir(parents=True, exist_ok=True)
            (home / name).symlink_to(downloads / name)
        for file in (files := _user_files()):
            (home / file.name).symlink_to(file)
        env = {"CARGO_HOME": str(home), "CARGO_NET_OFFLINE": "false", "CARGO_CACHE_AUTO_CLEAN_FREQUENCY": "never"}
        env |= {"RUSTC_BOOTSTRAP": "1"} if unstable else {}
        more = Access(env, write=(home, downloads, *write))
        return tools.download(["cargo", *args], more, online.variables(_REGISTRY), files)


def _refused(done: process.Finished) -> StepError:
    return online.failure("The project's crates can't be downloaded. Check Cargo.toml and your registry.", done.log)


@lru_cache(maxsize=8)
def _locked(lock: str) -> list[Table]:
    return tables(loads(lock.encode()), "package")


def _third_party(lock: str) -> list[Table]:
    return [it for it in _locked(lock) if "source" in it]


def _lock_as_of(tools: Tools, day: str) -> tuple[str, str]:
    key = digest(manifests_of(tools, files_of(tools)), tools.environment.root, day, _named_registries())
    memo = tools.site.host.shared("rust") / "locks" / f"{key[:32]}.json"
    with folders.locked(memo):
        if not memo.exists():
            origin = f"the newest on {day}"
            done = _cargo_online(
                tools, "generate-lockfile", "-Zunstable-options", f"--publish-time={day}T23:59:59Z", unstable=True
            )
            if done.code:
                origin, done = "the newest, as none could be had by date", _cargo_online(tools, "generate-lockfile")
            if done.code:
                raise _refused(done)
            _remember(memo, [content(tools.root / "Cargo.lock").decode(), origin])
    lock, origin = json.loads(memo.read_text())
    return lock, origin


def _remember(memo: Path, value: object) -> None:
    memo.with_suffix(".partial").write_text(json.dumps(value))
    memo.with_suffix(".partial").replace(memo)


def resolve(project: Project, settings: EnvironmentSettings, site: Site) -> Environment:
    tree, root = project.tree, project.root
    if lack := lacks(tree, root, site.host):
        raise StepError(lack)
    channel = _channel(tree, root)
    # Which projects share their unpacked and compiled crates. Nothing else hangs on it.
    family = name_of(tree, root) or str(table(manifest(tree, root), "workspace", "package").get("repository", root))
    details = {"channel": channel, "family": family}
    draft = Environment(
        toolchain="rust", root=root, runtime=installed(channel).version, details=details, settings=settings
    )
    lock, origin = tree.read(posixpath.join(root, "Cargo.lock")).decode(errors="replace"), "Cargo.lock"
    tools = tools_for(draft, site, Limits())
    if not lock:
        lock, origin = _lock_as_of(tools, project.merged_at.astimezone(UTC).date().isoformat())
    tools = replace(tools, environment=draft.but(details=details | {"Cargo.lock": lock}))
    lock = install(tools, manifests_of(tools, files_of(tools))).lock
    packages = tuple(f"{it['name']}@{it['version']}" for it in _third_party(lock))
    return draft.but(packages=packages, origin=origin, details=details | {"Cargo.lock": lock})


@dataclass(frozen=True)
class Crates:
    lock: str
    folder: Path
    """Other commits' crates lie there too, under one path, so that Cargo need not compile them again."""
    config: str

    @property
    def own(self) -> tuple[Path, ...]:
        return tuple(_unpacked(self.folder, it) for it in _third_party(self.lock))

    @property
    def other_releases(self) -> tuple[Path, ...]:
        """Of the project's own packages, on which some other commit depends."""
        names = (it["name"] for it in _locked(self.lock) if "source" not in it)
        return tuple(sorted({it for name in names for it in self.folder.glob(f"{name}-[0-9]*.*")} - set(self.own)))


def _unpacked(folder: Path, crate: Table) -> Path:
    return folder / f"{crate['name']}-{crate['version']}"


def _are_whole(folder: Path, crates: list[Table]) -> bool:
    """Cargo writes a crate's checksums last."""
    return all((_unpacked(folder, it) / ".cargo-checksum.json").exists() for it in crates)


def _put_lock(tools: Tools, lock: str) -> None:
    if content(file := tools.root / "Cargo.lock") != lock.encode():
        folders.remove(file)
        file.write_bytes(lock.encode())


def _named_registries() -> Table:
    """Each one's address, from the user's settings."""
    named = {
        name: table(it).get("index")
        for file in _user_files()
        for name, it in table(loads(file.read_bytes()), "registries").items()
    }
    for variable, index in os.environ.items():
        if found := re.fullmatch(r"CARGO_REGISTRIES_(\w+)_INDEX", variable):
            named |= dict.fromkeys((found[1].lower(), found[1].lower().replace("_", "-")), index)
    return named


def _registries(lock: str) -> Table:
    """The names by which manifests know the registries whose addresses the lock holds anyway."""
    return {name: {"index": index} for name, index in _named_registries().items() if index and f'{index}"' in lock}


def _crates_folder(tools: Tools, lock: str) -> Path:
    """In git or another registry, one name and version may stand for other code: each set of sources has a folder."""
    others = sorted({it["source"] for it in _third_party(lock)} - {_USUAL_SOURCE})
    return tools.site.host.shared("rust") / "crates" / digest(tools.environment.details["family"], others)[:24]


def _refuse_later_releases(lock: str, recorded: str) -> None:
    everything = _locked(recorded)
    own = {it["name"]: numbers(it["version"]) for it in everything if "source" not in it}
    known = {(it["name"], it["version"], it["source"]) for it in everything if "source" in it}
    for it in _third_party(lock):
        new = it["name"] in own and (it["name"], it["version"], it["source"]) not in known
        if new and numbers(it["version"]) >= own[it["name"]]:
            raise later_release(f"{it['name']}@{it['version']}")


def _fetch(tools: Tools, *options: str) -> process.Finished:
    """What is here already needs no network, which an exported task lacks."""
    done = _cargo_online(tools, "fetch", "--offline", *options)
    settled = not done.code or "was passed to prevent this" in done.log
    return done if settled else _cargo_online(tools, "fetch", *options)


def _vendor(tools: Tools, folder: Path, *options: str) -> str:
    usual = ("--offline", "--locked", "--no-delete", "--versioned-dirs", "--respect-source-config")
    if (done := _cargo_online(tools, "vendor", *usual, *options, folder, write=(folder,))).code:
        raise _refused(done)
    return done.log


def _unpack(tools: Tools) -> Crates:
    """By the tree's own lock, if that fits its manifests; else by the recorded one, changed as little as they ask."""
    if not (tools.root / "Cargo.lock").exists() or _fetch(tools, "--locked").code:
        _put_lock(tools, tools.environment.details["Cargo.lock"])
        if (done := _fetch(tools)).code:
            raise _refused(done)
    folder = _crates_folder(tools, lock := content(tools.root / "Cargo.lock").decode())
    _refuse_later_releases(lock, tools.environment.details["Cargo.lock"])
    folder.mkdir(parents=True, exist_ok=True)
    usual = all(it["source"] == _USUAL_SOURCE for it in _third_party(lock))
    log = "" if usual and _are_whole(folder, _third_party(lock)) else _vendor(tools, folder)
    printed = re.findall(r'(?m)^(?:\[source\..*\]|[\w-]+ = ".*")$', log)
    config = loads(_CRATES_IO.encode())
    config["source"] |= table(loads("\n".join(printed).encode()), "source")
    config["source"]["vendored-sources"] = {"directory": str(folder)}
    return Crates(lock, folder, tomlkit.dumps(config | {"registries": _registries(lock)}))


def _configure(tools: Tools, config: str) -> None:
    folders.remove(file := Path(tools.access.env["CARGO_HOME"], "config.toml"))
    file.write_text(config)


def own_settings(tools: Tools) -> list[str]:
    """With no sandbox, Cargo finds the user's settings in a folder above the site, and prefers them to its home's."""
    return [] if tools.site.host.sandbox.isolates else [f"--config={tools.access.env['CARGO_HOME']}/config.toml"]


def name_registries(tools: Tools) -> None:
    """Cargo can't so much as read a manifest that names a registry which it doesn't know."""
    _configure(tools, tomlkit.dumps({"registries": _registries(tools.environment.details["Cargo.lock"])}))


def install(tools: Tools, manifests: dict[str, str]) -> Crates:
    """Afterwards the tree has a lock that fits it, and Cargo finds every crate of that without the network."""
    locks = content(tools.root / "Cargo.lock").decode(errors="replace"), tools.environment.details["Cargo.lock"]
    key = digest(manifests, tools.environment.root, locks[0] or locks[1], locks[1], str(tools.site.host.shared("rust")))
    memo = tools.site.host.shared("rust") / "locks" / f"{key[:32]}.json"
    with folders.locked(memo):
        if not memo.exists() or not Path(json.loads(memo.read_text())[1]).is_dir():
            made = _unpack(tools)
            _remember(memo, [made.lock, str(made.folder), made.config])
    lock, folder, config = json.loads(memo.read_text())
    _put_lock(tools, lock)
    _configure(tools, config)
    return Crates(lock, Path(folder), config)


def install_for_agent(tools: Tools, crates: Crates) -> tuple[Path, ...]:
    """The crates that the solution and its tests add, which the prompt says are installed."""
    lock, known = tools.environment.details["Cargo.lock"], set(crates.own)
    own = {it["name"] for it in _locked(lock) if "source" not in it}
    usual = (it for it in _third_party(lock) if it["source"] == _USUAL_SOURCE and it["name"] not in own)
    added = [it for it in usual if _unpacked(crates.folder, it) not in known]
    if not _are_whole(crates.folder, added):
        pins = {
            f"pin{at}": {"package": it["name"], "version": f"={it['version']}", "default-features": False}
            for at, it in enumerate(added)
        }
        with folders.temporary(tools.site.scratch) as folder:
            package = {"package": {"name": "pins", "version": "0.0.0"}, "lib": {"path": "lib.rs"}, "workspace": {}}
            (folder / "Cargo.toml").write_text(tomlkit.dumps(package | {"dependencies": pins}))
            (folder / "Cargo.lock").write_text(lock)  # by which a yanked version can still be had
            inside = replace(tools, access=tools.access | Access(write=(folder,)))
            if (done := _fetch(inside, option := f"--manifest-path={folder}/Cargo.toml")).code:
                raise _refused(done)
            _vendor(inside, crates.folder, option)
    return tuple(_unpacked(crates.folder, it) for it in added)
