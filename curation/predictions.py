"""Grades a SWE-bench predictions file, side by side. A verdict is kept, so that a second run does only the rest."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from ..pipeline import folders
from ..pipeline.errors import Problem, StepError
from ..pipeline.git import PatchError
from ..pipeline.pool import side_by_side
from ..pipeline.records import Grade, digest
from . import grading
from .bundle import Bundle
from .grading import Located
from .home import Home
from .json_rows import rows
from .watcher import Watcher

_MOST_BYTES = 1 << 30
_SHAPE = "Each prediction is an object with `instance_id`, `model_patch` and, if you like, `model_name_or_path`."


@dataclass(frozen=True)
class Prediction:
    instance_id: str
    model: str
    patch: bytes


def read(path: Path) -> list[Prediction]:
    if path.stat().st_size > _MOST_BYTES:
        raise Problem(f"{path} is over {_MOST_BYTES >> 30} GB. Split it.")
    found = []
    for place, row in rows(path):
        match row:
            case {"instance_id": str() | int() as name, "model_patch": str() | None as patch, **rest}:
                try:
                    data = (patch or "").encode(errors="surrogateescape")
                except UnicodeError as error:
                    raise Problem(f"{place} of {path} has half a character in its patch. Write it again.") from error
                found.append(Prediction(str(name), str(rest.get("model_name_or_path") or ""), data))
            case _:
                why = f": {row}" if isinstance(row, Problem) else "."
                raise Problem(f"{path}: {place.lower()} is malformed{why} {_SHAPE}")
    if not found:
        raise Problem(f"{path} holds no prediction. {_SHAPE}")
    return found


def locate_all(
    home: Home, predictions: list[Prediction], bundle: Path | None, benchmark: str | None
) -> dict[str, Located | Problem]:
    opened, found = Bundle.open(bundle) if bundle else None, dict[str, Located | Problem]()
    for name in dict.fromkeys(it.instance_id for it in predictions):
        try:
            if opened:
                found[name] = Located(it := opened.task(name), opened.repo(it, home.cache), in_full=True)
            else:
                found[name] = grading.locate(home, name, benchmark=benchmark)
        except Problem as problem:
            found[name] = problem
    return found


def _grade(home: Home, located: Located, patch: bytes, trusted: bool, again: bool) -> Grade:
    located = grading.proven_in_full(home, located, Watcher())
    key = digest(located.it.task, located.it.proof, patch.decode("latin-1"), metadata.version("mine-prs"))
    kept = home.cache / "grades" / f"{key}.json"
    with folders.locked(kept):
        if not again:
            with suppress(OSError, ValueError):
                return Grade.model_validate(json.loads(kept.read_bytes()))
        try:
            result = grading.grade_work(home, located, patch, Watcher(), trusted=trusted)
        except PatchError as error:
            result = Grade(verdict="fail", failed=located.it.proof.fail_to_pass, detail=str(error))
        if result.verdict != "error":
            kept.with_suffix(".partial").write_text(json.dumps(result.model_dump()))
            os.replace(kept.with_suffix(".partial"), kept)
        return result


def grade_all(
    home: Home,
    predictions: list[Prediction],
    tasks: Mapping[str, Located | Problem],
    watcher: Watcher,
    *,
    jobs: int | None = None,
    trusted: bool = False,
    again: bool = False,
) -> Iterator[tuple[Prediction, Grade]]:
    """Verdicts as they come. A prediction for no known task gets `error`."""
    grading.need_sandbox(home, trusted)

    def step(prediction: Prediction) -> Grade:
        if isinstance(located := tasks[prediction.instance_id], Problem):
            return Grade(verdict="error", detail=str(located))
        return _grade(home, located, prediction.patch, trusted, again)

    watcher.begin("Grading", len(predictions))
    with side_by_side(step, predictions, home.jobs(jobs)) as results:
        for prediction, result in results:
            watcher.advance()
            yield prediction, Grade(verdict="error", detail=str(result)) if isinstance(result, StepError) else result
