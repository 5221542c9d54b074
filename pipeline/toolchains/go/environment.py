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
from ..setup import passed_variables
from .modules import directives, members, module_path, said, used, without

_HOW = "Install Go 1.21 or later, from go.dev/dl."
_REGISTRY = ("GOPROXY", "GONOPROXY", "GOPRIVATE", "GOSUMDB", "GONOSUMDB", "GOINSECURE", "GOVCS", "GOAUTH")
_VENDOR_LIST = "vendor/modules.txt"
_OWN_CODE_VENDORED = re.compile(rb"(?m)^# \S+ \S+ => \..*\n(##.*\n)?[^#]")


@cache
def _go(*variables: str | None) -> dict[str, str]:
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
    return _go(*map(os.environ.get, ("PATH", *_REGISTRY)))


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
    if vendored := tree.read(posixpath.join(root, _VENDOR_LIST)):
        details["vendor"] = digest(vendored.hex())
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
    settings = environment.settings
    flags = (settings.variables | passed_variables(settings)).get("GOFLAGS", "")
    settings = settings.but(  # the user's flags join ours, and don't replace them
        variables={name: value for name, value in settings.variables.items() if name != "GOFLAGS"},
        pass_variables=tuple(it for it in settings.pass_variables if it != "GOFLAGS"),
    )
    env = {
        "GOROOT": str(go),
        "GOMODCACHE": str(downloads(site.host)),
        "GOCACHE": str(site.build / "go"),
        "GOWORK": str(work) if "workspace" in environment.details and work.is_file() else "off",
        "GOFLAGS": f"-buildvcs=false -modcacherw {flags}".strip(),
        "GOTOOLCHAIN": "local",
    }
    for folder in (site.build / "go", downloads(site.host)):
        folder.mkdir(parents=True, exist_ok=True)
    # Debian's GOROOT is made of links into /usr, which the sandbox shows anyway.
    access = Access(env, (go / "bin",), (go, downloads(site.host)), (site.build / "go",))
    return Tools(
        site, environment.but(settings=settings), access | Access({"GOPROXY": "off", "GOSUMDB": "off"}), limits
    )


def module_folders(tools: Tools) -> list[Path]:
    work = content(tools.root / "go.work") if tools.access.env["GOWORK"] != "off" else b""
    found = [tools.site.tree / it for it in used(tools.environment.root, work)] or [tools.root]
    return [it for it in found if it.resolve().is_relative_to(tools.site.tree.resolve())]


def everything(tools: Tools) -> list[str]:
    return [f"./{os.path.relpath(it, tools.root)}/..." for it in module_folders(tools)]


def _with_mode(tools: Tools, mode: str) -> Tools:
    return replace(tools, access=tools.access | Access({"GOFLAGS": f"{tools.access.env['GOFLAGS']} -mod={mode}"}))


def _unvendored(tools: Tools) -> Tools:
    """Go may then add to go.sum. In a workspace it does so unasked, and refuses to be asked."""
    return _with_mode(tools, "mod" if tools.access.env["GOWORK"] == "off" else "readonly")


def _vendors(tools: Tools) -> bool:
    """Whether the vendor folder fits go.mod. A copy in it of the repository's own code would not follow a patch."""
    listed = content(tools.root / _VENDOR_LIST)
    if not listed or _OWN_CODE_VENDORED.search(listed):
        return False
    return not _with_mode(tools, "vendor").output(["go", "list", "-m"]).code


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


def _complete(file: Path, recorded: bytes, own: set[str], wholly: bool) -> None:
    """A direct dependency keeps its version, unless `wholly`: the tree's code was written for that."""
    source = content(file)
    direct = {it.words[0] for it in directives(recorded) if not it.indirect} - own
    if source and (wholly or not direct <= set(said(source, "require"))):
        settled = {it.words[0] for it in directives(source) if it.verb == "require" and not it.indirect and not wholly}
        new = set(said(recorded, "require")) - own - settled
        rest = without(source, lambda it: it.verb == "require" and it.words[0] in new)
        file.write_bytes(rest + b"\n" + without(recorded, lambda it: it.words[0] not in new))


@contextmanager
def completed(tools: Tools, *, wholly: bool = False) -> Iterator[Tools]:
    """The held-out tests may import a module that came with them. No trial fails for lack of it."""
    details = tools.environment.details
    with _undoing(tools):
        for file in (it / "go.mod" for it in module_folders(tools)):
            recorded = details.get(file.relative_to(tools.site.tree).as_posix(), "")
            _complete(file, recorded.encode(), set(details["own"].split()), wholly)
        yield _with_mode(tools, "vendor") if _vendors(tools) else _unvendored(tools)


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


