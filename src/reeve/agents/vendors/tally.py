"""What a vendor's model says and spends, on its way to the exchange."""

from reeve.agents.exchange import Adapter, Exchange
from reeve.agents.limits import MAX_REPEATS
from reeve.core.config import Provider
from reeve.core.errors import ReeveError
from reeve.models import prices
from reeve.models.draft import Tokens
from reeve.models.providers import Endpoint, presets


class Tally:
    """Cost is the maker's list price, whatever login or gateway is in use."""

    def __init__(self, exchange: Exchange, maker: str) -> None:
        preset = presets()[maker]
        self._exchange = exchange
        self._maker = Endpoint(
            name=maker, api=preset.api, base_url="", key="", key_source="", preset=preset, settings=Provider()
        )
        self._speech: str | None = None
        self._responses_since_call = 0
        self.responses = 0

    async def require_price(self, model: str) -> None:
        adapter = Adapter(self._exchange)
        if adapter.profile.max_cost is not None and not prices.describe(self._maker, model).priced:
            detail = f"Reeve knows no price for {model}. Choose another model, or leave out the cost limit."
            raise await adapter.launch_error("model_unpriced", detail)

    def say(self, speech: str, text: str) -> None:
        """`speech` tells one message from the next, so that they do not run together."""
        self._exchange.say(text if self._speech in (None, speech) else f"\n\n{text}")
        self._speech = speech

    def called(self) -> None:
        self._speech, self._responses_since_call = None, 0

    def spend(self, model: str, tokens: Tokens) -> None:
        """One response. Limits are checked at the gate, which a model that asks only for its own tools never meets."""
        cost = prices.cost(self._maker, model, tokens)
        self._exchange.spend(tokens.input, tokens.output, cached_tokens=tokens.cache_read, cost_usd=cost)
        self.responses += 1
        self._responses_since_call += 1
        if self._responses_since_call > MAX_REPEATS:
            raise ReeveError(
                "resource_exhausted",
                f"The agent is in a loop: its last {MAX_REPEATS} steps used none of Reeve's tools.",
            )
