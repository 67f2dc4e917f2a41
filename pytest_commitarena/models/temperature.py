"""Observe the temperature in the request that litellm really sends. For some models it drops or lowers it."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pytest_commitarena.models.library import litellm

Observer = Callable[[float | None], None]

# Where OpenAI's SDK, Gemini, Ollama and Bedrock may hold it, besides the top of the request.
_SECTIONS = ("extra_body", "generationConfig", "options", "inferenceConfig")
_observer: ContextVar[Observer | None] = ContextVar("observer", default=None)


@contextmanager
def observed(observer: Observer) -> Iterator[None]:
    """Call `observer` for each request that this thread sends inside the block."""
    _register()
    token = _observer.set(observer)
    try:
        yield
    finally:
        _observer.reset(token)


@functools.cache
def _register() -> None:
    """The callback is global, because litellm forgets a call's own `logger_fn` on the way to the Responses API."""
    litellm().input_callback.append(_before_request)


def _before_request(details: Mapping[str, Any]) -> None:
    observer, body = _observer.get(), details.get("additional_args", {}).get("complete_input_dict")
    if observer is None or not body:
        return
    body = json.loads(body) if isinstance(body, str | bytes) else body
    places = [*(body.get(name) or {} for name in _SECTIONS), body]
    observer(next((place["temperature"] for place in places if "temperature" in place), None))
