"""Python projects under pytest or Django's runner, and task folders, whose `test.sh` runs in such an environment."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from pytest_commitarena.languages.python.confirm import Confirmation
from pytest_commitarena.languages.python.detect import DjangoDetector, PythonDetector
from pytest_commitarena.languages.python.provision import DjangoProvisioner, PythonProvisioner
from pytest_commitarena.languages.python.run import DjangoSuiteRunner, PytestSuiteRunner, ScriptSuiteRunner
from pytest_commitarena.scoring.checks import Findings
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.util.trees import Changes, Tree

_TEST_FILE = re.compile(r"(?:^|/)(?:test[^/]*|[^/]*_tests?)\.py$")


class Pytest(PythonDetector, PythonProvisioner, PytestSuiteRunner):
    """The runner for Python projects."""

    name = "pytest"
    test_command_regex = r"\b(?:pytest|tox|nox|unittest|run_?tests\.py|(?:manage|django|setup)\S* test)\b"

    def confirm(self, task_env: TaskEnv, changes: Changes) -> Findings:
        """Compare a passing change with the human fix, on the failing tests and on their twins."""
        return Confirmation(task_env, changes, self).findings()


class Django(DjangoDetector, DjangoProvisioner, DjangoSuiteRunner, Pytest):
    """The runner for Django projects that do not use pytest."""

    name = "django"


class Script(ScriptSuiteRunner, Pytest):
    """The runner for task folders."""

    name = "script"

    def root_of(self, tree: Tree, path: str) -> str | None:
        """Return None, as mining never chooses this runner."""
        return None

    def suggest_checks(self, changed_tests: Sequence[str]) -> list[str]:
        """Return commands to try as a new task folder's check: the whole suite, then the changed test files alone.

        The whole suite is better if the fix passes it, as it also shows what a change breaks.
        """
        command = ["python", "-m", "pytest", "-q"]
        checks = [shlex.join(command)]
        if files := [path for path in changed_tests if _TEST_FILE.search(path)]:
            checks.append(shlex.join([*command, *files]))
        return checks


RUNNERS = (Django(), Pytest())
