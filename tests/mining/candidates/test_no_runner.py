"""When no runner fits, mining names a test that it saw, and says what to do."""

import json

import pytest

from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.mining.candidates.commits import CommitReader
from pytest_commitarena.mining.candidates.history import History
from pytest_commitarena.mining.rejections import Reason
from pytest_commitarena.registry import Registry
from pytest_commitarena.settings import loader
from pytest_commitarena.tasks.repos.repository import Repository
from tests.support.scripted_mining import fix, mine_command, script_validation


def script(command):
    return json.dumps({"scripts": {"test": command}})


@pytest.fixture
def mine(tmp_path, monkeypatch, capsys):
    script_validation(monkeypatch, tmp_path)
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: mine_command(capsys, *arguments, "--sandbox=unconfined").text


@pytest.mark.parametrize(
    "test",
    [
        *("tests/a.cpp", "lib/a_test.cc", "src/test/scala/A.scala", "test/ATest.java", "spec/a_spec.rb", "test/a.zig"),
        *(
            "tests/ATest.php",
            "app/test/a_test.exs",
            "A.Tests/ATests.cs",
            "Tests/ATests/A.swift",
            "test.js",
            "test/a.js",
        ),
    ],
)
def test_a_rejection_names_a_test_that_no_runner_takes(repo, test):
    repo.commit("Start", {"package.json": script("xo && ava")})
    commit = repo.commit("Fix", {test: "x", "source.txt": "x"})
    settings = loader.from_keywords({})
    reader = CommitReader(
        History(Repository(str(repo.path)), settings), Registry(settings).runners_for_mining(), BUILT_IN
    )
    found = reader.examine(commit)
    assert (found.reason, found.detail) == (Reason.NO_RUNNER, f"such as {test}")


def test_the_error_a_dry_run_and_why_give_the_test_the_setting_and_the_page(repo, mine):
    repo.commit("Start", {"CMakeLists.txt": "", "a.c": "1"})
    commit = repo.commit("Fix", {"a.c": "2", "tests/a.c": "x"})
    for text in (mine(repo.path, "--dry-run"), mine(repo.path), mine("--why", commit[:8])):
        assert "such as tests/a.c" in text
        assert "`test-command`" in text
        assert '"Anything else" in docs/languages.md' in text


def test_the_test_is_also_named_beside_the_tasks_of_another_language(repo, mine):
    repo.commit("Start", {"lib/__init__.py": "", "web/package.json": script("ava"), "web/a.js": "1"})
    repo.commit("Fix the page", {"web/a.js": "2", "web/a.spec.js": "x"})
    repo.commit("Fix the library", fix("a"))
    text = mine(repo.path)
    assert "(1 here, such as web/a.spec.js)" in text
