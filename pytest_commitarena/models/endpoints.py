"""Resolve a contestant's configuration to all that a call needs. What is missing is refused before any work."""

from __future__ import annotations

import functools
import ipaddress
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from pytest_commitarena.errors import InputError
from pytest_commitarena.models import catalog, credentials, prices, providers, reasoning
from pytest_commitarena.models.catalog import ModelFacts
from pytest_commitarena.models.library import litellm, provider_names
from pytest_commitarena.models.prices import HIDDEN_TOKENS, Price, Terms
from pytest_commitarena.models.providers import OLLAMA, Login, Provider
from pytest_commitarena.settings import PLAIN_REPLY, REASONING_REPLY
from pytest_commitarena.settings.loader import ContestantConfig
from pytest_commitarena.util.text import nearest, without_credentials
from pytest_commitarena.util.untrusted import table

NO_TOOLS = "{label} has no tool support, so it cannot be an agent. Run it with `harness` set to `diff`."
USUAL_ADDRESSES = {
    name: row.address for name, row in providers.known().items() if row.address and row.agent_protocols is not None
}
"""The addresses of the providers that are also called without litellm: by the relay, and to list their models."""
OLLAMA_WINDOW = 32_768
"""Ollama's own default is 4,096, past which it cuts the prompt in silence. A larger window costs memory."""
_SHORTEST_REPLY = 2048
_GPT_VERSION = re.compile(r"(?:^|/)gpt-(\d)(?:\.(\d+))?(?![\da-z])", re.IGNORECASE)
# These would change what a call can cost, without the ledger knowing.
_RESERVED_PARAMS = (
    *("model", "messages", "tools", "stream", "n", "best_of", "max_tokens", "max_completion_tokens"),
    *("max_output_tokens", "num_predict", "num_retries", "max_retries", "fallbacks", "web_search_options"),
    *("api_key", "api_base"),
)


@dataclass(frozen=True)
class Endpoint:
    """All that is needed to call one contestant's model: its provider, address, credentials, price and limits."""

    label: str
    provider: str
    name: str
    """The model's name at its provider."""
    api_base: str | None
    price: Price
    window: int | None = None
    """The context window, in tokens."""
    max_output: int | None = None
    max_calls: int | None = None
    api_key: str | None = field(default=None, repr=False)
    key_variable: str = ""
    """The environment variables to name if the provider refuses the credentials."""
    params: dict[str, Any] = field(default_factory=dict, repr=False)
    side_models: dict[str, Price] = field(default_factory=dict)
    """The prices of other models that an outside agent may call at the same address, by name."""
    reasons: bool | None = None
    """Whether the model thinks before it answers. None: not known."""
    uses_responses: bool = False
    """Whether it must be called through OpenAI's Responses API."""
    is_responses_only: bool = False
    """Whether that also holds for a request without tools."""
    has_tools: bool | None = None
    login: Login | None = None
    """How calls are authenticated, if not by a key."""

    @property
    def is_ollama(self) -> bool:
        return self.provider == OLLAMA

    @functools.cached_property
    def server(self) -> Provider:
        """What is known of the provider that answers at this address."""
        return providers.serving(self.provider, self.api_base)

    @property
    def call_base(self) -> str | None:
        """The address in the form that litellm adds its paths to."""
        return self.api_base and _without_v1(self.provider, self.api_base)


def describe(entry: ContestantConfig) -> Endpoint:
    """Return a contestant's endpoint with its price and limits but no key. It may read a free list of prices."""
    provider, written = _split_provider(entry.model)
    if reserved := [key for key in _RESERVED_PARAMS if key in entry.params]:
        raise InputError(
            f"`params` of {entry.label} may not set `{reserved[0]}`. Use the settings `max-tokens`, `api_base` "
            "and `api_key_env`; the others would get round the cap."
        )
    base = _configured_address(entry, provider)
    server = providers.serving(provider, base)
    route, name = _split_route(written)
    # An Azure deployment has a name of its own, and `base_model` is litellm's way to say what it runs.
    model = str(entry.params.get("base_model") or name).removeprefix(f"{provider}/")
    listing, price = _find_listing_and_price(entry, provider, model, base)
    asked = reasoning.asks_for_reasoning(entry.params)
    version = _gpt_version(model) if server.has_responses_api else (0, 0)
    # GPT-5.6 and later refuse tools on chat completions, as do 5.4 and 5.5 when they are asked to reason.
    refuses_tools = version >= (5, 6) or (version >= (5, 4) and bool(asked))
    is_responses_only = route == "responses" or (server.has_responses_api and listing.is_responses_only)
    return Endpoint(
        label=entry.label,
        provider=provider,
        name=name,
        api_base=base,
        price=price,
        window=entry.context_window or entry.params.get("num_ctx") or listing.window,
        max_output=listing.max_output,
        max_calls=entry.max_calls or (1 if provider == OLLAMA else None),
        params=entry.params,
        reasons=asked if asked is not None else version >= (5, 6) or listing.reasons,
        uses_responses=is_responses_only or (refuses_tools and route != "chat"),
        is_responses_only=is_responses_only,
        has_tools=listing.has_tools,
    )


