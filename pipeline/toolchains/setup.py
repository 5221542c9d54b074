"""The part of `[environment]` that is the same for every toolchain: variables, and commands run before each trial."""

import os
from collections.abc import Mapping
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
from .protocol import Access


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


def restore(blobs: Mapping[str, str], repo: Repo, top: Path) -> None:
    """Put these versions of files under `top`, whatever a patch made of them."""
    for path, content in zip(blobs, repo.blobs(blobs.values()), strict=True):
        file = top / path
        if ".." in path.split("/") or path.startswith("/") or file.parent.resolve() != (top.resolve() / path).parent:
            raise StepError("A file that the test runner loads lies behind a link, or outside the tree.", path)
        if not file.is_file() or file.is_symlink() or file.read_bytes() != content:
            folders.remove(file)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
            file.chmod(0o755)
