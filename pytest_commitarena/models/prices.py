"""What a model's tokens cost, and the most that a call can cost."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

_RATE = re.compile(
    r"(?:input_cost_per_token|cache_creation_input_token_cost|(?P<output>output)_cost_per_(?:reasoning_)?token)"
    r"(?:_above_\d+hr)?(?:_above_(?P<thousands>\d+)k_tokens)?(?:_(?P<tier>[a-z]+))?"
)


class Rate(NamedTuple):
    is_output: bool
    usd: float
    above: int = 0
    """It applies only to a prompt of more tokens than this."""


@dataclass(frozen=True)
class Price:
    """USD for one token."""

    source: Literal["given", "listed", "free"]
    input: float = 0
    output: float = 0
    cached: float = 0
    higher_rates: tuple[Rate, ...] = ()
    """For long prompts, writes to a cache, and the service tier that the user chose."""

    @classmethod
    def given(cls, per_million: tuple[float, ...]) -> Price:
        """From the user's prices for input, output and, if there is a third, cached input."""
        tokens_in, tokens_out, *cached = (usd / 1e6 for usd in per_million)
        return cls("given", tokens_in, tokens_out, cached[0] if cached else tokens_in)

    @classmethod
    def listed(cls, row: Mapping[str, Any], tier: object) -> Price | None:
        """From a row of litellm's list. Its zeros stand for "unknown" as often as for "free"."""
        tiers = (None, tier, "priority") if tier else (None,)  # `auto` may turn out to be `priority`.
        found = [
            (_RATE.fullmatch(key), usd) for one in (row, *(row.get("tiered_pricing") or [])) for key, usd in one.items()
        ]
        rates = tuple(
            Rate(bool(key["output"]), usd, 1000 * int(key["thousands"] or 0))
            for key, usd in found
            if key and usd and key["tier"] in tiers
        )
        most_in, most_out = (
            max((rate.usd for rate in rates if rate.is_output == side), default=0) for side in (False, True)
        )
        if not (most_in and most_out):
            return None
        usual_in, usual_out = row.get("input_cost_per_token") or most_in, row.get("output_cost_per_token") or most_out
        return cls("listed", usual_in, usual_out, row.get("cache_read_input_token_cost") or usual_in, rates)

    def of(self, tokens_in: int, tokens_out: int, tokens_cached: int = 0) -> float:
        return (tokens_in - tokens_cached) * self.input + tokens_cached * self.cached + tokens_out * self.output

    def worst(self, tokens_in: int, tokens_out: int) -> float:
        rates = [
            Rate(False, self.input),
            Rate(True, self.output),
            *(one for one in self.higher_rates if tokens_in >= one.above),
        ]
        most_in, most_out = (max(rate.usd for rate in rates if rate.is_output == side) for side in (False, True))
        return tokens_in * most_in + tokens_out * most_out
