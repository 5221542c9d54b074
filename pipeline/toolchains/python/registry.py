"""Commands that may reach the package index: they get the user's settings for it, and no other variable."""

import configparser
import os
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from uv import find_uv_bin

from ... import folders
from ...errors import StepError
from ...process import Finished
from ...sandbox import Command
from ...site import Host
from .. import online

_PASSED = re.compile(
    r"UV_(INDEX(_\w+)?|DEFAULT_INDEX|EXTRA_INDEX_URL|FIND_LINKS|NO_INDEX|INSECURE_HOST|NATIVE_TLS|SYSTEM_CERTS|OFFLINE"
    r"|HTTP_\w+|CONFIG_FILE|PYTHON_INSTALL_MIRROR|PYTHON_DOWNLOADS)"
    r"|PIP_((EXTRA_)?INDEX_URL|FIND_LINKS|NO_INDEX|TRUSTED_HOST|(CLIENT_)?CERT)"
)
_FROM_PIP = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
}
_UNREACHABLE = re.compile(r"Failed to fetch|error sending request|Request failed|network was disabled|\b40[13] [UF]")


class Refused(StepError):
    """The index answered, and these packages can't be had together, or can't be built. Others might be."""


def store(host: Host) -> Path:
    """By its real path: scripts hold that, and two homes may link to one cache."""
    return host.shared("python").resolve()


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _pip_settings() -> dict[str, str]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    files = [Path("/etc/pip.conf"), Path.home() / ".pip/pip.conf", _config_home() / "pip/pip.conf"]
    files += [Path.home() / "Library/Application Support/pip/pip.conf"] if sys.platform == "darwin" else []
    with suppress(configparser.Error):
        parser.read([*files, os.environ.get("PIP_CONFIG_FILE", "")])
    found = {
        key.replace("_", "-"): value
        for name in ("global", "install")
        if name in parser
        for key, value in parser[name].items()
    }
    return {key: value for key in _FROM_PIP if (value := os.environ.get(_pip_variable(key)) or found.get(key))}


def _pip_variable(key: str) -> str:
    return "PIP_" + key.upper().replace("-", "_")


def _variables() -> dict[str, str]:
    env = online.variables(_PASSED)
    for file in (_config_home() / "uv/uv.toml", Path("/etc/uv/uv.toml")):
        if file.is_file():
            env.setdefault("UV_CONFIG_FILE", str(file))
    for key, value in _pip_settings().items():
        words = env[_pip_variable(key)] = " ".join(value.split())
        if key == "find-links":  # pip passes over a folder that isn't there; uv stops
            words = ",".join(word for word in words.split() if "://" in word or os.path.exists(word))
        if words and not (key == "index-url" and "UV_DEFAULT_INDEX" in env):
            env.setdefault(_FROM_PIP[key], words)
    return env


def run_online(host: Host, command: Command, timeout: float, secrets: Iterable[str] = ()) -> Finished:
    """Run with the network and uv at hand."""
    command = replace(command, read=[*command.read, Path(find_uv_bin())])
    return online.run(host, command, timeout, _variables(), secrets=secrets)


def run_uv(host: Host, args: Sequence[str | Path], scratch: Path, read: Sequence[Path], timeout: float) -> Finished:
    shared = store(host)
    shared.mkdir(parents=True, exist_ok=True)
    env = {"UV_CACHE_DIR": str(shared / "downloads"), "UV_NO_PROGRESS": "1", "UV_NO_WRAP": "1", "NO_COLOR": "1"}
    config = [] if "UV_CONFIG_FILE" in _variables() else ["--no-config"]
    # One mount for the downloads and the environments, since a hard link can't cross two.
    command = Command([find_uv_bin(), *config, *args], scratch, scratch, env, read=read, write=[shared, scratch])
    try:
        return run_online(host, command, timeout)
    finally:
        folders.remove(scratch / "tmp")


def failure(log: str) -> StepError:
    """Only a firm answer is a refusal: an outage must never get a smaller environment recorded."""
    if _UNREACHABLE.search(log):
        advice = "Check the network, and the index and login in UV_DEFAULT_INDEX or pip.conf, then run again."
        return StepError(f"The package index can't be reached. {advice}", log)
    if "Failed to build" in log or ("Failed to download and build" in log and "Git operation" not in log):
        advice = "Install the compiler or library that it needs, or set `environment.python` or `environment.install`."
        return Refused(f"A Python dependency can't be built. {advice}", log)
    if re.search(r"No solution found|conflicting URLs|incompatible with|compatible with the current", log):
        advice = "Name a private index in UV_INDEX, or set `environment.python` or `environment.install`."
        return Refused(f"The project's Python dependencies can't be resolved. {advice}", log)
    return StepError("uv could not install the project's dependencies. Run again, or set `environment.install`.", log)
