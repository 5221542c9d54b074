"""Turns requirements into exact versions, and remembers each answer for every commit that it is true of."""

import json
import os
import re
import tomllib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from ... import folders
from ...records import digest
from ...site import Host
from ..online import without_credentials
from . import registry
from .declared import name_of
from .interpreters import Interpreter
from .locks import Lock

_LOOK_AHEAD = timedelta(days=45)
# uv's hint goes on with ", published at" where the index gives a date.
_UNDATED = re.compile(
    r"`([\w.-]+)` was filtered by `exclude-newer`.* is v\S+\. Consider|([\w.]+)-\d\S* is missing an upload date"
)


@dataclass(frozen=True)
class Request:
    requirements: frozenset[str]
    constraints: frozenset[str] = frozenset()
    overrides: frozenset[str] = frozenset()
    excluded: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Answer:
    pins: list[str]
    locked: list[str]
    """The pins that a lock chose. The date chose the rest."""
    start: str = ""
    end: str = ""
    """A request gets this answer at any moment from the newest upload among its pins to the moment asked about."""
    passed_over: str = ""
    """A digest of the lock's versions of the packages that it did not choose."""

    @property
    def dated(self) -> bool:
        return bool(self.end)


def recall(file: Path) -> list[Any]:
    try:
        return list(json.loads(file.read_bytes()))
    except (OSError, ValueError):
        return []


def remember(file: Path, entries: list[Any]) -> None:
    """Call with the file's lock held."""
    partial = file.with_suffix(".partial")
    partial.write_text(json.dumps(entries))
    os.replace(partial, file)


def _stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _passed_over(pins: Iterable[str], lock: Lock) -> str:
    names = {name_of(pin) for pin in pins if pin not in lock.pins}
    return digest(sorted(pin for pin in lock.pins if pin.partition("==")[0] in names))


@dataclass(frozen=True)
class Resolver:
    host: Host
    interpreter: Interpreter
    when: datetime
    timeout: float

    def resolve(self, request: Request, lock: Lock) -> Answer:
        """The lock's versions, and for what it lacks, the newest of the moment."""
        direct = {f"{name} @ {address}" for name, address in lock.direct.items()}
        requirements = {
            re.sub(r"\s*@\s*\S+", " ", line) if name_of(line) in lock.direct else line for line in request.requirements
        }
        request = replace(request, requirements=frozenset(requirements), constraints=request.constraints | direct)
        key = digest(self.interpreter.version, {name: sorted(lines) for name, lines in asdict(request).items()})
        file = registry.store(self.host) / "answers" / f"{key[:32]}.json"
        with folders.locked(file):
            answers = [Answer(**entry) for entry in recall(file)]
            if found := next((answer for answer in answers if self._holds(answer, lock)), None):
                return found
            for moment in self._moments(lock):
                try:
                    answer = self._ask_despite_missing_dates(request, lock, moment)
                except registry.Refused:
                    if moment == self.when:
                        raise
                    continue
                if moment is None and not self._all_locked(answer):  # the date must choose the rest
                    continue
                answers.append(answer)
                remember(file, [asdict(answer) for answer in answers])
                if self._holds(answer, lock):
                    break
            return answer

    def _moments(self, lock: Lock) -> list[datetime | None]:
        """A whole lock needs no date. And while nothing was released, a later moment's answer serves more commits."""
        later = min(self.when + _LOOK_AHEAD, datetime.now(UTC))
        return [None if lock.pins else later, self.when] if lock.pins or later > self.when else [self.when]

    @staticmethod
    def _all_locked(answer: Answer) -> bool:
        return all(pin in answer.locked or " @ " in pin for pin in answer.pins)

    def _holds(self, answer: Answer, lock: Lock) -> bool:
        if not lock.pins.issuperset(answer.locked) or answer.passed_over != _passed_over(answer.pins, lock):
            return False
        return not answer.dated or answer.start <= _stamp(self.when) <= answer.end

    def _ask_despite_missing_dates(self, request: Request, lock: Lock, moment: datetime | None) -> Answer:
        """A private index often gives no dates. The packages of one that does still keep to theirs."""
        undated: set[str] = set()
        while True:
            try:
                return self._ask(request, lock, moment, undated)
            except registry.Refused as error:
                names = {name_of(hinted or warned) for hinted, warned in _UNDATED.findall(error.log)}
                if not moment or names <= undated:
                    raise
                undated |= names
                if "pytest" in undated or len(undated) > 20:
                    return self._ask(request, lock, None, set())

    def _ask(self, request: Request, lock: Lock, moment: datetime | None, undated: set[str]) -> Answer:
        with folders.temporary(registry.store(self.host) / "work") as scratch:
            args: list[str | Path] = ["pip", "compile", "requirements.in", "-o", "pylock.toml", "--no-header"]
            args += ["--python", self.interpreter.executable, "--no-python-downloads"]
            args += ["--exclude-newer", _stamp(moment)] if moment else []
            args += [f"--exclude-newer-package={name}=false" for name in sorted(undated)]
            (scratch / "requirements.in").write_text("\n".join(sorted(request.requirements)))
            lists = {"constraints": request.constraints, "overrides": request.overrides, "excludes": request.excluded}
            for option, lines in lists.items():
                if lines:
                    (scratch / f"{option}.txt").write_text("\n".join(sorted(lines)))
                    args += [f"--{option}", f"{option}.txt"]
            # uv keeps to the versions that it finds in its output file.
            preferred = (pin.split("==") for pin in sorted(lock.pins))
            entries = "".join(f'[[packages]]\nname = "{name}"\nversion = "{version}"\n' for name, version in preferred)
            if entries:
                (scratch / "pylock.toml").write_text(f'lock-version = "1.0"\ncreated-by = "mine-prs"\n{entries}')
            finished = registry.run_uv(self.host, args, scratch, self.interpreter.read, self.timeout)
            if finished.code:
                raise registry.failure(finished.log)
            packages = tomllib.loads((scratch / "pylock.toml").read_text()).get("packages", [])
        pins = {_pin(package): package for package in packages}
        uploads = [
            _stamp(file["upload-time"] + timedelta(seconds=1))
            for pin, package in pins.items()
            for file in [package.get("sdist", {}), *package.get("wheels", [])]
            if pin not in lock.pins and "upload-time" in file
        ]
        end = _stamp(moment) if moment else ""
        start = min(max(uploads, default=""), end)
        return Answer(sorted(pins), sorted(lock.pins.intersection(pins)), start, end, _passed_over(pins, lock))


def _pin(package: dict[str, Any]) -> str:
    if vcs := package.get("vcs"):
        folder = f"#subdirectory={vcs['subdirectory']}" if vcs.get("subdirectory") else ""
        return without_credentials(f"{package['name']} @ git+{vcs['url']}@{vcs['commit-id']}{folder}")
    if url := package.get("archive", {}).get("url"):
        return without_credentials(f"{package['name']} @ {url}")
    return f"{package['name']}=={package['version']}"
