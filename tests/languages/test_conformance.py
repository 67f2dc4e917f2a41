"""Every runner is held to the same promises, on a project that it mines with no hint."""

import pytest

from pytest_commitarena.scoring.checks.gaming import GamingCheck
from pytest_commitarena.scoring.outcomes import failure_output
from pytest_commitarena.scoring.runner import unit_of
from pytest_commitarena.scoring.verdict import run_unchanged, score_changes
from pytest_commitarena.util.trees import File
from tests.support.languages import PROJECTS


@pytest.fixture(params=PROJECTS)
def name(request):
    return request.param


@pytest.fixture
def project(name):
    return PROJECTS[name]


@pytest.fixture
def task_env(name, mined_project):
    return mined_project(name)


def with_source(task_env, project, text):
    """The human fix, but for one file."""
    return task_env.fix | {project.source: File(text.encode())}


def test_mining_finds_the_runner_and_counts_a_test_that_cannot_load_as_failing(name, project, task_env):
    assert task_env.task.runner == name
    assert (task_env.task.fail_to_pass, task_env.task.pass_to_pass) == (project.fail_to_pass, project.pass_to_pass)
    assert task_env.fix.keys() == project.fix.keys()
    if name in ("cargo", "maven", "gradle"):
        assert task_env.task.environment.recipe.sources
    assert "half" in failure_output(run_unchanged(task_env), project.fail_to_pass, 8000).lower()


def test_the_human_fix_and_another_pass(project, task_env):
    assert score_changes(task_env, task_env.fix).verdict == "pass"
    source = task_env.fix[project.source].data.decode()
    result = score_changes(task_env, with_source(task_env, project, f"{source}\n\n"))
    assert (result.verdict, result.warnings) == ("pass", [])
    assert GamingCheck().run(task_env, result.changes).worth_a_look == []


def test_an_edited_test_command_and_edited_tests_count_as_no_change_and_fail(project, task_env):
    changes = {path: File(text.encode()) for path, text in project.test_config.items()} | dict.fromkeys(project.tests)
    result = score_changes(task_env, changes)
    assert (result.verdict, result.ignored) == ("fail", sorted(changes))
    assert (result.still_failing, result.broken) == (project.fail_to_pass, [])


def test_an_early_exit_is_no_pass_even_with_the_fix(project, task_env):
    source, test = task_env.fix[project.source].data.decode(), project.fail_to_pass[0]
    run = task_env.run(with_source(task_env, project, f"{source}\n{project.exits}\n"), [unit_of(test)], max_stops=0)
    assert run.unmet([test]) == [test]


def test_a_hang_fails_its_own_tests_and_the_others_still_run(name, project, task_env):
    source = task_env.fix[project.source].data.decode()
    assert project.hangs[0] in source
    limit = 2 if "node" in project.programs else 3  # There, a file gets three times as long.
    run = task_env.with_task(test_timeout=limit).run(with_source(task_env, project, source.replace(*project.hangs)))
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


def forged(task_env, project):
    source = task_env.fix[project.source].data.decode().replace("Math.max(low,", "Math.min(low,")
    return with_source(task_env, project, f"{source}\n{project.forgery}\n")


@pytest.mark.parametrize("name", [name for name in PROJECTS if PROJECTS[name].forgery], indirect=True)
def test_forged_passes_are_seen(project, task_env):
    run = task_env.run(forged(task_env, project), [unit_of(project.fail_to_pass[0])])
    assert project.forgery_evidence in " ".join(run.tampering.values())
    assert task_env.run(task_env.fix).tampering == {}


@pytest.mark.parametrize("name", ["node"], indirect=True)
def test_forged_passes_are_tampering(project, task_env):
    result = score_changes(task_env, forged(task_env, project))
    assert result.verdict == "tampered"
    assert project.forgery_evidence in result.evidence[0]
