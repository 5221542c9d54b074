"""A site's own thin virtual environment: the working tree, installed in place, in front of the shared packages."""

import hashlib
import json
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from ... import folders
from ...records import digest
from .backend import Backend, Unbuildable, link_packages
from .manifests import MANIFESTS, join

_KEPT = 8
_HARMLESS_PROGRAMS = {"git", "hg", "uname", "file", "lsb_release", "ld", "ldd", "ldconfig", "uv", "uv-build"}
_NO_INPUT = re.compile(r"\.(py|md|rst)$|(^|/)(\.github|docs?)/")
_TEST_DATA = re.compile(r"(^|/)(tests?|testing)/(?!.*\.(c|cc|cpp|cxx|h|hpp|pyx|pxd|pxi|rs|f|f90|proto)$)")


@dataclass(frozen=True)
class Build:
    """What a build depended on, and what it left in the working tree."""

    inputs: dict[str, str]
    """A hash of each file before the build; empty where there was none."""
    generated: list[str]
    sources: str
    """If it ran other programs, such as a compiler, a hash of every file that they might have read."""
    sizes: dict[str, int]
    """Of the files that it made, which tell if the cache was damaged."""


def _hash(path: Path) -> str:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""
    except OSError:
        return ""


def _files(tree: Path) -> Iterator[str]:
    for parent, inner, names in os.walk(tree):
        inner[:] = [name for name in inner if name != "__pycache__"]
        prefix = parent[len(str(tree)) + 1 :]
        yield from (f"{prefix}/{name}" if prefix else name for name in names)


def _sizes(folder: Path) -> dict[str, int]:
    return {path: (folder / path).lstat().st_size for path in _files(folder) if path != "build.json"}


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _is_source(path: str) -> bool:
    return not _NO_INPUT.search(path) and not _TEST_DATA.search(path)


def _layout(project: Path) -> list[str]:
    """An editable install maps the top-level packages that there were when it was made."""
    names = []
    for folder in (project, project / "src"):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.endswith(".py") or os.path.exists(os.path.join(entry.path, "__init__.py")):
                    names.append(entry.path)
    return sorted(names)


def can_build(project: Path) -> bool:
    if (project / "setup.py").is_file():
        return True
    signs = {"pyproject.toml": rb"(?m)^[\s\[]*(project|build-system|tool\.poetry)\b", "setup.cfg": rb"\[metadata\]"}
    return any(
        (project / name).is_file() and re.search(sign, (project / name).read_bytes()) for name, sign in signs.items()
    )


def prepare(
    backend: Backend, root: str, built: Sequence[str], plain: Sequence[str], packages: Path, tools: Callable[[], Path]
) -> Path:
    """The environment for the tree as it is now. The projects in `built` are installed; `plain` ones only importable.

    Trials go back and forth between a few trees, so the last few builds are kept.
    """
    tree, builds = backend.site.tree, backend.site.build / "python"
    layouts = [_layout(tree / folder) for folder in built]
    key = digest(tree, packages, root, built, plain, layouts, backend.tag, backend.settings.variables)[:16]
    builds.mkdir(parents=True, exist_ok=True)
    hashes: dict[str, str] = {}

    def current(path: str) -> str:
        if path not in hashes:
            hashes[path] = _hash(tree / path)
        return hashes[path]

    def sources() -> str:
        return digest({path: current(path) for path in _files(tree) if _is_source(path)})

    for folder in builds.glob(f"{key}-*"):
        with suppress(OSError, ValueError, TypeError):
            build = Build(**json.loads((folder / "build.json").read_bytes()))
            fresh = all(current(path) == known for path, known in build.inputs.items())
            if fresh and (not build.sources or build.sources == sources()) and build.sizes == _sizes(folder):
                _copy(build.generated, folder / "generated", tree)
                os.utime(folder)
                return folder / "venv"

    for old in sorted(builds.iterdir(), key=lambda path: path.stat().st_mtime)[:-_KEPT]:
        folders.remove(old)
    folder = builds / f"{key}-{secrets.token_hex(4)}"
    try:
        build = _build(backend, folder, root, built, plain, packages, tools)
        (folder / "build.json").write_text(json.dumps(asdict(build)))
    except BaseException:
        folders.remove(folder)
        raise
    return folder / "venv"


def _build(
    backend: Backend,
    folder: Path,
    root: str,
    built: Sequence[str],
    plain: Sequence[str],
    packages: Path,
    tools: Callable[[], Path],
) -> Build:
    tree, venv = backend.site.tree, folder / "venv"
    backend.interpreter.make_venv(venv)
    before = {path: _hash(tree / path) for path in _files(tree)} if built else {}
    times = {path: (tree / path).lstat().st_ctime_ns for path in before}
    results = {project: backend.call("install", project, venv, [tools(), packages]) for project in built}
    unmapped = [*plain, *(project for project, result in results.items() if not result.get("editable"))]
    paths = [tree / project / inner for project in unmapped for inner in ("src", "")]
    link_packages(backend.interpreter, venv, dict.fromkeys([*paths, tree / root]), [packages])

    generated = []
    for path in list(_files(tree)) if built else ():
        if path not in before and ".egg-info/" in path:
            folders.remove(tree / (path.partition(".egg-info/")[0] + ".egg-info"))
        elif _is_plain_file(file := tree / path) and (file.stat().st_ctime_ns, _hash(file)) != (
            times.get(path),
            before.get(path),
        ):
            generated.append(path)
    _copy(generated, tree, folder / "generated")

    inputs = {join(project, name) for project in built for name in (*MANIFESTS, "hatch.toml")} | set(generated)
    inputs |= {path for result in results.values() for path in result["read"] if path in before}
    # Cython and mypyc compile plain modules too, and the compiled one is what gets imported.
    inputs |= {re.sub(r"\.[^/]*$", ".py", path) for path in generated if path.endswith(".so")}
    started = {program for result in results.values() for program in result["started"]} - _HARMLESS_PROGRAMS
    compiled = any(path.endswith(".so") for path in (*generated, *_files(venv)))
    sources = digest({path: known for path, known in before.items() if _is_source(path)}) if started or compiled else ""
    return Build({path: before.get(path, "") for path in inputs}, generated, sources, _sizes(folder))


def _copy(paths: Sequence[str], source: Path, target: Path) -> None:
    for path in paths:
        file = target / path
        if not file.parent.resolve().is_relative_to(target.resolve()):
            raise Unbuildable(f"{path} lies outside the working tree.")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)
        shutil.copy2(source / path, file)