def connect(entry: ContestantConfig, *, needs_tools: bool) -> Endpoint:
    """Return a contestant's endpoint with its credentials, ready to call. It makes no request that costs anything."""
    endpoint = describe(entry)
    if providers.named(endpoint.provider).needs_address and not endpoint.api_base:
        raise InputError(
            f"{entry.label} needs an address. Set its `api_base`, or export {endpoint.provider.upper()}_API_BASE."
        )
    found = credentials.find(entry, endpoint.provider, is_local=_is_loopback(endpoint.api_base))
    endpoint = replace(endpoint, api_key=found.key, key_variable=found.source, login=found.login)
    if endpoint.is_ollama:
        info = catalog.in_ollama(endpoint.call_base or "", endpoint.name, found.key)
        window = endpoint.window or OLLAMA_WINDOW
        endpoint = replace(
            endpoint,
            window=min(window, info.window or window),
            has_tools=info.has_tools,
            reasons=info.reasons if endpoint.reasons is None else endpoint.reasons,
        )
    if needs_tools and endpoint.has_tools is False:
        raise InputError(NO_TOOLS.format(label=entry.label))
    return endpoint


def for_relay(endpoint: Endpoint, protocol: str, side_models: Sequence[ContestantConfig]) -> Endpoint:
    """Return the endpoint with its side models' prices, for an outside agent that uses the API `protocol`.

    Raises `InputError` if the relay cannot serve that agent: it forwards requests, and translates none.
    """
    provider, label, row = endpoint.provider, endpoint.label, providers.named(endpoint.provider)
    if row.finds_credentials or not (endpoint.api_base or provider in USUAL_ADDRESSES):
        raise InputError(
            f"An outside agent cannot reach {label} as {provider}/. If its server speaks OpenAI's or Anthropic's "
            "protocol, name the model openai/… or anthropic/…, with `api_base` and `api_key_env`."
        )
    if endpoint.login:
        raise InputError(
            f"An outside agent needs a key for {label}, and cannot use the log-in from {endpoint.key_variable}. "
            "Name the key's variable in `api_key_env`."
        )
    if protocol != "any" and not endpoint.api_base and protocol not in (row.agent_protocols or ()):
        raise InputError(
            f"The agent of {label} speaks only {protocol}'s protocol, and {provider} does not. Choose another."
        )
    # The relay sends the contestant's `params` to every model, so they bear on each one's price.
    params = {name: value for name, value in endpoint.params.items() if name != "base_model"}
    others = [describe(replace(entry, params=params)) for entry in side_models]
    if mismatched := next((other.label for other in others if other.provider != provider), None):
        raise InputError(f"{mismatched} is among the `side-models` of {label}, and must have the same provider.")
    return replace(endpoint, side_models={other.name: other.price for other in others})


