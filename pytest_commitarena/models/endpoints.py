"""From a user's entry to everything that a call needs. What is missing is refused here, before any work."""

from __future__ import annotations

import ipaddress
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from pytest_commitarena.config import Entry
from pytest_commitarena.errors import InputError
from pytest_commitarena.models import ollama
from pytest_commitarena.models.library import litellm
from pytest_commitarena.models.prices import Price
from pytest_commitarena.text import nearest, without_credentials

NO_TOOLS = "{label} has no tool support, so it cannot be an agent. Run it with `harness` set to `diff`."
USUAL_ADDRESSES = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "openrouter": "https://openrouter.ai/api/v1",
    "mistral": "https://api.mistral.ai/v1",
}
_OLLAMA = "ollama_chat"
_NO_KEY_NEEDED = "none"
_RESPONSES = "responses/"
# These would change what a call can cost, behind the ledger's back.
_RESERVED_PARAMS = (
    *("model", "messages", "tools", "stream", "n", "best_of", "max_tokens", "max_completion_tokens"),
    *(
        "max_output_tokens",
        "num_predict",
        "num_retries",
        "max_retries",
        "fallbacks",
        "web_search_options",
        "api_key",
        "api_base",
    ),
)


@dataclass(frozen=True)
class Endpoint:
    label: str
    provider: str
    name: str
    """The model's name at its provider."""
    api_base: str | None
    price: Price
    window: int | None = None
    max_output: int | None = None
    max_calls: int | None = None
    api_key: str | None = field(default=None, repr=False)
    key_variable: str = ""
    params: dict[str, Any] = field(default_factory=dict, repr=False)
    side_models: dict[str, Price] = field(default_factory=dict)
    """Others that an outside agent may call at the same address."""
    reasons: bool | None = None
    """Whether the model thinks before it answers. None: not known."""
    uses_responses: bool = False
    """Whether it must be called through OpenAI's Responses API."""

    @property
    def is_ollama(self) -> bool:
        return self.provider == _OLLAMA


def describe(entry: Entry) -> Endpoint:
    """With the price, and with no key and no request."""
    provider, written = _split(entry.model)
    name = written.removeprefix(_RESPONSES)
    if taken := [key for key in _RESERVED_PARAMS if key in entry.params]:
        raise InputError(
            f"`params` of {entry.label} may not set `{taken[0]}`. Use the settings `max-tokens`, `api_base` "
            "and `api_key_env`; the others would get round the cap."
        )
    variables = (f"{provider.upper()}_BASE_URL", f"{provider.upper()}_API_BASE")
    base = entry.api_base or (
        ollama.address() if provider == _OLLAMA else next(filter(None, map(os.environ.get, variables)), None)
    )
    if base and not _host(base):
        raise InputError(
            f"The address of {entry.label}, {without_credentials(base)}, must start with http:// or https://."
        )
    row = {} if provider == _OLLAMA else _listed(provider, name)
    price = Price.given(entry.price) if entry.price else Price.listed(row, entry.params.get("service_tier"))
    if price is None and (
        provider == _OLLAMA or _is_loopback(base) or (provider == "openrouter" and name.endswith(":free"))
    ):
        price = Price("free")
    if price is None:
        similar = [known for known in litellm().model_cost if known.startswith(f"{provider}/")]
        raise InputError(
            f"The price of {entry.model} is not known, so the cap could not hold. Give it in USD per million "
            f"tokens: --commitarena-price={entry.label}=IN,OUT (`--price` for `commitarena run`). "
            + (nearest(entry.model, similar, or_list=False) if similar else "")
        )
    return Endpoint(
        label=entry.label,
        provider=provider,
        name=name,
        api_base=base and base.rstrip("/"),
        price=price,
        window=entry.context_window or entry.params.get("num_ctx") or row.get("max_input_tokens"),
        max_output=row.get("max_output_tokens"),
        max_calls=entry.max_calls or (1 if provider == _OLLAMA else None),
        params=entry.params,
        reasons=bool(row.get("supports_reasoning")) if row else None,
        uses_responses=name != written or _needs_responses(provider, name, row),
    )


def connect(entry: Entry, *, needs_tools: bool) -> Endpoint:
    """Ready to call. It makes no request that costs anything."""
    endpoint = describe(entry)
    variable = entry.api_key_env or f"{endpoint.provider.upper().removesuffix('_CHAT')}_API_KEY"
    key = os.environ.get(variable, "").strip() or None
    if not key and entry.api_key_env:
        shown = variable if variable.isidentifier() and variable.isupper() else "that `api_key_env` names"
        raise InputError(f"{entry.label} needs a key, and the variable {shown} is not set. Export it.")
    if not key and not endpoint.is_ollama:
        if _is_loopback(endpoint.api_base):
            key = _NO_KEY_NEEDED
        elif missing := _missing_variables(endpoint, variable):
            raise InputError(f"{entry.label} needs a key. Export {' and '.join(missing)}.")
    endpoint = replace(endpoint, api_key=key, key_variable=variable)
    if not endpoint.is_ollama:
        return endpoint
    facts = ollama.show(endpoint.api_base or "", endpoint.name, key)
    if needs_tools and not facts.has_tools:
        raise InputError(NO_TOOLS.format(label=entry.label))
    window = endpoint.window or ollama.DEFAULT_WINDOW
    return replace(endpoint, window=min(window, facts.window or window))


