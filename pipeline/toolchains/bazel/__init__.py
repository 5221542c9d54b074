"""Bazel workspaces, in whatever language. Where Bazel builds a file, no other toolchain is asked."""

from .build_files import canary, find_root, guard, guard_tree, guards, interface, skip_everything, spoil
from .running import aims, dependents, start
from .workspace import describe, lacks, resolve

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
    "guard_tree",
    "guards",
    "interface",
    "lacks",
    "resolve",
    "skip_everything",
    "spoil",
    "start",
]

NAME = "bazel"
SUFFIXES: tuple[str, ...] = (".bzl", ".bazel", ".sh", ".c", ".cc", ".cpp")
KEEP: tuple[str, ...] = ()
