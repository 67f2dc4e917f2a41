"""What a model's tokens cost, and the most that a call can cost."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from pytest_commitarena.errors import InputError
from pytest_commitarena.models import library
from pytest_commitarena.models.library import litellm
from pytest_commitarena.util.untrusted import Json, table

HIDDEN_TOKENS = 1000
"""An allowance for what a provider adds to a prompt, such as its own text on tools."""
_OVER_LISTED = 2
"""A host behind OpenRouter may charge this many times the listed price. With less, one outage could stop a model."""


class Terms(NamedTuple):
    """How a call is served, as far as that changes its price. The names are those in requests and replies."""

    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None

    @classmethod
    def named_in(cls, *objects: Mapping[str, Any]) -> Terms:
        """Return the terms that any of these JSON objects names. A later one wins."""
        return cls(**{name: one[name] for one in objects for name in cls._fields if isinstance(one.get(name), str)})


@dataclass(frozen=True)
class Tariff:
    """Asks litellm what a model in its list costs, on the terms that the user's `params` ask for."""

    provider: str
    name: str
    asked: Terms
    row: Mapping[str, Any] = field(compare=False, repr=False)

    def cost(self, usage: Mapping[str, Any], served: Terms, api_base: str | None) -> float:
        """Return the USD for `usage`, in litellm's form, on the terms that the reply names or else those asked for."""
        terms = Terms.named_in(self.asked._asdict(), served._asdict())
        return sum(self._ask(usage, terms, {"data_residency": library.data_residency(self.provider, api_base)}))

    def worst(self, tokens_in: int, tokens_out: int) -> float:
        """Return the most that litellm charges for these tokens, however they are cached and wherever they are served.

        An account's own settings can choose the region and the priority tier, so both count even if not asked for.
        """
        tiers = {None, self.asked.service_tier}
        if self.asked.service_tier in (None, "auto"):
            tiers.add("priority")
        most_in = most_out = 0.0
        for usage, tier, region in itertools.product(_usages(tokens_in, tokens_out), tiers, self._regions):
            terms = Terms(tier, self.asked.speed, self.asked.inference_geo or "us")
            usd_in, usd_out = self._ask(usage, terms, region)
            most_in, most_out = max(most_in, usd_in), max(most_out, usd_out)
        return most_in + most_out

    @functools.cached_property
    def _regions(self) -> list[dict[str, Any]]:
        """litellm's arguments for each region in which this model may have another price."""
        # litellm's code for some providers ignores rates that the model's row has, unless it is handed the row.
        regions: list[dict[str, Any]] = [{"requested_model_info_override": self.row}]
        regions.append({"vertex_location": "us-east5"})  # Every location but `global` has the same surcharge.
        regions += [{"data_residency": name} for name in library.data_residencies()]
        for key in litellm().model_cost:
            provider, _, rest = key.partition("/")
            region, _, name = rest.partition("/")
            if (provider, name) == (self.provider, self.name):
                regions.append({"region_name": region})
        return regions

    def _ask(self, usage: Mapping[str, Any], terms: Terms, region: Mapping[str, Any]) -> tuple[float, float]:
        """Return the USD for the input and for the output. Both are 0 if litellm cannot price the call."""
        with suppress(Exception):  # It raises plain `Exception`.
            usd_in, usd_out = litellm().cost_per_token(
                f"{self.provider}/{self.name}",
                custom_llm_provider=self.provider,
                usage_object=litellm().Usage(**usage, speed=terms.speed, inference_geo=terms.inference_geo),
                service_tier=terms.service_tier,
                **region,
            )
            return float(usd_in), float(usd_out)
        return 0, 0


def _usages(tokens_in: int, tokens_out: int) -> Iterator[dict[str, Any]]:
    """Yield each way in which these tokens can be billed: plain, as reasoning, or as written to each kind of cache."""
    plain = {"prompt_tokens": tokens_in, "completion_tokens": tokens_out, "total_tokens": tokens_in + tokens_out}
    yield plain
    yield plain | {"completion_tokens_details": {"reasoning_tokens": tokens_out}}
    for kind in library.cache_kinds():
        written = {"cache_creation_tokens": tokens_in, "cache_creation_token_details": {kind: tokens_in}}
        yield plain | {"prompt_tokens_details": written}


class Rate(NamedTuple):
    """One price in USD for an input or an output token, which may apply only to long prompts."""

    is_output: bool
    usd: float
    above: int = 0
    """It applies only to a prompt of more tokens than this."""


