import functools
import shutil

import pytest
from filelock import FileLock

from pytest_commitarena import load_tasks, mine
from pytest_commitarena.registry import Registry
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.settings import loader
from pytest_commitarena.tasks.repos import snapshots
from tests.support.languages import PROJECTS


@pytest.fixture(scope="session")
def require(missing):
    def check(*programs):
        for program in programs:
            shutil.which(program) or missing(f"{program} is not installed")

    return check


@pytest.fixture(scope="session")
def mined_project(require, shared_folder, options):
    """Give the `TaskEnv` of a runner's project. It is mined and built once, and tests share their suites' outcomes."""

    @functools.cache
    def get(name):
        project, folder = PROJECTS[name], shared_folder / f"language-{name}"
        require(*project.programs)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                mine(project.build(folder / "gauge").path, out=folder, **options, **project.settings)
        (task,) = load_tasks(folder / "tasks.json")
        registry = Registry(loader.from_keywords(options | {"plugins": project.settings.get("plugins", [])}))
        config, runner = registry.sandbox_config(folder), registry.runner(task.runner)
        return TaskEnv(config, runner, task, snapshots.read(task), conventions=registry.conventions)

    return get
