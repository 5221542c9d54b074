"""Which GitHub a repository is on, and the token for it. Only the user's environment has a say, never a repository."""

import os
import shutil
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from .. import process
from ..errors import StepError, UsageProblem

PUBLIC = "github.com"
_TOKENS = ("GITHUB_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")


@dataclass(frozen=True)
class Access:
    server: str
    """The address that the token may be given to by git."""
    api: str
    token: str = field(repr=False)
    source: str


def _address(variable: str) -> str:
    value = os.environ.get(variable, "").strip().rstrip("/")
    if value and not (value.startswith(("https://", "http://")) and urlsplit(value).hostname):
        raise UsageProblem(f"{variable} must be an address that starts with https://.")
    return value


def own_server() -> str:
    """Where `owner/name` is looked for, and where the tokens of the environment belong."""
    if server := _address("GITHUB_SERVER_URL"):
        return server
    if host := os.environ.get("GH_HOST", "").strip():
        return f"https://{host}"
    api = urlsplit(_address("GITHUB_API_URL") or f"https://{PUBLIC}")
    return f"{api.scheme}://{api.netloc.removeprefix('api.')}"


def is_github(host: str) -> bool:
    return host in (PUBLIC, urlsplit(own_server()).hostname)


def _api(server: str) -> str:
    host = urlsplit(server).netloc
    return f"https://api.{host}" if host == PUBLIC or host.endswith(".ghe.com") else f"{server}/api/v3"


def access_to(host: str) -> Access | None:
    server, api = f"https://{host}", ""
    if host == urlsplit(own := own_server()).hostname:
        server, api = own, _address("GITHUB_API_URL")
        for name in _TOKENS[:2] if host == PUBLIC else (*_TOKENS[2:], *_TOKENS[:2]):
            if token := os.environ.get(name, "").strip():
                if not (token.isascii() and token.isprintable()):
                    raise UsageProblem(f"{name} holds characters that no token has. Set it again.")
                return Access(server, api or _api(server), token, name)
    token = _from_gh(host)
    return Access(server, api or _api(server), token, "`gh`") if token else None


def _from_gh(host: str) -> str:
    if not shutil.which("gh"):
        return ""
    # gh would hand back a token of the environment, whichever host it is asked about.
    env = {name: value for name, value in os.environ.items() if name not in _TOKENS}
    try:
        done = process.run(["gh", "auth", "token", f"--hostname={host}"], env=env, timeout=30)
    except StepError:
        return ""
    return "" if done.code else done.out.decode(errors="replace").strip()
