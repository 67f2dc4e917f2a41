"""Which Python a commit gets: one that the project names, and a newer one if its tests are skipped."""

import datetime
from types import SimpleNamespace

import pytest

from pytest_commitarena.environments.base import EnvironmentRequest, ProjectTree
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.python import Pytest
from pytest_commitarena.languages.python.provision import versions
from pytest_commitarena.mining import recipes
from pytest_commitarena.mining.candidates.commits import CommitReader
from pytest_commitarena.mining.candidates.history import History
from pytest_commitarena.mining.trial import Trial
from pytest_commitarena.sandbox import interpreters
from pytest_commitarena.sandbox.base import Limits
from pytest_commitarena.scoring.task_env import SandboxConfig
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.tasks.repos.repository import Repository
from pytest_commitarena.util.trees import File

DAY = datetime.date(2025, 11, 2)
ANY_PYTHON = SimpleNamespace(pythons=lambda: None)
WORKFLOW = ".github/workflows/test.yml"


def source(files, root=""):
    return ProjectTree("", {path: File(text.encode()) for path, text in files.items()}, root)


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        (WORKFLOW, "python-version: [3.9, 3.10, 'pypy-3.8', pypy3.7]  # 3.12\nnode-version: 3.11", "3.9 3.10"),
        (WORKFLOW, "python:\r\n  - '3.9'\r\n  - \"3.12.4\"\r\nredis:\r\n  - 3.8\r\n", "3.9 3.12"),
        (WORKFLOW, "python-version:\n  [\n    '3.9',\n    '3.12',\n  ]\n", "3.9 3.12"),
        (WORKFLOW, "include:\n- {python: '3.13', os: x}\n# python: 3.8", "3.13"),
        (WORKFLOW, "include:\n- {python: '3.13', django: '3.2', api: 3.9}", "3.13"),
        (".gitlab-ci.yml", "image: python:3.10-slim", "3.10"),
        (".circleci/config.yml", "- image: cimg/python:3.9.1", "3.9"),
        ("app/Dockerfile", "ARG PYTHON_VERSION=3.12\nFROM python:${PYTHON_VERSION}", "3.12"),
        ("app/docker/web.Dockerfile", "FROM ghcr.io/astral-sh/uv:python3.13-bookworm", "3.13"),
        ("compose.yaml", "version: '3.8'\nservices:\n  web:\n    image: python:3.12", "3.12"),
        ("other/Dockerfile", "FROM python:3.8", ""),
        (".python-version", "\ufeff3.12.1\r\n", "3.12"),
        (".tool-versions", "ruby 3.9.0\npython 3.10.2", "3.10"),
    ],
)
def test_the_versions_that_a_project_names_are_read(path, text, expected):
    assert versions.named_by(source({path: text}, "app")) == set(expected.split())


@pytest.mark.parametrize(
    ("files", "best"),
    [
        ({"Dockerfile": "FROM python:3.9"}, "3.9"),
        ({"Dockerfile": "FROM python:3.14"}, "3.14"),
        ({WORKFLOW: "python-version: [3.8, 3.9]"}, "3.9"),
        ({WORKFLOW: "python-version: [3.8, 3.9]", ".python-version": "3.8"}, "3.8"),
        ({".python-version": "3.8", "pyproject.toml": "[project]\nrequires-python = '==3.10.*'"}, "3.10"),
    ],
)
def test_a_named_version_is_preferred(files, best):
    assert versions.fitting(ANY_PYTHON, source(files), DAY)[0] == best


@pytest.mark.parametrize(
    ("files", "reason", "expected"),
    [
        ({}, "", "3.14 3.13 3.12"),
        ({}, "requires Python 3.13+", "3.13 3.14"),
        ({}, "sys.version_info < (3, 12)", "3.12 3.13 3.14"),
        ({WORKFLOW: "python-version: [3.11, 3.12]"}, "needs a printer", "3.12 3.14 3.13"),
        ({"setup.cfg": "[options]\npython_requires = <3.13"}, "py313 only", ""),
    ],
)
def test_the_newer_version_is_the_one_that_a_skip_asks_for(files, reason, expected):
    env_request = EnvironmentRequest(source(files), source(files), [], DAY, Recipe(), frozenset(), "3.11", reason)
    assert versions.newer(ANY_PYTHON, env_request) == expected.split()


def test_the_search_moves_to_the_python_on_which_a_skipped_test_runs(repo, get_backend, missing):
    if not {"3.11", "3.13"} <= interpreters.installed().keys():
        missing("Python 3.11 and 3.13 are not both installed.")
    repo.commit("Start", {"shop.py": "TAX = 1\n", ".python-version": "3.11\n"})
    skip = "@pytest.mark.skipif(sys.version_info < (3, 13), reason='needs 3.13')"
    test = f"import sys, pytest, shop\n{skip}\ndef test_tax():\n    assert shop.TAX == 2\n"
    commit = repo.commit("Fix", {"shop.py": "TAX = 2\n", "tests/test_tax.py": test})

    def search(settings):
        history = History(Repository(str(repo.path)), settings)
        candidate = CommitReader(history, [Pytest()], BUILT_IN).examine(commit)
        config = SandboxConfig(get_backend("bubblewrap"), Limits())
        return recipes.find(Trial(candidate, history, config))

    free = search(Settings())
    skipped = free.best_run(lambda env: env.run(env.fix), 0.5)
    assert list(skipped.outcomes.values()) == ["skipped"]
    older = free.task_env
    assert free.try_newer_runtime(skipped)
    assert free.task_env.task.environment.recipe.python == "3.13"
    assert list(free.task_env.run(free.task_env.fix).outcomes.values()) == ["passed"]
    free.task_env = older
    tried = []
    free.best_run(lambda env: tried.append(env) or env.run({"shop.py": File(b"import six")}), 0)
    assert [env.task.environment.recipe.python for env in tried] == ["3.11", "3.11"]
    assert not search(Settings(python="3.11")).try_newer_runtime(skipped)
