"""The part of `[environment]` that is the same for every toolchain: variables, set-up commands and recorded files."""

import base64
import os
import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from .. import folders
from ..errors import StepError
from ..git import Repo
from ..process import Argv
from ..records import Environment, EnvironmentSettings, Limits
from ..sandbox import Command
from ..site import Site
from .online import hide
from .protocol import Access, Project

ABOUT_TESTS = re.compile(
    r"(?<![a-z])(tests?|testing|specs?|mocks?|fixtures?|assert|chai|expect|jest|vitest)(?![a-z])"
    r"|(?<=[a-z])(Test|Spec|Mock)|(?<![A-Za-z])Tests?(?![a-z])"
)
"""Finds a word in a path or name which says that it serves the tests."""
_CONTENT = "content:"
_MOST_BYTES = 200 << 20


def passed_variables(settings: EnvironmentSettings) -> dict[str, str]:
    return {name: os.environ[name] for name in settings.pass_variables if name in os.environ}


def in_tree(argv: Argv, cwd: Path, site: Site, limits: Limits, access: Access) -> Command:
    """An offline command that may write to the working tree."""
    return Command(
        argv,
        cwd=cwd,
        scratch=site.scratch,
        env=access.env,
        path=access.path,
        read=access.read,
        write=(*access.write, site.tree),
        mounts=access.mounts,
        memory_mb=limits.memory_mb,
    )


def prepare(environment: Environment, site: Site, limits: Limits, access: Access) -> Access:
    """Run `environment.setup` in the project's folder. Gives `access` with the user's variables."""
    settings = environment.settings
    passed = passed_variables(settings)
    access = replace(access, env={**access.env, **settings.variables, **passed})
    for line in settings.setup:
        command = in_tree(["/bin/sh", "-ec", line], site.tree / environment.root, site, limits, access)
        if (finished := site.host.sandbox.run(command, settings.timeout)).code:
            cause = "A command in `environment.setup` failed. Correct it, then run again."
            raise StepError(cause, hide(finished.log, passed.values()))
    return access


def packed(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content)).decode()


def unpacked(text: str) -> bytes:
    try:
        inflating = zlib.decompressobj()
        content = inflating.decompress(base64.b64decode(text), _MOST_BYTES)
    except (ValueError, zlib.error):
        content = None
    if content is None or not inflating.eof:
        raise StepError(f"A file in the task's record is damaged, or over {_MOST_BYTES >> 20} MB. Mine it again.")
    return content


def recorded(
    project: Project, paths: Iterable[str], reduce: Callable[[str, bytes], bytes] = lambda _, content: content
) -> dict[str, str]:
    """Files for a record: a blob's id where the base has it, else the content, since an image has the base alone."""
    tree, base = project.tree, project.base or project.tree
    blobs = {path: tree.entries[path].blob for path in paths}
    new = tree.read_all(path for path in blobs if base.entries.get(path) != tree.entries[path])
    return blobs | {path: _CONTENT + packed(reduce(path, content)) for path, content in new.items()}


def contents(files: Mapping[str, str], repo: Repo) -> dict[str, bytes]:
    """Of what `recorded` gave."""
    blobs = {path: it for path, it in files.items() if not it.startswith(_CONTENT)}
    found = dict(zip(blobs, repo.blobs(blobs.values()), strict=True)) if blobs else {}
    return {path: found[path] if path in blobs else unpacked(it.removeprefix(_CONTENT)) for path, it in files.items()}


def lies_within(top: Path, path: str) -> bool:
    """Whether the way from `top` to it leads over no link."""
    plain = ".." not in path.split("/") and not path.startswith("/")
    return plain and (top / path).parent.resolve() == (top.resolve() / path).parent


def restore(files: Mapping[str, str], repo: Repo, top: Path) -> None:
    """Put these versions of files under `top`, whatever a patch made of them."""
    for path, content in contents(files, repo).items():
        if not lies_within(top, path):
            raise StepError("A file that the test runner loads lies behind a link, or outside the tree.", path)
        if not (file := top / path).is_file() or file.is_symlink() or file.read_bytes() != content:
            folders.remove(file)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
            file.chmod(0o755)
