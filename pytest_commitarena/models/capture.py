"""Capture raw response bodies, because litellm drops the message and the usage of most errors inside a 200."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pytest_commitarena.models import library

_bodies: ContextVar[list[str] | None] = ContextVar("bodies", default=None)


@contextmanager
def responses_into(bodies: list[str]) -> Iterator[None]:
    """Append to `bodies` the text of each JSON response that litellm receives on this thread inside the block."""
    _register_callback()
    token = _bodies.set(bodies)
    try:
        yield
    finally:
        _bodies.reset(token)


@functools.cache
def _register_callback() -> None:
    """Have litellm pass every response to `_capture_body`. Only the first call has an effect."""
    library.on_each_response(_capture_body)


def _capture_body(text: str) -> None:
    """Append `text` to this thread's list of bodies, if it is a JSON object and not one of litellm's exceptions."""
    bodies = _bodies.get()
    if bodies is not None and text.lstrip().startswith("{"):
        bodies.append(text)
