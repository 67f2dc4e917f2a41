"""Keep a response's body as it came, for litellm drops the message and the usage of most errors inside a 200."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pytest_commitarena.models.library import litellm

_bodies: ContextVar[list[str] | None] = ContextVar("bodies", default=None)


@contextmanager
def responses_into(bodies: list[str]) -> Iterator[None]:
    """Append to `bodies` each JSON object that litellm receives on this thread inside the block."""
    _register()
    token = _bodies.set(bodies)
    try:
        yield
    finally:
        _bodies.reset(token)


@functools.cache
def _register() -> None:
    """The callback is global, because litellm forgets a call's own `logger_fn` on the way to the Responses API."""
    base = litellm().integrations.custom_logger.CustomLogger
    litellm().input_callback.append(type("BodyLogger", (base,), {"log_post_api_call": staticmethod(_keep)})())


def _keep(kwargs: Mapping[str, Any], **_: object) -> None:
    """litellm also logs the text of its own exceptions under this key."""
    bodies, text = _bodies.get(), kwargs.get("original_response")
    if bodies is not None and isinstance(text, str) and text.lstrip().startswith("{"):
        bodies.append(text)
