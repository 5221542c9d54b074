"""The values that the steps hand to one another, and that the database and bundles store."""

import hashlib
import json
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt


def digest(*parts: object) -> str:
    plain = [part.model_dump(mode="json") if isinstance(part, BaseModel) else part for part in parts]
    return hashlib.sha256(json.dumps(plain, sort_keys=True, default=str).encode()).hexdigest()


def encodable(text: str) -> str:
    """The text with an escape for each lone surrogate, which is how Python holds a byte that is not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def _inside(folder: str) -> str:
    if folder.startswith("/") or ".." in folder.split("/"):
        raise ValueError("it must be a folder inside the repository")
    return folder


ObjectId = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]
Folder = Annotated[str, AfterValidator(_inside)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


class Drop(Record):
    """Why a pull request is no task: a code from `reasons.REASONS`, and a sentence of evidence."""

    reason: str
    detail: str


class Flag(Record):
    """A doubt for a person to settle."""

    kind: str
    evidence: str
    file: str | None = None
    line: int | None = None
    proof: str = ""
    """A small diff that shows it, where running one did."""


class Traits(Record):
    """What kind of work a pull request is."""

    language: str = ""
    area: str = ""
    kind: str = ""
    complexity: str = ""


class Issue(Record):
    """An issue that a pull request closes."""

    number: int
    title: str
    body: str = ""


class PullRequest(Record):
    number: int | None
    base: str
    merge: str
    merged_at: datetime
    title: str
    body: str = ""
    author: str
    email: str = ""
    branch: str = ""
    holds: tuple[int, ...] = ()
    """Other pull requests that were merged into its branch."""
    inside: int | None = None
    """The pull request whose branch holds it, if it is a mere commit that cites a number."""
    lost: str = ""
    """Why it has no base, if GitHub names a merge commit that the line lacks."""
    credits: tuple[str, ...] = ()
    """The lines of its commits that say who else, or what, wrote them."""
    issues: tuple[Issue, ...] = ()
    """From here on, only GitHub knows."""
    labels: tuple[str, ...] = ()
    reviews: tuple[str, ...] = ()
    """Each as `login: approved`."""
    login: str = ""
    by_app: bool = False


class Service(Record):
    """A server that tests need, as shell commands."""

    start: str
    ready: str
    """Succeeds once it answers."""
    init: str = ""
    timeout: PositiveInt = 120


class EnvironmentSettings(Record):
    """What the user says about the environment, in place of what is detected or on top of it."""

    python: str | None = None
    install: tuple[str, ...] = ()
    install_files: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    test: str = ""
    """A command that takes the place of every toolchain."""
    services: tuple[Service, ...] = ()
    mounts: tuple[str, ...] = ()
    variables: dict[str, str] = {}
    pass_variables: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    """Programs of the user's PATH that an agent gets too."""
    timeout: PositiveFloat = 1800


class Environment(Record):
    """All that it takes to install one project's dependencies again, at the same versions, on any machine."""

    toolchain: str
    root: Folder = ""
    """The project's folder in the repository; empty for the top."""
    runtime: str = ""
    packages: tuple[str, ...] = ()
    origin: str = ""
    """Where the versions came from, for a person to read."""
    details: dict[str, str] = {}
    """Whatever else its toolchain needs."""
    settings: EnvironmentSettings = EnvironmentSettings()


class PathSettings(Record):
    """Patterns, as in .gitignore, that overrule the built-in reading of paths."""

    tests: tuple[str, ...] = ()
    source: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()


class Limits(Record):
    timeout: PositiveFloat = 1800
    test_timeout: PositiveFloat = 120
    memory_mb: PositiveInt = 8192


class Suite(Record):
    """Tests of one project. With no targets, all of them."""

    environment: Environment
    targets: tuple[str, ...] = ()


class Task(Record):
    """What a trial needs. `base` is a tree's hash; the solution applies to it, and then the tests."""

    base: ObjectId
    solution: str
    tests: str
    environments: tuple[Environment, ...]
    paths: PathSettings = PathSettings()
    limits: Limits = Limits()
    merged_at: datetime | None = None
    tag: str | None = None
    """With `merged_at`, what it takes to resolve another project's environment."""


class Proof(Record):
    """What running a task's tests showed."""

    suites: tuple[Suite, ...]
    fail_to_pass: tuple[str, ...]
    pass_to_pass: tuple[str, ...]
    flaky: tuple[str, ...] = ()
    failures: dict[str, str] = {}
    """The fail-to-pass tests that the pull request touched; for the first 50, why each fails without the solution."""
    failing: dict[str, str] = {}
    """The tests that it touched which fail with the solution too, and so are not required; and why."""
    seconds: float = 0
    """How long one run with the solution took."""
    canary: bool = True
    """False where freezing found that a hidden test can't be run among these."""

    @property
    def defining(self) -> set[str]:
        """The fail-to-pass tests less the old ones, of which thousands fail with a new test that does not compile."""
        return {test for test in self.fail_to_pass if encodable(test) in self.failures} or set(self.fail_to_pass)

    @property
    def defining_first(self) -> list[str]:
        """The fail-to-pass tests, in the order in which to show them."""
        defining = self.defining
        return sorted(self.fail_to_pass, key=lambda test: test not in defining)


class Grade(Record):
    verdict: Literal["pass", "fail", "tampered", "error"]
    failed: tuple[str, ...] = ()
    detail: str = ""
    failures: dict[str, str] = {}
