"""Where the CPU of one mine-prs command goes: to each kind of sandboxed command, and to mine-prs itself with its git.

Give the command's arguments, with `--jobs 1`, so that one sandboxed command runs at a time.
"""

import os
import sys
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

from mine_prs.cli.main import main
from mine_prs.pipeline.sandbox import Sandbox

spent: Counter[str] = Counter()
start = Sandbox.start


def children() -> float:
    return os.times().children_user + os.times().children_system


@contextmanager
def measured(self, command, **options):
    before = children()
    try:
        with start(self, command, **options) as child:
            yield child
    finally:
        words = [Path(command.argv[0]).name, *map(str, command.argv[1:2])]
        kind = " ".join(word for word in words if word.isalnum())
        shared = any(path.parent.name == "compiled" for path in command.write)
        spent[kind + " (dependencies, once)" * shared] += children() - before


if __name__ == "__main__":
    Sandbox.start = measured  # type: ignore[method-assign]
    with suppress(SystemExit):
        main()
    total = children() + os.times().user + os.times().system
    spent["mine-prs and git"] = total - spent.total()
    for kind, seconds in [*spent.most_common(), ("all", total)]:
        print(f"{seconds:8.1f} s {seconds / total:6.1%}  {kind}", file=sys.stderr)
