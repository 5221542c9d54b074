"""For build tools that have no install command: what a build of the task's own trees downloads is kept for trials."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from .. import folders
from ..errors import StepError
from ..git import Tree
from ..records import Environment, EnvironmentSettings, digest
from ..site import Site, fresh_site
from .protocol import Project


def pinned(
    toolchain: str, project: Project, settings: EnvironmentSettings, runtime: str, inputs: Callable[[Tree], object]
) -> Environment:
    """`inputs` gives all of a tree that decides what is downloaded; nothing, if the project is not in it."""
    merged = inputs(project.tree)
    base = (project.base and inputs(project.base)) or merged
    details = {"inputs": digest(merged, base), "merged": project.tree.id}
    if project.base and base != merged:
        details["base"] = project.base.id
    return Environment(
        toolchain=toolchain,
        root=project.root,
        runtime=runtime,
        origin="the versions that its build files name",
        details=details,
        settings=settings,
    )


def for_tree(environment: Environment, merged: Tree) -> Environment:
    """Once a person has edited a task's tests, its merged tree is another, and a bundle holds only that one."""
    pinned_here = environment.details.keys() >= {"inputs", "merged"}
    return environment.but(details=environment.details | {"merged": merged.id}) if pinned_here else environment


def downloads(
    environment: Environment, site: Site, fetch: Callable[[Site, list[Tree], Path], None], tools: str = ""
) -> Path:
    """The environment's folder. If it is missing, `fetch` fills it, at its own site: no patch meets the network.

    `tools` names the versions of this machine's programs, where others would download other things.
    """
    inputs = environment.details["inputs"] + environment.details.get("pins", "") + tools
    key = digest(environment.root, inputs, environment.settings)[:20]
    folder = site.host.shared(environment.toolchain) / key
    with folders.locked(folder), folders.made_whole(folder) as fresh:
        if fresh:
            trees = [environment.details[name] for name in ("base", "merged") if name in environment.details]
            if not all(site.repo.resolve(trees)):
                raise StepError("The tree from which its dependencies are installed is missing. Mine it again.")
            with fresh_site(site.host, site.repo) as own:
                fetch(own, [Tree(site.repo, tree) for tree in trees], fresh)
    return folder


def files_under(folder: Path) -> Iterator[Path]:
    """Files and links, by their paths inside it."""
    for parent, inner, names in os.walk(folder):
        links = [name for name in inner if os.path.islink(os.path.join(parent, name))]
        yield from (Path(parent, name).relative_to(folder) for name in (*names, *links))


def link(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        try:
            os.link(source, target)
        except FileExistsError:
            raise
        except OSError:
            shutil.copy2(source, target)


def working_copy(folder: Path, environment: Environment, site: Site) -> Path:
    """The downloads at the site, where the tool may write among them. Archives are links to the read-only originals."""

    def copy(source: str, target: str) -> None:
        (os.symlink if source.endswith((".jar", ".zip")) else shutil.copy2)(source, target)

    holder = site.build / f"{environment.toolchain}-{digest(environment.root)[:8]}"
    if not (holder / folder.name).is_dir():
        folders.remove(holder)
    with folders.made_whole(holder / folder.name) as fresh:
        if fresh:
            shutil.copytree(folder, fresh, symlinks=True, copy_function=copy, dirs_exist_ok=True)
    return holder / folder.name
