"""A workspace's external repositories: fetched once from the task's own trees, and copied to each site."""

import os
import re
import shutil
from functools import partial
from pathlib import Path

from ... import folders
from ...errors import StepError
from ...git import Tree
from ...records import Environment, EnvironmentSettings, Limits
from ...site import Host, Site
from .. import online, prefetch, programs
from ..compiled import Tools
from ..jvm import jdk
from ..protocol import Access, Project
from .build_files import SETTINGS, is_build_file

_HOW = "Install Bazelisk or Bazel, as bazel.build describes."
_PINS = re.compile(r"(\.bzl|\.lock|lock\.(json|yaml)|_install\.json|go\.(mod|sum)|requirements[^/]*\.txt)$")
_USER_VARIABLES = re.compile(r"BAZELISK_(BASE_URL|FORMAT_URL|GITHUB_TOKEN)|GOPROXY|PIP_INDEX_URL|COURSIER_CREDENTIALS")
_REFUSAL = re.compile(r"Error downloading|fetch of repository|Error accessing registry|could not download Bazel")
LOCAL_ONLY = ("--remote_cache=", "--remote_executor=", "--disk_cache=", "--bes_backend=")
"""Whatever the project's .bazelrc says: a cache that others fill may hold the solution's results."""


def _program() -> str:
    return "bazelisk" if shutil.which("bazelisk") else "bazel"


def lacks(tree: Tree, root: str, host: Host) -> str | None:
    return programs.missing(_program(), _HOW)


def describe(tree: Tree, root: str) -> str:
    return f"`{_program()} test`, with the external repositories that the workspace pins"


def _inputs(root: str, tree: Tree) -> object:
    inside = [path for path in tree.entries if not root or path.startswith(root + "/")]
    files = {path: tree.entries[path].blob for path in inside if SETTINGS.search(path) or _PINS.search(path)}
    rules = b"\n".join(tree.read_all(filter(is_build_file, inside)).values()).decode(errors="replace")
    # A rule of a new kind brings its toolchain.
    return files and (files, sorted(set(re.findall(r'(?m)"@[^"]+"|requirement\([^)]*\)|^\w+\(', rules))))


def resolve(project: Project, settings: EnvironmentSettings, site: Site) -> Environment:
    if lack := lacks(project.tree, project.root, site.host):
        raise StepError(f"{lack} Then run again.")
    return prefetch.pinned("bazel", project, settings, "", partial(_inputs, project.root))


def _access(home: Path) -> Access:
    """Puts first on PATH a `bazel` that keeps to `home`, for our runs and an agent's alike."""
    program, access = programs.find(_program(), _HOW)
    # conda's Bazel has its JDK beside it, and works only from the unpacked copy that it comes with.
    prefix = programs.installation(program)
    if unpacked := [it.parent for it in prefix.glob("share/bazel/install/*/A-server.jar")]:
        access |= Access({"JAVA_HOME": str(prefix / "lib/jvm"), "MINE_PRS_BAZEL_INSTALL": str(unpacked[0])})
    elif jdk.java_home():
        access |= jdk.access()
    env = {"BAZELISK_HOME": str(home / "bazelisk"), "MINE_PRS_BAZEL": str(program), "MINE_PRS_BAZEL_HOME": str(home)}
    script = Path(__file__).resolve().with_name("bin")
    return Access(env, path=(script,), read=(script,), write=(home,)) | access


def _keep_external(base: Path, target: Path) -> None:
    """Links into the folders of this one run are made relative, or else left for Bazel to make again."""
    external, site = base / "external", base.parent.parent.parent
    for entry in external.iterdir() if external.is_dir() else ():
        if entry.is_symlink() or not entry.is_dir():
            continue
        links = {it: Path(os.readlink(it)) for file in prefetch.files_under(entry) if (it := entry / file).is_symlink()}
        marker = external / f"@{entry.name}.marker"
        if not marker.is_file():
            continue
        for link, to in links.items():
            if to.is_relative_to(external):
                link.unlink()
                link.symlink_to(os.path.relpath(to, link.parent))
        if not any(to.is_relative_to(site) and not to.is_relative_to(external) for to in links.values()):
            target.mkdir(parents=True, exist_ok=True)
            for kept in (entry, marker):
                shutil.move(kept, target / kept.name)


def _download(environment: Environment, site: Site, trees: list[Tree], target: Path) -> None:
    (home := site.build / "home").mkdir(parents=True)
    files = [file] if (file := Path.home() / ".bazelrc").is_file() else []
    for tree in trees:
        site.move(tree.id)
        tools = Tools(site, environment, _access(home)).prepared(Access())
        argv = [
            "bazel",
            "--batch",
            *(f"--bazelrc={it}" for it in files),
            "build",
            "--nobuild",
            "--keep_going",
            *LOCAL_ONLY,
        ]
        done = tools.download([*argv, "//..."], Access(), online.variables(_USER_VARIABLES), files)
        if done.code and _REFUSAL.search(done.log):
            advice = "Check the network, and the credentials in your .netrc and .bazelrc."
            raise StepError(f"Bazel could not fetch the workspace's external repositories. {advice}", done.log)
        if done.code not in (0, 1):  # 1: some target is broken, which need not be one that the tests use
            raise StepError("Bazel could not read the workspace. Mend it, or install the version it needs.", done.log)
    _keep_external(home / "base", target / "base/external")
    for name in ("bazelisk", "root/cache"):
        if (home / name).is_dir():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(home / name, target / name)
    (target / "fetched").touch()


def activate(environment: Environment, site: Site, limits: Limits) -> Tools:
    folder = prefetch.downloads(environment, site, partial(_download, environment))
    home = prefetch.working_copy(folder, environment, site)
    folders.remove(home / "base/server")  # of a server that ended with its sandbox
    return Tools(site, environment, _access(home) | Access(read=(folder,)), limits).prepared(Access())
