"""Finds Go, records a project's modules, and downloads them."""

import json
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from ... import folders, process
from ...errors import StepError
from ...git import Tree
from ...records import Environment, EnvironmentSettings, Limits, digest
from ...site import Host, Site
from .. import online, programs
from ..compiled import Tools, content, later_release, numbers
from ..protocol import Access, Project
from .modules import directives, members, module_path, said, used, without

_HOW = "Install Go 1.21 or later, from go.dev/dl."
_REGISTRY = ("GOPROXY", "GONOPROXY", "GOPRIVATE", "GOSUMDB", "GONOSUMDB", "GOINSECURE", "GOVCS", "GOAUTH")


@cache
def _go(path: str) -> dict[str, str]:
    """The user's own `go` answers, since it may be a version manager's shim, and has a file of settings."""
    if lack := programs.missing("go", _HOW):
        raise StepError(f"{lack} Then run again.")
    done = process.run(["go", "env", "-json", "GOROOT", "GOVERSION", *_REGISTRY], env=os.environ, cwd=Path("/"))
    if done.code:
        raise StepError("`go env` failed. Repair the installation of Go, then run again.", done.log)
    found: dict[str, str] = json.loads(done.out)
    if numbers(found["GOVERSION"])[:2] < (1, 21):
        raise StepError(f"{found['GOVERSION']} is too old. {_HOW}")
    return found


def installed() -> dict[str, str]:
    return _go(os.environ.get("PATH", ""))


def _wanted(tree: Tree, root: str) -> str:
    files = [posixpath.join(root, "go.work"), *(posixpath.join(it, "go.mod") for it in members(tree, root))]
    return max((it for file in tree.read_all(files).values() for it in said(file, "go")), key=numbers, default="1")


def lacks(tree: Tree, root: str, host: Host) -> str | None:
    try:
        version = installed()["GOVERSION"]
    except StepError as error:
        return error.cause
    if numbers(wanted := _wanted(tree, root)) > (*numbers(version), 0):
        return f"The project needs Go {wanted}, and the `go` on PATH is {version}. Install a newer one, from go.dev/dl."
    return None


def describe(tree: Tree, root: str) -> str:
    count = len(members(tree, root))
    what = f"a workspace of {count} modules" if count > 1 else f"the module {module_path(tree, members(tree, root)[0])}"
    return f"Go: {what}, at the versions in go.mod, tested with `go test`"


def resolve(project: Project, settings: EnvironmentSettings, site: Site) -> Environment:
    """go.mod is its own lock."""
    tree, root = project.tree, project.root
    if lack := lacks(tree, root, site.host):
        raise StepError(lack)
    details = {"module": module_path(tree, members(tree, root)[0])}
    details["own"] = " ".join(
        module_path(tree, posixpath.dirname(path)) for path in tree.entries if posixpath.basename(path) == "go.mod"
    )
    if posixpath.join(root, "go.work") in tree:
        details["workspace"] = "go.work"
    packages: set[str] = set()
    for folder in members(tree, root):
        file = posixpath.join(folder, "go.mod")
        required = [it for it in directives(tree.read(file)) if it.verb == "require"]
        packages |= {"@".join(it.words) for it in required} | _asked([tree.read(file)])
        details[file] = "".join(f"require {' '.join(it.words)}{' // indirect' * it.indirect}\n" for it in required)
    environment = Environment(
        toolchain="go",
        root=root,
        runtime=installed()["GOVERSION"],
        packages=tuple(sorted(packages)),
        origin="go.mod",
        details=details,
        settings=settings,
    )
    install(tools_for(environment, site, Limits()))
    return environment


def downloads(host: Host) -> Path:
    return host.shared("go") / "modules"


def tools_for(environment: Environment, site: Site, limits: Limits) -> Tools:
    go = Path(installed()["GOROOT"]).resolve()
    work = site.tree / environment.root / "go.work"
    env = {
        "GOROOT": str(go),
        "GOMODCACHE": str(downloads(site.host)),
        "GOCACHE": str(site.build / "go"),
        "GOWORK": str(work) if "workspace" in environment.details and work.is_file() else "off",
        "GOFLAGS": "-buildvcs=false -modcacherw",
        "GOTOOLCHAIN": "local",
    }
    for folder in (site.build / "go", downloads(site.host)):
        folder.mkdir(parents=True, exist_ok=True)
    # Debian's GOROOT is made of links into /usr, which the sandbox shows anyway.
    access = Access(env, (go / "bin",), (go, downloads(site.host)), (site.build / "go",))
    return Tools(site, environment, access | Access({"GOPROXY": "off", "GOSUMDB": "off"}), limits)


def module_folders(tools: Tools) -> list[Path]:
    work = content(tools.root / "go.work") if tools.access.env["GOWORK"] != "off" else b""
    found = [tools.site.tree / it for it in used(tools.environment.root, work)] or [tools.root]
    return [it for it in found if it.resolve().is_relative_to(tools.site.tree.resolve())]


def everything(tools: Tools) -> list[str]:
    return [f"./{os.path.relpath(it, tools.root)}/..." for it in module_folders(tools)]


def _vendors(tools: Tools) -> bool:
    return (tools.root / "vendor/modules.txt").is_file()


def _put_back(file: Path, source: bytes | None) -> None:
    folders.remove(file)
    if source is not None:
        file.write_bytes(source)