def module_files(tools: Tools) -> list[bytes]:
    return [*(content(folder / "go.mod") for folder in module_folders(tools)), content(tools.root / "go.work")]


def _fetch(tools: Tools, commands: list[list[str]]) -> None:
    site = tools.site
    env = online.variables(re.compile("GIT_CONFIG_GLOBAL")) | {it: installed().get(it, "") for it in _REGISTRY}
    if (rewrites := Path.home() / ".gitconfig").is_file():
        env.setdefault("GIT_CONFIG_GLOBAL", str(rewrites))
    offline = {name: value for name, value in tools.access.env.items() if name not in _REGISTRY}
    # With `-mod=mod`, Go would ask the proxy for any import that it can't find, such as the solution's new package.
    connected = _with_mode(replace(tools, access=replace(tools.access, env=offline)), "readonly")
    with folders.locked(downloads(site.host)):
        try:
            for argv in commands:
                if (done := connected.download(argv, Access(write=(downloads(site.host),)), env)).code:
                    raise online.failure(
                        "The project's Go modules can't be downloaded. Check go.mod and `GOPROXY`.", done.log
                    )
        finally:
            _drop_archives(site.host)


def _download(tools: Tools) -> list[str]:
    """The modules, as `path@version`, that the tree's own files ask for. What is here already needs no network."""
    host, lines, files = tools.site.host, tools.environment.settings.install, module_files(tools)
    _refuse_later_releases(tools.environment, asked := _asked(files))
    key = digest([file.decode(errors="replace") for file in files], installed()["GOVERSION"], lines)
    marker = downloads(host) / "cache/installed" / key[:32]
    if lines and not marker.exists():
        _fetch(tools, [["/bin/sh", "-ec", line] for line in lines])
    elif asked and not marker.exists():
        # A bare `go mod download` would fetch every archive anew.
        if missing := [it for it in sorted(asked) if not _unpacked(host, it).is_dir()]:
            _fetch(tools, [["go", "mod", "download", "--", *missing]])
        probe = ["go", "list", "-e", "-deps", "-test", "-f", "{{with .Error}}{{.Err}}{{end}}", *everything(tools)]
        done = tools.output(probe)
        if done.code or re.search(rb"(?m)^(?!cannot find module).*GOPROXY=off", done.out):
            _fetch(tools, [["go", "mod", "graph"], probe])  # an old go.mod doesn't name all that a build needs
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.touch()
    return sorted(asked)


def install(tools: Tools) -> list[str]:
    """What a trial of the tree needs."""
    with completed(tools) as whole:
        return [] if whole.access.env["GOFLAGS"].endswith("-mod=vendor") else _download(whole)


def install_for_agent(tools: Tools) -> list[str]:
    """The tree's own modules, and those of the solution, so that `go get` and `go mod vendor` work offline."""
    if _vendors(tools) and digest(content(tools.root / _VENDOR_LIST).hex()) == tools.environment.details.get("vendor"):
        return []
    with _undoing(tools):
        asked = _download(_unvendored(tools))
    with completed(tools, wholly=True) as whole:
        asked += _download(_unvendored(whole))
    return sorted({*asked, *install(tools)})


def other_releases(tools: Tools, asked: list[str]) -> tuple[Path, ...]:
    """Of the project's own modules, as when another repository that was mined depends on them."""
    host, found = tools.site.host, set[Path]()
    for module in tools.environment.details["own"].split():
        folder = _unpacked(host, re.sub(r"/v\d+$", "", module))
        found.update(folder.parent.glob(f"{folder.name}@*"), folder.glob("v[0-9]*@*"))
    recorded = {_unpacked(host, it) for it in (*asked, *tools.environment.packages)}
    return tuple(sorted(it for it in found - recorded if it.is_relative_to(downloads(host))))


def folders_of(host: Host, modules: list[str]) -> tuple[Path, ...]:
    """Where the module cache holds these versions. The rest of it may hold a later release of the project itself."""
    return (downloads(host) / "cache/download", *(_unpacked(host, it) for it in modules))


def _drop_archives(host: Host) -> None:
    """Go needs only the unpacked copy and the checksum, so the folder of downloads is left with no source code."""
    for archive in (downloads(host) / "cache/download").rglob("*.zip"):
        archive.unlink()
    folders.remove(downloads(host) / "cache/vcs")
