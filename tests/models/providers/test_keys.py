"""A key goes only to its own provider. The fallback to OpenAI's key is `_openai_key_fallback` in litellm's main.py."""

import functools
import re
from pathlib import Path

import pytest

from pytest_commitarena.errors import InputError
from pytest_commitarena.models import credentials, endpoints, providers
from pytest_commitarena.models.library import litellm
from pytest_commitarena.settings.loader import ContestantConfig
from tests.support.wire import ask

OPENAI_KEY = "sk-for-openai-only"
OWN_KEY = "key-of-this-provider"
ROWS = providers.known()
NAMES_FOR_OPENAI = ("openai", "custom_openai", "aiohttp_openai")


def all_providers():
    return {str(getattr(provider, "value", provider)) for provider in litellm().provider_list}


@functools.cache
def names_in_litellm():
    root = Path(litellm().__file__).parent
    files = [root / "main.py", root / "constants.py", root / "litellm_core_utils/get_llm_provider_logic.py"]
    text = "".join(file.read_text() for file in [*files, *(root / "llms").rglob("*.py")])
    return set(re.findall(r"[A-Z][A-Z0-9]+_[A-Z0-9_]+", text))


@pytest.fixture(autouse=True)
def _openai_key(_isolated, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", OPENAI_KEY)


@pytest.mark.parametrize("provider", ["zai", "sambanova"])
@pytest.mark.parametrize("value", [None, " "])
def test_a_missing_key_is_refused_though_openai_has_one(monkeypatch, provider, value):
    variable = f"{provider.upper()}_API_KEY"
    if value:
        monkeypatch.setenv(variable, value)
    with pytest.raises(InputError, match=f"Export {variable}"):
        endpoints.connect(ContestantConfig(f"{provider}/m", price=(1, 1)), needs_tools=True)


def test_litellm_is_never_left_to_choose_a_key():
    refused = 0
    for provider in all_providers() - {*NAMES_FOR_OPENAI, providers.OLLAMA}:
        try:
            found = credentials.find(ContestantConfig(f"{provider}/m"), provider, is_local=False)
        except InputError:
            refused += 1
        else:
            assert found.key == (None if providers.named(provider).finds_credentials else credentials.PLACEHOLDER)
    assert refused > 100


@pytest.mark.parametrize("provider", ["zai", "sambanova", "cerebras", "hosted_vllm", "lm_studio", "ollama", "azure"])
def test_a_local_server_is_not_sent_openais_key(wire, provider):
    ask(wire.connect(f"{provider}/m"))
    assert wire.requests
    assert OPENAI_KEY not in str(wire.requests + wire.fetched)


@pytest.mark.parametrize(
    ("provider", "variable"),
    [
        ("zai", "ZAI_API_KEY"),
        ("sambanova", "SAMBANOVA_API_KEY"),
        ("gemini", "GOOGLE_API_KEY"),
        ("together_ai", "TOGETHER_API_KEY"),
        ("scaleway", "SCW_SECRET_KEY"),  # From litellm's providers.json.
    ],
)
def test_the_providers_own_key_is_sent(wire, monkeypatch, provider, variable):
    monkeypatch.setenv(variable, f"{OWN_KEY}\n")
    assert ask(wire.connect(f"{provider}/m")).message["tool_calls"]
    assert OWN_KEY in str(wire.requests[0].headers)
    assert OPENAI_KEY not in str(wire.requests)


def test_a_provider_without_a_usual_address_is_not_sent_to_openai():
    """litellm hands such a request to OpenAI's client, which falls back on its own address."""
    own_clients = {"ragflow", "cometapi"}
    without = [
        provider
        for provider in set(litellm().openai_compatible_providers) & all_providers() - own_clients
        if not providers.named(provider).finds_credentials
        and not litellm().get_llm_provider(f"{provider}/m", api_key=OWN_KEY)[3]
    ]
    assert "hosted_vllm" in without
    assert [provider for provider in without if not providers.named(provider).needs_address] == []


@pytest.mark.parametrize("name", ROWS)
def test_a_row_agrees_with_litellm_and_is_obeyed(monkeypatch, name):
    row, entry = ROWS[name], ContestantConfig(f"{name}/m", price=(1, 1))
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.setattr(credentials, "EXTRA_MODULES", dict.fromkeys(credentials.EXTRA_MODULES, "json"))
    assert name in all_providers()
    for variable in row.keys:
        assert variable in names_in_litellm()
        with monkeypatch.context() as patch:
            patch.setenv(variable, OWN_KEY)
            assert credentials.find(entry, name, is_local=False).key == OWN_KEY
    for login in row.logins:
        assert login.uses_azure_default or set(login.variables) <= names_in_litellm()
        with monkeypatch.context() as patch:
            for variable in login.variables:
                patch.setenv(variable, "set")
            assert credentials.find(entry, name, is_local=False).login == login
    if row.is_key_optional or row.finds_credentials:
        assert credentials.find(entry, name, is_local=False).key in (None, credentials.PLACEHOLDER)
    else:
        with pytest.raises(InputError, match="needs a key"):
            credentials.find(entry, name, is_local=False)
    if row.needs_address and row.address:
        assert endpoints.describe(entry).api_base == row.address
    elif row.needs_address:
        with pytest.raises(InputError, match=f"needs an address.*{name.upper()}_API_BASE"):
            endpoints.connect(entry, needs_tools=True)
    elif row.address and name not in ("openai", "anthropic", "openrouter"):  # litellm fills these in at the call.
        assert litellm().get_llm_provider(entry.model, api_key=OWN_KEY)[3] == row.address
