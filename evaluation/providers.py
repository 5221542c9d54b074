"""Where a model is served, and the secrets that reach it. They stay in this process."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Self
from urllib.parse import urlsplit

from ..pipeline.agent_settings import Protocol, ProviderSettings
from ..pipeline.errors import Problem, UsageProblem

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SHORTEST_SECRET = 8


def _built_in() -> dict[str, ProviderSettings]:
    """A key that is meant for another address, as the makers' own variables say, must not go to the default one."""
    anthropic = os.environ.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
    return {
        "anthropic": ProviderSettings.model_construct(
            url=anthropic.rstrip("/") + "/v1",
            protocols=("messages",),
            models=("claude-*",),
            key_variable="ANTHROPIC_API_KEY",
        ),
        "openai": ProviderSettings.model_construct(
            url=os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1",
            protocols=("responses", "chat"),
            models=("gpt-*", "o[0-9]*", "codex-*"),
            key_variable="OPENAI_API_KEY",
        ),
    }


@dataclass(frozen=True)
class Provider:
    name: str
    settings: ProviderSettings

    @property
    def host(self) -> str:
        return urlsplit(self.settings.url).netloc.rpartition("@")[2]


def find_provider(model: str, given: Mapping[str, ProviderSettings]) -> tuple[Provider, str]:
    """The provider, and its own name for the model. The user's providers come first."""
    known = {**given, **{name: it for name, it in _built_in().items() if name not in given}}
    prefix, _, rest = model.partition("/")
    if rest and prefix in known:
        return Provider(prefix, known[prefix]), rest
    for name, settings in known.items():
        if any(fnmatchcase(model, pattern) for pattern in settings.models):
            return Provider(name, settings), model
    raise UsageProblem(
        f"No provider serves the model `{model}`. Write it as PROVIDER/{model}, with one of {', '.join(known)}, "
        "or add a table under [providers] to mine-prs.toml."
    )


@dataclass(frozen=True)
class Credentials:
    headers: Mapping[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    @classmethod
    def of(cls, provider: Provider, protocol: Protocol) -> Self:
        settings, secrets = provider.settings, []

        def secret(variable: str) -> str:
            if not (value := os.environ.get(variable, "").strip()):
                raise Problem(f"The provider `{provider.name}` needs {variable}, which is not set. Export it.")
            secrets.append(value)
            return value

        headers = {
            name.lower(): _VARIABLE.sub(lambda found: secret(found[1]), it) for name, it in settings.headers.items()
        }
        if settings.key_variable:
            name = (settings.key_header or ("x-api-key" if protocol == "messages" else "authorization")).lower()
            headers[name] = ("Bearer " if name == "authorization" else "") + secret(settings.key_variable)
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):
                raise Problem(
                    f"The header `{name}` for the provider `{provider.name}` has a line break or a character that is "
                    "not ASCII. Copy its value again."
                )
        return cls(headers, tuple(it for it in secrets if len(it) >= _SHORTEST_SECRET))

    def hide(self, text: str) -> str:
        """A provider's error can quote the key."""
        for secret in self.secrets:
            text = text.replace(secret, "[hidden]")
        return text
