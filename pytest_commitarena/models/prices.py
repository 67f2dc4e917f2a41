"""What a model's tokens cost, and the most that a call can cost."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from pytest_commitarena.models.tariff import Tariff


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
