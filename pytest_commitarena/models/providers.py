"""Read `providers.toml`, the table of what is known of each provider. It does not import litellm."""

from __future__ import annotations

import functools
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from importlib import resources
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import ConfigDict, TypeAdapter, with_config

OLLAMA = "ollama_chat"


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Login:
    """A way to authenticate without a key."""

    variables: tuple[str, ...]
    """All must be set."""
    extra: str | None = None
    """The extra of this package that it needs."""
    argument: str | None = None
    """litellm's argument for the first variable's value, if it does not always read the variable."""
    uses_azure_default: bool = False
    """Tokens come from Azure's `DefaultAzureCredential`, which litellm does not try by itself."""


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Provider:
    """What is known of one provider, such as its address, key variables and quirks: a table of `providers.toml`."""

    address: str | None = None
    """Where it is unless the user says otherwise."""
    address_variables: tuple[str, ...] = ()
    """Read after NAME_BASE_URL and NAME_API_BASE."""
    needs_address: bool = False
    """litellm must be given the user's address, or else `address`. It would fail, or send the request to OpenAI."""
    adds_v1: bool = False
    """Its address is the server's root, so a `/v1` that the user wrote is dropped."""
    keys: tuple[str, ...] = ()
    """Variables that may hold its key, besides NAME_API_KEY. Errors name the first."""
    is_key_optional: bool = False
    logins: tuple[Login, ...] = ()
    finds_credentials: bool = False
    """Its client searches for credentials, in files or from the cloud that it runs in."""
    extra: str | None = None
    """The extra of this package that every call needs."""
    agent_protocols: tuple[str, ...] | None = None
    """The makers' own APIs that `address` serves to outside agents. None: the relay needs an `api_base`."""
    is_openai_format: bool = False
    """It takes OpenAI's parameters, though litellm does not count it among the compatible providers."""
    has_responses_api: bool = False
    lists_prices: bool = False
    """Its `/models` gives prices and windows in OpenRouter's format, without a key."""
    takes_max_price: bool = False
    """It routes a call to one of several hosts, whose price a request can limit as OpenRouter's `max_price` does."""
    reports_cost: bool = False
    """`usage.cost` in its replies is what it charged, in USD."""
    flags_all_reasoning: bool = False
    """litellm's list flags each of its reasoning models, so one without the flag does not reason."""
    reasoning_field: Literal["reasoning", "none"] | None = None
    """If set, it refuses unknown fields in a message, and takes earlier reasoning in this one."""
    serves_claude: bool = False
    """A model of an unknown name is probably Claude."""


@functools.cache
def tables() -> dict[str, dict[str, Any]]:
    return tomllib.loads(resources.files(__package__).joinpath("providers.toml").read_text("utf-8"))


@functools.cache
def known() -> dict[str, Provider]:
    """Return the providers in `providers.toml` by name, without those that have only `faults`."""
    rows = {
        name: {key: value for key, value in table.items() if key != "faults"}
        for name, table in tables().items()
        if table.keys() != {"faults"}
    }
    return TypeAdapter(dict[str, Provider]).validate_python(rows)


def named(name: str) -> Provider:
    """Return the provider with this name in litellm, or one with all defaults if it has no table."""
    return known().get(name, Provider())


def serving(name: str, api_base: str | None) -> Provider:
    """Return the provider that really answers: `openai/…` with Cerebras's address is served by Cerebras."""
    if name == "openai" and (wanted := host(api_base)):
        return next((row for row in known().values() if host(row.address) == wanted), named(name))
    return named(name)


def host(url: str | None) -> str | None:
    """Return the host of an HTTP address, in lower case, or None if it is no such address."""
    with suppress(ValueError):
        if url and url.lower().startswith(("http://", "https://")):
            return urlsplit(url).hostname
    return None
