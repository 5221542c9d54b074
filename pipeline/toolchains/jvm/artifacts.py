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


def own_classes(trees: Iterable[Tree]) -> set[str]:
    """Some classes of each of the repository's packages, as a jar names them."""
    return set().union(*map(_some_classes, trees))


def _some_classes(tree: Tree) -> set[str]:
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
    # A fat or shaded jar has them under further folders.
    stems = (re.split(r"(?:Kt)?\.\w+$", name, maxsplit=1)[0].split("/") for name in names if "$" not in name)
    return any("/".join(stem[at:]) in classes for stem in stems for at in range(max(1, len(stem) - 1)))


def release_among(ranges: Iterable[str], repository: Path, own: set[str]) -> str | None:
    """A jar of the project itself that a version range has brought."""
    names = tuple(name.split(":")[1] for name in ranges)
    jars = (
        it for it in (files_under(repository) if names else ()) if it.suffix == ".jar" and it.name.startswith(names)
    )
    return next((jar.name for jar in jars if _holds_any(repository / jar, own)), None)


def lend(store: Path, home: Path, own: set[str]) -> None:
    for file in files_under(store):
        if file.suffix != ".jar" or not _holds_any(store / file, own):
            link(store / file, home / file)


def collect(home: Path, folder: str, store: Path) -> None:
    for file in files_under(home / folder):
        source = home / folder / file
        if file.name.endswith(_IMMUTABLE) and "SNAPSHOT" not in str(file) and not source.is_symlink():
            link(source, store / folder / file)
