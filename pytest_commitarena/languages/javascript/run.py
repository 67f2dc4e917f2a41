"""Run a project's own test command, and listen to each test runner that it starts. A test's unit is its file.

`reporters/preload.cjs` adds our reporter to Vitest, Jest, Mocha and node's own runner. Files run one at a time, and a
file's outcomes count only once it has ended. So a hang or a crash is put down to one file, and the command is run again
without it.
"""

from __future__ import annotations

import functools
import json
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib import resources

from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.languages.javascript import manifests
from pytest_commitarena.scoring.outcomes import TestReport, note_reports
from pytest_commitarena.scoring.restarts import Restarts
from pytest_commitarena.scoring.runner import Outcome, SuiteRequest, SuiteRun, SuiteRunner, units_of
from pytest_commitarena.scoring.supervision import CommandResult, EventTimeouts, SupervisedSuite
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util import records
from pytest_commitarena.util.text import printable, shorten, some
from pytest_commitarena.util.trees import File, Tree

_HOME = "node_modules/.commitarena"
"""Here no framework transforms the reporters."""
_PROGRAMS = {"vitest": "vitest run", "node": "node --test", "tsx": "tsx --test"}
"""What runs the tests where a recipe names only a program."""
_OUTSIDE_TESTS_S = 600
_TEST_FILE = re.compile(r"\.(?:test|spec)\.[cm]?[jt]sx?$")


@dataclass(frozen=True)
class _Test:
    """One test's outcome, as our reporter sends it."""

    name: str
    outcome: Outcome
    detail: str = ""
    seconds: float = 0


@dataclass(frozen=True)
class _Event:
    """One message from the sandbox. `reporters/channel.cjs` lists the kinds."""

    event: str
    file: str = ""
    error: str = ""
    project: str = ""
    """Vitest may run a file once for each of several projects."""
    tests: list[_Test] = field(default_factory=list)
    program: str = ""
    """The command line of a test runner or a type checker, which runs in `folder`."""
    folder: str = ""
    place: str = ""
    """Where in a test runner's work an error came."""
    has_failed: bool = False


@dataclass
class _Process:
    """What one test runner has reported so far."""

    begin: _Event
    files: list[_Event] = field(default_factory=list)
    current: str = ""
    """The file that has started, and has no outcomes yet."""
    has_ended: bool = False
    has_exited: bool = False
    has_failed: bool = False

    def read(self, event: _Event) -> None:
        if event.event == "start":
            self.current = event.file
        elif event.event == "file":
            self.files.append(event)
            if event.file == self.current:
                self.current = ""
        elif event.event == "end":
            self.has_ended = True
        elif event.event == "exit":
            self.has_exited, self.has_failed = True, event.has_failed


class JavaScriptSuiteRunner(SuiteRunner):
    """Runs a project's build and its test script."""

    def command(self, task: Task, tests: Sequence[str]) -> str:
        return "; ".join(filter(None, [task.environment.recipe.before, _test_command(task)]))

    def run(self, request: SuiteRequest) -> SuiteRun:
        with request.open({}) as workspace:
            return _Suite(workspace, request).run()


