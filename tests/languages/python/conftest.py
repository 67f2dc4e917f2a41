import pytest

from tests.support.packages import IndexHandler
from tests.support.server import Server


@pytest.fixture(scope="session")
def _index_server():
    with Server(IndexHandler) as server:
        server.address = f"127.0.0.1:{server.server_port}"
        yield server


@pytest.fixture
def index(_index_server, monkeypatch):
    """A private index that the host names. Builds are cached by its address, so all tests share one."""
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"http://team:{IndexHandler.password}@{_index_server.address}/simple")
    _index_server.pages.clear()
    return _index_server
