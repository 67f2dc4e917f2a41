"""Which suite runs a task's environment reuses, and which documents it leaves with the tests. No sandbox is used."""

from types import SimpleNamespace

import pytest

from pytest_commitarena.environments.base import BuiltEnvironment
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.sandbox.base import Limits
from pytest_commitarena.scoring.runner import SuiteRun
from pytest_commitarena.scoring.task_env import SandboxConfig, TaskEnv, with_needed_documents
from pytest_commitarena.tasks.model import Task, TestPaths, to_edits
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util.trees import File

TEST = "tests/test_a.py::test_a"


def made_up_task(**fields):
    usual = {"id": "t", "kind": "commit", "runner": "any", "prompt": "", "tree": "0" * 40}
    return Task(**usual, split=TestPaths(["tests"], data=[]), environment=Environment(Recipe()), **fields)


def open_task(task, run, memo=None):
    config = SandboxConfig(SimpleNamespace(name="none"), Limits(), memo)
    runner = SimpleNamespace(run=run, is_test_config=lambda *_: False)
    return TaskEnv(config, runner, task, {}, BuiltEnvironment(None, None), conventions=BUILT_IN)


@pytest.mark.parametrize("other", [{"alone": True}, {"max_stops": 9}, {"again": True}, {"only": ["unit"]}])
def test_a_run_is_reused_only_for_the_same_request(tmp_path, other):
    requests = []
    task_env = open_task(made_up_task(), lambda request: requests.append(request) or SuiteRun(), tmp_path)
    for options in ({}, other, {}, other):
        task_env.run({}, **options)
    assert len(requests) == 2


@pytest.mark.parametrize("is_needed", [True, False])
def test_a_document_that_a_test_names_stays_with_the_tests_only_if_a_run_shows_it_is_needed(is_needed):
    def run(request):
        return SuiteRun({TEST: "failed" if is_needed and "README.md" not in request.changes else "passed"})

    tests = {"tests/test_a.py": File(b"open('README.md')"), "README.md": File(b"How it was fixed.")}
    task = made_up_task(tests=to_edits(tests), fix=to_edits({"a.py": File(b"1")}), fail_to_pass=[TEST])
    task_env = open_task(task, run)
    assert ("README.md" in task_env.tree, "README.md" in task_env.fix) == (is_needed, not is_needed)
    assert with_needed_documents(task, {}, BUILT_IN).tests == task.tests, "With no run, it must stay."
