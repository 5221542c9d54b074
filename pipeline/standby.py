"""Sandboxed processes that wait at a site between its trials, so that the next trial need not start them."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from . import folders
from .process import Child
from .sandbox import Command, Sandbox

_MOST = 4


@dataclass(frozen=True)
class _Waiting:
    sandbox: Sandbox
    command: Command
    child: Child
    stack: ExitStack


class Standby:
    """Holds one process for each of the last few working folders."""

    def __init__(self) -> None:
        self._waiting: dict[Path, _Waiting] = {}

    def keep(self, sandbox: Sandbox, command: Command, child: Child, stack: ExitStack) -> None:
        """Takes over `stack`, which ends the process."""
        folders.need_room(command.scratch)
        self._end(command.cwd)
        self._waiting[command.cwd] = _Waiting(sandbox, command, child, stack.pop_all())
        for cwd in list(self._waiting)[:-_MOST]:
            self._end(cwd)

    def take(self, sandbox: Sandbox, command: Command, stack: ExitStack) -> Child | None:
        """One that was started in just this way. `stack` then ends it."""
        if (it := self._waiting.get(command.cwd)) and (it.sandbox, it.command) == (sandbox, command):
            stack.enter_context(self._waiting.pop(command.cwd).stack)
            it.child.forget_log()
            return it.child
        self._end(command.cwd)
        return None

    def empty(self, scratch: Path) -> None:
        """Remove all but the folders that a waiting sandbox has mounted, or has mounted others on."""
        places = [place for it in self._waiting.values() for place in it.sandbox.anchors(it.command)]
        _remove(scratch, {folder for place in places for folder in (place, *place.parents)})

    def close(self) -> None:
        with ExitStack() as stack:
            for cwd in self._waiting:
                stack.callback(self._end, cwd)

    def _end(self, cwd: Path) -> None:
        if cwd in self._waiting:
            self._waiting.pop(cwd).stack.close()


def _remove(path: Path, spared: set[Path]) -> None:
    if path not in spared or path.is_symlink():
        folders.remove(path)
    elif path.is_dir():
        path.chmod(0o755)
        for inner in path.iterdir():
            _remove(inner, spared)
