"""An agent is harness:model:effort. What is wrong with a name is found here, before money is spent."""

import difflib
from dataclasses import dataclass

from ..pipeline.agent_settings import Protocol
from ..pipeline.errors import UsageProblem
from ..pipeline.settings import Settings
from . import harnesses
from .gateway.requests import WEB_MODEL
from .harnesses.protocol import EFFORTS, Harness
from .prices import Price, find_price
from .providers import Credentials, Provider, find_provider


@dataclass(frozen=True)
class Agent:
    name: str
    harness: Harness
    provider: Provider
    protocols: tuple[Protocol, ...]
    """Those that harness and provider share, the best first."""
    model: str
    effort: str | None
    price: Price | None


def split_name(name: str) -> tuple[str, str, str | None]:
    """The last part is an effort only if it names one: a model's name may hold colons."""
    harness, _, rest = name.partition(":")
    model, _, effort = rest.rpartition(":")
    if not harness or not rest or rest.startswith(":") or rest.endswith(":") or len(name.split()) != 1:
        raise UsageProblem(f"`{name}` is no agent. Write HARNESS:MODEL or HARNESS:MODEL:EFFORT, as codex:gpt-5.5:high.")
    return (harness, model, effort) if model and effort in EFFORTS else (harness, rest, None)


def find_agent(name: str, settings: Settings) -> Agent:
    harness_name, model, effort = split_name(name)
    known = harnesses.known(settings.harnesses)
    if not (harness := known.get(harness_name)):
        near = "".join(f" Did you mean {it}?" for it in difflib.get_close_matches(harness_name, known, n=1))
        raise UsageProblem(
            f"No harness is named `{harness_name}`.{near} Use one of {', '.join(known)}, or add a table under "
            "[harnesses] to mine-prs.toml."
        )
    provider, model = find_provider(model, settings.providers)
    if not (protocols := tuple(it for it in harness.PROTOCOLS if it in provider.settings.protocols)):
        able = [other for other, it in known.items() if set(it.PROTOCOLS) & set(provider.settings.protocols)]
        raise UsageProblem(
            f"{name} can't run: {harness_name} speaks {' and '.join(harness.PROTOCOLS)}, and the provider "
            f"`{provider.name}` only {' and '.join(provider.settings.protocols)}. Use {' or '.join(able)}, or a "
            "provider that serves the model in that protocol."
        )
    if effort and effort not in harness.EFFORTS:
        instead = f"Use one of {', '.join(harness.EFFORTS)}" if harness.EFFORTS else "Put {effort} in its command"
        raise UsageProblem(f"{harness_name} has no effort `{effort}`. {instead}, or leave it out.")
    if WEB_MODEL.search(model):
        raise UsageProblem(f"{model} searches the web, where the answers are. Choose another model.")
    price = find_price(provider, model, settings.prices)
    return Agent(name, harness, provider, protocols, model, effort, price)


def credentials(agent: Agent) -> Credentials:
    return Credentials.of(agent.provider, agent.protocols[0])
