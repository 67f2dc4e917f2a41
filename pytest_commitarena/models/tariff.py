"""Ask litellm what a call to a model in its list costs, and the most that it can cost."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pytest_commitarena.models import library
from pytest_commitarena.models.library import litellm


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
    """A model in litellm's list, with the terms that the user's `params` ask for."""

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
