"""Which Pythons this machine has, and which of them suit a project."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from ... import folders, process
from ...errors import StepError
from ...site import Host
from . import registry
from .declared import poetry_range
from .manifests import MANIFESTS, Manifest, dig, upwards

OLDEST = 8
_PROBE = """
import json, os, platform, sys
print(json.dumps([os.path.realpath(getattr(sys, "_base_executable", sys.executable)), sys.base_prefix,
                  platform.python_version(), sys.implementation.name]))
"""


@dataclass(frozen=True)
class Interpreter:
    executable: Path
    prefix: Path
    version: str

    @property
    def runtime(self) -> str:
        return ".".join(self.version.split(".")[:2])

    @property
    def read(self) -> tuple[Path, ...]:
        """What a sandbox needs to run it."""
        cellar = next((folder.parent for folder in self.prefix.parents if folder.name == "Cellar"), self.prefix)
        return tuple({cellar, cellar.resolve(), self.executable})

    @property
    def markers(self) -> Mapping[str, str]:
        version = self.version.rstrip("+")
        return {"python_version": self.runtime, "python_full_version": version, "implementation_version": version}

    def make_venv(self, folder: Path) -> Path:
        """An empty virtual environment, at no cost of a process. Gives its Python."""
        self.site_packages(folder).mkdir(parents=True)
        (folder / "bin").mkdir()
        for name in ("python", "python3", f"python{self.runtime}"):
            (folder / "bin" / name).symlink_to(self.executable)
        settings = f"home = {self.executable.parent}\ninclude-system-site-packages = false\nversion = {self.version}\n"
        (folder / "pyvenv.cfg").write_text(settings)
        return folder / "bin/python"

    def site_packages(self, venv: Path) -> Path:
        return venv / f"lib/python{self.runtime}/site-packages"


@cache
def _probe(executable: Path) -> Interpreter | None:
    with suppress(StepError, ValueError, OSError):
        out = process.run([executable, "-I", "-S", "-c", _PROBE], env={"PATH": os.defpath}, timeout=60).out
        real, prefix, version, implementation = json.loads(out)
        if implementation == "cpython" and int(version.split(".")[1]) >= OLDEST:
            return Interpreter(Path(real), Path(prefix), version)
    return None


def _folders(shared: Path) -> Iterator[Path]:
    home = Path.home()
    data = Path(os.environ.get("XDG_DATA_HOME") or home / ".local/share")
    yield shared / "named"
    yield Path(sys.base_prefix, "bin")
    # A shim picks its version by the current folder, and starts a shell to do so.
    yield from (Path(folder) for folder in os.get_exec_path() if os.path.isabs(folder) and "shims" not in folder)
    for versions in (
        Path(os.environ.get("PYENV_ROOT") or home / ".pyenv", "versions"),
        Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or data / "uv/python"),
        data / "mise/installs/python",
        home / ".asdf/installs/python",
        Path("/Library/Frameworks/Python.framework/Versions"),
        shared / "pythons",
    ):
        with suppress(OSError):
            bins = [folder / "bin" for folder in versions.iterdir() if not re.search(r"\dt$|freethreaded", folder.name)]
            yield from sorted(bins, key=lambda path: [int(n) for n in re.findall(r"\d+", path.parent.name)])[::-1]


@cache
def _installed(shared: Path) -> dict[int, list[Path]]:
    """By minor version, judged by the file's name: only the one that is chosen is ever run."""
    found: dict[int, list[Path]] = {}
    for folder in _folders(shared):
        with suppress(OSError):
            for name in os.listdir(folder):
                if (match := re.fullmatch(r"python3\.(\d+)", name)) and int(match[1]) >= OLDEST:
                    found.setdefault(int(match[1]), []).append((folder / name).resolve())
    return found


def installed(runtime: str, host: Host) -> Interpreter | None:
    """One whose version is `runtime`, such as 3.12 or 3.12.4."""
    if not re.fullmatch(r"3\.\d+(\.\d+)?", runtime):
        return None
    probed = map(_probe, _installed(registry.store(host)).get(int(runtime.split(".")[1]), ()))
    return next((found for found in probed if found and f"{found.version}.".startswith(f"{runtime}.")), None)


