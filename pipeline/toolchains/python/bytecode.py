"""A script for a project's own Python, 3.8 or later: gives installed packages their bytecode.

Each distinct file is compiled once into a store, and linked from there into every environment that has it.
"""

import hashlib
import importlib.util
import os
import py_compile
import shutil
import sys
import warnings
from contextlib import suppress

_LEXERS = ("__init__.py", "_mapping.py", "python.py", "diff.py")


def _seldom_imported(folder: str, name: str) -> bool:
    return folder.endswith("/pygments/lexers") and name not in _LEXERS


def _link(source: str, store: str) -> None:
    with open(source, "rb") as file:
        kept = os.path.join(store, hashlib.sha256(importlib.util.MAGIC_NUMBER + file.read()).hexdigest()[:32])
    if not os.path.exists(kept):
        unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
        py_compile.compile(source, kept, os.path.basename(source), doraise=True, invalidation_mode=unchecked)
    target = importlib.util.cache_from_source(source)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    try:
        os.link(kept, target)
    except OSError:
        shutil.copyfile(kept, target)


def main(packages: str, store: str) -> None:
    warnings.simplefilter("ignore")
    for folder, inner, names in os.walk(packages):
        inner[:] = [name for name in inner if name not in ("tests", "__pycache__")]
        for name in names:
            if name.endswith(".py") and not _seldom_imported(folder, name):
                with suppress(py_compile.PyCompileError, OSError):
                    _link(os.path.join(folder, name), store)


if __name__ == "__main__":
    main(*sys.argv[1:])
