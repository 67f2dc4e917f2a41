"""What one attempt has used."""

from __future__ import annotations

import threading
from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Usage:
    cost_usd: float = 0
    cached_cost_usd: float = 0
    """The part of `cost_usd` that paid for cached tokens."""
    tokens_in: int = 0
    tokens_out: int = 0
    tokens_cached: int = 0
    steps: int = 0
    cut_off_replies: int = 0
    cut_prompts: int = 0
    temperature: float | None = None
    max_tokens: int | None = None
    """The limit on a reply, as it was last sent."""

    def add(
        self, tokens_in: int, tokens_out: int, tokens_cached: int, cost: float, cached_rate: float, is_step: bool = True
    ) -> None:
        """Count one reply. One that is asked for again is paid for, and is not a step."""
        self.tokens_in += tokens_in
        self.tokens_out += tokens_out
        self.tokens_cached += tokens_cached
        self.cost_usd += cost
        self.cached_cost_usd += tokens_cached * cached_rate
        self.steps += is_step


@dataclass
class ModelSession:
    """Kept by the controller, so that an attempt's cost is known even if its worker dies."""

    name: str
    label: str
    max_tokens: int
    temperature: float | None
    max_time: float
    usage: Usage = field(default_factory=Usage)
    backed_off: float = 0
    """Seconds lost to the provider's faults."""
    last_prompt: tuple[str, int] = ("", 0)
    """The last request's messages as JSON, and the tokens that they were."""
    last_relayed: dict[str, tuple[Counter[tuple[str, int]], int]] = field(default_factory=dict)
    """Likewise for an outside agent: the parts of its last request to each model."""
    closed: threading.Event = field(default_factory=threading.Event)
    calling: threading.Lock = field(default_factory=threading.Lock)
