"""Run a Python project's tests under the recorder: with pytest, Django's command, or a task folder's `test.sh`."""

from __future__ import annotations

import contextlib
import posixpath
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_commitarena.environments.workspace import SUPPORT, Workspace
from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.languages.python import django_command, manifests, recorder
from pytest_commitarena.languages.python.provision import reinstall
from pytest_commitarena.sandbox.base import Completed
from pytest_commitarena.scoring import supervision
from pytest_commitarena.scoring.outcomes import title_of
from pytest_commitarena.scoring.runner import FAILURES, SuiteRequest, SuiteRun, SuiteRunner, unit_of
from pytest_commitarena.scoring.supervision import PACKAGE
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.scoring.verdict import run_unchanged
from pytest_commitarena.tasks.model import CHECK, Task, in_prompt_order, to_changes
from pytest_commitarena.util.text import printable, shorten
from pytest_commitarena.util.trees import Changes, File, Tree

_NATIVE = (".c", ".h", ".cc", ".cpp", ".cxx", ".hpp", ".pyx", ".pxd", ".pxi", ".rs", ".f90")
_ENTRY_POINT = {
    f"{PACKAGE}-1.dist-info/METADATA": File(b"Metadata-Version: 2.1\nName: commitarena-recorder\nVersion: 1\n"),
    f"{PACKAGE}-1.dist-info/entry_points.txt": File(f"[pytest11]\nrecorder = {PACKAGE}.plugin\n".encode()),
}
_START_LISTENERS = f"""\
import os; "COMMITARENA_RECORDER" in os.environ and __import__("{PACKAGE}.listener", fromlist="_").start()
import os; "COMMITARENA_OBSERVER" in os.environ and __import__("{PACKAGE}.observer.listener", fromlist="_").start()
"""
_MAX_REPLY_BYTES = 128 << 20


@dataclass(frozen=True)
class Launch:
    """A sandbox that is ready for the tests, and how they are started in it."""

    workspace: Workspace
    home: str
    """The folder for the recorder's package."""
    command: Sequence[str]
    cwd: str
    is_script: bool
    """The command is a task folder's script, which may start pytest any number of times. It is neither restarted nor
    told which tests to run."""
    is_own_command: bool = False
    """The command is the project's own, which may start Python for more than the tests."""