@contextmanager
def _undoing(tools: Tools) -> Iterator[None]:
    """The go command adds to the files that list modules. The tree stays as it was."""
    files = [folder / name for folder in module_folders(tools) for name in ("go.mod", "go.sum")]
    with ExitStack() as stack:
        for file in (*files, tools.root / "go.work.sum"):
            if not file.is_symlink() and not file.is_dir():
                stack.callback(_put_back, file, file.read_bytes() if file.exists() else None)
        yield


@contextmanager
def completed(tools: Tools) -> Iterator[Tools]:
    """The held-out tests may import a module that came with them. No trial fails for lack of it."""
    with _undoing(tools):
        for folder in () if _vendors(tools) else module_folders(tools):
            file = folder / "go.mod"
            recorded = tools.environment.details.get(file.relative_to(tools.site.tree).as_posix(), "").encode()
            direct = {it.words[0] for it in directives(recorded) if not it.indirect}
            if (source := content(file)) and not direct <= set(said(source, "require")):
                new = set(said(recorded, "require")) - set(tools.environment.details["own"].split())
                rest = without(source, lambda it: it.verb == "require" and it.words[0] in new)  # noqa: B023
                file.write_bytes(rest + b"\n" + without(recorded, lambda it: it.words[0] not in new))  # noqa: B023
        if tools.access.env["GOWORK"] == "off" and not _vendors(tools):
            tools = replace(tools, access=tools.access | Access({"GOFLAGS": tools.access.env["GOFLAGS"] + " -mod=mod"}))
        yield tools


def _asked(files: list[bytes]) -> set[str]:
    lines = [it for file in files for it in directives(file)]
    local = {it.words[0] for it in lines if it.verb == "module"}
    required = {it.words for it in lines if it.verb == "require" and it.words[0] not in local}
    for it in lines:
        if it.verb == "replace" and "=>" in it.words:
            old, new = it.words[: it.words.index("=>")], it.words[it.words.index("=>") + 1 :]
            required = {new if words[: len(old)] == old else words for words in required}
    found = {"@".join(words) for words in required if len(words) == 2}
    return {it for it in found if re.fullmatch(r"\w[\w.~/-]*@v\d[\w.+-]*", it) and ".." not in it}


def _refuse_later_releases(environment: Environment, asked: set[str]) -> None:
    def parts(module: str) -> tuple[str, tuple[int, ...]]:
        path, _, version = module.partition("@")
        return re.sub(r"/v\d+$", "", path), tuple(map(int, re.findall(r"\d+", version)))

    own = {parts(it)[0] for it in environment.details["own"].split()}
    recorded = dict(sorted(map(parts, environment.packages)))
    for module in asked:
        path, version = parts(module)
        if path in own and version > recorded.get(path, ()):
            raise later_release(module)


def _unpacked(host: Host, module: str) -> Path:
    return downloads(host) / re.sub("[A-Z]", lambda capital: "!" + capital[0].lower(), module)


def _download(tools: Tools) -> list[str]:
    """The modules, as `path@version`, that the tree's own files ask for."""
    site, settings = tools.site, tools.environment.settings
    files = [content(folder / "go.mod") for folder in module_folders(tools)]
    files.append(content(tools.root / "go.work"))
    _refuse_later_releases(tools.environment, asked := _asked(files))
    key = digest([file.decode(errors="replace") for file in files], installed()["GOVERSION"], settings.install)
    marker = downloads(site.host) / "cache/installed" / key[:32]
    if (asked or settings.install) and not _vendors(tools) and not marker.exists():
        env = online.variables(re.compile("GIT_CONFIG_GLOBAL")) | {it: installed().get(it, "") for it in _REGISTRY}
        if (rewrites := Path.home() / ".gitconfig").is_file():
            env.setdefault("GIT_CONFIG_GLOBAL", str(rewrites))
        offline = {name: value for name, value in tools.access.env.items() if name not in _REGISTRY}
        connected = replace(tools, access=replace(tools.access, env=offline))
        # A bare `go mod download` would fetch every archive anew. An old go.mod doesn't name all that `go list` needs.
        missing = [it for it in sorted(asked) if not _unpacked(site.host, it).is_dir()]
        usual = [["go", "mod", "download", "--", *missing]] if missing else []
        usual.append(["go", "list", "-e", "-deps", "-test", "-f", "{{with .Error}}{{.}}{{end}}", *everything(tools)])
        with folders.locked(downloads(site.host)):
            try:
                for argv in [["/bin/sh", "-ec", line] for line in settings.install] or usual:
                    if (done := connected.download(argv, Access(write=(downloads(site.host),)), env)).code:
                        cause = "The project's Go modules can't be downloaded. Check go.mod and `GOPROXY`."
                        raise StepError(cause, done.log)
            finally:
                _drop_archives(site.host)
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    return sorted(asked)


def install(tools: Tools) -> list[str]:
    with _undoing(tools):
        asked = _download(tools)
    with completed(tools):
        return sorted({*asked, *_download(tools)})


def folders_of(host: Host, modules: list[str]) -> tuple[Path, ...]:
    """Where the module cache holds these versions. The rest of it may hold a later release of the project itself."""
    return (downloads(host) / "cache/download", *(_unpacked(host, it) for it in modules))


def _drop_archives(host: Host) -> None:
    """Go needs only the unpacked copy and the checksum, so the folder of downloads is left with no source code."""
    for archive in (downloads(host) / "cache/download").rglob("*.zip"):
        archive.unlink()
    folders.remove(downloads(host) / "cache/vcs")
