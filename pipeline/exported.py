"""What runs inside an exported task's container: the same set-up, checkpoint and grade as anywhere else."""

import json
import shlex
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from . import folders
from .git import Repo, Tree, object_format
from .grade import grade
from .records import Grade, Proof, Record, Task
from .sandbox import Sandbox, find_sandbox
from .seal import make_ready, patch_since
from .site import Host, Site

HOME = Path("/opt/mine-prs")
WORKSPACE = Path("/testbed")
_REWARDS = Path("/logs/verifier")


class Answer(Record):
    """All that the agent may not see."""

    task: Task
    proof: Proof


@dataclass(frozen=True)
class _Workspace(Site):
    @property
    def tree(self) -> Path:
        return WORKSPACE


def swebench_id(test: str) -> str:
    """Its parser cuts an id at a space, and its log must hold no marker of its own."""
    return "".join(it if "!" <= it <= "~" and it not in "%>" else quote(it, errors="surrogatepass") for it in test)


def swebench_log(proof: Proof, result: Grade) -> str:
    lines = [json.dumps(result.model_dump()).replace(">", "\\u003e")]
    if result.verdict == "error":
        return "\n".join([*lines, ">>>>> Tests Errored"])
    failed = {*result.failed, *(proof.fail_to_pass if result.verdict == "tampered" else ())}
    for test in (*proof.fail_to_pass, *proof.pass_to_pass):
        lines.append(f"{'FAILED' if test in failed else 'PASSED'} {swebench_id(test)}")
    return "\n".join(lines)


def _set_up(context: Path) -> None:
    task = Task.model_validate(json.loads((context / "base.json").read_bytes()))
    repo = Repo.create(HOME / "base.git", object_format=object_format(task.base))
    with (context / "base.pack").open("rb") as pack:
        repo.unpack(pack)
    with folders.temporary(HOME) as scratch, ExitStack() as stack:
        own = Repo.create(scratch / "own.git", repo.objects, object_format(task.base))
        site = _Workspace(Host(HOME / "cache", Sandbox(None)), own, HOME / "site")
        command, ready = make_ready(task, site, stack)
        repo.take(own, {ready} - {task.base})
    (HOME / "ready").write_text(ready)
    lines = [f"export {name}={shlex.quote(value)}\n" for name, value in command.env.items() if name.isidentifier()]
    lines += [f'export PATH={shlex.quote(str(folder))}:"$PATH"\n' for folder in reversed(command.path)]
    (HOME / "env.sh").write_text("".join(lines))


def _grade(answer: Answer, *, solution: bool = False) -> Grade:
    task, host = answer.task, Host(HOME / "cache", find_sandbox())
    with folders.temporary(host.cache / "tmp") as scratch:
        repo = Repo.create(scratch / "grade.git", HOME / "base.git/objects", object_format(task.base))
        if solution:
            return grade(task, answer.proof, task.solution.encode(), repo, host)
        if not WORKSPACE.is_dir() or not any(WORKSPACE.iterdir()):
            return Grade(verdict="error", detail=f"{WORKSPACE} did not reach the verifier.")
        patch = patch_since((HOME / "ready").read_text(), WORKSPACE, Tree(repo, task.base))
        return grade(task, answer.proof, patch, repo, host)


def main(step: str, source: Path) -> int:
    if step == "setup":
        _set_up(source)
        return 0
    answer = Answer.model_validate(json.loads(source.read_bytes()))
    if step != "prove":
        source.unlink()  # the code under test may have no sandbox around it here
    result = _grade(answer, solution=step == "prove")
    print(swebench_log(answer.proof, result) if step == "swebench" else json.dumps(result.model_dump()))
    if step == "harbor":
        for name in ("reward.json", "reward.txt"):
            folders.remove(_REWARDS / name)
        if result.verdict != "error":  # with no reward, Harbor counts an error and not a failure
            (_REWARDS / "reward.txt").write_text(f"{result.verdict == 'pass':d}\n")
    return int(result.verdict != "pass")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2])))
