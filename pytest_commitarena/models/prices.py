"""What a model's tokens cost, and the most that a call can cost."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

_RATE = re.compile(
    r"(?:input_cost_per_token|cache_creation_input_token_cost|(?P<output>output)_cost_per_(?:reasoning_)?token)"
    r"(?:_above_\d+hr)?(?:_above_(?P<thousands>\d+)k_tokens)?(?:_(?P<tier>[a-z]+))?"
)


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
    """For long prompts, writes to a cache, and the service tier that the user chose."""

    @classmethod
    def given(cls, per_million: tuple[float, ...]) -> Price:
        """Return the price from the user's USD per million tokens of input, output and, optionally, cached input."""
        tokens_in, tokens_out, *cached = (usd / 1e6 for usd in per_million)
        return cls("given", tokens_in, tokens_out, cached[0] if cached else tokens_in)

    @classmethod
    def listed(cls, row: Mapping[str, Any], tier: object) -> Price | None:
        """Return the price in a row of litellm's list for a service tier, or None if the row gives none.

        A zero counts as none, because in that list it stands for "unknown" as often as for "free".
        """
        tiers = (None, tier, "priority") if tier else (None,)  # `auto` may turn out to be `priority`.
        rates = []
        for table in (row, *(row.get("tiered_pricing") or [])):
            for name, usd in table.items():
                key = _RATE.fullmatch(name)
                if key and usd and key["tier"] in tiers:
                    rates.append(Rate(bool(key["output"]), usd, 1000 * int(key["thousands"] or 0)))
        most_in, most_out = _highest_rates(rates)
        if not (most_in and most_out):
            return None
        usual_in, usual_out = row.get("input_cost_per_token") or most_in, row.get("output_cost_per_token") or most_out
        return cls("listed", usual_in, usual_out, row.get("cache_read_input_token_cost") or usual_in, tuple(rates))

    def of(self, tokens_in: int, tokens_out: int, tokens_cached: int = 0) -> float:
        """Return the cost in USD of these tokens at the usual rates. `tokens_in` includes `tokens_cached`."""
        return (tokens_in - tokens_cached) * self.input + tokens_cached * self.cached + tokens_out * self.output

    def worst(self, tokens_in: int, tokens_out: int) -> float:
        """Return the most that these tokens can cost in USD, at the highest rates that could apply."""
        rates = [Rate(False, self.input), Rate(True, self.output)]
        rates += [rate for rate in self.higher_rates if tokens_in >= rate.above]
        most_in, most_out = _highest_rates(rates)
        return tokens_in * most_in + tokens_out * most_out


def _highest_rates(rates: Sequence[Rate]) -> tuple[float, float]:
    """Return the highest price of an input token and of an output token, or 0 where there is none."""
    highest_in = max((rate.usd for rate in rates if not rate.is_output), default=0)
    highest_out = max((rate.usd for rate in rates if rate.is_output), default=0)
    return highest_in, highest_out
