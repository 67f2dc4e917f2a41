"""Choose each call's time-out, and decide when to stop a model whose calls keep timing out."""

from __future__ import annotations

import ipaddress
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

from pytest_commitarena.models.endpoints import Endpoint

MAX_STALLS = 3
# The seconds before the first token, and the tokens a second after it, that a call is given.
_HOSTED = 60, 40.0
_LOCAL = 600, 3.0
_LONG_REPLY = 500
"""The speed of a shorter reply says more about the wait for its first token than about the model."""


class StallTracker:
    """Tracks one model's speed and its time-outs since it last answered, to set the time-out of its next call."""

    def __init__(self, endpoint: Endpoint) -> None:
        given = endpoint.params.get("timeout")
        self._user_timeout = float(given) if isinstance(given, int | float) and given > 0 else None
        self._first_token_s, self._tokens_per_s = _LOCAL if _is_local(endpoint) else _HOSTED
        self._lock = threading.Lock()
        self._last_counted = 0.0
        self.count = 0
        """Calls that stalled at the same time count as one."""
        self.usd = 0.0
        """What the stalls have taken from the cap."""

    def timeout(self, max_tokens: int, max_time: float) -> float:
        """Return the seconds that a call may take. They double with each stall, in case the model is only slow."""
        suited = (self._first_token_s + max_tokens / self._tokens_per_s) * 2.0**self.count
        return self._user_timeout or min(suited, max_time)

    def record_answer(self, tokens_out: int, seconds: float) -> None:
        """Reset the count of stalls, and lower the expected speed if a long reply came slowly."""
        with self._lock:
            self.count, self.usd = 0, 0.0
            if tokens_out >= _LONG_REPLY and seconds > 0:
                self._tokens_per_s = min(self._tokens_per_s, tokens_out / seconds / 1.5)

    def record_stall(self, started: float, usd: float) -> None:
        """Count a call that timed out, and the `usd` that it took from the cap."""
        with self._lock:
            self.usd += usd
            if started >= self._last_counted:
                self.count, self._last_counted = self.count + 1, time.monotonic()

    def should_stop(self, cap: float, has_ever_answered: bool) -> bool:
        """Return whether to stop the model: after a few stalls in a row, or before they cost half the cap."""
        if self.count < (2 if has_ever_answered else 1):
            return False
        return self.count >= MAX_STALLS or self.usd + self.usd / self.count > cap / 2


def _is_local(endpoint: Endpoint) -> bool:
    """Return whether the model runs on the user's own machine or network."""
    host = urlsplit(endpoint.api_base or "").hostname
    if endpoint.is_ollama or endpoint.provider in ("hosted_vllm", "llamafile", "lm_studio"):
        return True
    if not host:
        return False
    with suppress(ValueError):
        return not ipaddress.ip_address(host).is_global
    return "." not in host or host.endswith((".local", ".internal", ".lan"))
