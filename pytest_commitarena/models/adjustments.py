"""Change a model's calls to what its provider accepts, for our own calls and for relayed ones alike."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field

from pytest_commitarena.models.faults import Fault

_SMALLEST_GUESS = 4000
"""A reply limit is lowered below this only to a number that the provider names."""


@dataclass(frozen=True)
class SentParams:
    """The parameters that one call was sent with, of those that a provider may refuse."""

    model: str
    max_tokens: int
    has_optional_temperature: bool
    """It had a temperature that does not come from the user's `params`."""
    used_completion_tokens: bool


@dataclass
class Adjustments:
    """The changes that one model's calls need, learnt from its provider's refusals."""

    takes_temperature: bool = True
    wants_completion_tokens: bool = False
    max_tokens: int | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock, repr=False)

    def accepted_limit(self, max_tokens: int) -> int:
        """Return `max_tokens`, lowered to the reply limit that the provider is known to accept."""
        return min(max_tokens, self.max_tokens or max_tokens)

    def learn(self, fault: Fault, sent: SentParams) -> bool:
        """Record a change that may avoid `fault`. Return whether to retry, because the call would now differ."""
        if fault.kind == "temperature" and sent.has_optional_temperature:
            self.takes_temperature = False
            return True
        if fault.kind == "limit_name" and not sent.used_completion_tokens:
            self.wants_completion_tokens = True
            return True
        lower = _lower_limit(fault, sent.max_tokens)
        if not lower or lower >= sent.max_tokens:
            return False
        with self._lock:
            self.max_tokens = self.accepted_limit(lower)
        return True


def _lower_limit(fault: Fault, sent: int) -> int | None:
    """Return a reply limit that the provider may accept, if the one that was sent can have caused `fault`."""
    if fault.kind == "reply_limit":
        return fault.limit if fault.limit and fault.limit < sent else max(sent // 2, _SMALLEST_GUESS)
    if fault.kind == "overflow" and fault.limit:
        return fault.limit // 2
    if fault.kind == "too_large" and fault.limit and fault.requested:
        # The reply limit counts towards the tokens of a minute, whether or not it is used.
        half, prompt = fault.limit // 2, fault.requested - sent
        return half if half >= _SMALLEST_GUESS and 0 <= prompt <= half else None
    return None
