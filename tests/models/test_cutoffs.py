import datetime

import pytest

from pytest_commitarena.config import Entry
from pytest_commitarena.models import cutoffs, endpoints

MAY_2025 = 1_746_100_000


@pytest.fixture
def find(server):
    def run(model, listed=None, **entry):
        server.pages["/v1/models"] = {"data": [{"id": model.partition("/")[2], **listed}] if listed else []}
        entry = Entry(model, api_base=server.url, **entry)
        return cutoffs.find(entry, endpoints.connect(entry, needs_tools=False), ask=True)

    return run


@pytest.mark.parametrize(
    ("model", "listed", "date", "source"),
    [
        ("openai/gpt-4.1", None, "2025-04-14", "models.dev"),
        ("openrouter/anthropic/claude-sonnet-4.5", None, "2025-09-29", "models.dev"),
        ("anthropic/claude-x-20250203", None, "2025-02-03", "from its name"),
        ("anthropic/claude-x", {"created_at": "2025-06-07T00:00:00Z"}, "2025-06-07", "from the provider"),
        ("openrouter/vendor/x", {"created": MAY_2025}, "2025-05-01", "listed it"),
        (
            "mistral/codestral-latest",
            {"aliases": ["codestral-2508"]},
            "2025-08-31",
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


def test_a_given_cutoff_wins(find):
    assert find("openai/gpt-4.1", cutoff=datetime.date(2024, 6, 1)).date == datetime.date(2024, 6, 1)
