"""Import litellm, and wrap every private or undocumented part of it that we use.

No other module may use such a part. Each has a test in `tests/models/providers/test_library.py`, which names it if a
new version of litellm removes it.
"""

from __future__ import annotations

import functools
import gc
import json
import logging
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

NOISY = r"(pydantic|litellm)(\.|$)"
"""Modules whose warnings are about their own code."""
_watchers: ContextVar[tuple[Callable[[Any], None], Callable[[str], None]] | None] = ContextVar("watchers", default=None)


@functools.cache
def litellm() -> Any:
    """Import and return litellm, configured so that it fetches nothing, reads no .env and prints nothing."""
    os.environ |= {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        "LITELLM_MODE": "PRODUCTION",
    }
    warnings.filterwarnings("ignore", module=NOISY)
    gc.disable()  # The import makes a million objects that all stay, and collecting among them takes a second.
    try:
        import litellm as module
    finally:
        gc.freeze()
        gc.enable()

    module.disable_hf_tokenizer_download = module.suppress_debug_info = True
    logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
    return module


def provider_names() -> list[str]:
    return [str(getattr(provider, "value", provider)) for provider in litellm().provider_list]


def is_openai_compatible(provider: str) -> bool:
    return provider in litellm().openai_compatible_providers


def key_variables_in_litellm(provider: str) -> tuple[str, ...]:
    """Return the environment variables that may hold a provider's key, if litellm's `providers.json` declares it."""
    litellm()
    from litellm.llms.openai_like.json_loader import JSONProviderRegistry

    declared = JSONProviderRegistry.get(provider)
    return tuple(declared.api_key_envs) if declared else ()


def data_residencies() -> list[str]:
    """Return the names of the regions for which OpenAI has an address of its own, and may charge more."""
    return [region.value for region in litellm().types.utils.DataResidency]


def data_residency(provider: str, api_base: str | None) -> str | None:
    """Return the one of `data_residencies` that an address belongs to, if any."""
    litellm()
    from litellm.llms.openai.data_residency import infer_openai_data_residency

    return infer_openai_data_residency(provider, api_base)


def cache_kinds() -> list[str]:
    """Return the keys under which a usage counts writes to a cache, one for each length of time that they are kept."""
    return list(litellm().types.utils.CacheCreationTokenDetails.model_fields)


def listed_cost(response: Any) -> float | None:
    """Return the cost in USD that litellm worked out for a response from its own price list, if it did."""
    cost: float | None = response._hidden_params.get("response_cost")
    return cost


@contextmanager
def watching(on_request: Callable[[Any], None], on_response: Callable[[str], None]) -> Iterator[None]:
    """Pass on the JSON body of each request that this thread sends in the block, and the text of each JSON response.

    litellm changes parameters on the way, and drops the message and the usage of most errors inside a 200.
    """
    _register_callbacks()
    token = _watchers.set((on_request, on_response))
    try:
        yield
    finally:
        _watchers.reset(token)


@functools.cache
def _register_callbacks() -> None:
    """They are global, because litellm forgets a call's own `logger_fn` on the way to the Responses API."""

    def before_request(details: Mapping[str, Any]) -> None:
        body = details.get("additional_args", {}).get("complete_input_dict")
        if body and (watchers := _watchers.get()):
            watchers[0](json.loads(body) if isinstance(body, str | bytes) else body)

    def after_response(kwargs: Mapping[str, Any], **_: object) -> None:
        text = kwargs.get("original_response")  # It may also be the text of one of litellm's own exceptions.
        if isinstance(text, str) and text.lstrip().startswith("{") and (watchers := _watchers.get()):
            watchers[1](text)

    base = litellm().integrations.custom_logger.CustomLogger
    logger_class = type("BodyLogger", (base,), {"log_post_api_call": staticmethod(after_response)})
    litellm().input_callback.extend([logger_class(), before_request])