def for_relay(endpoint: Endpoint, speaks: str, side_models: Sequence[Entry]) -> Endpoint:
    """Refuses what the relay cannot reach. It passes requests on, and translates none."""
    provider, label = endpoint.provider, endpoint.label
    if provider.startswith(("bedrock", "sagemaker", "vertex")) or not (
        endpoint.api_base or provider in USUAL_ADDRESSES
    ):
        raise InputError(
            f"An outside agent cannot reach {label} as {provider}/. If its server speaks OpenAI's or Anthropic's "
            "protocol, name the model openai/… or anthropic/…, with `api_base` and `api_key_env`."
        )
    makers = {"openai": "anthropic", "anthropic": "openai", "mistral": speaks}
    if speaks != "any" and not endpoint.api_base and makers.get(provider) == speaks:
        raise InputError(
            f"The agent of {label} speaks only {speaks}'s protocol, and {provider} does not. Choose another."
        )
    others = [describe(entry) for entry in side_models]
    if stranger := next((other.label for other in others if other.provider != provider), None):
        raise InputError(f"{stranger} is among the `side-models` of {label}, and must have the same provider.")
    return replace(endpoint, side_models={other.name: other.price for other in others})


def address_of(endpoint: Endpoint) -> str:
    """What `/messages` or `/chat/completions` is added to."""
    base = endpoint.api_base or USUAL_ADDRESSES[endpoint.provider]
    return f"{base.removesuffix('/v1')}/v1" if endpoint.provider in ("anthropic", _OLLAMA) else base


def canonical_address(model: str, api_base: str | None) -> str | None:
    """Return one spelling for all that name the same endpoint, or None for the provider's usual address.

    It has no credentials, query or trailing slash. It reads no variable and does not import litellm.
    """
    if not api_base:
        return None
    provider = model.partition("/")[0].lower() if "/" in model else "anthropic" if "claude" in model else "openai"
    address = without_credentials(api_base.strip()).partition("?")[0].partition("#")[0].rstrip("/")
    scheme, slashes, rest = address.partition("://")
    host, slash, path = rest.partition("/")
    host = host.lower().removesuffix({"http": ":80", "https": ":443"}.get(scheme.lower(), ""))
    address = f"{scheme.lower()}{slashes}{host}{slash}{path}"
    if provider == "anthropic":
        address = address.removesuffix("/v1/messages").removesuffix("/v1")
    return None if address == USUAL_ADDRESSES.get(provider) else address


def _needs_responses(provider: str, name: str, row: dict[str, Any]) -> bool:
    """GPT-5.6 and later refuse tools on chat completions, and some models have no chat completions at all."""
    if provider not in ("openai", "azure"):
        return False
    version = re.search(r"(?:^|/)gpt-(\d)(?:\.(\d+))?(?![\da-z])", name.lower())
    return row.get("mode") == "responses" or bool(version and (int(version[1]), int(version[2] or 0)) >= (5, 6))


def _split(model: str) -> tuple[str, str]:
    """Read from litellm's tables. Its own lookup starts a log-in for some providers."""
    library = litellm()
    providers = [str(getattr(provider, "value", provider)) for provider in library.provider_list]
    provider, slash, name = model.partition("/")
    if slash and name and provider.lower() in providers:
        return {"ollama": _OLLAMA}.get(provider.lower(), provider.lower()), name
    listed = library.model_cost.get(model, {}).get("litellm_provider")
    if listed in providers:
        return listed, model
    hint = nearest(provider, providers, or_list=False) if slash else ""
    raise InputError(
        f"{model} names no provider that litellm knows. Write it as provider/model, such as ollama/qwen3:4b. {hint}"
    )


def _listed(provider: str, name: str) -> dict[str, Any]:
    rows = litellm().model_cost
    if row := rows.get(f"{provider}/{name}"):
        return dict(row)
    row = rows.get(name, {})
    return dict(row) if str(row.get("litellm_provider")).startswith(provider) else {}


def _missing_variables(endpoint: Endpoint, variable: str) -> list[str]:
    if variable in os.environ:  # It is empty, which litellm would accept.
        return [variable]
    if endpoint.provider.startswith(("bedrock", "sagemaker", "vertex")):  # These have chains of credentials.
        return []
    found = litellm().validate_environment(f"{endpoint.provider}/{endpoint.name}", api_base=endpoint.api_base)
    return [name for name in found["missing_keys"] if "VERSION" not in name]


def _host(url: str) -> str | None:
    with suppress(ValueError):
        return urlsplit(url).hostname if url.startswith(("http://", "https://")) else None
    return None


def _is_loopback(url: str | None) -> bool:
    host = _host(url or "") or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
