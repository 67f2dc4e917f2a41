"""Ask an Ollama server about a model before any work is done."""

from __future__ import annotations

import os
from dataclasses import dataclass
from urllib.parse import urlsplit

import httpx

from pytest_commitarena.errors import InputError
from pytest_commitarena.util.text import redact

# Ollama's own default is 4,096, past which it cuts the prompt in silence. A larger window costs memory.
DEFAULT_WINDOW = 32_768


@dataclass(frozen=True)
class ModelInfo:
    """What an Ollama server says of a model: its window, and whether it can call tools and reason."""

    window: int | None
    has_tools: bool
    reasons: bool | None
    """None if the server is too old to list capabilities."""


def address() -> str:
    """Return the Ollama server's URL, from the environment or else the default.

    `OLLAMA_HOST` may lack a scheme or a port, and is often the address that the server listens on.
    """
    host = (os.environ.get("OLLAMA_HOST") or os.environ.get("OLLAMA_API_BASE") or "127.0.0.1").strip()
    host = host.replace("0.0.0.0", "127.0.0.1").rstrip("/")
    if "://" in host:
        return host
    host = f"http://{'127.0.0.1' if host.startswith(':') else ''}{host}"
    return host if urlsplit(host).netloc.rpartition("]")[2].count(":") else f"{host}:11434"


def show(base: str, model: str, key: str | None) -> ModelInfo:
    """Ask the Ollama server at `base` about a model. Raise `InputError` if it is down or lacks the model."""
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    try:
        response = httpx.post(f"{base}/api/show", json={"model": model}, headers=headers, timeout=30)
        if response.status_code == 404:
            raise InputError(f"Ollama has no model {model}. Run `ollama pull {model}`, or check the name.")
        found = response.raise_for_status().json()
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise InputError(
            redact(f"Ollama does not answer at {base} ({error}). Start it with `ollama serve`, or set OLLAMA_HOST.")
        ) from None
    windows = [value for name, value in found.get("model_info", {}).items() if name.endswith(".context_length")]
    window, capabilities = max(windows, default=None), found.get("capabilities")
    if capabilities is None:
        return ModelInfo(window, has_tools=True, reasons=None)
    return ModelInfo(window, has_tools="tools" in capabilities, reasons="thinking" in capabilities)
