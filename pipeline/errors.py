"""Failures that a user can act on."""

import re

# Java and JavaScript print the cause first, where a long stack would push it out of the log's end.
_DEEP_FRAMES = re.compile(r"(?m)^((?:(?:\[\w+\])?[ \t]+at .*\n){2})(?:(?:\[\w+\])?[ \t]+at .*\n)+")


class Problem(Exception):
    """Its message names the thing, the cause and the next step, so it is shown without a traceback."""


class UsageProblem(Problem):
    """The command line or the settings are wrong."""


class StepError(Problem):
    """A step could not finish. It is no verdict on the pull request, and the next run tries again.

    `cause` is one sentence with nothing particular to a pull request, so that equal causes can be counted.
    """

    def __init__(self, cause: str, log: str = "") -> None:
        super().__init__(cause, log)
        self.cause = cause
        self.log = "\n".join(_DEEP_FRAMES.sub(r"\1", log + "\n").strip().splitlines()[-30:])[-4000:]

    def __str__(self) -> str:
        return f"{self.cause}\n{self.log}".strip()


class Outage(StepError):
    """A service that we need did not answer, or would not let us in. No patch is to blame."""
