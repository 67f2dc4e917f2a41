"""A cached run of the suite answers only for a request that is the same in every way."""

from types import SimpleNamespace

import pytest

from pytest_commitarena.environments.base import BuiltEnvironment
from pytest_commitarena.sandbox.base import Limits
from pytest_commitarena.scoring.runner import SuiteRun
from pytest_commitarena.scoring.task_env import SandboxConfig, TaskEnv
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import Task, TestPaths
from pytest_commitarena.tasks.recipe import Environment, Recipe


@pytest.mark.parametrize("other", [{"alone": True}, {"max_stops": 9}, {"again": True}, {"only": ["unit"]}])
def test_a_run_is_reused_only_for_the_same_request(tmp_path, other):
    requests = []
    runner = SimpleNamespace(run=lambda request: requests.append(request) or SuiteRun())
    task = Task(
        id="t",
        kind="commit",
        runner="any",
        prompt="",
        tree="0" * 40,
        split=TestPaths(),
        environment=Environment(Recipe()),
    )
    config = SandboxConfig(SimpleNamespace(name="none"), Limits(), memo=tmp_path)
    task_env = TaskEnv(config, runner, task, {}, BuiltEnvironment(None, None), conventions=Conventions())
    for options in ({}, other, {}, other):
        task_env.run({}, **options)
    assert len(requests) == 2