def reply_limit(endpoint: Endpoint, max_tokens: int, window: int | None) -> int:
    """Return `max_tokens`, lowered to the model's own limit and to half the window, to leave room for the prompt."""
    limit = min(max_tokens, endpoint.max_output or max_tokens)
    return min(limit, max((window or 2 * max_tokens) // 2, 1))


def default_reply(endpoint: Endpoint) -> int:
    """Return the default limit on one reply. A model that we do not know may well reason, so it gets the room."""
    return reply_limit(endpoint, PLAIN_REPLY if endpoint.reasons is False else REASONING_REPLY, endpoint.window)


def affordable_reply(endpoint: Endpoint, tokens: int, cap: float) -> int:
    """Lower `tokens` until the longest reply costs at most half of the cap, which leaves the other half to spend.

    A cap that cannot pay for even a short reply lowers nothing: the run then asks for a higher one.
    """
    one_token = endpoint.price.worst(0, 1)
    if tokens * one_token <= cap / 2 or endpoint.price.worst(HIDDEN_TOKENS, _SHORTEST_REPLY) > cap:
        return tokens
    return min(tokens, max(int(round(cap / 2 / one_token, 6)) // 100 * 100, _SHORTEST_REPLY))


def address_of(endpoint: Endpoint) -> str:
    """Return the base URL to which `/messages` or `/chat/completions` is added."""
    base = endpoint.call_base or USUAL_ADDRESSES[endpoint.provider]
    return f"{base}/v1" if providers.named(endpoint.provider).adds_v1 else base


def canonical_address(model: str, api_base: str | None) -> str | None:
    """Return `api_base` in a normal form for comparing, or None if it is the provider's usual address.

    It has no credentials, query or trailing slash. This reads no variable and does not import litellm.
    """
    if not api_base:
        return None
    implied = "anthropic" if "claude" in model else "openai"
    provider = model.partition("/")[0].lower() if "/" in model else implied
    address = without_credentials(api_base.strip()).partition("?")[0].partition("#")[0].rstrip("/")
    scheme, slashes, rest = address.partition("://")
    host, slash, path = rest.partition("/")
    host = host.lower().removesuffix({"http": ":80", "https": ":443"}.get(scheme.lower(), ""))
    address = _without_v1({"ollama": OLLAMA}.get(provider, provider), f"{scheme.lower()}{slashes}{host}{slash}{path}")
    return None if address == providers.named(provider).address else address


def _without_v1(provider: str, address: str) -> str:
    """Return the address without a final `/v1`, if litellm adds that itself for this provider."""
    return address.removesuffix("/v1/messages").removesuffix("/v1") if providers.named(provider).adds_v1 else address


def _configured_address(entry: ContestantConfig, provider: str) -> str | None:
    """Return the address to give litellm: the user's, from the entry or a variable. None leaves it to litellm."""
    prefix, row = provider.upper(), providers.named(provider)
    variables = (f"{prefix}_BASE_URL", f"{prefix}_API_BASE", *row.address_variables)
    base = entry.api_base
    if not base and provider == OLLAMA:
        base = _ollama_address()
    elif not base:
        base = next(filter(None, map(os.environ.get, variables)), None)
    if not base and row.needs_address:
        base = row.address
    if base and not providers.host(base.strip()):
        raise InputError(
            f"The address of {entry.label}, {without_credentials(base)}, must start with http:// or https://."
        )
    return base.strip().rstrip("/") if base else None


def _ollama_address() -> str:
    """Return the Ollama server's URL, from the environment or else the default.

    `OLLAMA_HOST` may lack a scheme or a port, and is often the address that the server listens on.
    """
    host = (os.environ.get("OLLAMA_HOST") or os.environ.get("OLLAMA_API_BASE") or "127.0.0.1").strip()
    host = host.replace("0.0.0.0", "127.0.0.1").rstrip("/")
    if "://" in host:
        return host
    host = f"http://{'127.0.0.1' if host.startswith(':') else ''}{host}"
    return host if urlsplit(host).netloc.rpartition("]")[2].count(":") else f"{host}:11434"


def _find_listing_and_price(
    entry: ContestantConfig, provider: str, name: str, base: str | None
) -> tuple[ModelFacts, Price]:
    """Return a model's listing and its price, or raise `InputError` if no price is known.

    The provider's own list is preferred, as it is newer than litellm's.
    """
    server, served = providers.serving(provider, base), catalog.ModelList({})
    if server.lists_prices:
        served = catalog.fetch(base or server.address or "")
    listing = ModelFacts()
    if provider != OLLAMA:
        asked = Terms.named_in(entry.params, table(entry.params, "extra_body"))
        listing = served.find(name) or catalog.in_litellm(provider, name, asked)
    if price := Price.given(entry.price) if entry.price else listing.price:
        if server.takes_max_price and price.source != "free":
            price = prices.with_host_limit(price, listing.price, entry.params)
        return listing, price
    if provider == OLLAMA or _is_loopback(base) or (server.lists_prices and name.endswith(":free")):
        return listing, Price("free")
    similar = [f"{provider}/{model}" for model in served.models] or [
        known for known in litellm().model_cost if known.startswith(f"{provider}/")
    ]
    hint = served.failure or ("" if entry.model in similar else nearest(entry.model, similar, or_list=False))
    raise InputError(
        f"The price of {entry.model} is not known, so the cap could not hold. Give it in USD per million "
        f"tokens: --commitarena-price={entry.label}=IN,OUT (`--price` for `commitarena run` and `mine`). {hint}"
    )


def _split_provider(model: str) -> tuple[str, str]:
    """Split a model's full name into its provider and its name there. Raise `InputError` for an unknown provider.

    This reads litellm's tables, because litellm's own lookup starts a log-in for some providers.
    """
    known = provider_names()
    provider, slash, name = model.partition("/")
    if slash and name and provider.lower() in known:
        return {"ollama": OLLAMA}.get(provider.lower(), provider.lower()), name
    listed = litellm().model_cost.get(model, {}).get("litellm_provider")
    if listed in known:
        return listed, model
    hint = nearest(provider, known, or_list=False) if slash else ""
    raise InputError(
        f"{model} names no provider that litellm knows. Write it as provider/model, such as ollama/qwen3:4b. {hint}"
    )


def _split_route(name: str) -> tuple[str | None, str]:
    """Return a name's route prefix, or None, and the rest of the name.

    The prefix is `responses`, or the `chat` that keeps a GPT model on chat completions.
    """
    route, _, rest = name.partition("/")
    if rest and (route == "responses" or (route == "chat" and _GPT_VERSION.search(rest))):
        return route, rest
    return None, name


def _gpt_version(name: str) -> tuple[int, int]:
    found = _GPT_VERSION.search(name)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def _is_loopback(url: str | None) -> bool:
    host = providers.host(url) or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
