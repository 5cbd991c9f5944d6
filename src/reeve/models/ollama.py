"""What only Ollama's own API can tell: which models are installed, what they can do, and how much they are given."""

import asyncio
import re
from typing import Any, Self, TypeVar

import httpx2
import msgspec
from msgspec import Struct

from reeve.core.conversation import ModelInfo
from reeve.core.errors import ConfigError
from reeve.models.connection import broken, http_client
from reeve.models.failures import Failure, Patience, explain, refused
from reeve.models.providers import Endpoint, Sampling

SMALL_PARAMETERS = 3.9e9
DEFAULT_CONTEXT_TOKENS = 4096
_DEFAULT_SAMPLING = Sampling(temperature=0.8, top_p=0.9)  # Ollama's own, for a model that sets none
_ASK_SECONDS = 10
_LOAD_SECONDS = 300

T = TypeVar("T")


class _Entry(Struct):
    name: str
    context_length: int = 0
    remote_host: str = ""


class _Entries(Struct):
    models: list[_Entry] | None = None


class _Card(Struct):
    capabilities: tuple[str, ...] = ("completion",)
    parameters: str = ""
    model_info: dict[str, Any] | None = None
    remote_host: str = ""

    def number(self, suffix: str) -> int:
        values = (value for name, value in (self.model_info or {}).items() if name.endswith(suffix))
        return next((value for value in values if isinstance(value, int)), 0)

    def parameter(self, name: str, default: float = 0) -> float:
        """A number that the model's Modelfile sets."""
        found = re.search(rf"^{name}\s+(\d{{1,9}}(\.\d+)?)$", self.parameters, re.MULTILINE)
        return float(found[1]) if found else default

    @property
    def small(self) -> bool:
        return 0 < self.number("general.parameter_count") < SMALL_PARAMETERS


class Ollama:
    def __init__(self, endpoint: Endpoint, patience: Patience) -> None:
        self._endpoint = endpoint
        self._http = http_client(endpoint, patience)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    async def best_model(self) -> str:
        """The newest that can call tools and is not small, or the nearest to that. Never one that runs in a cloud."""
        names = [entry.name for entry in (await self._ask("tags", _Entries)).models or () if not entry.remote_host]
        cards = {name: await self._ask("show", _Card, name) for name in names}
        usable = [name for name in names if "completion" in cards[name].capabilities]
        if not usable:
            raise ConfigError(
                "Ollama is running but has no chat model. Fetch one, such as with `ollama pull qwen3:8b`."
            )
        return min(usable, key=lambda name: ("tools" not in cards[name].capabilities, cards[name].small))

    async def describe(self, name: str) -> ModelInfo:
        card, settings = await self._ask("show", _Card, name), self._endpoint.settings
        return ModelInfo(
            name=f"{self._endpoint.name}/{name}",
            context_tokens=settings.context_tokens or await self._context_tokens(name, card),
            priced=True,
            small=card.small if settings.small is None else settings.small,
        )

    async def sampling(self, name: str) -> Sampling | None:
        """Ollama's Chat Completions ignores the model's own settings, and takes 1 for each that a request omits."""
        card = await self._ask("show", _Card, name)
        if card.remote_host:
            return None
        return Sampling(
            temperature=card.parameter("temperature", _DEFAULT_SAMPLING.temperature),
            top_p=card.parameter("top_p", _DEFAULT_SAMPLING.top_p),
        )

    async def _context_tokens(self, name: str, card: _Card) -> int:
        """Ollama gives a model far less than it was trained for, and silently drops what does not fit."""
        trained = card.number(".context_length")
        if card.remote_host and trained:
            return trained
        if fixed := int(card.parameter("num_ctx")):
            return min(fixed, trained or fixed)
        if not (given := await self._loaded_with(name)):
            # The server decides as it loads the model, which a request with no prompt makes it do.
            await self._ask("generate", _Entries, name, _LOAD_SECONDS)
            given = await self._loaded_with(name)
        return given or DEFAULT_CONTEXT_TOKENS

    async def _loaded_with(self, name: str) -> int:
        loaded = (await self._ask("ps", _Entries)).models or ()
        spellings = name.lower(), f"{name.lower()}:latest"
        return next((entry.context_length for entry in loaded if entry.name.lower() in spellings), 0)

    async def _ask(self, action: str, shape: type[T], model: str = "", seconds: float = _ASK_SECONDS) -> T:
        url = f"{self._endpoint.base_url.removesuffix('/v1')}/api/{action}"
        try:
            async with asyncio.timeout(seconds):
                response = await (self._http.post(url, json={"model": model}) if model else self._http.get(url))
            if response.is_success:
                return msgspec.json.decode(response.content, type=shape)
            failure = refused(response.status_code, response.headers, response.text)
        except httpx2.RequestError as error:
            failure = broken(error)
        except TimeoutError:
            failure = Failure("no answer in time", stage="stream")
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            failure = Failure(str(error), stage="format")
        raise explain(failure, self._endpoint, model)
