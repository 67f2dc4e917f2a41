"""Azure, Vertex and Anthropic's addresses. No test starts a search for credentials.

Built from litellm's `llms/azure/common_utils.py`, `llms/vertex_ai/vertex_llm_base.py` and `_complete_anthropic`.
"""

import importlib.machinery
import json
import sys
import tomllib
import types
from pathlib import Path

import pytest

from pytest_commitarena.cli import doctor
from pytest_commitarena.errors import InputError
from pytest_commitarena.models import credentials, endpoints, providers
from pytest_commitarena.settings import Settings
from pytest_commitarena.settings.loader import ContestantConfig
from tests.support.wire import SIGNATURE, ask, ask_twice

AZURE_MODELS = ["azure/my-deployment", "azure/gpt-5.6", "azure_ai/my-deployment"]
SERVICE_PRINCIPAL = {"AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "client", "AZURE_CLIENT_SECRET": "secret"}


@pytest.fixture
def azure_identity(monkeypatch):
    """A stand-in for azure-identity, whose token says which kind of credential was asked for."""

    def token_provider(credential, scope):
        return lambda: f"token-for-{getattr(credential, 'credential', credential)}"  # litellm wraps its own.

    identity, package = types.ModuleType("azure.identity"), types.ModuleType("azure")
    identity.__spec__ = importlib.machinery.ModuleSpec("azure.identity", None)
    identity.DefaultAzureCredential = lambda: "default"
    identity.ClientSecretCredential = lambda tenant, client, secret, **_: f"{tenant}-{client}-{secret}"
    identity.get_bearer_token_provider = token_provider
    monkeypatch.setitem(sys.modules, "azure", package)
    monkeypatch.setitem(sys.modules, "azure.identity", identity)


def test_azure_takes_the_variables_of_openais_sdk(wire, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"{wire.root}/")
    ask(wire.connect("azure/my-deployment", api_base=None))
    assert wire.requests[0].path == "/openai/deployments/my-deployment/chat/completions"
    assert wire.requests[0].headers["api-key"] == "azure-key"


@pytest.mark.parametrize("model", AZURE_MODELS)
@pytest.mark.parametrize(
    ("variables", "params", "token"),
    [
        ({"AZURE_AD_TOKEN": "static"}, {}, "static"),
        ({}, {"azure_ad_token": "in-params"}, "in-params"),
        (SERVICE_PRINCIPAL, {}, "token-for-tenant-client-secret"),
        ({"AZURE_TOKEN_CREDENTIALS": "AzureCliCredential"}, {}, "token-for-default"),
    ],
)
def test_azure_logs_in_with_entra(wire, monkeypatch, azure_identity, model, variables, params, token):
    for name, value in (variables | {"OPENAI_API_KEY": "sk-for-openai-only"}).items():
        monkeypatch.setenv(name, value)
    ask(wire.connect(model, params=params))
    assert wire.requests[0].headers["authorization"] == f"Bearer {token}"
    assert "sk-for-openai-only" not in str(wire.requests)


def test_azure_without_credentials_names_each_way_in():
    entry = ContestantConfig("azure/gpt-5.6", api_base="https://resource.test")
    with pytest.raises(InputError, match=r"AZURE_API_KEY.*AZURE_AD_TOKEN.*AZURE_CLIENT_SECRET.*AZURE_TOKEN_CRED"):
        endpoints.connect(entry, needs_tools=True)


def test_an_outside_agent_is_refused_a_log_in_that_the_relay_cannot_use(wire, monkeypatch):
    monkeypatch.setenv("AZURE_AD_TOKEN", "static")
    with pytest.raises(InputError, match=r"needs a key.*AZURE_AD_TOKEN"):
        endpoints.for_relay(wire.connect("azure/my-deployment"), "any", [])


@pytest.mark.parametrize("model", ["azure/my-deployment", "openai/my-alias"])
def test_max_completion_tokens_replaces_max_tokens_when_wanted(wire, model):
    endpoint = wire.connect(model)
    ask(endpoint)
    ask(endpoint, wants_completion_tokens=True)
    limits = [{name: n for name, n in request.body.items() if name.startswith("max_")} for request in wire.requests]
    assert limits == [{"max_tokens": 4000}, {"max_completion_tokens": 4000}]


@pytest.mark.parametrize(("model", "extra"), [("vertex_ai/gemini-2.5-pro", "vertex"), ("azure/gpt-5.6", "azure")])
def test_a_missing_extra_is_named_before_any_work(wire, monkeypatch, model, extra):
    monkeypatch.setitem(credentials.EXTRA_MODULES, extra, "not_installed.auth")
    for name, value in SERVICE_PRINCIPAL.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=rf"pip install '\.\[{extra}\]'"):
        wire.connect(model)
    assert endpoints.describe(ContestantConfig(model)).price.source == "listed"  # A dry run needs no extra.


def test_each_extra_that_a_message_names_exists():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    named = {part.extra for row in providers.known().values() for part in (row, *row.logins) if part.extra}
    assert named == set(credentials.EXTRA_MODULES) <= set(project["optional-dependencies"])


def test_vertex_is_called_with_a_service_accounts_token(wire, missing):
    try:
        import google.auth  # noqa: F401
        from cryptography.hazmat.primitives import serialization
        from cryptography.hazmat.primitives.asymmetric import rsa
    except ImportError:
        missing("google-auth is not installed")
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "tester", "private_key": key.decode()}
    wire.pages["/token"] = {"access_token": "vertex-token", "expires_in": 3600}
    params = {
        "vertex_credentials": json.dumps(account | {"token_uri": f"{wire.root}/token"}),
        "vertex_project": "project",
        "vertex_location": "us-central1",
    }
    ask_twice(wire.connect("vertex_ai/gemini-2.5-pro", params=params))
    assert wire.requests[1].headers["authorization"] == "Bearer vertex-token"
    assert wire.requests[1].body["contents"][1]["parts"][0]["thoughtSignature"] == SIGNATURE


@pytest.mark.parametrize("ending", ["", "/v1/", "/v1/messages"])
def test_anthropics_address_may_end_in_v1(wire, ending):
    endpoint = wire.connect("anthropic/claude-sonnet-4-5", api_base=f"{wire.root}/claude{ending}")
    ask(endpoint)
    assert wire.requests[0].path == "/claude/v1/messages"
    assert endpoints.address_of(endpoint) == f"{wire.root}/claude/v1"


def test_an_address_in_a_variable_and_ollamas_address_may_end_in_v1(wire, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", wire.url)
    ask(wire.connect("anthropic/claude-sonnet-4-5", api_base=None))
    ask(wire.connect("ollama/m", api_base=wire.url))
    assert [request.path for request in wire.requests] == ["/v1/messages", "/api/chat"]


def test_doctor_says_how_a_model_is_called(wire, monkeypatch):
    monkeypatch.setenv("AZURE_AD_TOKEN", "static")
    said = doctor._check_model(ContestantConfig("azure/gpt-5.6", api_base=wire.root), Settings())
    assert said.startswith("logs in with AZURE_AD_TOKEN (not tried)")
    assert said.endswith("a reasoning model; called through the Responses API")
