"""Which part of a workspace is collected, and which part of a change set is scored. No sandbox is used."""

import logging
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from pytest_commitarena.environments.base import BuiltEnvironment
from pytest_commitarena.errors import SandboxError, TooLarge
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.sandbox.base import Limits, Listing
from pytest_commitarena.scoring.changes import (
    MAX_BYTES,
    MAX_FILE_BYTES,
    MAX_FILES,
    Uncollectable,
    collect,
    drop_protected,
)
from pytest_commitarena.scoring.runner import SuiteRun
from pytest_commitarena.scoring.task_env import SandboxConfig, TaskEnv
from pytest_commitarena.tasks.model import Task, TestPaths, to_edits
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util.trees import File

OLD, NEW = File(b"old"), File(b"new")
PARENT = dict.fromkeys(["lib/a", "lib/b", "lib/tracked.so", "tests/one", "tests/helper", "runner.cfg"], OLD)


@pytest.fixture
def task_env():
    """A real `TaskEnv` whose build made `out/made`, and whose human fix edits `lib/a` and `tests/helper`."""
    runner = SimpleNamespace(
        prepare=lambda *_: BuiltEnvironment(None, None, generated={"out/made": OLD}),
        is_test_config=lambda source, environment, path, file: path.endswith("runner.cfg"),
        run=lambda request: SuiteRun(),
    )
    task = Task(
        id="sample",
        kind="commit",
        runner="any",
        prompt="",
        tree="0" * 40,
        tests=to_edits({"examples/input": OLD}),
        fix=to_edits({"lib/a": NEW, "tests/helper": NEW}),
        split=TestPaths(["tests"], ["*.check"], data=[]),
        environment=Environment(Recipe()),
    )
    return TaskEnv(SandboxConfig(None, Limits()), runner, task, PARENT, conventions=BUILT_IN)


@pytest.mark.parametrize(
    "change",
    [{"lib/a": NEW}, {"lib/b": None}, {"lib/new": NEW}, {"tests/helper": NEW}],
    ids=["an edit", "a deletion", "a new file", "a file that the human fix edits too"],
)
def test_source_is_scored(task_env, change):
    assert drop_protected(task_env, change) == (change, [])


@pytest.mark.parametrize(
    ("path", "file"),
    [
        pytest.param("tests/one", NEW, id="an edited test"),
        pytest.param("tests/one", None, id="a deleted test"),
        pytest.param("lib/mine.check", NEW, id="a new test"),
        pytest.param("examples/input", NEW, id="a file that came with the tests"),
        pytest.param("lib/runner.cfg", NEW, id="the runner's configuration"),
        pytest.param("examples", NEW, id="a file in place of a test's folder"),
        pytest.param("runner.cfg/inside", NEW, id="a folder in place of a protected file"),
    ],
)
def test_a_protected_path_is_ignored_and_listed(task_env, path, file):
    assert drop_protected(task_env, {"lib/a": NEW, path: file}) == ({"lib/a": NEW}, [path])


def test_built_and_unchanged_files_are_neither_scored_nor_listed(task_env):
    assert drop_protected(task_env, {"out/made": NEW, "out/more": NEW, "lib/a": OLD, "absent": None}) == ({}, [])


def collect_from(task_env, sizes, deleted=(), complete=True):
    """Collect from a workspace in which the paths of `sizes` are new or changed."""
    sandbox = SimpleNamespace(
        compare=lambda *_: Listing(list(sizes.items()), list(deleted), complete),
        get=lambda folder, paths, limit: dict.fromkeys(paths, NEW),
    )
    recipe = task_env.task.environment.recipe
    return collect(task_env, SimpleNamespace(source=task_env.source, sandbox=sandbox, folder="/repo", recipe=recipe))


def test_what_tools_made_is_not_collected(task_env):
    made = ["lib/new.so", "out/more", "env/pyvenv.cfg", "env/lib/module", "cache/CACHEDIR.TAG", "cache/entry"]
    found = collect_from(task_env, dict.fromkeys(["lib/a", "lib/tracked.so", *made], 1), ["lib/b", "out/made"])
    assert (found.changes, found.passed_over) == ({"lib/a": NEW, "lib/tracked.so": NEW, "lib/b": None}, [])


def test_a_large_file_is_left_behind_only_if_it_is_new(task_env):
    found = collect_from(task_env, {"lib/a": MAX_FILE_BYTES + 1, "log": MAX_FILE_BYTES + 1, "fits": MAX_FILE_BYTES})
    assert (set(found.changes), found.passed_over) == ({"lib/a", "fits"}, ["log"])


@pytest.mark.parametrize(("count", "size"), [(MAX_FILES, 1), (5, MAX_FILE_BYTES)])
def test_only_the_largest_new_folder_is_left_behind(task_env, count, size):
    found = collect_from(task_env, {"lib/a": 1, "added/module": 1} | {f"scratch/{n}": size for n in range(count)})
    assert (set(found.changes), found.passed_over) == ({"lib/a", "added/module"}, [f"scratch/ ({count:,} files)"])


def test_a_change_that_cannot_be_cut_down_is_too_large(task_env):
    with pytest.raises(TooLarge, match="larger than"):
        collect_from(task_env, {"lib/a": MAX_BYTES + 1})
    with pytest.raises(TooLarge, match="new or changed files"):
        collect_from(task_env, {}, complete=False)


def test_collecting_is_tried_twice_and_then_blames_the_files_only_if_the_sandbox_answers(task_env):
    def collect_after(faults, stop=lambda: None):
        compare = Mock(side_effect=[*[SandboxError("No files.")] * faults, Listing([], ["lib/b"], True)])
        sandbox = SimpleNamespace(compare=compare, get=lambda *_: {}, stop=stop)
        return collect(task_env, SimpleNamespace(source=task_env.source, sandbox=sandbox, folder="/repo")).changes

    assert collect_after(1) == {"lib/b": None}
    with pytest.raises(Uncollectable):
        collect_after(2)
    with pytest.raises(SandboxError, match="It is gone") as raised:
        collect_after(2, stop=Mock(side_effect=SandboxError("It is gone.")))
    assert not isinstance(raised.value, Uncollectable)


def test_each_run_of_a_change_is_logged(task_env, caplog):
    with caplog.at_level(logging.INFO, logger="pytest_commitarena.scoring.task_env"):
        task_env.run({"lib/a": NEW})
    assert [message.partition(" after ")[0] for message in caplog.messages] == [
        "sample: suite is waiting for a slot",
        "sample: suite started: all tests, 1 changed file(s)",
        "sample: suite ended (complete)",
    ]
