"""The install step: the only one with the network, and with the user's registry, proxy and certificate settings."""

import netrc
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ..errors import Outage, StepError
from ..process import Finished, LimitReached
from ..sandbox import Command
from ..site import Host

_COMMON = re.compile(
    r"SSL_(CERT_FILE|CERT_DIR|CLIENT_CERT)|NETRC|(REQUESTS|CURL)_CA_BUNDLE|GIT_SSL_CAINFO|(?i:(https?|all|no)_proxy)"
)
_OUTAGE = re.compile(
    r"(?i)dial tcp|connection (refused|reset)|time(d )?out|could(n't| not) (resolve|connect)|spurious network error"
    r"|certificate|unexpected EOF|(: |got )(401|407|429|5\d\d)\b"
)
_SECRET_NAME = r"(?i:password|username|passphrase|token|secret|_auth)"
_SECRET_IN_FILE = re.compile(rf"""{_SECRET_NAME}\w*["']?\s*[=:>]\s*["']?(?:Bearer )?([^\s"'<]+)""")
_SETTINGS_SUFFIXES = (
    ".toml",
    ".xml",
    ".conf",
    ".properties",
    ".yml",
    "rc",
    "credentials",
    "env",
    ".json",
    "onfig",
    ".ini",
)


def variables(own: re.Pattern[str]) -> dict[str, str]:
    """Those of the user's variables that any installer needs, and those whose whole name matches `own`."""
    env = {name: value for name, value in os.environ.items() if own.fullmatch(name) or _COMMON.fullmatch(name)}
    if (file := Path.home() / ".netrc").is_file():
        env.setdefault("NETRC", str(file))
    return env


def failure(cause: str, log: str) -> StepError:
    """Of a download. That a package does not exist may be the fault of a patch that asks for it."""
    return (Outage if _OUTAGE.search(log) else StepError)(cause, log)


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)(?!git@)[^/\s]*@", "", text)


def hide(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***") if len(secret) > 3 else text
    return without_credentials(text)


def _named_paths(env: Mapping[str, str]) -> list[Path]:
    words = {word.removeprefix("file://") for value in env.values() for word in re.split(r"[\s,=]+", value)}
    return [Path(word) for word in words | set(env.values()) if word.startswith("/") and os.path.exists(word)]


def _secrets(env: Mapping[str, str], files: Iterable[Path]) -> set[str]:
    found = {value for name, value in env.items() if re.search(_SECRET_NAME, name)}
    texts = list(env.values())
    for file in files:
        if file.name.endswith(_SETTINGS_SUFFIXES):
            with suppress(OSError):
                texts.append(file.read_text(errors="replace"))
                found.update(_SECRET_IN_FILE.findall(texts[-1]))
    for url in re.findall(r"https?://[^\s,\"'<]+", " ".join(texts)):
        with suppress(ValueError):
            parts = urlsplit(url)
            # Some indexes put their token in the path.
            found |= {parts.password or parts.username or "", parts.query, *re.findall(r"[\w-]{20,}", parts.path)}
    with suppress(OSError, KeyError, netrc.NetrcParseError):
        found |= {password or "" for _, _, password in netrc.netrc(env["NETRC"]).hosts.values()}
    return found | set(map(unquote, found))


@contextmanager
def _linked(home: Path, files: Mapping[str, Path]) -> Iterator[None]:
    """For the block alone, since a trial may get the same home."""
    links = {home / name: file for name, file in files.items() if not os.path.lexists(home / name)}
    try:
        for link, file in links.items():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file)
        yield
    finally:
        for link in filter(Path.is_symlink, links):
            link.unlink()


def run(
    host: Host,
    command: Command,
    timeout: float,
    env: Mapping[str, str],
    files: Sequence[Path] = (),
    secrets: Iterable[str] = (),
    in_home: Iterable[str] = (),
) -> Finished:
    """Run with the network, the user's `env` and settings `files`, and the paths that `env` names.

    The files of the user's home that `in_home` names are in the command's home too. No credential is in the result.
    """
    linked = {name: file for name in in_home if (file := Path.home() / name).is_file()}
    linked |= {".netrc": Path(env["NETRC"])} if "NETRC" in env else {}  # git and curl look nowhere else
    files = [*files, *linked.values(), *_named_paths(env)]
    hidden = {*_secrets(env, files), *secrets}
    command = replace(command, env={**env, **command.env}, read=[*command.read, *files], network=True)
    try:
        with _linked(command.scratch / "home", linked):
            finished = host.sandbox.run(command, timeout)
    except LimitReached as error:
        raise LimitReached(error.cause, hide(error.log, hidden)) from None
    return Finished(finished.code, hide(finished.log, hidden).encode())
