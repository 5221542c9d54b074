"""Finds an installed program, and the folders that the sandbox must show for it to work."""

import shutil
from pathlib import Path

from ..errors import StepError
from .protocol import Access


def missing(name: str, how: str) -> str | None:
    return None if shutil.which(name) else f"`{name}` is not on PATH. {how}"


def installation(program: Path) -> Path:
    """The folder that it was installed into, unless that is shared with the user's own files."""
    real = program.resolve()
    prefix = real.parent.parent if real.parent.name in ("bin", "sbin") else real.parent
    personal = prefix in (Path("/"), Path("/tmp"), Path.home() / ".local", Path.home() / ".cargo")
    return real if personal or Path.home().is_relative_to(prefix) else prefix


def find(name: str, how: str) -> tuple[Path, Access]:
    """The program, and what running it takes. `how` says how to install it."""
    if not (found := shutil.which(name)):
        raise StepError(f"`{name}` is not on PATH. {how} Then run again.")
    program = Path(found).resolve()
    return program, Access(path=(program.parent,), read=(installation(program),))
