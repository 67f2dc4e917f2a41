"""Make a recipe of the CI job that runs a project's tests: its variables, its system packages and its steps.

The steps run in a sandbox with no network. A build has the host's, where a step that resets CI's database on
`localhost` would reach the user's own. Only the steps that add files to the repository are kept.
"""

from __future__ import annotations

import dataclasses
import posixpath
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, field

from pytest_commitarena.environments import ci, platforms, preparing
from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.environments.ci.job import Job, Step, in_whole_lines
from pytest_commitarena.environments.services import declared
from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.errors import BuildError
from pytest_commitarena.mining import trial
from pytest_commitarena.scoring.runner import Runner
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util.text import count, printable

_ASSIGNMENTS = re.compile(r"""(?:\w+=(?:"[^"`]*"|'[^']*'|[^\s"'`;&|])*\s+)*""")
_NO_OPERATION = re.compile(r"\s*(?::|#.*|echo [^>$`]*|)")
_MAX_STEPS = 100


@dataclass
class FollowedJob:
    """What a job's steps have shown in a sandbox."""

    job: Job
    variables: dict[str, str] = field(default_factory=dict)
    commands: list[str] = field(default_factory=list)
    """The steps that added files, each as a command for the project's folder."""
    passed_over: list[str] = field(default_factory=list)

    def added_to(self, recipe: Recipe) -> Recipe:
        """Return `recipe` with the job's variables and steps. What it has already stays."""
        commands = list(dict.fromkeys([*recipe.prepare, *self.commands]))
        return dataclasses.replace(recipe, test_env=self.variables | recipe.test_env, prepare=commands)

    def describe(self, has_helped: bool) -> str:
        taken = f"{count(len(self.variables), 'variable')} and {count(len(self.commands), 'step')}"
        text = f"With {taken} of {self.job}, {'more' if has_helped else 'no more'} tests pass."
        return printable("\n  Passed over: ".join([text, *dict.fromkeys(self.passed_over)]))


def job_for(runner: Runner, source: ProjectTree) -> Job | None:
    return ci.test_job(source, getattr(runner, "test_command_regex", ""))


def with_system_packages(task_env: TaskEnv, job: Job) -> TaskEnv:
    """Return `task_env` with the packages that the job installs, if they can be had here."""
    recipe = task_env.task.environment.recipe
    named = platforms.obtainable(task_env.sandbox_config.backend, job.system_packages)
    packages = sorted({*recipe.system_packages, *named})
    if packages != sorted(recipe.system_packages):
        with suppress(BuildError):
            return trial.with_recipe(task_env, dataclasses.replace(recipe, system_packages=packages))
    return task_env


def follow(task_env: TaskEnv, job: Job) -> FollowedJob:
    """Run the steps before the job's tests, on the code before the fix. With no sandbox, take only its variables."""
    followed = FollowedJob(job, job.variables | job.steps[-1].variables)
    if task_env.sandbox_config.backend.name != "unconfined":
        with task_env.open() as workspace:
            workspace.start_services()
            _JobRun(workspace, followed, getattr(task_env.runner, "test_command_regex", "")).run()
    followed.variables = declared.usable_variables(followed.variables, task_env.source)
    return followed


class _JobRun:
    """One run of a job's steps, which fills in a `FollowedJob`."""

    def __init__(self, workspace: Workspace, followed: FollowedJob, test_command_regex: str) -> None:
        self._workspace, self._followed, self._test_command_regex = workspace, followed, test_command_regex
        self._exported = f"{workspace.sandbox.root}/github-env"
        self._paths = self._list_paths()

    def run(self) -> None:
        job, sandbox = self._followed.job, self._workspace.sandbox
        sandbox.variables |= declared.usable_variables(job.variables, self._workspace.source)
        sandbox.variables |= self._workspace.recipe.variables
        *steps, last = job.steps
        for step in steps:
            if step.passed_over_because:
                self._followed.passed_over.append(f"`{step.name}`, which {step.passed_over_because}")
            else:
                self._run(step)
        # What the last step exports is still set when it comes to the tests.
        assignments = _ASSIGNMENTS.match(job.test_command)
        self._run(last, afterwards=f"{assignments[0] if assignments else ''}env")
        for command in self._make_would_run(last):
            self._run(dataclasses.replace(last, name=command[:80], script=command))

    def _run(self, step: Step, afterwards: str = "") -> None:
        """Run a step, and keep it if it adds files. It goes on after a failure, as one line may need a network."""
        script = ci.for_sandbox(step.script, self._workspace.source.conventions)
        if all(map(_NO_OPERATION.fullmatch, script.splitlines())) and not afterwards:
            return
        command = self._in_place(step, script)
        exported = shlex.quote(self._exported)
        ending = f"status=$?; {afterwards} | grep -vxFf {exported}.before >> {exported}; exit $status"
        lines = [f"env > {exported}.before", f"export GITHUB_ENV={exported}", command, ending if afterwards else ""]
        done = self._workspace.run("\n".join(lines), timeout=preparing.TIMEOUT_S)
        self._read_exported()
        paths, self._paths = self._paths, self._list_paths()
        if self._paths - paths and not done.limit:
            may_fail = done.exit_code or "GITHUB_" in command  # Those variables are set only here.
            self._followed.commands.append(f"{command}\ntrue" if may_fail else command)
        elif done.exit_code:
            self._followed.passed_over.append(f"`{step.name}`, which fails in a sandbox with no network")

    def _in_place(self, step: Step, script: str) -> str:
        """Return a command that runs `script` in the step's folder, with its variables."""
        lines = [line for line in script.splitlines() if line != ":"]
        folder = posixpath.relpath(f"/{step.folder}", f"/{self._workspace.source.root}")
        if folder != ".":
            lines.insert(0, f"cd {shlex.quote(f'./{folder}')} || exit")
        for name, value in declared.usable_variables(step.variables, self._workspace.source).items():
            lines.insert(0, f"export {name}={shlex.quote(value)}")
        return "\n".join(lines)

    def _make_would_run(self, last: Step) -> list[str]:
        """If the test command is `make`, ask it for the commands that it would run before the tests."""
        test_command = self._followed.job.test_command
        if not (ci.MAKE.match(test_command) and self._test_command_regex):
            return []
        command = self._in_place(last, f"MAKEFLAGS='--dry-run --no-print-directory' {test_command} 2>/dev/null")
        script = in_whole_lines(printable(self._workspace.run(command, timeout=preparing.TIMEOUT_S).output))
        before_tests = ci.test_line(script, self._test_command_regex, self._workspace.source.conventions)
        return script.splitlines()[: min(max(before_tests, 0), _MAX_STEPS)]

    def _read_exported(self) -> None:
        text = printable(self._workspace.run(f"cat {shlex.quote(self._exported)} 2>/dev/null", timeout=60).output)
        found = dict(line.split("=", 1) for line in text.splitlines() if "=" in line)
        variables = declared.usable_variables(found, self._workspace.source)
        self._followed.variables |= variables
        self._workspace.sandbox.variables |= variables | self._workspace.recipe.variables

    def _list_paths(self) -> set[bytes]:
        listing = self._workspace.run(preparing.find_command(self._workspace), timeout=120, keep=32 << 20)
        return set(listing.output.split(b"\0"))
