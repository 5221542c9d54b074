"""Third-party packages, installed once for every commit and repository that has the same pins."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from ... import folders
from ...records import digest
from ...sandbox import Command
from ...site import Host
from . import registry
from .interpreters import Interpreter

_COMPILER = Path(__file__).with_name("bytecode.py")
_CONTENTS = "contents.json"
_checked: dict[Path, frozenset[str]] = {}


def install(host: Host, interpreter: Interpreter, pins: Iterable[str], timeout: float, as_of: str = "") -> Path:
    """The virtual environment that holds exactly these pins. `as_of` dates the tools that build a source package."""
    pins = sorted(pins)
    venv = registry.store(host) / "envs" / digest(interpreter.executable, interpreter.version, pins)[:24]
    packages = interpreter.site_packages(venv)
    if venv in _checked and _checked[venv] == _names(packages):
        return venv
    with folders.locked(venv):
        if not _whole(venv):
            try:
                _fill(host, interpreter, venv, pins, timeout, as_of)
            except BaseException:
                folders.remove(venv)
                raise
        _checked[venv] = _names(packages)
    return venv


def _names(folder: Path) -> frozenset[str]:
    return frozenset(os.listdir(folder) if folder.is_dir() else ["missing"]) - {"__pycache__"}


def _contents(venv: Path) -> dict[str, int]:
    sizes = {}
    for parent, inner, files in os.walk(venv):
        inner[:] = [name for name in inner if name != "__pycache__"]
        for name in files:
            path = os.path.join(parent, name)
            sizes[path] = os.lstat(path).st_size
    sizes.pop(str(venv / _CONTENTS), None)
    return sizes


def _whole(venv: Path) -> bool:
    try:
        return bool(json.loads((venv / _CONTENTS).read_bytes()) == _contents(venv))
    except (OSError, ValueError):
        return False


def _fill(host: Host, interpreter: Interpreter, venv: Path, pins: list[str], timeout: float, as_of: str) -> None:
    """In place, since scripts hold its path. The list of contents is written last, and so marks it as whole."""
    shared = registry.store(host)
    damaged = (venv / _CONTENTS).exists()
    folders.remove(venv)
    python = interpreter.make_venv(venv)
    with folders.temporary(shared / "work") as scratch:
        (scratch / "pins.txt").write_text("\n".join(pins))
        args: list[str | Path] = ["pip", "install", "--quiet", "--no-deps", "--python", python, "-r", "pins.txt"]
        # Its files are hard links into the downloads, which are then damaged too.
        args += ["--no-cache"] if damaged else []
        finished = registry.run_uv(host, args, scratch, interpreter.read, timeout)
        if finished.code and as_of and "Failed to build" in finished.log:
            dated = registry.run_uv(host, [*args, "--exclude-newer", as_of], scratch, interpreter.read, timeout)
            finished = finished if dated.code else dated
        if finished.code:
            raise registry.failure(finished.log)
        # Trials can't write here, so without this each would compile all that it imports. A failure costs only time.
        store = shared / "bytecode" / interpreter.runtime
        argv: list[str | Path] = [python, "-I", "-S", _COMPILER, interpreter.site_packages(venv), store]
        host.sandbox.run(Command(argv, scratch, scratch, read=[*interpreter.read, _COMPILER], write=[shared]), timeout)
        if plugins := _plugins(interpreter.site_packages(venv)):
            imports = "".join(f"def test_{at}():\n    import {name}\n" for at, name in enumerate(plugins))
            (scratch / "test_warm.py").write_text(imports)
            (scratch / "pytest.ini").touch()
            argv = [python, "-I", "-m", "pytest", "-q", "--tb=no"]
            host.sandbox.run(Command(argv, scratch, scratch, read=interpreter.read, write=[venv, scratch]), timeout)
    (venv / _CONTENTS).write_text(json.dumps(_contents(venv)))


def _plugins(packages: Path) -> list[str]:
    """pytest rewrites the assertions of every package that has a plugin, and keeps bytecode of its own for them."""
    names = set()
    for file in packages.glob("*.dist-info/entry_points.txt"):
        if "[pytest11]" in file.read_text(errors="replace"):
            lines = file.with_name("RECORD").read_text(errors="replace").splitlines()
            names |= {line.partition("/")[0] for line in lines}
    return sorted(name for name in names if name.isidentifier())
