"""Each private or undocumented part of litellm that `library.py` uses. A failure here names the part that has gone."""

import importlib
import json
import operator
import re
from pathlib import Path

import pytest

from pytest_commitarena.models import library
from pytest_commitarena.models.library import litellm
from tests.support.wire import START, ask


def gone(part):
    return f"litellm no longer has {part}. Update models/library.py."


@pytest.mark.parametrize(
    "attribute",
    [
        "input_callback",
        "integrations.custom_logger.CustomLogger.log_post_api_call",
        "openai_compatible_providers",
        "provider_list",
        "types.utils.CacheCreationTokenDetails.model_fields",
        "types.utils.DataResidency",
    ],
)
def test_the_attribute_exists(attribute):
    try:
        operator.attrgetter(attribute)(litellm())
    except AttributeError:
        pytest.fail(gone(f"`{attribute}`"))


@pytest.mark.parametrize("switch", ["disable_hf_tokenizer_download", "suppress_debug_info"])
def test_a_switch_that_we_set_is_still_declared(switch):
    """Setting an attribute always works, so only litellm's source can show that it is gone."""
    source = Path(litellm().__file__).read_text("utf-8")
    is_declared = bool(re.search(rf"^{switch}\b", source, re.MULTILINE))
    assert is_declared, gone(f"`{switch}`")


def test_key_variables_are_read_from_the_json_registry():
    litellm()
    try:
        registry = importlib.import_module("litellm.llms.openai_like.json_loader").JSONProviderRegistry
        declared = registry.get("scaleway").api_key_envs
    except (ImportError, AttributeError):
        pytest.fail(gone("`llms.openai_like.json_loader.JSONProviderRegistry.get(...).api_key_envs`"))
    assert "SCW_SECRET_KEY" in declared
    assert library.key_variables_in_litellm("scaleway") == tuple(declared)


def test_an_address_tells_its_region():
    assert library.data_residency("openai", "https://eu.api.openai.com/v1") == "eu"
    assert "eu" in library.data_residencies()


def test_a_response_carries_its_listed_cost(wire):
    response = litellm().completion(model="openai/gpt-4o", messages=START, api_base=wire.url, api_key="none")
    assert hasattr(response, "_hidden_params"), gone("`_hidden_params` on a response")
    assert library.listed_cost(response), gone("`response_cost` in `_hidden_params`")


def test_a_callback_gets_the_request_as_it_is_sent(wire):
    seen = []
    ask(wire.connect("openai/m"), temperature=0.5, on_temperature=seen.append)
    assert seen == [0.5], gone("`additional_args['complete_input_dict']` for an `input_callback`")


def test_a_callback_gets_the_raw_response(wire):
    bodies = []
    ask(wire.connect("anthropic/claude-sonnet-4-5"), on_response=bodies.append)
    assert bodies, gone("`original_response` for `CustomLogger.log_post_api_call`")
    assert json.loads(bodies[0])["id"] == "msg_1"


def test_no_other_module_uses_these_parts():
    private = re.compile(
        r"_hidden_params|input_callback|custom_logger|original_response|complete_input_dict|provider_list"
        r"|openai_compatible_providers|litellm\(\)\._|\n *(?:from|import) litellm\b"
    )
    package = Path(library.__file__).parents[1]
    users = [path for path in package.rglob("*.py") if private.search(path.read_text("utf-8"))]
    assert users == [Path(library.__file__)]
