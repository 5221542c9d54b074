"""Writes a benchmark out, in one of the formats of the table below."""

from collections.abc import Callable
from pathlib import Path

from ..db import queries
from ..pipeline import folders
from ..pipeline.errors import Problem
from .bundle import Bundle
from .home import Home

FORMATS: dict[str, Callable[[Bundle, Path], None]] = {"bundle": Bundle.copy_into}


def open_benchmark(home: Home, name: str) -> Bundle:
    with home.db.reading() as session:
        return Bundle.open(home.benchmark(queries.benchmark(session, name).name))


def export(home: Home, name: str, form: str, out: Path) -> Bundle:
    bundle = open_benchmark(home, name)
    if out.is_file():
        raise Problem(f"{out} is a file. Name a new folder with --out.")
    with folders.made_whole(out.resolve()) as fresh:
        if not fresh:
            raise Problem(f"{out} is not empty, and nothing is overwritten. Name a new folder with --out.")
        FORMATS[form](bundle, fresh)
    return bundle
