"""The `mine-prs` command: the table of its subcommands, and how failures end."""

import os
import signal
import sys
from importlib import import_module

import click

from ..pipeline.errors import Problem, UsageProblem
from .mine import mine

_COMMANDS = {
    "candidates": ("list_", "show"),
    "decisions": ("approve", "reject", "undo", "edit", "restore"),
    "review": ("review",),
    "vetting": ("draft", "audit"),
    "benchmarks": ("freeze", "verify", "export"),
    "grading": ("checkout", "grade"),
    "report": ("report", "workload"),
    "run": ("run", "attempts"),
    "checkup": ("init", "doctor"),
    "caches": ("gc",),
    "demo": ("demo",),
}

for _module, _names in _COMMANDS.items():
    for _name in _names:
        mine.add_command(getattr(import_module(f".{_module}", __package__), _name))


def main() -> None:
    os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")  # a missing git is reported by us, not at GitPython's import
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) is signal.SIG_DFL:
            signal.signal(ending, signal.default_int_handler)
    try:
        sys.exit(mine.main(prog_name="mine-prs", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        _fail("Stopped. What was finished is kept; run the same command to go on.", 1)
    except Problem as problem:
        _fail(f"Error: {problem}", 2 if isinstance(problem, UsageProblem) else 1)
    except OSError as error:
        _fail(f"Error: {error.filename or 'the system refused'}: {error.strerror or error}.", 1)


def _fail(message: str, code: int) -> None:
    from .terminal import say

    say(message)
    sys.exit(code)
