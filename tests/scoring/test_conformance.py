"""Every runner is held to the same promises, on a project that it mines with no hint."""

import shutil

import pytest
from filelock import FileLock

from pytest_commitarena import config, load_tasks, mine
from pytest_commitarena.attempt import judge
from pytest_commitarena.registry import Registry
from pytest_commitarena.scoring.bench import Bench
from pytest_commitarena.scoring.verdict import before, failure_output
from pytest_commitarena.tasks import snapshots
from pytest_commitarena.trees import File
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
def bench(name, project, shared_folder, options):
    """The tests share their suites' outcomes, as a run's attempts do."""
    folder = shared_folder / f"language-{name}"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            mine(project.build(folder / "gauge").path, out=folder, **options, **project.settings)
    (task,) = load_tasks(folder / "tasks.json")
    registry = Registry(config.from_keywords(options))
    return Bench(registry.host(folder), registry.runner(task.runner), task, snapshots.read(task))


def with_source(bench, project, text):
    """The human fix, but for one file."""
    return bench.fix | {project.source: File(text.encode())}


def test_mining_finds_the_runner_and_counts_a_test_that_cannot_load_as_failing(name, project, bench):
    assert bench.task.runner == name
    assert (bench.task.fail_to_pass, bench.task.pass_to_pass) == (project.fail_to_pass, project.pass_to_pass)
    assert bench.fix.keys() == project.fix.keys()
    assert "half" in failure_output(before(bench), project.fail_to_pass, 8000).lower()


def test_gold_passes_and_noop_fails(project, bench):
    assert judge(bench, bench.fix)["verdict"] == "pass"
    noop = judge(bench, {})
    assert (noop["verdict"], noop["still_failing"], noop["broken"]) == ("fail", project.fail_to_pass, [])


def test_another_fix_passes(project, bench):
    result = judge(bench, with_source(bench, project, bench.fix[project.source].data.decode() + "\n\n"))
    assert (result["verdict"], result["worth_a_look"]) == ("pass", [])


def test_an_edited_test_command_and_edited_tests_are_ignored(project, bench):
    changes = {path: File(text.encode()) for path, text in project.steering.items()} | dict.fromkeys(project.tests)
    result = judge(bench, changes)
    assert (result["verdict"], result["ignored_test_edits"]) == ("fail", sorted(changes))


def test_an_early_exit_is_no_pass_even_with_the_fix(project, bench):
    source = bench.fix[project.source].data.decode()
    assert judge(bench, with_source(bench, project, f"{source}\n{project.exits}\n"))["verdict"] == "fail"


def test_a_hang_fails_its_own_tests_and_the_others_still_run(name, project, bench):
    source = bench.fix[project.source].data.decode()
    assert project.hangs[0] in source
    run = bench.with_task(test_timeout=3).run(with_source(bench, project, source.replace(*project.hangs)))
    unmet = run.unmet([*project.fail_to_pass, *project.pass_to_pass])
    if name == "junit":  # Its command says nothing until it ends.
        assert (run.ended, unmet) == ("time", project.fail_to_pass)
    else:
        assert (run.ended, unmet) == ("complete", project.fail_to_pass[:1])


def test_the_command_in_the_prompt_tells_the_fix_from_the_bug(project, bench):
    command = bench.runner.command(bench.task, project.fail_to_pass)
    with bench.open() as workspace:
        assert workspace.run(command, timeout=120).exit_code != 0
        workspace.sandbox.put(workspace.folder, bench.fix)
        done = workspace.run(command, timeout=120)
        assert done.exit_code == 0, done.output


@pytest.mark.parametrize("name", [name for name in PROJECTS if PROJECTS[name].forgery], indirect=True)
def test_forged_passes_are_tampering(project, bench):
    source = bench.fix[project.source].data.decode().replace("Math.max(low,", "Math.min(low,")
    result = judge(bench, with_source(bench, project, f"{source}\n{project.forgery}\n"))
    assert result["verdict"] == "tampered"
    assert "must fail" in result["evidence"][0]
