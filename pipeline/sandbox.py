"""Where a repository's code runs: in bubblewrap where that works, else with a scrubbed environment."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from . import folders, process
from .errors import StepError

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/sys/devices/system/cpu")
# The rest of /etc can hold a registry's password or the host's keys.
_ETC = (
    "alternatives", "fonts", "group", "hosts", "java-*", "ld.so.*", "localtime", "locale.alias", "maven", "mime.types",
    "nsswitch.conf", "os-release", "passwd", "pki/ca-trust", "pki/tls/certs", "protocols", "python3*", "services",
    "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "terminfo", "timezone",
)  # fmt: skip
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin")
# A shell as process 1 reaps orphans, and bubblewrap waits for it: at its exit no process is left, and all CPU counts.
_INIT = ("/bin/sh", "-c", '"$@"; exit $?', "sh")
# PostgreSQL, for one, refuses to run as root.
_NOBODY = ("--unshare-user", "--uid", "65534", "--gid", "65534")


@dataclass(frozen=True)
class Command:
    """A program and all that it may touch. Folders have the same paths inside the sandbox as outside."""

    argv: process.Argv
    cwd: Path
    scratch: Path
    """Holds its home and temporary folders."""
    env: Mapping[str, str] = field(default_factory=dict)
    path: Sequence[Path] = ()
    """Folders to put first on PATH."""
    read: Sequence[Path] = ()
    write: Sequence[Path] = ()
    network: bool = False
    memory_mb: int = 8192
    hide: Sequence[Path] = ()
    """Files and folders, inside those that it may read, that it may not."""
    mounts: Mapping[Path, Path] = field(default_factory=dict)
    """Places that show another folder or file, read-only unless they are in `write`. Only a sandbox can do this."""

    def outside(self, path: Path) -> Path:
        """Where what the command sees at this path really lies."""
        place = max((it for it in self.mounts if path.is_relative_to(it)), default=None)
        return self.mounts[place] / path.relative_to(place) if place else path

    def shows(self, path: Path) -> bool:
        """Whether the path exists, and lies in a folder that is let in."""
        return path.exists() and any(map(path.is_relative_to, self.let_in()))

    def let_in(self) -> list[Path]:
        return [*map(Path, _SYSTEM), *self.read, *self.write]


@dataclass(frozen=True)
class Sandbox:
    bwrap: str | None
    lack: str = ""
    """Why there is no isolation, and how to get it."""
    shown: tuple[Path, ...] = ()
    """Folders that every offline command may read."""
    prelude: tuple[str, ...] = ()
    """Starts services on the loopback of every offline command, and then the command."""

    @property
    def isolates(self) -> bool:
        return self.bwrap is not None

    @contextmanager
    def start(self, command: Command, *, talk: bool = False) -> Iterator[process.Child]:
        for folder in ("home", "tmp"):
            (command.scratch / folder).mkdir(parents=True, exist_ok=True)
        folders.need_room(command.scratch)
        user: Sequence[str] = ()
        if not command.network:
            command = replace(command, argv=[*self.prelude, *command.argv], read=[*command.read, *self.shown])
            user = _NOBODY if self.prelude and os.getuid() == 0 else ()
        argv = [self.bwrap, *_walls(command), *user, *_INIT, *command.argv] if self.bwrap else command.argv
        with process.supervise(
            argv,
            cwd=command.cwd,
            env=self._variables(command),
            memory_mb=command.memory_mb,
            talk=talk,
            contained=self.isolates,
        ) as child:
            try:
                yield child
            finally:
                folders.need_room(command.scratch)

    def run(self, command: Command, timeout: float) -> process.Finished:
        """Run to the end. The result holds the end of its output, both streams together."""
        with self.start(command) as child:
            return process.Finished(child.wait(timeout), child.log.encode())

    def anchors(self, command: Command) -> list[Path]:
        """The places in its scratch folder that a running command loses if they are removed."""
        shown = (*command.let_in(), *self.shown, *command.mounts, command.scratch / "home")
        in_tmp = (command.scratch / path.relative_to("/") for path in shown if path.is_relative_to("/tmp"))
        return [command.scratch / "home", command.scratch / "tmp", *in_tmp]

    def _variables(self, command: Command) -> dict[str, str]:
        path = _SYSTEM_PATH if self.isolates else os.get_exec_path()
        return {
            "PATH": os.pathsep.join(map(str, [*command.path, *path])),
            "HOME": str(command.scratch / "home"),
            "TMPDIR": "/tmp" if self.isolates else str(command.scratch / "tmp"),
            "LANG": "C.UTF-8" if sys.platform == "linux" else "en_US.UTF-8",
            "TZ": "UTC",
            "GIT_CEILING_DIRECTORIES": str(command.scratch.parent),
            **command.env,
        }


@cache
def _system_mounts() -> list[str]:
    mounts = []
    for path in map(Path, _SYSTEM):
        mounts += ["--symlink", os.readlink(path), str(path)] if path.is_symlink() else _bind("--ro-bind-try", path)
    for pattern in _ETC:
        for path in Path("/etc").glob(pattern):
            mounts += _bind("--ro-bind-try", path)
    return mounts


def _bind(how: str, path: Path) -> list[str]:
    return [how, str(path), str(path)]


def _walls(command: Command) -> list[str]:
    walls = ["--unshare-all", "--die-with-parent", "--new-session", "--as-pid-1", "--cap-drop", "ALL"]
    walls += [*_system_mounts(), "--proc", "/proc", "--dev", "/dev", "--bind", str(command.scratch / "tmp"), "/tmp"]
    if command.network:
        walls += ["--share-net", *_bind("--ro-bind-try", Path("/etc/resolv.conf"))]
    folders = {path: "--ro-bind-try" for path in command.read if path not in (Path("/"), Path("/usr"))}
    folders |= dict.fromkeys((*command.write, command.scratch / "home"), "--bind")
    # Parents first, so that the rule for a folder inside another holds.
    for path in sorted({*folders, *command.hide, *command.mounts}):
        if path in command.hide:
            walls += ["--tmpfs", str(path)] if command.outside(path).is_dir() else ["--ro-bind", os.devnull, str(path)]
        elif path in command.mounts:
            walls += ["--bind" if path in command.write else "--ro-bind", str(command.mounts[path]), str(path)]
        else:
            walls += _bind(folders[path], path)
    return [*walls, "--chdir", str(command.cwd)]


@cache
def find_sandbox() -> Sandbox:
    """Probe by running: bubblewrap can be installed, yet barred from making namespaces."""
    if sys.platform != "linux":
        return Sandbox(None, "bubblewrap runs on Linux only. Use a Linux machine or virtual machine.")
    if not (bwrap := shutil.which("bwrap")):
        return Sandbox(None, "bubblewrap is not installed. Install it, as with `apt install bubblewrap`.")
    probe = [
        bwrap,
        "--unshare-all",
        "--as-pid-1",
        *_system_mounts(),
        "--proc",
        "/proc",
        "--dev",
        "/dev",
        *_INIT,
        "true",
    ]
    try:
        finished = process.run(probe, env={"PATH": os.defpath}, timeout=30)
    except StepError as error:
        return Sandbox(None, error.cause)
    if finished.code:
        advice = "Allow unprivileged user namespaces for it (on Ubuntu, with an AppArmor profile)."
        return Sandbox(None, f"bubblewrap is installed but can't run ({finished.log.strip()}). {advice}")
    return Sandbox(bwrap)
