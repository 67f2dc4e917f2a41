"""Look up a model's price and limits, in litellm's list, in OpenRouter's or at an Ollama server."""

from __future__ import annotations

import functools
import re
import time
from dataclasses import dataclass
from typing import Any

import httpx
from pydantic import BaseModel, FiniteFloat, ValidationError

from pytest_commitarena.errors import InputError
from pytest_commitarena.models import providers
from pytest_commitarena.models.library import litellm
from pytest_commitarena.models.prices import Price, Rate, Tariff, Terms
from pytest_commitarena.util.text import printable, redact

_KEEP_LIST_S = 300
# These choose among a model's hosts, and have no entry of their own.
_ROUTING_SUFFIX = re.compile(r":(?:nitro|floor|exacto)$")


@dataclass(frozen=True)
class ModelFacts:
    """A model's price, limits and abilities, as a list of models gives them. None means that it does not say."""

    price: Price | None = None
    window: int | None = None
    max_output: int | None = None
    reasons: bool | None = None
    has_tools: bool | None = None
    is_responses_only: bool = False


@dataclass(frozen=True)
class ModelList:
    """A provider's list of models by id, or why it could not be read."""

    models: dict[str, Any]
    failure: str = ""

    def find(self, name: str) -> ModelFacts | None:
        """Return the model's listing, or None if it is not listed or its entry cannot be read."""
        try:
            model = _ListedModel.model_validate(self.models.get(name) or self.models.get(_ROUTING_SUFFIX.sub("", name)))
        except ValidationError:
            return None
        top, parameters = model.top_provider or _ListedLimits(), model.supported_parameters
        return ModelFacts(
            price=_to_price(model.pricing) if model.pricing else None,
            window=min(filter(None, (model.context_length, top.context_length)), default=None),
            max_output=top.max_completion_tokens or None,
            reasons="reasoning" in parameters if parameters else None,
            has_tools="tools" in parameters if parameters else None,
        )


def in_litellm(provider: str, name: str, asked: Terms) -> ModelFacts:
    """Return a model's listing from the list that comes with litellm. It is empty for an unknown model."""
    rows = litellm().model_cost
    row = rows.get(f"{provider}/{name}")
    if not row and str(rows.get(name, {}).get("litellm_provider")).startswith(provider):
        row = rows[name]
    if not row:
        return ModelFacts()
    return ModelFacts(
        price=Price.listed(row, Tariff(provider, name, asked, row)),
        window=row.get("max_input_tokens"),
        max_output=row.get("max_output_tokens"),
        reasons=row.get("supports_reasoning", False if providers.named(provider).flags_all_reasoning else None),
        is_responses_only=row.get("mode") == "responses",
    )


def in_ollama(base: str, model: str, key: str | None) -> ModelFacts:
    """Ask the Ollama server at `base` about a model. Raise `InputError` if it is down or lacks the model."""
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    try:
        response = httpx.post(f"{base}/api/show", json={"model": model}, headers=headers, timeout=30)
        if response.status_code == 404:
            raise InputError(f"Ollama has no model {model}. Run `ollama pull {model}`, or check the name.")
        found = response.raise_for_status().json()
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise InputError(
            redact(f"Ollama does not answer at {base} ({error}). Start it with `ollama serve`, or set OLLAMA_HOST.")
        ) from None
    windows = [value for name, value in found.get("model_info", {}).items() if name.endswith(".context_length")]
    window, capabilities = max(windows, default=None), found.get("capabilities")
    if capabilities is None:  # The server is too old to list them.
        return ModelFacts(window=window, has_tools=True)
    return ModelFacts(window=window, has_tools="tools" in capabilities, reasons="thinking" in capabilities)


def fetch(address: str) -> ModelList:
    """Download the list of models at `address`, in OpenRouter's format.

    No key is sent. The list is cached for a few minutes, so a run's models share one request.
    """
    return _fetch_cached(address, int(time.monotonic() // _KEEP_LIST_S))


@functools.lru_cache(maxsize=8)
def _fetch_cached(address: str, _period: int) -> ModelList:
    """`_period` only makes the cached result expire."""
    url = f"{address}/models"
    try:
        response = httpx.get(url, timeout=15, follow_redirects=True)
        if response.is_success:
            return ModelList({model["id"]: model for model in response.json()["data"] if "id" in model})
        cause = f"HTTP {response.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause = str(error) or type(error).__name__
    except (ValueError, KeyError, TypeError):
        cause = "the answer is no list of models"
    return ModelList({}, printable(redact(f"The list of prices at {url.partition('?')[0]} cannot be read ({cause}).")))


class _ListedRates(BaseModel):
    """A model's prices in OpenRouter's list, in USD for one token.

    Those in an override apply from `min_prompt_tokens` on, or at certain hours.
    """

    prompt: FiniteFloat | None = None
    completion: FiniteFloat | None = None
    internal_reasoning: FiniteFloat | None = None
    input_cache_read: FiniteFloat | None = None
    input_cache_write: FiniteFloat | None = None
    input_cache_write_1h: FiniteFloat | None = None
    min_prompt_tokens: int | None = None
    overrides: list[_ListedRates] | None = None


class _ListedLimits(BaseModel):
    context_length: int | None = None
    max_completion_tokens: int | None = None


class _ListedModel(BaseModel):
    pricing: _ListedRates | None = None
    context_length: int | None = None
    top_provider: _ListedLimits | None = None
    supported_parameters: list[str] | None = None


def _to_price(pricing: _ListedRates) -> Price | None:
    """Convert OpenRouter's rates to a `Price`, or return None if they give none.

    A router, whose price depends on the model that it picks, is listed at -1.
    """
    if pricing.prompt is None or pricing.completion is None or min(pricing.prompt, pricing.completion) < 0:
        return None
    rates = []
    for band in (pricing, *(pricing.overrides or [])):
        above = band.min_prompt_tokens or 0
        inputs = (band.prompt, band.input_cache_write, band.input_cache_write_1h)
        rates += [Rate(False, usd, above) for usd in inputs if usd]
        rates += [Rate(True, usd, above) for usd in (band.completion, band.internal_reasoning) if usd]
    if not rates:
        return Price("free")
    return Price("listed", pricing.prompt, pricing.completion, pricing.input_cache_read or pricing.prompt, tuple(rates))
