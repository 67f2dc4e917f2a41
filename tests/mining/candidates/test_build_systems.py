"""When no runner fits, mining names the build system that it saw, and says what to do."""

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
    ("files", "test", "expected"),
    [
        ({"CMakeLists.txt": "", "tests/Makefile": "", "WORKSPACE": ""}, "tests/a.cpp", "CMake (CMakeLists.txt)"),
        ({"Makefile": "", "docs/package.json": script("ava")}, "tests/a.c", "Make (Makefile)"),
        ({"meson.build": ""}, "test/a.c", "Meson (meson.build)"),
        ({"MODULE.bazel": ""}, "lib/a_test.cc", "Bazel (MODULE.bazel)"),
        ({"build.sbt": ""}, "src/test/scala/A.scala", "sbt (build.sbt)"),
        ({"build.xml": ""}, "test/ATest.java", "Ant (build.xml)"),
        ({"Gemfile": "", "package.json": script("ava"), "Makefile": ""}, "spec/a_spec.rb", "Bundler (Gemfile)"),
        ({"composer.json": "{}"}, "tests/ATest.php", "Composer (composer.json)"),
        ({"app/mix.exs": ""}, "app/test/a_test.exs", "Mix (app/mix.exs)"),
        ({"A.Tests/A.Tests.csproj": ""}, "A.Tests/ATests.cs", ".NET (A.Tests/A.Tests.csproj)"),
        ({"Package.swift": ""}, "Tests/ATests/A.swift", "SwiftPM (Package.swift)"),
        ({"build.zig": ""}, "test/a.zig", "Zig (build.zig)"),
        ({"package.json": script("xo && ava")}, "test.js", "AVA (package.json)"),
        ({"package.json": script("tap test/*.js")}, "test/a.js", "tap (package.json)"),
        ({"package.json": script("tape test/*.js")}, "test/a.js", "tape (package.json)"),
        ({"package.json": script("node test/a.js")}, "test/a.js", "npm (package.json)"),
        ({"other/CMakeLists.txt": ""}, "tests/a.c", ""),
    ],
)
def test_a_rejection_names_the_build_system_of_the_tests(repo, files, test, expected):
    repo.commit("Start", files)
    commit = repo.commit("Fix", {test: "x", "source.txt": "x"})
    settings = loader.from_keywords({})
    reader = CommitReader(
        History(Repository(str(repo.path)), settings), Registry(settings).runners_for_mining(), BUILT_IN
    )
    found = reader.examine(commit)
    assert (found.reason, found.detail) == (Reason.NO_RUNNER, expected and f"they use {expected}")


def test_the_error_a_dry_run_and_why_give_the_system_its_settings_and_the_page(repo, mine):
    repo.commit("Start", {"CMakeLists.txt": "", "a.c": "1"})
    commit = repo.commit("Fix", {"a.c": "2", "tests/a.c": "x"})
    for text in (mine(repo.path, "--dry-run"), mine(repo.path), mine("--why", commit[:8])):
        assert "they use CMake (CMakeLists.txt)" in text
        assert "--output-junit" in text
        assert '"Anything else" in docs/languages.md' in text


def test_the_system_is_also_named_beside_the_tasks_of_another_language(repo, mine):
    repo.commit("Start", {"lib/__init__.py": "", "web/package.json": script("ava"), "web/a.js": "1"})
    repo.commit("Fix the page", {"web/a.js": "2", "web/a.spec.js": "x"})
    repo.commit("Fix the library", fix("a"))
    text = mine(repo.path)
    assert "(1 here; they use AVA (web/package.json))" in text
    assert "tap-xunit" in text
