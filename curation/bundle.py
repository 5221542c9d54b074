"""A frozen benchmark as a folder that needs neither the home nor the repository. docs/bundle.md has the format."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from ..pipeline import folders
from ..pipeline.errors import Problem
from ..pipeline.git import GitError, Repo, object_format
from ..pipeline.records import Flag, Proof, Record, Task, Traits, digest, encodable

FORMAT = 1

_MANIFEST = "bundle.json"
_SUMS = "SHA256SUMS"
_SAFE_PATH = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*")


class Approval(Record):
    reviewer: str
    at: datetime


class FrozenTask(Record):
    id: str
    repository: str
    pr: int | None
    title: str
    merged_at: datetime
    base_commit: str
    merge_commit: str
    digest: str
    approvals: tuple[Approval, ...] = ()
    flags: tuple[Flag, ...] = ()
    traits: Traits = Traits()
    source: str
    """The pack that holds its base."""
    prompt: str
    task: Task
    proof: Proof


class Manifest(Record):
    format: int
    name: str
    frozen_at: datetime
    tasks: tuple[str, ...]


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _json(value: object) -> str:
    return encodable(json.dumps(value, indent=2, ensure_ascii=False)) + "\n"  # the escapes are JSON's too


def _spans(numbers: Iterable[int]) -> str:
    """Rising numbers as `0-41 43-43`."""
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda it: it[1] - it[0]))
    return " ".join(f"{run[0]}-{run[-1]}" for run in runs)


def _records(tasks: Sequence[FrozenTask]) -> dict[str, str]:
    """Each task.json, and the files with what they share: environments, and a repository's test ids."""
    texts: dict[str, str] = {}

    def shared(environment: object) -> str:
        texts[path := f"environments/{digest(environment)[:16]}.json"] = _json(environment)
        return path

    for source in dict.fromkeys(it.source for it in tasks):
        own = [it for it in tasks if it.source == source]
        ids = sorted({test for it in own for test in it.proof.pass_to_pass})
        texts[listing := f"tests/{Path(source).stem}.json"] = _json(ids)
        places = {test: at for at, test in enumerate(ids)}
        for it in own:
            fields = it.model_dump(mode="json", exclude={"prompt": True, "task": {"solution", "tests"}})
            fields["task"]["environments"] = list(map(shared, fields["task"]["environments"]))
            for suite in fields["proof"]["suites"]:
                suite["environment"] = shared(suite["environment"])
            spans = _spans(sorted(places[test] for test in it.proof.pass_to_pass))
            fields["proof"]["pass_to_pass"] = {"file": listing, "spans": spans}
            texts[f"tasks/{it.id}/task.json"] = _json(fields)
    return texts


def write(folder: Path, name: str, at: datetime, tasks: Sequence[FrozenTask], sources: Mapping[str, Repo]) -> None:
    """Fill an empty folder. `sources` gives the repository behind each task's `source`."""
    manifest = Manifest(format=FORMAT, name=name, frozen_at=at, tasks=tuple(task.id for task in tasks))
    texts = {_MANIFEST: manifest.model_dump_json(indent=2) + "\n", **_records(tasks)}
    for it in tasks:
        parts = {"prompt.md": it.prompt, "solution.patch": it.task.solution, "tests.patch": it.task.tests}
        texts |= {f"tasks/{it.id}/{file}": text for file, text in parts.items()}
    for path in (*texts, *sources):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        (folder / path).write_bytes(text.encode())
    for path, repo in sources.items():
        with (folder / path).open("wb") as file:
            repo.pack(sorted({it.task.base for it in tasks if it.source == path}), file)
    sums = "".join(f"{_sha256(folder / path)}  {path}\n" for path in sorted([*texts, *sources]))
    (folder / _SUMS).write_bytes(sums.encode())