@dataclass(frozen=True)
class Price:
    """A model's prices in USD for one input, output and cached token, and where they come from."""

    source: Literal["given", "listed", "free"]
    input: float = 0
    output: float = 0
    cached: float = 0
    higher_rates: tuple[Rate, ...] = ()
    """For long prompts and writes to a cache, in OpenRouter's list."""
    tariff: Tariff | None = None
    """For a model in litellm's list, which knows its other rates."""
    host_limit: tuple[float, float] | None = None
    """At OpenRouter, the most that a host may charge for an input and an output token."""

    @classmethod
    def given(cls, per_million: tuple[float, ...]) -> Price:
        """Return the price from the user's USD per million tokens of input, output and, optionally, cached input."""
        tokens_in, tokens_out, *cached = (usd / 1e6 for usd in per_million)
        return cls("given", tokens_in, tokens_out, cached[0] if cached else tokens_in)

    @classmethod
    def listed(cls, row: Mapping[str, Any], tariff: Tariff | None) -> Price | None:
        """Return the price in a row of litellm's list, or None if the row gives none.

        A zero counts as none, because in that list it stands for "unknown" as often as for "free".
        """
        bands = row.get("tiered_pricing") or []
        usd_in, usd_out = (
            row.get(key) or max((band.get(key) or 0 for band in bands), default=0)
            for key in ("input_cost_per_token", "output_cost_per_token")
        )
        if not (usd_in and usd_out):
            return None
        return cls("listed", usd_in, usd_out, row.get("cache_read_input_token_cost") or usd_in, tariff=tariff)

    def of(self, tokens_in: int, tokens_out: int, tokens_cached: int = 0) -> float:
        """Return the cost in USD of these tokens at the usual rates. `tokens_in` includes `tokens_cached`."""
        return (tokens_in - tokens_cached) * self.input + tokens_cached * self.cached + tokens_out * self.output

    def worst(self, tokens_in: int, tokens_out: int) -> float:
        """Return the most that these tokens can cost in USD, at the highest rates that could apply."""
        rates = [Rate(False, self.input), Rate(True, self.output)]
        rates += [rate for rate in self.higher_rates if tokens_in >= rate.above]
        most_in = max(rate.usd for rate in rates if not rate.is_output)
        most_out = max(rate.usd for rate in rates if rate.is_output)
        listed = self.tariff.worst(tokens_in, tokens_out) if self.tariff else 0
        return max(tokens_in * most_in + tokens_out * most_out, listed)


def with_host_limit(price: Price, listed: Price | None, params: Json) -> Price:
    """Return `price` with the most that one of OpenRouter's hosts may charge, and a worst case that covers that host.

    Its list has only the lowest price. The limit is the user's own `max_price`, or else a given price, or else twice
    the listed one.
    """
    factor = 1 if price.source == "given" else _OVER_LISTED
    own = table(_preferences(params), "max_price")
    try:
        most_in = float(own["prompt"]) / 1e6 if "prompt" in own else price.input * factor
        most_out = float(own["completion"]) / 1e6 if "completion" in own else price.output * factor
    except (TypeError, ValueError):
        raise InputError("`max_price` in `params` needs numbers: USD per million tokens.") from None
    rates = [Rate(False, most_in), Rate(True, most_out)]
    if listed and listed.input and listed.output:  # A host's rates for caches and long prompts rise with its price.
        for rate in listed.higher_rates:
            scale = most_out / listed.output if rate.is_output else most_in / listed.input
            rates.append(rate._replace(usd=rate.usd * scale))
    return replace(price, higher_rates=tuple(rates), host_limit=(most_in, most_out))


def routing_fields(params: Json, price: Price) -> Json:
    """Return what a request's body needs to keep the call within `price`: `max_price`, among the user's preferences."""
    if price.host_limit is None:
        return {}
    preferences = _preferences(params)
    most_in, most_out = (round(usd * 1e6, 9) for usd in price.host_limit)
    limit = {"prompt": most_in, "completion": most_out} | table(preferences, "max_price")
    return {"provider": preferences | {"max_price": limit}}


def _preferences(params: Json) -> Json:
    """Return the user's preferences among hosts. litellm takes them as a parameter, or in `extra_body`."""
    return table(params, "provider") | table(table(params, "extra_body"), "provider")
