"""The Jinja templates: ours, and those of a folder that overrides them."""

import traceback
from functools import cache
from pathlib import Path

from jinja2 import FileSystemLoader, StrictUndefined, TemplateSyntaxError
from jinja2.sandbox import SandboxedEnvironment

OURS = Path(__file__).with_name("templates")


class BrokenTemplate(Exception):
    """Its message names the file and the line."""


@cache
def _environment(folder: Path | None) -> SandboxedEnvironment:
    loader = FileSystemLoader([folder, OURS] if folder else OURS, encoding="utf-8-sig")
    return SandboxedEnvironment(loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)


def render(name: str, folder: Path | None, **values: object) -> str:
    try:
        return _environment(folder).get_template(name).render(values)
    except TemplateSyntaxError as error:
        raise BrokenTemplate(f"{error.filename}, line {error.lineno}: {error.message}") from error
    except Exception as error:  # a template is a program, and can fail as any does
        frames = [it for it in traceback.extract_tb(error.__traceback__) if it.filename.endswith(".jinja")]
        place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else str((folder or OURS) / name)
        raise BrokenTemplate(f"{place}: {error}") from error
