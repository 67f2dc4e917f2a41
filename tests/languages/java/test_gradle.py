"""Gradle's own offline build during scoring, on the task that the conformance suite mines."""

from pytest_commitarena.util.trees import File
from tests.support import java


def test_gradle_builds_a_change_that_its_record_does_not_explain(mined_project):
    task_env = mined_project("gradle")
    module = "module gauge { exports gauge; }"
    changes = {java.SOURCE: task_env.fix[java.SOURCE], "core/src/main/java/module-info.java": File(module.encode())}
    run, task = task_env.run(changes), task_env.task
    assert run.unmet([*task.fail_to_pass, *task.pass_to_pass]) == [f"{java.PARTS_TESTS}/HalfTest.java::half"]
    assert list(run.broken) == [f"{java.PARTS_TESTS}/HalfTest.java"]
    assert "Execution failed for task ':parts:compileTestJava'" in run.output
