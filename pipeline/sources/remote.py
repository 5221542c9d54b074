"""Fetches from a remote into folders of the home, with git as the user has set it up for the network."""

import os
import re
import sys
import tempfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

import git

from ..errors import Problem, StepError
from ..folders import made_whole
from .access import access_to, own_server

_URL = re.compile(r"(https?|ssh|git|file)://.|\w[\w.-]*@\w[\w.-]*:(?!:)|\w[\w-]*\.[\w.-]+:(?!:)")
_SHORT = re.compile(r"[A-Za-z0-9][\w-]*/(?!\.+$)[\w.-]+")
_HELPER = '!f() { test "$1" = get && printf "username=%s\\npassword=%s\\n" "$MINE_PRS_USER" "$MINE_PRS_SECRET"; }; f'
_QUIET = (f"core.hooksPath={os.devnull}", "gc.auto=0", "maintenance.auto=false", "fetch.recurseSubmodules=no")


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def url_of(given: str) -> str | None:
    """What `--repo` names, unless that is a folder."""
    if os.path.exists(os.path.expanduser(given)):
        return None
    if _SHORT.fullmatch(given):
        return f"{own_server()}/{given.removesuffix('.git')}.git"
    if given.startswith("github.com/"):
        return f"https://{given}"
    return given if is_url(given) else None


def without_password(url: str) -> str:
    return re.sub(r"^(https?://)[^/]*@", r"\1", url)


def _credentials(url: str) -> tuple[list[str], dict[str, str]]:
    """As a helper for the one server, so that git stores the secret nowhere and a redirect doesn't get it."""
    if not url.startswith(("https://", "http://")):
        return [], {}
    parts = urlsplit(url)
    server = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    if parts.password:
        user, secret = unquote(parts.username or ""), unquote(parts.password)
    elif (access := access_to(parts.hostname or "")) and access.server == server:
        user, secret = "x-access-token", access.token
    elif parts.username and len(parts.username) >= 36:  # GitHub takes a token in the place of a name
        user, secret = parts.username, "x-oauth-basic"
    else:
        return [f"credential.{server}.username={unquote(parts.username)}"] if parts.username else [], {}
    settings = ["credential.helper=", f"credential.{server}.helper={_HELPER}"]
    return settings, {"MINE_PRS_USER": user, "MINE_PRS_SECRET": secret}


def reach(url: str, folder: Path, *args: str, settings: tuple[str, ...] = (), stdin: bytes = b"") -> bytes:
    """Run a git command that talks to `url`, in a folder of ours."""
    helpers, env = _credentials(url)
    secret = env.get("MINE_PRS_SECRET")
    env |= {"GIT_DIR": str(folder)} if args[0] != "clone" else {}
    env |= {"GIT_LFS_SKIP_SMUDGE": "0"} | ({} if sys.stdin and sys.stdin.isatty() else {"GIT_TERMINAL_PROMPT": "0"})
    words = [word for setting in (*settings, *_QUIET, *helpers) for word in ("-c", setting)]
    with tempfile.TemporaryFile() as file:
        file.write(stdin)
        file.seek(0)
        code, out, err = git.Git(folder).execute(
            ["git", *words, *args],
            istream=file,
            env=env,
            with_extended_output=True,
            with_exceptions=False,
            stdout_as_string=False,
            strip_newline_in_stdout=False,
        )
    if code:
        log = re.sub(r"(https?://)[^/\s]*@", r"\1", err.replace(secret, "***") if secret else err)
        raise StepError(f"{without_password(url)} can't be fetched from. Check its name and your access to it.", log)
    return bytes(out)


def mirror(url: str, folder: Path) -> None:
    """Clone it, bare, or bring the clone up to date."""
    plain = without_password(url)
    try:
        with made_whole(folder) as fresh:
            if fresh:
                reach(url, fresh, "clone", "-q", "--bare", "--template=", "--origin=origin", "--", plain, ".")
                return
        lines = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
        reach(url, folder, "fetch", "-q", "--prune", "--no-write-fetch-head", "--", plain, *lines)
        if head := re.match(rb"ref: (refs/heads/\S+)", reach(url, folder, "ls-remote", "--symref", plain, "HEAD")):
            reach(url, folder, "symbolic-ref", "HEAD", os.fsdecode(head[1]))
    except StepError as error:
        advice = (
            "What was fetched before is kept, and --offline mines that."
            if folder.exists()
            else "No folder has that name either. For a private repository, set a valid GITHUB_TOKEN or use an SSH URL."
        )
        raise Problem(f"{error}\n{advice}") from error
