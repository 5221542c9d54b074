"""Python projects, tested with pytest, which runs unittest suites too."""

from .aims import aims, dependents
from .environment import describe, find_root, lacks, resolve
from .guard import guard, guards
from .interface import interface
from .runner import start

__all__ = ["aims", "dependents", "describe", "find_root", "guard", "guards", "interface", "lacks", "resolve", "start"]

NAME = "python"
SUFFIXES: tuple[str, ...] = (".py", ".pyi", ".pyx")
KEEP: tuple[str, ...] = ("__pycache__",)
