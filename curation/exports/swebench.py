"""Rows for the swebench package, and a folder for each row's image."""

import base64
import json
import re
import zlib
from pathlib import Path

from ...pipeline.exported import swebench_id
from ...pipeline.git import Repo
from ...pipeline.workspace import COMMIT_MESSAGE
from ..bundle import FrozenTask
from . import image


def _image(it: FrozenTask) -> str:
    """swebench pulls an image that it lacks, and must never ask a public registry for this one."""
    return f"localhost/mine-prs/{re.sub('[^a-z0-9]+', '-', it.id.lower()).strip('-')}:{it.digest[:12]}"


def _row(it: FrozenTask, repo: Repo) -> dict[str, str]:
    payload = base64.encodebytes(zlib.compress(image.answer(it).encode(), wbits=31)).decode()
    return {
        "instance_id": it.id,
        "repo": it.repository,
        "base_commit": (commit := repo.text("commit-tree", "-m", COMMIT_MESSAGE, it.task.base)),
        "environment_setup_commit": commit,
        "problem_statement": it.prompt,
        "hints_text": "",
        "patch": it.task.solution,
        "test_patch": it.task.tests,
        "created_at": it.merged_at.isoformat(),
        "version": it.digest[:12],
        "FAIL_TO_PASS": json.dumps([swebench_id(test) for test in it.proof.fail_to_pass]),
        "PASS_TO_PASS": json.dumps([swebench_id(test) for test in it.proof.pass_to_pass]),
        "image": _image(it),
        "eval_script": image.render("eval.sh", payload=payload.strip()),
        "log_parser": "parse_log_pytest",
        "eval_type": "pass_and_fail",
    }


def write(tasks: list[tuple[FrozenTask, Repo]], out: Path, contexts: image.Contexts) -> None:
    with (out / "dataset.jsonl").open("w") as rows:
        for it, repo in tasks:
            rows.write(json.dumps(_row(it, repo)) + "\n")
            contexts.write(out / "images" / it.id, it, repo, "both")
    image.write(out / "build.sh", image.render("build.sh", images=[(_image(it), it.id) for it, _ in tasks]))
