"""Every test here runs with no credentials, and can reach nothing but loopback."""

import os
import re
import socket

import pytest

from pytest_commitarena.models import catalog, credentials
from tests.support.wire import WireServer

_PROVIDER_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|CREDENTIALS|JWT|_PROXY$|^(AZURE|AWS|GOOGLE|VERTEX)", re.IGNORECASE)


@pytest.fixture(autouse=True)
def _isolated(monkeypatch):
    for name in filter(_PROVIDER_VARIABLE.search, list(os.environ)):
        monkeypatch.delenv(name)
    resolve, refused = socket.getaddrinfo, []

    def only_loopback(host, *arguments, **options):
        if host != "127.0.0.1":
            refused.append(host)
            raise OSError(f"A test tried to reach {host}.")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    catalog._fetch_cached.cache_clear()
    credentials.azure_token_provider.cache_clear()
    yield
    assert not refused


@pytest.fixture(scope="module")
def _running():
    with WireServer() as server:
        yield server


@pytest.fixture
def wire(_running):
    _running.reset()
    return _running
