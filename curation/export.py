"""Writes a benchmark out: as a bundle, or in a format that is a module of `exports`."""

from importlib import import_module
from pathlib import Path

from ..db import queries
from ..pipeline import folders
from .bundle import Bundle
from .home import Home
from .watcher import Watcher


def open_benchmark(home: Home, name: str) -> Bundle:
    with home.db.reading() as session:
        return Bundle.open(home.benchmark(queries.benchmark(session, name).name))


def export(home: Home, name: str, form: str, out: Path, watcher: Watcher | None = None) -> Bundle:
    bundle = open_benchmark(home, name)
    with folders.filled(out) as fresh:
        if form == "bundle":
            bundle.copy_into(fresh)
            return bundle
        from .exports import image

        tasks = [(it, bundle.repo(it, home.cache)) for it in map(bundle.task, bundle.manifest.tasks)]
        with folders.temporary(fresh, prefix=".shared-") as store:
            import_module(f".exports.{form}", __package__).write(tasks, fresh, image.Contexts(store))
    if watcher and (lacking := sorted({name for it, _ in tasks for name in image.unprovided(it)})):
        watcher.say(f"The images lack the programs for: {', '.join(lacking)}. Each Dockerfile marks where to add them.")
    return bundle
