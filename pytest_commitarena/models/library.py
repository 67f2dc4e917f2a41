"""Import litellm, set so that it fetches nothing, reads no .env and prints nothing."""

from __future__ import annotations

import functools
import gc
import logging
import os
import warnings
from typing import Any

NOISY = r"(pydantic|litellm)(\.|$)"
"""Modules whose warnings are about their own code."""


@functools.cache
def litellm() -> Any:
    os.environ |= {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        "LITELLM_MODE": "PRODUCTION",
    }
    warnings.filterwarnings("ignore", module=NOISY)
    gc.disable()  # It makes a million objects that all stay, and collecting among them takes a second.
    try:
        import litellm as module
    finally:
        gc.freeze()
        gc.enable()

    module.disable_hf_tokenizer_download = module.suppress_debug_info = True
    logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
    return module


def key_variables_in_litellm(provider: str) -> tuple[str, ...]:
    """Return the key's variables for a provider that litellm declares as data, in its `providers.json`."""
    litellm()
    from litellm.llms.openai_like.json_loader import JSONProviderRegistry

    declared = JSONProviderRegistry.get(provider)
    return tuple(declared.api_key_envs) if declared else ()
