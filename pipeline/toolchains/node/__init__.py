"""TypeScript and JavaScript projects, tested with vitest, jest or `node --test`."""

from .decoys import canary, skip_everything, spoil
from .environment import describe, lacks, resolve
from .related import dependents
from .runner import start
from .runner_settings import guard, guards
from .touched import aims, interface
from .workspaces import CODE, find_root

__all__ = [
    "KEEP",
    "NAME",
    "SUFFIXES",
    "aims",
    "canary",
    "dependents",
    "describe",
    "find_root",
    "guard",
    "guards",
    "interface",
    "lacks",
    "resolve",
    "skip_everything",
    "spoil",
    "start",
]

NAME = "node"
SUFFIXES: tuple[str, ...] = (*CODE, ".vue", ".svelte", *(f"{suffix}.snap" for suffix in CODE))
KEEP: tuple[str, ...] = ()