class PytestSuiteRunner(SuiteRunner):
    """Runs pytest with our recorder inside it. It runs unittest's suites too."""

    def command(self, task: Task, tests: Sequence[str]) -> str:
        """Return the command with which a person would rebuild the project and run `tests`."""
        recipe = task.environment.recipe
        steps = [reinstall.REBUILD] if recipe.build_tools else []
        if recipe.install:
            steps.append(reinstall.COMMAND)
        chosen = list(dict.fromkeys(map(title_of if len(tests) <= 3 else unit_of, tests)))[:5]
        return " && ".join([*steps, self._test_command(task, chosen)])

    def command_notes(self, task: Task) -> str:
        recipe, notes = task.environment.recipe, []
        if recipe.build_tools:
            notes.append(f"`{reinstall.REBUILD}` compiles the project's extension modules.")
        if recipe.install:
            notes.append(
                f"`{reinstall.COMMAND}` stands in for `pip install -e .`, which needs a network. It matters only after "
                "an edit to the project's entry points, version or other metadata."
            )
        return " ".join(notes)

    def _test_command(self, task: Task, chosen: Sequence[str]) -> str:
        """Return the command for the tests or files `chosen`, or for all. Like scoring, it passes over `left_out`."""
        recipe = task.environment.recipe
        words = ["python", "-m", "pytest", *recipe.options, *recipe.test_args]
        left_out = [entry for entry in task.left_out if not entry.startswith("the ")]  # Those name steps, not paths.
        if not chosen:
            words += [f"--ignore={entry}" for entry in left_out if "::" not in entry]
        if tests := [entry for entry in left_out if "::" in entry and (not chosen or unit_of(entry) in chosen)]:
            words += ["--continue-on-collection-errors", *(f"--deselect={test}" for test in tests)]
        return shlex.join([*words, *chosen])

    def run(self, request: SuiteRequest) -> SuiteRun:
        with self.launch(request) as launch:
            return launch if isinstance(launch, SuiteRun) else self._record(launch, request)

    @contextlib.contextmanager
    def open_ready(self, request: SuiteRequest) -> Iterator[Workspace]:
        with self.launch(request) as launch:
            if isinstance(launch, SuiteRun):
                raise BrokenTask(f"The project could not be built for its check commands.\n{launch.output[-2000:]}")
            yield launch.workspace

    def fixed_tests(self, task_env: TaskEnv) -> list[str]:
        """Return the ids of the tests that fail without the fix and pass with it, the most telling first."""
        return in_prompt_order(task_env.task)

    @contextlib.contextmanager
    def launch(self, request: SuiteRequest) -> Iterator[Launch | SuiteRun]:
        """Open a fresh sandbox with the change in it, rebuilt and reinstalled if it needs that.

        If the change does not build, give the failed run instead.
        """
        compiled = _recompile(request)
        if isinstance(compiled, SuiteRun):
            yield compiled
        else:
            with request.open(compiled) as workspace:
                yield self._make_ready(workspace, request)

    def _make_ready(self, workspace: Workspace, request: SuiteRequest) -> Launch | SuiteRun:
        task = request.task
        workspace.start_services()
        if failed := reinstall.update(workspace, request.open, to_changes(task.fix), task.suite_timeout):
            return _not_started(failed)
        return self._launch_in(workspace, task)

    def _launch_in(self, workspace: Workspace, task: Task) -> Launch:
        home, recipe = f"{workspace.sandbox.root}/recorder", task.environment.recipe
        command = [f"{workspace.sandbox.env}/bin/python", f"{home}/{PACKAGE}/launch.py"]
        command += [f"--rootdir={workspace.cwd}", "--tb=short", "--color=no", "--show-capture=no"]
        command += [*recipe.options, *recipe.test_args]
        return Launch(workspace, home, command, workspace.cwd, is_script=False)

    def _record(self, launch: Launch, request: SuiteRequest) -> SuiteRun:
        """Run the command of `launch` under the supervisor, and return the outcomes that it reported."""
        task, workspace = request.task, launch.workspace
        workspace.sandbox.put(f"{launch.home}/{PACKAGE}", recorder_files())
        job = {
            **selection(launch, request),
            "command": launch.command,
            "script": launch.is_script,
            "own_command": launch.is_own_command,
            "protected": supervision.protected_paths(workspace, request),
            "changed": [path for path in request.changes if path.endswith(".py")][:100],
            "skip": task.left_out,
            "watch": task.fail_to_pass[:200],
            "test_timeout": task.test_timeout,
            "suite_timeout": task.suite_timeout,
            "max_stops": request.max_stops,
        }
        reply = supervision.run_supervisor(
            workspace.sandbox,
            [f"{launch.home}/{PACKAGE}/supervisor.py"],
            job,
            SuiteRun,
            if_killed=lambda output, exit_code: SuiteRun(ended="stopped", output=output, exit_code=exit_code),
            cwd=launch.cwd,
            seconds=task.suite_timeout,
            max_bytes=_MAX_REPLY_BYTES,
        )
        reply.result.output += reply.limit_note
        reply.result.is_out_of_memory = reply.is_out_of_memory
        return reply.result


class DjangoSuiteRunner(PytestSuiteRunner):
    """Runs a Django project's own test command, with our listener inside it."""

    def _test_command(self, task: Task, chosen: Sequence[str]) -> str:
        """Return the project's command. Only Django's own `test` is known to take the names of tests."""
        recipe = task.environment.recipe
        arguments = [*recipe.options, *recipe.test_args]
        if not arguments and django_command.takes_labels(recipe.command):
            arguments = list(dict.fromkeys(map(django_command.label_of, chosen)))
        return f"{recipe.command} {shlex.join(arguments)}".strip()

    def _launch_in(self, workspace: Workspace, task: Task) -> Launch:
        site = f"{workspace.sandbox.root}/{SUPPORT}/site"
        # Python reads these files in order, and this one must come after those that add the project's folders.
        workspace.sandbox.put(site, {"~recorder.pth": File(_START_LISTENERS.encode())})
        # The project's script or runner may hand over to pytest.
        options = f'export PYTEST_ADDOPTS="$PYTEST_ADDOPTS --rootdir=$PWD -p {PACKAGE}.plugin"'
        command = ["bash", "-c", f"{options}; {self._test_command(task, [])}"]
        return Launch(workspace, site, command, workspace.cwd, is_script=False, is_own_command=True)


