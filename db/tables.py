"""The tables. A change here needs a new format version and a migration in `database.py`."""

from datetime import UTC, datetime
from enum import StrEnum
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import JSON, Column, DateTime, Dialect, Index, String, TypeDecorator, UniqueConstraint, text
from sqlmodel import Field, SQLModel

from ..pipeline.records import Drop, Flag, Grade, Proof, PullRequest, Task, Traits
from ..pipeline.settings import Settings
from ..pipeline.sources.merged import Merged, Span
from ..pipeline.vet.records import Findings

GRADED = ("pass", "fail", "tampered")
"""The verdicts that say something about an agent."""


class Status(StrEnum):
    DROPPED = "dropped"
    SELECTED = "selected"
    ERROR = "error"
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"


class _Typed(TypeDecorator[Any]):
    """JSON in the file, a typed value in Python."""

    impl = JSON(none_as_null=True)
    cache_ok = True

    def __init__(self, shape: Any) -> None:
        super().__init__()
        self.shape = shape

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.shape)

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        return None if value is None else self._adapter.dump_python(value, mode="json")

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        return None if value is None else self._adapter.validate_python(value)


class _Moment(TypeDecorator[datetime]):
    """SQLite keeps no time zone, so everything is stored in UTC."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def typed(shape: Any, default: Any = None) -> Any:
    return Field(default=default, sa_column=Column(_Typed(shape)))


def moment() -> Any:
    return Field(default_factory=lambda: datetime.now(UTC), sa_column=Column(_Moment, nullable=False))


class Repository(SQLModel, table=True):
    key: str = Field(primary_key=True)
    """Its remote's host and path, or its git folder if it has no remote."""
    name: str
    location: str = ""
    """The folder of the clone that was last mined."""
    fetched: tuple[Span, ...] = typed(tuple[Span, ...], ())
    config: str = ""
    """The path of its settings file, and in `settings` what that said."""
    settings: Settings | None = typed(Settings)


class Fetched(SQLModel, table=True):
    """What GitHub last said of a pull request."""

    __table_args__ = (Index("fetched_by_date", "repository", "merged_at"),)

    repository: str = Field(foreign_key="repository.key", primary_key=True)
    number: int = Field(primary_key=True)
    merged_at: datetime = moment()
    facts: Merged = typed(Merged)


class Pull(SQLModel, table=True):
    """Every pull request seen, with its outcome so far."""

    __table_args__ = (
        UniqueConstraint("repository", "merge"),
        Index("pull_by_status", "status", "merged_at"),
        Index("pull_by_score", "status", "score", "merged_at", "id"),
        Index("pull_built", "status", "score", "merged_at", "id", sqlite_where=text("revision IS NOT NULL")),
        Index("pull_by_date", "repository", "merged_at"),
    )

    id: str = Field(primary_key=True)
    repository: str = Field(foreign_key="repository.key")
    merge: str
    number: int | None = Field(index=True)
    merged_at: datetime = moment()
    facts: PullRequest = typed(PullRequest)
    status: Status = Field(sa_column=Column(String, nullable=False))
    reason: str | None = None
    detail: str = ""
    source_files: list[str] = Field(default_factory=list, sa_column=Column(JSON))
    test_files: list[str] = Field(default_factory=list, sa_column=Column(JSON))
    lines: int = 0
    language: str = ""
    area: str = ""
    kind: str = ""
    complexity: str = ""
    flags: tuple[Flag, ...] = typed(tuple[Flag, ...], ())
    """Those that the filters raised. The first revision starts with them."""
    score: float = 0
    """How likely a candidate is to be worth keeping, from 0 to 1."""
    fingerprint: str | None = Field(default=None, index=True)
    filter_key: str = ""
    """A hash of the settings under which it was filtered; likewise `build_key`."""
    build_key: str = ""
    revision: int | None = None
    """The current one. From its first revision on, a pull request is in people's hands, and mining leaves it alone."""

    @property
    def traits(self) -> Traits:
        return Traits(language=self.language, area=self.area, kind=self.kind, complexity=self.complexity)


