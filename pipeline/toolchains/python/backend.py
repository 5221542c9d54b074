"""Runs a project's build backend: in the sandbox, with no network, and with nothing shared that it can write to."""

import json
import os
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from ... import folders
from ...errors import StepError
from ...records import EnvironmentSettings
from ...sandbox import Command
from ...site import Site
from ..online import hide
from ..setup import passed_variables
from .interpreters import Interpreter
from .manifests import backend_of, dig, strings

_HOOKS = Path(__file__).with_name("hooks.py")
_VERSION_VARIABLES = (
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
    "PBR_VERSION",
)


class Unbuildable(StepError):
    def __init__(self, log: str) -> None:
        advice = "Install what its build needs, or set `environment.install` or `environment.variables`."
        super().__init__(f"The project itself can't be installed from its working tree. {advice}", log)


def version_variables(tag: str) -> dict[str, str]:
    """The working tree has no history, so tools that ask git for the version are told it."""
    if not tag:
        return {}
    version = "0.1.0"
    for found in (re.search(r"\d+(\.\d+)+.*", tag), re.search(r"\d+(\.\d+)+", tag), re.search(r"\d+", tag)):
        with suppress(InvalidVersion):
            version = str(Version(found[0] if found else ""))
            break
    return dict.fromkeys(_VERSION_VARIABLES, version)


def link_packages(interpreter: Interpreter, venv: Path, first: Iterable[Path], shared: Sequence[Path]) -> None:
    """Let `venv` import from the folders `first`, then from the shared environments, and run their scripts."""
    packages = interpreter.site_packages(venv)
    # A build may have had this folder to write in: follow no link that it left.
    if any(folder.resolve() != venv.resolve() / folder.relative_to(venv) for folder in (packages, venv / "bin")):
        raise Unbuildable("The build replaced a folder of its environment with a link.")
    for name in ("~mine-prs.pth", "sitecustomize.py"):
        folders.remove(packages / name)
    lines = [f"import sys; sys.path.append({str(folder)!a})" for folder in first]
    lines += [f"import site; site.addsitedir({str(interpreter.site_packages(other))!a})" for other in shared]
    # Named to be read last, after the project's own.
    (packages / "~mine-prs.pth").write_text("\n".join(lines) + "\n")
    # Python would otherwise run a file of this name from the working tree, before the test runner starts.
    (packages / "sitecustomize.py").touch()
    for other in shared:
        for script in (other / "bin").iterdir():
            if os.path.lexists(own := venv / "bin" / script.name) or not script.is_file():
                continue
            with script.open("rb") as file:
                is_text = file.read(2) == b"#!"
            if is_text:
                own.write_bytes(script.read_bytes().replace(os.fsencode(other), os.fsencode(venv)))
                own.chmod(0o755)
            else:
                own.symlink_to(script)


@dataclass(frozen=True)
class Backend:
    site: Site
    interpreter: Interpreter
    settings: EnvironmentSettings
    tag: str

    def call(self, step: str, folder: str, venv: Path, shared: Sequence[Path]) -> Mapping[str, Any]:
        """One step of hooks.py, for the project in `folder`, with the packages of the `shared` environments."""
        link_packages(self.interpreter, venv, (), shared)
        for cached in list(self.site.tree.rglob("__pycache__")):  # a setup.py may import the project
            folders.remove(cached)
        try:
            return self._call(step, folder, venv, shared, "")
        except Unbuildable as error:
            if not self.tag or not re.search(r"(?i)\bgit\b|version", error.log):
                raise
        try:
            return self._call(step, folder, venv, shared, self.tag)
        finally:
            folders.remove(self.site.tree / ".git")

    def _call(self, step: str, folder: str, venv: Path, shared: Sequence[Path], tag: str) -> Mapping[str, Any]:
        tree, passed = self.site.tree, passed_variables(self.settings)
        if not (tree / folder).is_dir():
            raise Unbuildable(f"There is no folder {folder}.")
        try:
            file = tree / folder / "pyproject.toml"
            pyproject = tomllib.loads(file.read_text("utf-8-sig")) if file.is_file() else {}
        except ValueError as error:
            raise Unbuildable(f"pyproject.toml: {error}") from error
        with folders.temporary(self.site.scratch) as scratch:
            request = {
                "step": step,
                "backend": backend_of(pyproject),
                "path": strings(dig(pyproject, "build-system", "backend-path")),
                "tree": str(tree),
                "tag": tag,
                "result": str(scratch / "result.json"),
            }
            command = Command(
                [venv / "bin/python", "-I", "-B", _HOOKS, json.dumps(request)],
                cwd=tree / folder,
                scratch=scratch,
                env={**version_variables(self.tag), **self.settings.variables, **passed},
                path=[venv / "bin"],
                read=[*self.interpreter.read, *shared, _HOOKS],
                write=[tree, venv, scratch],
            )
            finished = self.site.host.sandbox.run(command, self.settings.timeout)
            with suppress(OSError, ValueError):
                if not finished.code and (result := scratch / "result.json").is_file():
                    return {"read": [], "started": [], **json.loads(result.read_bytes())}
            raise Unbuildable(hide(finished.log, passed.values()))
