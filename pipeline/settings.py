"""mine-prs.toml: its keys, their defaults, and clear refusals."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, Field, PositiveInt, ValidationError

from .agent_settings import HarnessSettings, PriceSettings, ProviderSettings, RunSettings
from .errors import UsageProblem
from .records import EnvironmentSettings, Limits, PathSettings, Record
from .vet.records import LlmSettings, VetSettings

FILE_NAME = "mine-prs.toml"
_MOST_CHARS = 1 << 20
_MOST_FAULTS = 10


class FilterSettings(Record):
    max_source_lines: PositiveInt = 600
    max_source_files: PositiveInt = 20
    max_modules: PositiveInt = 5
    require_assertion: bool = True
    drop_ai_assisted: bool = False
    bots: tuple[str, ...] = ()
    """More authors to treat as bots, by name, address or login; `*` matches anything. Likewise the next four."""
    agents: tuple[str, ...] = ()
    people: tuple[str, ...] = ()
    agent_branches: tuple[str, ...] = ()
    agent_labels: tuple[str, ...] = ()
    off: tuple[
        Literal["bot", "ai-authored", "sync", "revert", "duplicate", "no-tests", "too-large", "not-self-contained"], ...
    ] = ()


Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class MixSettings(Record):
    """Weights for `--limit`. A trait that has none follows the window's human work."""

    language: dict[str, Weight] = Field(default_factory=dict)
    area: dict[str, Weight] = Field(default_factory=dict)
    kind: dict[Literal["fix", "feature", "refactor", "config"], Weight] = Field(default_factory=dict)
    complexity: dict[Literal["low", "medium", "high"], Weight] = Field(default_factory=dict)
    seed: int = 0


class SourceSettings(Record):
    skip: tuple[str, ...] = ()
    """Submodules and Git LFS files that no test needs."""
    max_lfs_mb: PositiveInt = 2048


class ReviewSettings(Record):
    approvals: PositiveInt = 1


class Settings(Record):
    filter: FilterSettings = FilterSettings()
    mix: MixSettings = MixSettings()
    sources: SourceSettings = SourceSettings()
    paths: PathSettings = PathSettings()
    environment: EnvironmentSettings = EnvironmentSettings()
    tests: Limits = Limits()
    vet: VetSettings = VetSettings()
    llm: LlmSettings = LlmSettings()
    run: RunSettings = RunSettings()
    providers: dict[str, ProviderSettings] = Field(default_factory=dict)
    prices: dict[str, PriceSettings] = Field(default_factory=dict)
    harnesses: dict[str, HarnessSettings] = Field(default_factory=dict)
    review: ReviewSettings = ReviewSettings()


def load(path: Path) -> Settings:
    try:
        with path.open(encoding="utf-8-sig") as file:
            if len(text := file.read(_MOST_CHARS + 1)) > _MOST_CHARS:
                raise UsageProblem(f"{path} is over {_MOST_CHARS >> 20} MB. Name the file of settings.")
        found = Settings.model_validate(tomllib.loads(text))
        templates = found.llm.templates and (path.parent / found.llm.templates.expanduser()).resolve()
        return found.but(llm=found.llm.but(templates=templates))
    except OSError as error:
        raise UsageProblem(f"{path} can't be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UsageProblem(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageProblem(f"{path} is not valid TOML: {error}.") from error
    except ValidationError as error:
        raise UsageProblem(f"{path}: {_explain_all(error)}") from error
    except RecursionError as error:
        raise UsageProblem(f"{path} is nested too deeply. Check its brackets.") from error
    except (ValueError, RuntimeError) as error:
        raise UsageProblem(f"{path} holds a number or a path that can't be used: {error}") from error


def with_mix(settings: Settings, given: Mapping[str, object]) -> Settings:
    """With what the command line says of the mix, in place of what the file says."""
    try:
        return settings.but(mix=Settings.model_validate({"mix": settings.mix.model_dump() | dict(given)}).mix)
    except ValidationError as error:
        raise UsageProblem(f"--mix: {_explain_all(error)}") from error


def keys(model: type[BaseModel] = Settings, prefix: str = "") -> list[str]:
    """Every table and key, dotted."""
    found = []
    for name, field in model.model_fields.items():
        found.append(prefix + name)
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, BaseModel):
                found += keys(inner, f"{prefix}{name}.{'NAME.' if get_origin(field.annotation) is dict else ''}")
    return found


def _explain_all(error: ValidationError) -> str:
    return " ".join(_explain(dict(it)) for it in error.errors()[:_MOST_FAULTS])


def _explain(error: dict[str, Any]) -> str:
    key = ".".join(part for part in error["loc"] if isinstance(part, str) and part != "[key]")[:200]
    if error["type"] != "extra_forbidden":
        return f"`{key}`: {error['msg'].replace('a valid tuple', 'a list, in square brackets')}."

    def likeness(known: str) -> float:
        pairs = ((key, known), (key.rpartition(".")[2], known.rpartition(".")[2]))
        return sum(difflib.SequenceMatcher(None, given.lower(), it).ratio() for given, it in pairs)

    return f"`{key}` is not a setting. Did you mean `{max(keys(), key=likeness)}`?"
