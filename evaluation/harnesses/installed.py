"""Finds a harness as its user installed it: how to start it, and the least that the sandbox must show for that."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...pipeline.errors import Problem
from ...pipeline.toolchains.programs import installation


@dataclass(frozen=True)
class Installed:
    argv: tuple[str, ...]
    """With its interpreter in full, since PATH belongs to the repository's tools, which may have another Node.js."""
    read: tuple[Path, ...]


def find_installed(program: str, how: str) -> Installed:
    if not (found := shutil.which(os.path.expanduser(program))):
        raise Problem(f"`{program}` is not on PATH. {how}")
    hops = list(_hops(Path(found).absolute()))
    if _is_virtual(hops[0]) and hops[0].name.startswith("python"):
        return _interpreter(hops[0])
    real = hops[-1].resolve()
    with real.open("rb") as file:
        first = file.readline(512)
    if not first.startswith(b"#!"):
        # A program that is an interpreter, such as `node`, needs its library.
        return Installed((str(real),), (_package(real) or (installation(real) if real.parent.name == "bin" else real),))
    words = [str(real.with_name("python")), "-I"] if _is_virtual(real) else os.fsdecode(first[2:]).split()
    if words and Path(words[0]).name == "env":
        words = words[2:] if words[1:2] == ["-S"] else words[1:]
    # A version manager keeps each Node.js beside the links to what was installed under it.
    search = os.pathsep.join([*(str(hop.parent) for hop in hops), *os.get_exec_path()])
    if not words or not (named := shutil.which(words[0], path=search)):
        raise Problem(f"`{program}` needs `{' '.join(words)}`, which is not on PATH. {how}")
    runs = _interpreter(Path(named))
    return Installed((*runs.argv, *words[1:], str(real)), (_package(real) or real, *runs.read))


def _hops(path: Path) -> Iterator[Path]:
    yield path
    while path.is_symlink():
        path = Path(os.path.normpath(path.parent.resolve() / path.readlink()))
        yield path


def _is_virtual(program: Path) -> bool:
    return (program.parent.parent / "pyvenv.cfg").is_file()


def _interpreter(program: Path) -> Installed:
    real = program.resolve()
    own = installation(real)
    if not _is_virtual(program):
        return Installed((str(real),), (own,))
    # A virtual environment reaches its interpreter by links, each of which must lead somewhere.
    links = [hop.parent.parent if hop.parent.parent.resolve() == own else hop for hop in _hops(program)]
    folders = {program.parent.parent, own, *links}
    outermost = [it for it in folders if not any(other in it.parents for other in folders)]
    return Installed((str(program),), tuple(sorted(outermost)))


def _package(program: Path) -> Path | None:
    """The npm package that holds it, with what that depends on."""
    if "node_modules" not in (parts := program.parts):
        return None
    at = parts.index("node_modules") + 1
    package = Path(*parts[: at + (2 if parts[at].startswith("@") else 1)])
    return package if (package / "node_modules").is_dir() else Path(*parts[:at])
