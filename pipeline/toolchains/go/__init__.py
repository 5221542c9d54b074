"""Go modules and workspaces."""

from .decoys import canary, skip_everything, spoil
from .environment import describe, lacks, resolve
from .modules import find_root, guard, guards
from .runner import start
from .touched import aims, dependents, interface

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

NAME = "go"
SUFFIXES: tuple[str, ...] = (".go",)
KEEP: tuple[str, ...] = ()
