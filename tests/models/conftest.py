import pytest

from pytest_commitarena.models import retries


@pytest.fixture(autouse=True)
def _short_back_off(monkeypatch):
    monkeypatch.setattr(retries, "_jitter", lambda _: 0.001)
