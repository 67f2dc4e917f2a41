import itertools

import pytest
from filelock import FileLock

from pytest_commitarena import load_tasks, mine, run_task
from pytest_commitarena.tasks.formats import tasks_file
from tests.support import sample
from tests.support.driving import Runs, sandbox_options
from tests.support.repos import Repo
from tests.support.server import Server


@pytest.fixture(scope="session")
def options(backend, base_image):
    return sandbox_options(backend, base_image)


@pytest.fixture(scope="session")
def each_options(each_backend, base_image):
    return sandbox_options(each_backend, base_image)


@pytest.fixture(scope="session")
def sample_folder(shared_folder, options):
    """Holds the repository `gauge`, `tasks.json` with both its tasks, and `one.json` with the older."""
    folder = shared_folder / "sample"
    with FileLock(shared_folder / "sample.lock"):
        if not (folder / "one.json").exists():
            tasks = mine(sample.build(folder / "gauge").path, out=folder, python="current", **options)
            tasks_file.write(folder / "one.json", tasks_file.TasksFile(tasks[1:]))
    return folder


@pytest.fixture(scope="session")
def task(sample_folder):
    return load_tasks(sample_folder / "one.json")[0]


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def attempt(server, task, options):
    """Run a script as the model "m", through the Python API. To save time, a pass is not confirmed unless asked."""

    def run(*script, task=task, model="openai/m", **more):
        server.scripts[model.partition("/")[2]] = script
        return run_task(task, model, **{"api_base": server.url, "no_confirm": True, **options, **more})

    return run


@pytest.fixture
def runs(tmp_path, sample_folder, server, options):
    return Runs(tmp_path, sample_folder / "one.json", server, options)


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "project")


@pytest.fixture
def mined(repo, tmp_path, options):
    """Mine `repo` with this Python's pytest. Gives the tasks file's content."""
    numbers = itertools.count()

    def run(**settings):
        out = settings.pop("out", tmp_path / f"tasks{next(numbers)}.json")
        mine(settings.pop("source", repo.path), out=out, **{"python": "current", **options, **settings})
        found = tasks_file.read(out)
        found.reasons = {one["commit"]: one["reason"] for one in found.meta["rejected"]}
        return found

    return run
