"""Where the CPU of one mine-prs command goes: to each kind of sandboxed command, and to mine-prs itself with its git.

Give the command's arguments, with `--jobs 1`, so that one sandboxed command runs at a time.
"""

import os
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import contextmanager, suppress
from pathlib import Path

from mine_prs.cli.main import main
from mine_prs.pipeline.sandbox import Sandbox

spent: Counter[str] = Counter()
start = Sandbox.start


def children() -> float:
    return os.times().children_user + os.times().children_system


def charging(kind: str, reap: Callable) -> Callable:
    """A process's CPU is added to its parent's when it is reaped, which may be long after others have started."""

    def reaped(*args, **options):
        before = children()
        try:
            return reap(*args, **options)
        finally:
            spent[kind] += children() - before

    return reaped


@contextmanager
def measured(self, command, **options):
    words = [Path(command.argv[0]).name, *map(str, command.argv[1:2])]
    kind = " ".join(word for word in words if word.isalnum())
    kind += " (dependencies, once)" * any(path.parent.name == "compiled" for path in command.write)
    with start(self, command, **options) as child:
        process = child._process
        process.wait, process.poll = charging(kind, process.wait), charging(kind, process.poll)
        yield child


if __name__ == "__main__":
    Sandbox.start = measured  # type: ignore[method-assign]
    inherited = children()  # from a shell that has run other commands, and then became this process
    with suppress(SystemExit):
        main()
    total = children() - inherited + os.times().user + os.times().system
    spent["mine-prs and git"] = total - spent.total()
    for kind, seconds in [*spent.most_common(), ("all", total)]:
        print(f"{seconds:8.1f} s {seconds / total:6.1%}  {kind}", file=sys.stderr)
