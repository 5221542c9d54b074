"""Runs a command and counts what it and all its descendants cost."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

MINE_PRS = (sys.executable, "-m", "mine_prs.cli")


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    peak_mb: float
    out: str

    @property
    def rows(self) -> list[dict]:
        return [json.loads(line) for line in self.out.splitlines()]


def measure(*argv: object, env: dict[str, str] | None = None, cwd: object = None, check: bool = True) -> Cost:
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = time.perf_counter()
        child = subprocess.Popen(
            [str(word) for word in argv], stdout=out, stderr=err, cwd=cwd, env=os.environ | {"PATH": path} | (env or {})
        )
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - started
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if check and child.returncode:
            sys.exit(f"{argv} failed:\n{err.read()[-2000:]}")
        peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return Cost(usage.ru_utime + usage.ru_stime, wall, peak, out.read())
