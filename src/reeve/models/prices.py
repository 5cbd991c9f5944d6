"""What a model costs and how much it can read: from the provider's settings, or else the tables in genai-prices."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from reeve.core.conversation import ModelInfo
from reeve.models.draft import Tokens
from reeve.models.providers import Endpoint

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

UNKNOWN_CONTEXT_TOKENS = 128_000
# Models with closed weights: whatever gateway serves one, its maker's price is the best guess.
_RESOLD = re.compile(r"(?:.*[/.])?((?:claude-|gemini-|gpt-\d|o\d(?:-|$)).*)")


def describe(endpoint: Endpoint, name: str) -> ModelInfo:
    settings = endpoint.settings
    configured = settings.input_usd_per_mtok is not None
    listed = (
        None if configured and settings.context_tokens else _listing(endpoint.preset.price_list, endpoint.address, name)
    )
    return ModelInfo(
        name=f"{endpoint.name}/{name}",
        context_tokens=settings.context_tokens or (listed and listed.model.context_window) or UNKNOWN_CONTEXT_TOKENS,
        priced=configured or listed is not None,
        small=bool(settings.small),
    )


def cost(endpoint: Endpoint, name: str, tokens: Tokens) -> float:
    """In US dollars, and zero where the price is not known."""
    input_price, output_price = endpoint.settings.input_usd_per_mtok, endpoint.settings.output_usd_per_mtok
    if input_price is not None and output_price is not None:
        return (tokens.input * input_price + tokens.output * output_price) / 1e6
    if endpoint.preset.free or not (listed := _listing(endpoint.preset.price_list, endpoint.address, name)):
        return 0.0
    from genai_prices import Usage

    usage = Usage(
        input_tokens=max(tokens.input, tokens.cache_read + tokens.cache_written),
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_written,
    )
    return float(listed.model.calc_price(usage, listed.provider).total_price)


@lru_cache(maxsize=256)
def _listing(price_list: str, address: str, name: str) -> "PriceCalculation | None":
    resold = _RESOLD.fullmatch(name)
    if not (price_list or resold or address.startswith("https:")):
        return None  # somebody's own server: spare it the loading of the tables
    from genai_prices import Usage, calc_price

    try:
        if price_list:
            return calc_price(Usage(), name, provider_id=price_list)
        return calc_price(Usage(), name, provider_api_url=address)
    except LookupError:
        pass
    try:
        return calc_price(Usage(), resold[1]) if resold else None
    except LookupError:
        return None
