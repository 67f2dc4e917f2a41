"""Find the key or log-in for a provider, and refuse a model that has none.

Given no key, litellm sends many providers `OPENAI_API_KEY`. So a call always gets its provider's own key, a
placeholder, or a log-in that is known to be set up.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pytest_commitarena.errors import InputError
from pytest_commitarena.models import providers
from pytest_commitarena.models.library import key_variables_in_litellm
from pytest_commitarena.models.providers import Login
from pytest_commitarena.settings.loader import ContestantConfig

PLACEHOLDER = "none"
EXTRA_MODULES = {"vertex": "google.auth", "azure": "azure.identity"}
_AZURE_SCOPE = "https://cognitiveservices.azure.com/.default"


@dataclass(frozen=True)
class Credentials:
    """The key or log-in with which a model's calls are authenticated."""

    source: str
    """The variables to check if the provider refuses it."""
    key: str | None = field(default=None, repr=False)
    login: Login | None = None


def find(entry: ContestantConfig, provider: str, *, is_local: bool) -> Credentials:
    """Return a contestant's credentials without making a request, or raise `InputError` if it has none.

    A server on this machine needs none.
    """
    row = providers.named(provider)
    _require_extra(entry, row.extra)
    if variable := entry.api_key_env:
        if key := _from_environment(variable):
            return Credentials(variable, key)
        shown = variable if variable.isidentifier() and variable.isupper() else "that `api_key_env` names"
        raise InputError(f"{entry.label} needs a key, and the variable {shown} is not set. Export it.")
    usual = f"{provider.upper().removesuffix('_CHAT').replace('-', '_')}_API_KEY"
    variables = row.keys or key_variables_in_litellm(provider) or (usual,)
    for variable in (usual, *variables):
        if key := _from_environment(variable):
            return Credentials(variable, key)
    # A log-in for a provider's usual address is not sent to a local server that stands in for it.
    logins = () if is_local and row.address else row.logins
    for login in logins:
        if all(_is_set(variable, entry.params) for variable in login.variables):
            _require_extra(entry, login.extra)
            return Credentials(" and ".join(login.variables), login=login)
    if provider == providers.OLLAMA:
        return Credentials(variables[0])
    if is_local or row.is_key_optional:
        return Credentials(variables[0], PLACEHOLDER)
    if row.finds_credentials:
        return Credentials(f"your credentials for {provider}", login=Login(()))
    others = "; or ".join(" and ".join(login.variables) for login in row.logins)
    raise InputError(
        f"{entry.label} needs a key. Export {variables[0]}, or name another variable in `api_key_env`."
        + (f" To log in instead, set {others}." if others else "")
    )


def arguments_for(login: Login) -> dict[str, Any]:
    """Return the arguments that litellm needs for a log-in that it does not find by itself."""
    if login.uses_azure_default:
        return {"azure_ad_token_provider": azure_token_provider()}
    return {login.argument: _from_environment(login.variables[0]) or None} if login.argument else {}


@functools.cache
def azure_token_provider() -> Callable[[], str]:
    """Return a function that gives a fresh Entra token, from the source that AZURE_TOKEN_CREDENTIALS names."""
    identity = importlib.import_module(EXTRA_MODULES["azure"])
    scope = _from_environment("AZURE_SCOPE") or _AZURE_SCOPE
    provider: Callable[[], str] = identity.get_bearer_token_provider(identity.DefaultAzureCredential(), scope)
    return provider


def _from_environment(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _is_set(variable: str, params: Mapping[str, Any]) -> bool:
    """Return whether a log-in's variable has a value, in the environment or in the contestant's `params`.

    litellm also takes AZURE_AD_TOKEN as the parameter `azure_ad_token`, and AZURE_TENANT_ID as `tenant_id`.
    """
    name = variable.lower()
    return bool(_from_environment(variable) or params.get(name) or params.get(name.partition("_")[2]))


def _require_extra(entry: ContestantConfig, extra: str | None) -> None:
    if extra is None:
        return
    with suppress(ImportError):
        if importlib.util.find_spec(EXTRA_MODULES[extra]):
            return
    raise InputError(
        f"{entry.label} needs the package {EXTRA_MODULES[extra]} to log in. It is in the `{extra}` extra: "
        f"in your clone of pytest-commitarena, run pip install '.[{extra}]'."
    )
