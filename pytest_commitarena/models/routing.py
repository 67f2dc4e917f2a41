"""Limit the price of the hosts to which OpenRouter may route a call. Its list has only a model's lowest price."""

from __future__ import annotations

from dataclasses import replace

from pytest_commitarena.errors import InputError
from pytest_commitarena.models.json_values import Json, object_at
from pytest_commitarena.models.prices import Price, Rate

_OVER_LISTED = 2
"""A host may charge this many times the listed price. With less, one host's outage could stop the model."""


def with_host_limit(price: Price, listed: Price | None, params: Json) -> Price:
    """Return `price` with the most that a host may charge, and with a worst case that covers such a host.

    The limit is the user's own `max_price`, or else a given price, or else twice the listed one.
    """
    factor = 1 if price.source == "given" else _OVER_LISTED
    own = object_at(_preferences(params), "max_price")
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


def body_fields(params: Json, price: Price) -> Json:
    """Return what a request's body needs to keep the call within `price`: `max_price`, among the user's preferences."""
    if price.host_limit is None:
        return {}
    preferences = _preferences(params)
    most_in, most_out = (round(usd * 1e6, 9) for usd in price.host_limit)
    limit = {"prompt": most_in, "completion": most_out} | object_at(preferences, "max_price")
    return {"provider": preferences | {"max_price": limit}}


def _preferences(params: Json) -> Json:
    """Return the user's preferences among hosts. litellm takes them as a parameter, or in `extra_body`."""
    return object_at(params, "provider") | object_at(object_at(params, "extra_body"), "provider")
