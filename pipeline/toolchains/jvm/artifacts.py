"""Downloads that all environments share. A release of the project itself may hold a solution, so it is never lent."""

import posixpath
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path

from ...git import Tree
from ..prefetch import files_under, link
from .sources import SUFFIXES, package_of

_IMMUTABLE = (".jar", ".pom", ".module", ".sha1", ".exe")
_SAMPLES_A_FOLDER = 3


def _own_classes(tree: Tree) -> set[str]:
    """Some classes of each of the repository's packages, as a jar names them."""
    by_folder: dict[str, list[str]] = {}
    for path in tree.entries:
        if path.endswith(SUFFIXES) and not path.endswith("-info.java"):
            by_folder.setdefault(posixpath.dirname(path), []).append(path)
    sample = tree.read_all(path for paths in by_folder.values() for path in paths[:_SAMPLES_A_FOLDER])
    return {
        posixpath.join(package_of(source.decode(errors="replace")).replace(".", "/"), Path(path).stem)
        for path, source in sample.items()
    }


def _holds_any(jar: Path, classes: set[str]) -> bool:
    try:
        with zipfile.ZipFile(jar) as archive:
            names = archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return True
    return any(re.split(r"Kt\.|[.$]", name, maxsplit=1)[0] in classes for name in names)


def lend(store: Path, home: Path, trees: Iterable[Tree]) -> None:
    own = set().union(*map(_own_classes, trees))
    for file in files_under(store):
        if file.suffix != ".jar" or not _holds_any(store / file, own):
            link(store / file, home / file)


def collect(home: Path, folder: str, store: Path) -> None:
    for file in files_under(home / folder):
        source = home / folder / file
        if file.name.endswith(_IMMUTABLE) and "SNAPSHOT" not in str(file) and not source.is_symlink():
            link(source, store / folder / file)
