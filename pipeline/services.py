"""What the settings put around a project's tests, in any language: services on the loopback, and read-only folders."""

from dataclasses import replace
from pathlib import Path
from shlex import quote

from . import folders
from .errors import StepError
from .records import EnvironmentSettings, Service
from .site import Site

_FAILURE = "service-failure"
# Each sandbox has a loopback of its own, so each starts its own services, on empty folders.
_SCRIPT = """
started() {{
  /bin/sh -ec "$1" &
  while :; do
    kill -0 $! 2>/dev/null || wait $! || return 1
    /bin/sh -ec "$2" >"$SERVICE_DIR.ready" 2>&1 && break
    [ "$(date +%s)" -lt "$deadline" ] || {{ cat "$SERVICE_DIR.ready"; echo "Not ready in $4 s."; return 1; }}
    sleep 0.1
  done
  /bin/sh -ec "$3"
}}
service() (
  export SERVICE_DIR="$(mktemp -d /tmp/service.XXXXXX)"
  deadline=$(($(date +%s) + $4))
  started "$@" </dev/null >"$SERVICE_DIR.log" 2>&1 || {{ tail -n 30 "$SERVICE_DIR.log" >/tmp/{failure}; exit 1; }}
)
{services} || exit 125
exec "$@"
"""


def _prelude(services: tuple[Service, ...]) -> tuple[str, ...]:
    calls = (f"service {quote(it.start)} {quote(it.ready)} {quote(it.init)} {it.timeout}" for it in services)
    return ("/bin/sh", "-c", _SCRIPT.format(failure=_FAILURE, services=" && ".join(calls)), "sh") if services else ()


def _mount(name: str, site: Site) -> Path:
    path = Path(name).expanduser()
    if not path.is_absolute() or not path.exists():
        raise StepError(f"`environment.mounts` names {name}, which is no absolute path on this machine. Correct it.")
    real, home = path.resolve(), site.host.cache.resolve().parent
    if any(it.is_relative_to(real) for it in (home, Path.home().resolve())) or real.is_relative_to(home):
        raise StepError(f"`environment.mounts` names {name}, which would show solutions or logins. Name less.")
    return path


def surrounded(site: Site, settings: EnvironmentSettings) -> Site:
    """The site, with a sandbox in which every offline command has the folders and the services."""
    sandbox = site.host.sandbox
    if settings.services and not sandbox.isolates:
        raise StepError(f"`environment.services` needs the sandbox's own loopback, and there is none: {sandbox.lack}")
    shown = tuple(_mount(name, site) for name in settings.mounts)
    sandbox = replace(sandbox, shown=shown, prelude=_prelude(settings.services))
    return replace(site, host=replace(site.host, sandbox=sandbox))


def check(site: Site) -> None:
    """Raise if a service has failed to start: tests that then did not run say nothing of the code."""
    failure = site.scratch / "tmp" / _FAILURE
    if failure.is_file() and not failure.is_symlink():
        log = failure.read_text(errors="replace")
        folders.remove(failure)
        raise StepError("A service in `environment.services` did not start. Correct it, then run again.", log)