class ScriptSuiteRunner(PytestSuiteRunner):
    """Runs a task folder's `test.sh` as the one test. Where it starts pytest, the recorder sees that run too."""

    def command(self, task: Task, tests: Sequence[str]) -> str:
        """Return no command, as the model may not see the check."""
        return ""

    def command_notes(self, task: Task) -> str:
        return ""

    def fixed_tests(self, task_env: TaskEnv) -> list[str]:
        """Return the ids of the pytest tests that `test.sh` passes with the fix, and not without it."""
        before, fixed = run_unchanged(task_env), task_env.run(task_env.fix)
        return before.unmet([test for test, outcome in fixed.outcomes.items() if outcome == "passed" and test != CHECK])

    def _make_ready(self, workspace: Workspace, request: SuiteRequest) -> Launch:
        """Put `test.sh` and the recorder's entry point in the sandbox, and return how to start the script."""
        check = {path: file for path, file in to_changes(request.task.check).items() if file}
        sandbox, folder = workspace.sandbox, posixpath.dirname(workspace.folder)
        site = f"{sandbox.root}/{SUPPORT}/site"
        sandbox.put(folder, check)
        sandbox.put(site, _ENTRY_POINT)
        workspace.start_services()
        command = [f"./{CHECK}"] if check[CHECK].data.startswith(b"#!") else ["bash", CHECK]
        return Launch(workspace, site, command, folder, is_script=True)

    def _record(self, launch: Launch, request: SuiteRequest) -> SuiteRun:
        """Return pytest's outcomes, and that of `test.sh` itself.

        Exit status 0 is not enough where pytest ran: it must have run to its end, and no test may have failed.
        """
        run = super()._record(launch, request)
        failed = [test for test, outcome in run.outcomes.items() if outcome in FAILURES] + list(run.broken)
        detail = f"{run.output.rstrip()}\n[exit code {run.exit_code}]"
        if run.exit_code == 0 and (failed or run.ended != "complete"):
            detail += f"\nBut {failed[0]} did not pass." if failed else "\nBut pytest did not run to its end."
        for test, outcome in run.outcomes.items():
            if outcome == "evaded":
                run.possible_tampering[f"evaded {test}"] = f"the project's source skipped {test}"
        passed = run.exit_code == 0 and run.ended == "complete" and not failed
        run.outcomes[CHECK] = "passed" if passed else "timeout" if run.ended == "time" else "failed"
        run.details[CHECK], run.seconds[CHECK] = detail, sum(run.seconds.values())
        return run


def recorder_files() -> Tree:
    """Return the files of `PACKAGE`: the supervisor's shared modules and the recorder's, side by side."""
    return {**supervision.package(), **supervision.modules_of(recorder.__name__)}


def selection(launch: Launch, request: SuiteRequest) -> dict[str, object]:
    """Return what tells a plugin in the sandbox where the repository is, and which files to collect tests from.

    None are collected from the files that mining left out, or that the change adds.
    """
    repository = launch.workspace.folder
    return {
        "repository": repository,
        "only": None if launch.is_script else request.only,
        "ignore": [*request.task.left_out, *(f"{repository}/{path}" for path in request.new)],
    }


def _recompile(request: SuiteRequest) -> Changes | SuiteRun:
    """Return the extensions compiled from the changed source, or a failed run if the change does not build.

    The build has a sandbox of its own, because it runs the model's setup.py. Only its binaries are taken.
    """
    task = request.task
    for path, file in request.changes.items():
        if error := manifests.installed_manifest_error(task.environment.recipe, path, file):
            return SuiteRun(ended="not started", output=shorten(printable(error), 8000), exit_code=1)
    if not (task.environment.recipe.build_tools and any(path.endswith(_NATIVE) for path in request.changes)):
        return {}
    with request.open({}) as workspace:
        stale = [path for path in workspace.built.generated if path.endswith((*manifests.COMPILED, ".c", ".cpp"))]
        workspace.sandbox.run("xargs -0 rm -f --", timeout=60, cwd=workspace.folder, stdin="\0".join(stale).encode())
        done = workspace.run(reinstall.REBUILD, timeout=task.suite_timeout)
        if done.exit_code:
            return _not_started(done)
        tree = {path: file for path, file in workspace.source.tree.items() if path not in stale}
        listing = workspace.sandbox.compare(workspace.folder, tree, [".git"])
        built = [
            path for path, _ in listing.changed if path.endswith(manifests.COMPILED) and not task.split.is_test(path)
        ]
        return {**dict.fromkeys(stale), **workspace.sandbox.get(workspace.folder, built, 512 << 20)}


def _not_started(done: Completed) -> SuiteRun:
    """Return the suite run that stands for a failed build step."""
    limit = f"\nThe build hit the sandbox's limit on {done.limit}." if done.limit else ""
    return SuiteRun(ended="not started", output=shorten(printable(done.output), 8000) + limit, exit_code=done.exit_code)
