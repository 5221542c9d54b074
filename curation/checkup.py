"""Looks at a repository and this machine, running none of the repository's code: for `init` and `doctor`."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Template

from ..pipeline import settings
from ..pipeline.errors import Problem
from ..pipeline.git import Tree, run_git
from ..pipeline.layout import Layout
from ..pipeline.sandbox import find_sandbox
from ..pipeline.sources.clone import Clone
from ..pipeline.toolchains.monorepo import tested_projects
from ..pipeline.toolchains.protocol import Toolchain
from .home import Home
from .mining import settings_for
from .opening import reading

_OLDEST_GIT = (2, 30)


@dataclass(frozen=True)
class Check:
    name: str
    detail: str
    ok: bool = True
    needed: bool = True
    """Whether mining is impossible without it."""


def _tested_projects(tree: Tree, chosen: settings.Settings) -> list[tuple[Toolchain, str]]:
    return tested_projects(tree, Layout(chosen.paths, lambda: tree.entries))


def init(home: Home, folder: Path, out: Path | None) -> Path:
    clone = Clone.open(folder)
    path = out or (clone.top or Path()) / settings.FILE_NAME
    if path.exists():
        raise Problem(f"{path} exists, and is not overwritten. Edit it, or name another file with --out.")
    with reading(home, clone) as reader:
        tree, defaults = Tree(reader, clone.tip), settings.Settings()
        found = [
            f"{root or '.'}: {toolchain.describe(tree, root)}" for toolchain, root in _tested_projects(tree, defaults)
        ]
    template = Template(Path(__file__).with_name("mine-prs.toml.jinja").read_text("utf-8"), trim_blocks=True)
    path.write_text(template.render(found=[" ".join(line.split()) for line in found], it=defaults) + "\n", "utf-8")
    return path


def doctor(home: Home, folder: Path, config: Path | None) -> Iterator[Check]:
    if not shutil.which("git"):
        yield Check("git", "Not on PATH. Install git.", ok=False)
        return
    version = run_git("version").decode().strip()
    new_enough = tuple(map(int, re.findall(r"\d+", version)[:2])) >= _OLDEST_GIT
    yield Check("git", version if new_enough else f"{version} is too old. Install 2.30 or later.", new_enough)
    sandbox = find_sandbox()
    lack = f"{sandbox.lack} Mining works without it; grading needs it."
    yield Check("sandbox", "bubblewrap works" if sandbox.isolates else lack, sandbox.isolates, needed=False)
    try:
        clone = Clone.open(folder)
    except Problem as problem:
        yield Check("repository", str(problem), ok=False, needed=False)
        return
    shallow = f"{clone.name} is a shallow clone. Run `git fetch --unshallow`."
    yield Check("repository", shallow if clone.shallow_ends else clone.name, not clone.shallow_ends, needed=False)
    try:
        chosen = settings_for(clone, config)
        with reading(home, clone) as reader:
            yield Check("home", f"{home.db.path.parent}, {shutil.disk_usage(home.path).free >> 30} GB free")
            tree = Tree(reader, clone.tip)
            projects = _tested_projects(tree, chosen)
            for toolchain, root in projects:
                lacks = toolchain.lacks(tree, root, home.host)
                yield Check(toolchain.NAME, f"{root or '.'}: {lacks or toolchain.describe(tree, root)}", not lacks)
            if not projects:
                yield Check("tests", "No project with tests was found. Name the tests with `paths.tests`.", ok=False)
    except Problem as problem:
        yield Check("settings", str(problem), ok=False)