class _Suite:
    """One run of the tests in a workspace."""

    def __init__(self, workspace: Workspace, request: SuiteRequest) -> None:
        self._workspace, self._request, task = workspace, request, request.task
        self._stream = SupervisedSuite(workspace, request)
        self._run, self._restarts = self._stream.run, Restarts(self._stream.run, request)
        self._pace = EventTimeouts(
            '"event":"(?:start|tick|end)"', '"event":"(?:file|exit)"', 3 * task.test_timeout, _OUTSIDE_TESTS_S
        )
        # A build may make the task's tests anew, where the model's own run of it has put them too.
        new = {posixpath.relpath(path, task.root or ".") for path in request.new}
        self._left_out = [*task.left_out, *new.difference(units_of([*task.fail_to_pass, *task.pass_to_pass]))]
        self._done: list[str] = []
        """The files that need not run, or have run."""
        if request.only is not None:
            for path in set(filter(manifests.CODE.search, workspace.source.paths())) - new - set(request.only):
                if task.split.is_test(workspace.source.path(path)):
                    self._done.append(path)
        self._has_begun = self._has_files = False

    def run(self) -> SuiteRun:
        run, command = self._run, _test_command(self._request.task)
        if before := self._workspace.recipe.before:  # The tests run even if it fails, as it may without the fix.
            self._watch(f"trap 'failed=$?' ERR; {before}; exit $((failed | $?))", f"`{before}`")
        self._restarts.repeat(lambda: self._watch(command, f"`{command}`"))
        if run.ended == "complete" and not self._has_files:
            wanted = [path for path in self._request.only or () if path not in self._left_out]
            if run.broken or (self._request.only is None and not self._has_begun):
                run.ended = "not started"
            elif wanted := list(filter(_TEST_FILE.search, wanted)):  # Mining then tries another script.
                run.ended, run.output = "not started", f"{run.output}\nError: `{command}` does not run {some(wanted)}."
        if run.broken or any(map(run.has_failed, run.outcomes)):  # The script was not told.
            run.exit_code = run.exit_code or 1
        return run

    def _watch(self, command: str, name: str) -> bool:
        """Run `command`, and record what it reports. Return whether tests are left after a hang or a crash."""
        workspace, run, only = self._workspace, self._run, self._request.only
        job = {"root": workspace.cwd, "only": only and self._absolute(only), "left_out": self._absolute(self._left_out)}
        job["skip"] = self._absolute([*self._left_out, *self._done])
        home = f"{workspace.cwd}/{_HOME}"
        workspace.sandbox.put(home, {**_reporters(), "job.json": File(json.dumps(job).encode())})
        seen = self._stream.watch(f". {shlex.quote(f'{home}/start.sh')}; {command}", self._pace)
        output = printable(seen.output)[-3000:]
        stuck = [unit for unit in self._record(seen, output) if unit not in self._left_out]
        if run.ended == "time":
            return False
        why = f"no result after {self._pace.busy_limit:g} s" if seen.stopped else "it ended the test process"
        for unit in stuck:
            self._restarts.note_stop(seen)
            self._left_out.append(unit)
            run.broken[unit] = f"{why}\n{output}".strip()
        if seen.stopped and not stuck:
            run.ended = "stopped" if self._has_files else "not started"
        elif seen.exit_code and not stuck:
            run.broken[name] = output
        return bool(stuck)

    def _record(self, seen: CommandResult, output: str) -> list[str]:
        """Add the events to the run. Return the files that hung or crashed, and any test runner that did not exit."""
        processes = [_Process(_Event("begin"), has_exited=True)]
        for event in self._events(seen):
            if event.event == "begin":
                processes.append(_Process(event))
            elif event.event == "finding":
                evidence = f"an assertion that must fail did not: {printable(event.error)[:100]}"
                self._run.tampering[f"canary {event.error}"] = evidence
            elif event.event == "error":
                key = self._key(event if event.program else processes[-1].begin)
                key = f"{key} ({printable(event.place)})" if event.place else key
                self._run.broken[key] = shorten(printable(event.error), 4000) or output
            else:
                processes[-1].read(event)
        files, stuck = [], []
        for process in sorted(processes[1:], key=lambda process: self._key(process.begin)):
            self._has_begun = True
            files += sorted(process.files, key=lambda file: file.project)
            if process.current and (process.has_failed or not process.has_ended):
                stuck.append(self._unit(process.current))
            elif process.has_ended and not process.has_exited:
                stuck.append(self._key(process.begin))
            elif process.has_failed and not any(map(_has_failure, process.files)):
                self._run.broken.setdefault(self._key(process.begin), output)
                if not process.files and (folder := self._unit(process.begin.folder)) != ".":
                    self._run.broken[folder] = output  # All the tests of that package count as failed.
        self._note_files(files)
        return stuck

    def _events(self, seen: CommandResult) -> Iterator[_Event]:
        for raw in seen.events():
            try:
                yield records.load(_Event, raw)
            except ValueError:
                self._run.possible_tampering["channel"] = "something else wrote to the reporter's channel"

    def _note_files(self, files: Sequence[_Event]) -> None:
        reports: list[TestReport] = []
        for event in files:
            unit, self._has_files = self._unit(event.file), True
            self._done.append(unit)
            if event.error:
                self._run.broken[unit] = shorten(printable(event.error), 4000)
            for test in event.tests:
                if not (event.error and test.outcome == "passed"):
                    title = f"{unit}::{test.name}"
                    reports.append(TestReport(title, len(reports), test.outcome, test.detail, test.seconds))
        note_reports(self._run, reports)

    def _key(self, event: _Event) -> str:
        """Return the name under which a program's errors are recorded."""
        folder = self._unit(event.folder)
        return f"`{event.program}`" if folder == "." else f"`{event.program}` in {folder}"

    def _unit(self, path: str) -> str:
        return posixpath.relpath(posixpath.join(self._workspace.cwd, path), self._workspace.cwd)

    def _absolute(self, units: Iterable[str]) -> list[str]:
        return [posixpath.normpath(posixpath.join(self._workspace.cwd, unit)) for unit in units]


def _has_failure(file: _Event) -> bool:
    return bool(file.error) or any(test.outcome == "failed" for test in file.tests)


def _test_command(task: Task) -> str:
    recipe = task.environment.recipe
    command, arguments = recipe.command, shlex.join([*recipe.options, *recipe.test_args])
    if command in ("node", "tsx") and recipe.options:
        arguments = " ".join([shlex.join(recipe.test_args), *(_for_node(word, task) for word in recipe.options)])
    elif command.startswith("npm ") and arguments:
        command += " --"
    command = f"{_PROGRAMS.get(command, command)} {arguments.strip()}".strip()
    return f"shopt -s globstar; {command}" if "**" in command else command


def _for_node(word: str, task: Task) -> str:
    """Quote a stored argument of `node --test`. Node.js 20 takes no patterns, and later ones no folders."""
    folder = posixpath.normpath(word)
    if any(test.startswith(f"{folder}/") for test in task.fail_to_pass + task.pass_to_pass):
        ending = posixpath.splitext(units_of(task.fail_to_pass)[0])[1]
        return f"{shlex.quote(folder)}/**/*{ending}"
    return word if re.fullmatch(r"[\w./*?{},-]+", word) else shlex.quote(word)


@functools.cache
def _reporters() -> Tree:
    files = resources.files(__package__).joinpath("reporters").iterdir()
    return {file.name: File(file.read_bytes()) for file in files if file.name.endswith(("js", ".sh"))}
