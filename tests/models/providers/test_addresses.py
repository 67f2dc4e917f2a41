"""One spelling for one endpoint."""

import subprocess
import sys

import pytest

from pytest_commitarena.models.endpoints import canonical_address


@pytest.mark.parametrize(
    ("model", "written", "canonical"),
    [
        ("openai/m", None, None),
        ("openai/m", "https://API.openai.com:443/v1/", None),
        ("openai/m", "HTTP://user:secret@GPU.test:8000/Team/v1/?key=secret", "http://gpu.test:8000/Team/v1"),
        ("openai/m", "http://gpu.test:8080", "http://gpu.test:8080"),
        ("anthropic/m", "https://api.anthropic.com/v1", None),
        ("claude-sonnet-4-5", "https://api.anthropic.com/", None),
        ("anthropic/m", "https://gateway.test/claude/v1/", "https://gateway.test/claude"),
        ("anthropic/m", "https://gateway.test/claude", "https://gateway.test/claude"),
        ("mistral/m", "https://api.openai.com/v1", "https://api.openai.com/v1"),
    ],
)
def test_an_address_has_one_spelling(model, written, canonical):
    assert canonical_address(model, written) == canonical
    assert canonical_address(model, canonical) == canonical


def test_spelling_an_address_does_not_import_litellm():
    code = (
        "import sys; from pytest_commitarena.models.endpoints import canonical_address;"
        "canonical_address('openai/m', 'http://a.test'); sys.exit('litellm' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
