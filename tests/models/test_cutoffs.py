import datetime

import pytest

from pytest_commitarena.models import cutoffs, endpoints
from pytest_commitarena.settings.loader import ContestantConfig

MAY_2025 = 1_746_100_000
ARN = "arn:aws:bedrock:us-east-1:123456789012"


@pytest.fixture
def find(server):
    def run(model, listed=None, **entry):
        server.pages["/v1/models"] = {"data": [{"id": model.partition("/")[2], **listed}] if listed else []}
        entry = ContestantConfig(model, api_base=server.url, **entry)
        return cutoffs.find(entry, endpoints.connect(entry, needs_tools=False), ask=True)

    return run


@pytest.mark.parametrize(
    ("model", "listed", "date", "source"),
    [
        ("openai/gpt-4.1", None, "2025-04-14", "models.dev"),
        ("openrouter/anthropic/claude-sonnet-4.5", None, "2025-09-29", "models.dev"),
        ("openai/gpt-6.1-sol", None, "2026-09-29", "models.dev"),
        ("mistral/devstral-x-2602", None, "2026-02-28", "the snapshot's month"),
        ("anthropic/claude-x-20250203", None, "2025-02-03", "from its name"),
        ("anthropic/claude-x", {"created_at": "2025-06-07T00:00:00Z"}, "2025-06-07", "from the provider"),
        ("openrouter/vendor/x", {"created": MAY_2025}, "2025-05-01", "listed it"),
        (
            "mistral/codestral-latest",
            {"aliases": ["codestral-2508"]},
            "2025-07-30",
            "an alias of codestral-2508",
        ),
        ("openrouter/vendor/x-latest", {"created": MAY_2025}, "None", "is an alias"),
        ("openai/self-hosted", {"created": MAY_2025}, "None", "unknown"),
    ],
)
def test_a_cutoff_comes_with_its_source(find, model, listed, date, source):
    cutoff = find(model, listed)
    assert str(cutoff.date) == date
    assert source in cutoff.source


@pytest.mark.parametrize(
    ("model", "date"),
    [
        ("bedrock/anthropic.claude-sonnet-5", "2026-06-30"),
        *[(f"bedrock/{region}.anthropic.claude-opus-4-6-v1", "2026-03-13") for region in ("us", "global", "us-gov")],
        ("bedrock/converse/us.anthropic.claude-opus-4-5-20251101-v1:0", "2025-11-24"),
        ("bedrock/invoke/anthropic.claude-3-5-sonnet-20241022-v2:0", "2024-10-22"),
        ("bedrock/us-gov-west-1/openai.gpt-oss-120b-1:0", "2025-08-05"),
        ("bedrock/us.amazon.nova-pro-v1:0", "2024-12-03"),
        ("bedrock/us.deepseek.r1-v1:0", "2025-05-29"),
        (f"bedrock/{ARN}:inference-profile/global.anthropic.claude-sonnet-5", "2026-06-30"),
        (f"bedrock/converse/{ARN}:application-inference-profile/a1b2c3", "None"),
        ("bedrock/anthropic.claude-opus-4-6-v2:0", "None"),
        ("vertex_ai/claude-sonnet-5@default", "2026-06-30"),
        ("vertex_ai/claude-opus-4-5@20251101", "2025-11-24"),
        ("vertex_ai/claude-3-5-sonnet-v2@20241022", "2024-10-22"),
        ("vertex_ai/mistral-large@2411-001", "2024-11-30"),
        ("vertex_ai/mistral-large@latest", "None"),
        ("vertex_ai/openai/gpt-oss-120b-maas", "2025-08-05"),
        ("vertex_ai/mistral-medium-3", "2025-05-07"),
    ],
)
def test_the_names_of_bedrock_and_vertex_are_understood(model, date):
    """The forms are those of litellm's model list and of models.dev's amazon-bedrock and google-vertex."""
    entry = ContestantConfig(model, price=(1, 1))
    assert str(cutoffs.find(entry, endpoints.describe(entry), ask=False).date) == date


@pytest.mark.parametrize(
    "model",
    [
        # DeepSeek's change log of 2026-09-10, quoted in moonbitlang/openseek#1434: both now lead to V4.1 Flash.
        "deepseek/deepseek-flash",
        "deepseek/deepseek-v4-flash",
        # open-multi-agent/open-multi-agent#529: on 2026-08-13 it became a new model under the same name.
        "deepseek/deepseek-v4-pro",
        # niltor/DeepSeekSDK-NET#20: on 2026-04-24 both became V4 Flash.
        "deepseek/deepseek-chat",
        "deepseek/deepseek-reasoner",
        # theopenco/llmgateway#3597: other hosts put the newer weights behind the undated name too.
        "deepinfra/deepseek-ai/DeepSeek-V4-Pro",
        "openrouter/deepseek/deepseek-v4-pro:nitro",
        # vercel/ai#14828: the name of May 2025 became an alias of Medium 3.5.
        "mistral/mistral-medium-3",
        # models.dev lists it since 2025-09, and litellm has a snapshot of it from 2026-01.
        "openrouter/qwen/qwen3-max",
        "openrouter/~anthropic/claude-sonnet-latest:online",
    ],
)
def test_a_floating_alias_has_no_date_even_if_its_provider_lists_one(find, model):
    cutoff = find(model, {"created": MAY_2025})
    assert (cutoff.date, "is an alias" in cutoff.source) == (None, True)


def test_a_snapshot_of_a_floating_alias_has_a_date(find):
    assert str(find("openrouter/deepseek/deepseek-v4-flash-0731").date) == "2026-07-31"


def test_a_floating_alias_takes_the_latest_date_of_its_fixed_aliases(find):
    aliases = ["mistral-medium-latest", "mistral-medium-2505", "mistral-medium-2604"]
    assert str(find("mistral/mistral-medium-3", {"aliases": aliases}).date) == "2026-04-29"


def test_an_ollama_tag_does_not_take_the_date_of_a_model_with_its_name():
    entry = ContestantConfig("ollama/qwen3:32b")
    assert cutoffs.find(entry, endpoints.describe(entry), ask=False).date is None


def test_a_given_cutoff_wins(find):
    assert find("openai/gpt-4.1", cutoff=datetime.date(2024, 6, 1)).date == datetime.date(2024, 6, 1)


@pytest.mark.parametrize(("model", "is_kept"), [("deepseek/deepseek-v4-flash", False), ("openai/gpt-4.1", True)])
def test_a_stored_date_is_dropped_if_the_name_is_now_known_to_be_an_alias(model, is_kept):
    stored = cutoffs.Cutoff(datetime.date(2026, 4, 24), "release date, from models.dev")
    assert cutoffs.still_valid(stored, model).date == (stored.date if is_kept else None)
