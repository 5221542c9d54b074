"""Commands that may reach the npm registry: they get the user's settings for it, and no other variable."""

import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from ... import folders, process
from ...errors import StepError
from ...process import Finished
from ...sandbox import Command
from ...site import Host
from .. import online, programs
from .runtimes import HOW, Runtime

SETTINGS_FILES = (".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml")

IN_HOME = (".npmrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".config/pnpm/rc", ".config/pnpm/auth.ini")
# `npm run` and `npx` fill the environment with npm_config_ variables of their own, so only these are taken.
PASSED = re.compile(
    r"(?i:p?npm_config_(.*registry|.*_auth\w*|.*_password|.*username|ca|cafile|cert|key|strict[-_]ssl|(https[-_])?proxy"
    r"|noproxy|userconfig|globalconfig|fetch[-_].*|nodedir|disturl|.*mirror|.*binary[-_]host.*))"
    r"|YARN_(NPM_\w+|REGISTRY|HTTPS?_\w+|CA_FILE_PATH|UNSAFE_HTTP_WHITELIST)|BUN_CONFIG_(REGISTRY|TOKEN)"
    r"|NODE_(EXTRA_CA_CERTS|USE_SYSTEM_CA)"
)
# A repository's own settings can send a variable to any host, so they get only those meant for a registry.
_FOR_A_REGISTRY = re.compile(r"NPM|YARN|NODE_AUTH|REGISTRY|ARTIFACT|JFROG|NEXUS|PACKAGES?_")
_VARIABLE = re.compile(r"\$\{?(\w+)")
_NAMES_FILE = r"""File(?:Path)?["']?\s*[=: ]\s*["']?(~|\$\{?HOME\}?)?"""
_CERTIFICATE = re.compile(rf"""(?i)(?:ca|cert|key){_NAMES_FILE}(/[^\s"']+)""")
_AUTHORITY = re.compile(rf"""(?i)ca{_NAMES_FILE}(/[^\s"']+\.(?:pem|crt|cer))(?![^\s"'])""")
_QUIET = {
    "CI": "true",
    "NO_COLOR": "1",
    "HUSKY": "0",
    "CYPRESS_INSTALL_BINARY": "0",
    "ELECTRON_SKIP_BINARY_DOWNLOAD": "1",
    "PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD": "1",
    "PUPPETEER_SKIP_DOWNLOAD": "1",
    "npm_config_audit": "false",
    "npm_config_fund": "false",
    "npm_config_update_notifier": "false",
}
_REFUSED = re.compile(r"\bE40[13]\b|ENEEDAUTH|FETCH_40[13]|\b40[13] \(?(Unauth|Forb)| - 40[13]\b|YN0041")


def _texts(files: Iterable[Path]) -> str:
    found = ""
    for file in files:
        with suppress(OSError):
            found += file.read_text(errors="replace") + "\n"
    return found


def _referred_to(own: str, project: str) -> dict[str, str]:
    names = [*_VARIABLE.findall(own), *filter(_FOR_A_REGISTRY.search, _VARIABLE.findall(project))]
    return {name: os.environ[name] for name in names if name in os.environ and name not in ("HOME", "PATH")}


@cache
def _npms_default(path: tuple[Path, ...]) -> str:
    with tempfile.TemporaryDirectory() as empty:
        env = {"PATH": os.pathsep.join([*map(str, path), os.defpath]), "HOME": empty, **_QUIET}
        return (
            process.run(["npm", "config", "get", "registry"], env=env, cwd=Path(empty)).out.decode().strip().rstrip("/")
        )


def _for_yarn(settings: str, env: Mapping[str, str], path: tuple[Path, ...]) -> dict[str, str]:
    """Yarn has a registry of its own by default, and from version 2 on it reads none of npm's settings."""
    named = [value for name, value in env.items() if name.lower() == "npm_config_registry"]
    named += re.findall(r"(?m)^registry\s*=\s*(http\S+)", settings)
    address = named[0] if named else _npms_default(path)
    return {} if "npmRegistryServer" in settings else {"YARN_NPM_REGISTRY_SERVER": address}


def run(host: Host, runtime: Runtime, command: Command, timeout: float, given: Mapping[str, str]) -> Finished:
    """Run with the network, npm and the caches of downloads. `given` are secret variables that the settings pass on."""
    downloads = host.shared("node") / "downloads"
    downloads.mkdir(parents=True, exist_ok=True)
    passed = online.variables(PASSED)
    named = [Path(value) for name, value in passed.items() if name.lower().endswith(("userconfig", "globalconfig"))]
    own = [*named, *(Path.home() / name for name in IN_HOME), runtime.global_settings]
    project = [command.cwd / name for name in SETTINGS_FILES]
    settings = _texts([*project, *own])
    referred = {**_referred_to(_texts(own), _texts(project)), **given}
    access = runtime.access
    if not (runtime.program.parent / "npm").exists():
        access |= programs.find("npm", HOW)[1]
    caches = {
        "npm_config_cache": str(downloads / "npm"),
        "XDG_CACHE_HOME": str(downloads / "cache"),
        "XDG_DATA_HOME": str(downloads / "data"),
        "BUN_INSTALL_CACHE_DIR": str(downloads / "bun"),
        "YARN_GLOBAL_FOLDER": str(downloads / "yarn"),
    }
    with folders.temporary(host.cache / "tmp") as scratch:
        command = replace(
            command,
            scratch=scratch,
            env={**_QUIET, **caches, **command.env},
            path=[*command.path, *access.path],
            read=[*command.read, *access.read],
            write=[*command.write, downloads],
        )
        # A repository's settings may name an authority's certificate, but no other file of the user's.
        pems = _CERTIFICATE.findall(_texts(own)) + _AUTHORITY.findall(_texts(project))
        in_home = [*IN_HOME, *(path.lstrip("/") for home, path in pems if home and ".." not in path)]
        files = [it for it in (*own, *project, *(Path(path) for home, path in pems if not home)) if it.is_file()]
        variables = {**_for_yarn(settings, passed, access.path), **passed, **referred}
        return online.run(host, command, timeout, variables, files, referred.values(), in_home)


def failure(manager: str, log: str) -> StepError:
    if _REFUSED.search(log):
        return StepError("The npm registry refuses the login. Check it in ~/.npmrc, then run again.", log)
    advice = "Check the network and the registry in ~/.npmrc, or set `environment.install`."
    return StepError(f"{manager} could not install the project's dependencies. {advice}", log)
