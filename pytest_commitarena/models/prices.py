"""What a model's tokens cost, and the most that a call can cost."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

_DEARER_INPUT = re.compile(r"(?:input_cost_per_token|cache_creation_input_token_cost)(?:_above_\w+?)?(_priority)?")
_DEARER_OUTPUT = re.compile(r"output_cost_per_(?:reasoning_)?token(?:_above_\w+?)?(_priority)?")


@dataclass(frozen=True)
class Price:
    """USD for one token."""

    source: Literal["given", "listed", "free"]
    input: float = 0
    output: float = 0
    cached: float = 0
    dearest_input: float = 0
    """Long prompts and writes to a cache can cost more."""
    dearest_output: float = 0

    @classmethod
    def given(cls, per_million: tuple[float, float]) -> Price:
        tokens_in, tokens_out = (usd / 1e6 for usd in per_million)
        return cls("given", tokens_in, tokens_out, tokens_in, tokens_in, tokens_out)

    @classmethod
    def listed(cls, row: Mapping[str, Any], priority: bool) -> Price | None:
        """From a row of litellm's list. Its zeros stand for "unknown" as often as for "free"."""
        rows = [row, *(row.get("tiered_pricing") or [])]

        def dearest(pattern: re.Pattern[str]) -> float:
            matches = [(pattern.fullmatch(key), value) for one in rows for key, value in one.items()]
            return max((value or 0 for found, value in matches if found and (priority or not found[1])), default=0)

        most_in, most_out = dearest(_DEARER_INPUT), dearest(_DEARER_OUTPUT)
        if not (most_in and most_out):
            return None
        usual_in, usual_out = (row.get("input_cost_per_token") or most_in, row.get("output_cost_per_token") or most_out)
        return cls("listed", usual_in, usual_out, row.get("cache_read_input_token_cost") or usual_in, most_in, most_out)

    def of(self, tokens_in: int, tokens_out: int, tokens_cached: int = 0) -> float:
        return (tokens_in - tokens_cached) * self.input + tokens_cached * self.cached + tokens_out * self.output

    def worst(self, tokens_in: int, tokens_out: int) -> float:
        return tokens_in * self.dearest_input + tokens_out * self.dearest_output
