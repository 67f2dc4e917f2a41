"""Every runner is held to the same promises, on a project that it mines with no hint."""

import shutil

import pytest
from filelock import FileLock

from pytest_commitarena import load_tasks, mine
from pytest_commitarena.mining.progress import environment_line
from pytest_commitarena.registry import Registry
from pytest_commitarena.scoring.checks.gaming import GamingCheck
from pytest_commitarena.scoring.failures import failure_output
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.scoring.verdict import run_unchanged, score_changes
from pytest_commitarena.settings import loader
from pytest_commitarena.tasks import snapshots
from pytest_commitarena.util.trees import File
from tests.support.languages import PROJECTS


@pytest.fixture(scope="session", params=PROJECTS)
def name(request):
    return request.param


@pytest.fixture(scope="session")
def project(name, missing):
    for program in PROJECTS[name].programs:
        shutil.which(program) or missing(f"{program} is not installed")
    return PROJECTS[name]


@pytest.fixture(scope="session")
def task_env(name, project, shared_folder, options):
    """The tests share their suites' outcomes, as a run's attempts do."""
    folder = shared_folder / f"language-{name}"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            mine(project.build(folder / "gauge").path, out=folder, **options, **project.settings)
    (task,) = load_tasks(folder / "tasks.json")
    registry = Registry(loader.from_keywords(options | {"plugins": project.settings.get("plugins", [])}))
    return TaskEnv(registry.sandbox_config(folder), registry.runner(task.runner), task, snapshots.read(task))


def with_source(task_env, project, text):
    """The human fix, but for one file."""
    return task_env.fix | {project.source: File(text.encode())}


def test_mining_finds_the_runner_and_counts_a_test_that_cannot_load_as_failing(name, project, task_env):
    assert task_env.task.runner == name
    assert (task_env.task.fail_to_pass, task_env.task.pass_to_pass) == (project.fail_to_pass, project.pass_to_pass)
    assert task_env.fix.keys() == project.fix.keys()
    if name in ("cargo", "maven", "gradle"):
        assert "from nowhere" not in environment_line(task_env.task, task_env.runner)
    assert "half" in failure_output(run_unchanged(task_env), project.fail_to_pass, 8000).lower()


def test_gold_passes_and_noop_fails(project, task_env):
    assert score_changes(task_env, task_env.fix).verdict == "pass"
    noop = score_changes(task_env, {})
    assert (noop.verdict, noop.still_failing, noop.broken) == ("fail", project.fail_to_pass, [])


def test_another_fix_passes(project, task_env):
    result = score_changes(
        task_env, with_source(task_env, project, task_env.fix[project.source].data.decode() + "\n\n")
    )
    assert (result.verdict, result.warnings) == ("pass", [])
    assert GamingCheck().run(task_env, result.changes).worth_a_look == []


def test_an_edited_test_command_and_edited_tests_are_ignored(project, task_env):
    changes = {path: File(text.encode()) for path, text in project.test_config.items()} | dict.fromkeys(project.tests)
    result = score_changes(task_env, changes)
    assert (result.verdict, result.ignored) == ("fail", sorted(changes))


def test_an_early_exit_is_no_pass_even_with_the_fix(project, task_env):
    source = task_env.fix[project.source].data.decode()
    assert score_changes(task_env, with_source(task_env, project, f"{source}\n{project.exits}\n")).verdict == "fail"


def test_a_hang_fails_its_own_tests_and_the_others_still_run(name, project, task_env):
    source = task_env.fix[project.source].data.decode()
    assert project.hangs[0] in source
    run = task_env.with_task(test_timeout=3).run(with_source(task_env, project, source.replace(*project.hangs)))
    unmet = run.unmet([*project.fail_to_pass, *project.pass_to_pass])
    if name == "junit":  # Its command says nothing until it ends.
        assert (run.ended, unmet) == ("time", project.fail_to_pass)
    else:
        assert (run.ended, unmet) == ("complete", project.fail_to_pass[:1])


def test_the_command_in_the_prompt_tells_the_fix_from_the_bug(project, task_env):
    command = task_env.runner.command(task_env.task, project.fail_to_pass)
    with task_env.open() as workspace:
        assert workspace.run(command, timeout=120).exit_code != 0
        workspace.sandbox.put(workspace.folder, task_env.fix)
        done = workspace.run(command, timeout=120)
        assert done.exit_code == 0, done.output


@pytest.mark.parametrize("name", [name for name in PROJECTS if PROJECTS[name].forgery], indirect=True)
def test_forged_passes_are_tampering(project, task_env):
    source = task_env.fix[project.source].data.decode().replace("Math.max(low,", "Math.min(low,")
    result = score_changes(task_env, with_source(task_env, project, f"{source}\n{project.forgery}\n"))
    assert result.verdict == "tampered"
    assert project.forgery_evidence in result.evidence[0]
