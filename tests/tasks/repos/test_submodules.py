"""Submodules that come from their URL."""

import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pytest_commitarena.tasks.repos.repository import Repository
from tests.support.repos import Repo


@pytest.fixture
def server(tmp_path):
    """Serves `tmp_path` to git, and counts how often a repository's branches are asked for."""

    class Files(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            self.server.fetches += "/info/refs" in self.path

    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Files, directory=tmp_path)) as server:
        server.fetches, server.url = 0, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def tree_with(outer, url, commit):
    (outer.path / ".gitmodules").write_text(f'[submodule "data"]\npath = data\nurl = {url}\n')
    outer.git("add", ".gitmodules")
    outer.git("update-index", "--add", "--cacheinfo", f"160000,{commit},data")
    return outer.git("write-tree")


def test_a_commit_that_a_submodule_lacks_does_not_hide_its_other_commits(tmp_path, server):
    inner, outer, url = Repo(tmp_path / "inner"), Repo(tmp_path / "outer"), f"{server.url}/inner/.git"
    commit = inner.commit("Data", {"value": "2"})
    inner.git("update-server-info")
    lost, kept = tree_with(outer, url, "1" * 40), tree_with(outer, url, commit)
    repository = Repository(str(outer.path))

    assert repository.submodules(lost) == {}
    fetches = server.fetches
    assert repository.submodules(lost) == {}
    assert repository.submodules(kept) == {"data": url}
    assert repository.read(kept, {"data": url})["data/value"].data == b"2"
    assert server.fetches == fetches


def test_a_url_that_cannot_be_cloned_is_tried_once(tmp_path, server):
    outer, url = Repo(tmp_path / "outer"), f"{server.url}/absent"
    for commit in ("1" * 40, "2" * 40):
        assert Repository(str(outer.path)).submodules(tree_with(outer, url, commit)) == {}
    assert server.fetches == 1
