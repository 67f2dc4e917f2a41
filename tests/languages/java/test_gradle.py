"""Gradle's own listener and the wrappers, on the tasks that the conformance suite mines."""

import dataclasses

import pytest

from tests.support import java
from tests.support.project import as_tree


def test_gradle_tells_of_junit_4_and_goes_on_after_an_exit(mined_project):
    task_env = mined_project("gradle")
    # After an exit with status 0, Gradle itself calls the test skipped, and runs no other.
    texts = {name: text.replace("exit(0)", "exit(1)") for name, text in java.JUNIT4_TESTS.items()}
    tests = as_tree({f"{java.PARTS_TESTS}/{name}": text for name, text in texts.items()})
    request = task_env.request(task_env.fix | tests, list(tests))
    run = task_env.runner.run(dataclasses.replace(request, new=[]))
    assert java.outcomes(run) == java.JUNIT4_OUTCOMES
    assert list(run.broken) == [f"{java.PARTS_TESTS}/TidyTest.java"]


@pytest.mark.parametrize(
    ("name", "wrapper", "banner"), [("maven", "mvnw", b"Maven 3"), ("gradle", "gradlew", b"Gradle ")]
)
def test_the_wrapper_starts_the_installed_tool(mined_project, name, wrapper, banner):
    with mined_project(name).open() as workspace:
        assert banner in workspace.run(f"./{wrapper} --version", timeout=120).output
