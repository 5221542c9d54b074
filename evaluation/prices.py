"""What tokens cost: as the user's settings say, or else genai-prices. An unknown price is None, never zero."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from ..pipeline.agent_settings import PriceSettings
from .providers import Provider
from .usage import Usage

Price = Callable[[Usage], float]
"""Dollars for one request. Rates can depend on its size, so requests are never priced as a sum."""


def find_price(provider: Provider, model: str, given: Mapping[str, PriceSettings]) -> Price | None:
    if rates := given.get(f"{provider.name}/{model}") or given.get(model):
        return partial(_at_rates, rates)
    price = partial(_as_listed, provider, model)
    with suppress(LookupError):
        # The list holds models with no rate for tokens, and prices them at zero.
        if price(Usage(input_tokens=1000)) and price(Usage(output_tokens=1000)):
            return price
    return None


def _at_rates(rates: PriceSettings, usage: Usage) -> float:
    read, write = (rates.input if rate is None else rate for rate in (rates.cache_read, rates.cache_write))
    cached = usage.cache_read_tokens * read + usage.cache_write_tokens * write
    return (usage.input_tokens * rates.input + cached + usage.output_tokens * rates.output) / 1e6


def _as_listed(provider: Provider, model: str, usage: Usage) -> float:
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.context_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        cache_write_1h_tokens=usage.hour_cache_tokens or None,
        output_tokens=usage.output_tokens,
    )
    context = {"service_tier": usage.service_tier} if usage.service_tier else None
    if listed := provider.settings.prices_of:
        found = genai_prices.calc_price(counts, model, provider_id=listed, price_context=context)
    else:
        try:
            found = genai_prices.calc_price(
                counts, model, provider_api_url=provider.settings.url, price_context=context
            )
        except LookupError:  # a company's gateway: the prices of the model's maker
            found = genai_prices.calc_price(counts, model, price_context=context)
    return float(found.total_price)
