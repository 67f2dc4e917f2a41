"""One attempt's limits on model calls, and what it has used."""

from __future__ import annotations

import threading
from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Usage:
    """The tokens, money and steps that one attempt has used, and the parameters of its last call."""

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


@dataclass
class ModelSession:
    """The state of one attempt's model calls: its limits, its usage and its last prompt.

    The controller keeps it, so that an attempt's cost is known even if its worker dies.
    """

    name: str
    """The attempt's name."""
    label: str
    """The contestant's label."""
    max_tokens: int
    temperature: float | None
    max_time: float
    usage: Usage = field(default_factory=Usage)
    backed_off: float = 0
    """Seconds lost to the provider's faults."""
    last_prompt: tuple[str, int] = ("", 0)
    """The last request's messages as JSON, and the provider's count of their tokens."""
    last_relayed: dict[str, tuple[Counter[tuple[str, int]], int]] = field(default_factory=dict)
    """Likewise for an outside agent: the parts of its last request to each model."""
    closed: threading.Event = field(default_factory=threading.Event)
    """Set when the attempt is given up. No further call is made for it."""
    calling: threading.Lock = field(default_factory=threading.Lock)
    """Held while one of the attempt's calls is under way, through all its tries."""