def missing(runtime: str) -> str:
    return f"Python {runtime} is not installed. Install it, as with `uv python install {runtime}`, then run again."


def obtain(runtime: str, host: Host, timeout: float) -> Interpreter:
    """An installed one, or else one that uv downloads."""
    if found := installed(runtime, host):
        return found
    shared = registry.store(host)
    with folders.locked(shared / "pythons"), folders.temporary(shared / "work") as scratch:
        args: list[str | Path] = ["python", "install", "--no-bin", "--install-dir", shared / "pythons", runtime]
        log = registry.run_uv(host, args, scratch, (), timeout).log
    _installed.cache_clear()
    if found := installed(runtime, host):
        return found
    raise StepError(missing(runtime), log)


def named(python: str, host: Host, timeout: float) -> Interpreter:
    """The one that the settings name, by version, command or path."""
    if version := re.fullmatch(r"(?:python)?(3\.(\d+)(\.\d+)?)", python):
        found = obtain(version[1], host, timeout) if int(version[2]) >= OLDEST else None
    else:
        found = _probe(Path(path).resolve()) if (path := shutil.which(os.path.expanduser(python))) else None
    if not found:
        raise StepError(f"`environment.python` is no CPython of 3.{OLDEST} or later. Set it to a version or a path.")
    if found != installed(found.runtime, host):  # the record holds only a version, which must lead back here
        link = registry.store(host) / "named" / f"python{found.runtime}"
        with folders.locked(link):
            link.unlink(missing_ok=True)
            link.symlink_to(found.executable)
        _installed.cache_clear()
    return found


def _allowed(manifest: Manifest) -> SpecifierSet:
    in_setup = re.search(r"""python_requires\s*=\s*["']([^"']+)""", manifest.text("setup.py"))
    stated = (
        dig(manifest.pyproject, "project", "requires-python")
        or ",".join(poetry_range(str(manifest.tool("poetry", "dependencies", "python") or "")))
        or dig(manifest.setup_cfg, "options", "python_requires")
        or (in_setup[1] if in_setup else "")
    )
    try:
        return SpecifierSet(str(stated))
    except InvalidSpecifier:
        return SpecifierSet()


def suitable(manifest: Manifest, when: datetime) -> list[int]:
    """The minor versions that the project allows, best first."""
    allowed = _allowed(manifest)
    texts = "".join(manifest.text(name) for name in MANIFESTS)
    listed = {int(minor) for minor in re.findall(r"Python :: 3\.(\d+)", texts)}
    files = (Manifest(manifest.tree, folder).text(".python-version") for folder in upwards(manifest.root))
    pinned = [int(minor) for minor in re.findall(r"(?m)^\D*3\.(\d+)", next(filter(None, files), ""))][:1]

    def rank(minor: int) -> tuple[bool, bool, bool, int]:
        # Each comes out in October, and takes half a year to get its wheels.
        early = when < datetime(2012 + minor, 4, 1, tzinfo=UTC)
        return minor not in pinned, early, minor not in listed, minor if early else -minor

    minors = range(OLDEST, datetime.now(UTC).year - 2010)
    fits = [minor for minor in minors if any(f"3.{minor}.{patch}" in allowed for patch in (0, 5, 99))]
    return sorted(fits or [minor for minor in minors if any(f"3.{minor}.{n}" in allowed for n in range(30))], key=rank)


def installed_for(manifest: Manifest, when: datetime, host: Host) -> Iterator[Interpreter]:
    allowed = _allowed(manifest)
    for minor in suitable(manifest, when):
        found = installed(f"3.{minor}", host)
        if found and allowed.contains(found.version.rstrip("+"), prereleases=True):
            yield found


def choices(manifest: Manifest, when: datetime, host: Host, timeout: float) -> Iterator[Interpreter]:
    """Installed ones, best first; if there is none, a downloaded one."""
    found = None
    for found in installed_for(manifest, when, host):
        yield found
    if found is None:
        if not (minors := suitable(manifest, when)):
            raise StepError(f"The project allows no Python of 3.{OLDEST} or later. Set `environment.python`.")
        yield obtain(f"3.{minors[0]}", host, timeout)