@dataclass(frozen=True)
class Bundle:
    folder: Path
    sums: Mapping[str, str]
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Every file is checked against its sum."""
        if not (folder / _MANIFEST).is_file():
            raise Problem(
                f"{folder} is not a bundle: it has no {_MANIFEST}. Name the folder that `mine-prs export` wrote."
            )
        try:
            manifest = json.loads((folder / _MANIFEST).read_bytes())
            if manifest["format"] > FORMAT:
                newer = f"{folder} is a bundle of format {manifest['format']}"
                raise Problem(f"{newer}, and this mine-prs reads up to {FORMAT}. Upgrade mine-prs.")
            sums = {line[66:]: line[:64] for line in (folder / _SUMS).read_bytes().decode().splitlines()}
            for path in {_MANIFEST, *sums}:
                if not _SAFE_PATH.fullmatch(path) or not (folder / path).resolve().is_relative_to(folder.resolve()):
                    raise _damaged(folder, f"the path {path!r} leaves it")
                if (folder / path).exists() and not (folder / path).is_file():
                    raise _damaged(folder, f"{path} is not a plain file")
                if _sha256(folder / path) != sums.get(path):
                    raise _damaged(folder, f"{path} does not match its checksum")
            return cls(folder, sums, Manifest.model_validate(manifest))
        except OSError as error:
            raise _damaged(folder, f"{error.filename} can't be read ({error.strerror})") from error
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise _damaged(folder, f"{_MANIFEST} or {_SUMS} is malformed") from error

    def _path(self, path: str) -> Path:
        if path not in self.sums:
            raise _damaged(self.folder, f"{_SUMS} does not list {path}")
        return self.folder / path

    def task(self, name: str) -> FrozenTask:
        """By id, or by bare number where that is unambiguous."""
        if name not in self.manifest.tasks:
            ids = [it for it in self.manifest.tasks if f"-{name}" in it and str(self.task(it).pr) == name]
            if len(ids) != 1:
                known = ", ".join((ids or self.manifest.tasks)[:20])
                raise Problem(
                    f"`{name}` names {len(ids) or 'no'} tasks of the bundle {self.folder}. Name one of: {known}."
                )
            name = ids[0]

        def text(file: str) -> str:
            return self._path(f"tasks/{name}/{file}").read_bytes().decode()

        def shared(path: str) -> Any:
            return json.loads(self._path(path).read_bytes())

        try:
            record = json.loads(text("task.json"))
            if record["id"] != name:
                raise ValueError(name)
            proof = record["proof"]
            record["task"]["environments"] = list(map(shared, record["task"]["environments"]))
            for suite in proof["suites"]:
                suite["environment"] = shared(suite["environment"])
            ids, spans = shared(proof["pass_to_pass"]["file"]), proof["pass_to_pass"]["spans"]
            ends = (map(int, span.split("-")) for span in spans.split())
            proof["pass_to_pass"] = [ids[at] for first, last in ends for at in range(first, last + 1)]
            record["task"] |= {"solution": text("solution.patch"), "tests": text("tests.patch")}
            return FrozenTask.model_validate(record | {"prompt": text("prompt.md")})
        except (ValidationError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise _damaged(self.folder, f"tasks/{name}/task.json is malformed") from error

    def repo(self, task: FrozenTask, cache: Path) -> Repo:
        """A repository that holds the task's base, unpacked once."""
        pack = self._path(task.source)
        # Named as the vault was, so that a worker which has the trees from mining is not sent them again.
        path, name = cache / "bundles" / self.sums[task.source][:40], f"{pack.stem}.git"
        with folders.kept_whole(path) as fresh:
            if fresh:
                repo = Repo.create(fresh / name, object_format=object_format(task.task.base))
                try:
                    with pack.open("rb") as file:
                        repo.unpack(file)
                except GitError as error:
                    raise _damaged(self.folder, f"{task.source} is not a git pack") from error
        return Repo(path / name)

    def copy_into(self, folder: Path) -> None:
        for path in (*self.sums, _SUMS):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.folder / path, folder / path)


def _damaged(folder: Path, how: str) -> Problem:
    return Problem(f"The bundle {folder} is damaged: {how}. Export or copy it again.")
