"""Python projects, tested with pytest, which runs unittest suites too."""

from .decoys import canary, skip_everything, spoil
from .environment import describe, find_root, lacks, resolve
from .new_names import interface
from .runner import start
from .runner_settings import guard, guards
from .touched import aims, dependents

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

NAME = "python"
SUFFIXES: tuple[str, ...] = (".py", ".pyi", ".pyx")
KEEP: tuple[str, ...] = ("__pycache__",)
