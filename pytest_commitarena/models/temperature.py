"""Observe the temperature in the request that litellm really sends. For some models it drops or lowers it."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pytest_commitarena.models import library

Observer = Callable[[float | None], None]

# Where OpenAI's SDK, Gemini, Ollama and Bedrock may hold it, besides the top of the request.
_SECTIONS = ("extra_body", "generationConfig", "options", "inferenceConfig")
_observer: ContextVar[Observer | None] = ContextVar("observer", default=None)


@contextmanager
def observe_temperature(observer: Observer) -> Iterator[None]:
    """Call `observer` with the temperature, or None, of each request that this thread sends inside the block."""
    _register_callback()
    token = _observer.set(observer)
    try:
        yield
    finally:
        _observer.reset(token)


@functools.cache
def _register_callback() -> None:
    """Have litellm pass every request to `_report_temperature`. Only the first call has an effect."""
    library.on_each_request(_report_temperature)


def _report_temperature(body: Any) -> None:
    """Find the temperature in a request's body, and pass it to this thread's observer if there is one."""
    observer = _observer.get()
    if observer is None:
        return
    body = json.loads(body) if isinstance(body, str | bytes) else body
    places = [*(body.get(name) or {} for name in _SECTIONS), body]
    observer(next((place["temperature"] for place in places if "temperature" in place), None))
