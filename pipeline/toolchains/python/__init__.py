"""Python projects, tested with pytest, which runs unittest suites too."""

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
    "dependents",
    "describe",
    "find_root",
    "guard",
    "guards",
    "interface",
    "lacks",
    "resolve",
    "start",
]

NAME = "python"
SUFFIXES: tuple[str, ...] = (".py", ".pyi", ".pyx")
KEEP: tuple[str, ...] = ("__pycache__",)