class Tally(SQLModel, table=True):
    """How many pull requests have a value of a column. Triggers write it: see `tally.py`."""

    __table_args__ = ({"sqlite_with_rowid": False},)

    facet: str = Field(primary_key=True)
    value: str = Field(primary_key=True)
    status: str = Field(primary_key=True)
    repository: str = Field(primary_key=True)
    pulls: int


class Revision(SQLModel, table=True):
    """One wording of a candidate. Its prompt and task never change: an edit makes the next."""

    __table_args__ = (Index("revision_flags", "pull_id", "number", "flags"),)

    pull_id: str = Field(foreign_key="pull.id", primary_key=True)
    number: int = Field(primary_key=True)
    digest: str
    """Of base, prompt, solution and tests: what an approval is given to."""
    prompt: str
    prompt_by: str
    """`template`, `llm:MODEL` or `person`."""
    task: Task = typed(Task)
    interface: tuple[tuple[str, str], ...] = typed(tuple[tuple[str, str], ...], ())
    flags: tuple[Flag, ...] = typed(tuple[Flag, ...], ())
    proof: Proof | None = typed(Proof)
    drop: Drop | None = typed(Drop)
    """Why it has no proof, once its tests were run."""
    full_proof: Proof | None = typed(Proof)
    full_proof_for: str | None = None
    """The benchmark that `full_proof` was made for, so that an interrupted freeze resumes."""
    author: str | None = None
    created_at: datetime = moment()


class Vetting(SQLModel, table=True):
    """How far a candidate is vetted. Its flags are on its revision."""

    pull_id: str = Field(foreign_key="pull.id", primary_key=True)
    key: str
    """A hash of the revision and the settings that were last vetted."""
    findings: Findings = typed(Findings)


class Decision(SQLModel, table=True):
    id: int | None = Field(default=None, primary_key=True)
    pull_id: str = Field(foreign_key="pull.id", index=True)
    revision: int
    digest: str
    verdict: Status = Field(sa_column=Column(String, nullable=False))
    reason: str | None = None
    note: str = ""
    reviewer: str
    created_at: datetime = moment()
    undone_at: datetime | None = Field(default=None, sa_column=Column(_Moment))


class Benchmark(SQLModel, table=True):
    name: str = Field(primary_key=True)
    author: str
    created_at: datetime = moment()


class BenchmarkTask(SQLModel, table=True):
    benchmark: str = Field(foreign_key="benchmark.name", primary_key=True)
    pull_id: str = Field(foreign_key="pull.id", primary_key=True, index=True)
    revision: int
    proof: Proof = typed(Proof)


class Attempt(SQLModel, table=True):
    """One agent's try at one revision. It serves every benchmark that holds a task of this digest."""

    id: int | None = Field(default=None, primary_key=True)
    pull_id: str = Field(index=True)
    """The task's id. For a bundle from elsewhere, this home has no such pull request."""
    digest: str = Field(index=True)
    agent: str
    repeat: int = 0
    verdict: str | None = None
    """`pass`, `fail`, `tampered` or `error`; None until it is graded."""
    grade: Grade | None = typed(Grade)
    patch: str = ""
    trace: str = ""
    """What the agent said and ran, as text."""
    flags: tuple[Flag, ...] = typed(tuple[Flag, ...], ())
    cost_usd: float | None = None
    """None where a price is unknown."""
    requests: int = 0
    input_tokens: int = 0
    """Those not read from or written to the provider's cache."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0
    ending: str | None = None
    """How the agent's work ended, such as `done` or `time limit`. None if it was cut short, and must be done again."""
    created_at: datetime = moment()


class Request(SQLModel, table=True):
    """One request of an attempt, as the gateway metered it."""

    id: int | None = Field(default=None, primary_key=True)
    attempt_id: int = Field(foreign_key="attempt.id", index=True)
    outcome: str
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    context_tokens: int = 0
    """All that was fed to the model, cached or not."""
    cost_usd: float | None = None
    estimated: bool = False
    seconds: float = 0


class RaceStop(SQLModel, table=True):
    """An agent that a race stopped, because the cheaper `by` was as good on the `tasks` that both had run."""

    benchmark: str = Field(primary_key=True)
    agent: str = Field(primary_key=True)
    by: str
    tasks: int
    created_at: datetime = moment()
