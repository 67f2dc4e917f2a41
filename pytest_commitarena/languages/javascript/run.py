"""Run tests under node's own runner, Vitest or Jest. A test's unit is its file.

Files run one at a time, and a file's outcomes count only once it has ended. So a hang or a crash is put down to
one file, and the run goes on with the others.
"""

from __future__ import annotations

import functools
import json
import posixpath
import shlex
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import resources

from pytest_commitarena.languages.javascript import manifests
from pytest_commitarena.scoring.outcomes import TestReport, note_reports
from pytest_commitarena.scoring.restarts import Restarts
from pytest_commitarena.scoring.runner import Outcome, SuiteRequest, SuiteRun, SuiteRunner, unit_of
from pytest_commitarena.scoring.supervision import CommandResult, EventTimeouts, SupervisedSuite
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import records
from pytest_commitarena.util.text import printable, shorten
from pytest_commitarena.util.trees import File, Tree

_HOME = "node_modules/.commitarena"
"""Here the reporters find the project's framework, and no framework transforms them."""
_STARTING_S = 120


@dataclass(frozen=True)
class _Test:
    """One test's outcome, as our reporter sends it."""

    name: str
    outcome: Outcome
    detail: str = ""
    seconds: float = 0


@dataclass(frozen=True)
class _Event:
    """One message from our reporter, such as the start of a file or the outcomes of its tests."""

    event: str
    file: str = ""
    error: str = ""
    project: str = ""
    """Vitest may run a file once for each of several projects."""
    tests: list[_Test] = field(default_factory=list)


class _SuiteRunner(SuiteRunner):
    """What node, Vitest and Jest share. A subclass gives the command line."""

    def command(self, task: Task, tests: Sequence[str]) -> str:
        recipe = task.environment.recipe
        options, paths = _arguments(recipe)
        words = [*self._program(recipe), *options, *(list(dict.fromkeys(map(unit_of, tests)))[:5] or paths)]
        is_workspace_member = recipe.install != [task.root]
        relink = manifests.RELINK if is_workspace_member else ""
        return manifests.join_commands(relink, recipe.before, shlex.join(words))

    def check_commands(self, task: Task) -> list[str]:
        """Return the build before the tests. `run` goes on if it fails, as it may without the fix."""
        before = task.environment.recipe.before
        return [before] if before else []

    def run(self, request: SuiteRequest) -> SuiteRun:
        """Run the tests in a fresh sandbox. After a file hangs or crashes, start again with the rest."""
        task = request.task
        with request.open({}) as workspace:
            stream = SupervisedSuite(workspace, request)
            run, home = stream.run, f"{workspace.cwd}/{_HOME}"
            workspace.sandbox.put(home, _reporters())
            if before := task.environment.recipe.before:
                stream.watch(before)
            # The package's own build may put the tests elsewhere, where the model's own run of it has put them too.
            only, new = (None, []) if manifests.split_before(before)[1] else (request.only, request.new)
            done = [*task.left_out, *(posixpath.relpath(path, task.root or ".") for path in new)]
            pace = EventTimeouts(
                r'"event":"(?:start|tick)"', r'"event":"(?:file|end)"', 3 * task.test_timeout, _STARTING_S
            )
            restarts = Restarts(run, request)

            def run_rest() -> bool:
                workspace.sandbox.put(home, {"job.json": File(json.dumps({"only": only, "skip": done}).encode())})
                seen = stream.watch(self._command(stream, task.environment.recipe, only, done), pace)
                has_ended, stuck = _record_events(seen, run, workspace.cwd, done, only)
                if has_ended or run.ended == "time":
                    return False
                if not stuck:
                    run.ended = "stopped" if run.outcomes or run.broken else "not started"
                    return False
                restarts.note_stop(seen)
                why = f"no result after {pace.busy_limit:g} s" if seen.stopped else "it ended the test process"
                run.broken[stuck] = f"{why}\n{printable(seen.output)[-3000:]}".strip()
                done.append(stuck)
                return True

            restarts.repeat(run_rest)
            return run

    @abstractmethod
    def _program(self, recipe: Recipe) -> list[str]:
        """Return the words with which a person starts the framework."""

    @abstractmethod
    def _command(self, stream: SupervisedSuite, recipe: Recipe, only: Sequence[str] | None, skip: Sequence[str]) -> str:
        """Return the shell command that runs the files `only`, or all, with our reporter."""


class VitestSuiteRunner(_SuiteRunner):
    """Runs Vitest."""

    def _program(self, recipe: Recipe) -> list[str]:
        return ["vitest", "run"]

    def _command(self, stream: SupervisedSuite, recipe: Recipe, only: Sequence[str] | None, skip: Sequence[str]) -> str:
        options, paths = _arguments(recipe)
        own = [f"--reporter={stream.workspace.cwd}/{_HOME}/vitest.mjs", "--no-coverage", "--passWithNoTests"]
        # Its options for one file at a time differ from version to version, and these variables do not.
        serial = [f"VITEST_{end}_{kind}=1" for end in ("MIN", "MAX") for kind in ("THREADS", "FORKS", "WORKERS")]
        chosen = paths or [posixpath.join(".", path) if path.startswith("-") else path for path in only or ()]
        return shlex.join(["env", *serial, *self._program(recipe), *chosen, *options, *own])


class JestSuiteRunner(_SuiteRunner):
    """Runs Jest, directly or through react-scripts or craco."""

    def _program(self, recipe: Recipe) -> list[str]:
        return recipe.command.split()

    def _command(self, stream: SupervisedSuite, recipe: Recipe, only: Sequence[str] | None, skip: Sequence[str]) -> str:
        options, paths = _arguments(recipe)
        home = f"{stream.workspace.cwd}/{_HOME}"
        own = [f"--reporters={home}/jest.cjs", f"--testSequencer={home}/jest-order.cjs", "--runInBand", "--ci"]
        own += ["--coverage=false", "--watchman=false", "--bail=0", "--passWithNoTests", "--forceExit"]
        return shlex.join([*self._program(recipe), *paths, *options, *own])


class NodeSuiteRunner(_SuiteRunner):
    """Runs `node --test`."""

    _USUAL = ("**/{*[.\\-_]test,test-*,test}.?([cm])js", "**/test/**/*.?([cm])js", "**/*[.\\-_]test.?([cm])ts")

    def _program(self, recipe: Recipe) -> list[str]:
        return [recipe.command, "--test"]

    def _command(self, stream: SupervisedSuite, recipe: Recipe, only: Sequence[str] | None, skip: Sequence[str]) -> str:
        """Return a shell loop that runs each test file in a process of its own, with our reporter.

        Versions of node differ in what they say of files, and in their patterns.
        """
        from wcmatch import glob

        options, paths = _arguments(recipe)
        home = f"{stream.workspace.cwd}/{_HOME}"
        finder = "find . \\( -name node_modules -o -name .git \\) -prune -o -type f -print0"
        listed = stream.workspace.run(finder, timeout=120, keep=32 << 20).output.decode(errors="replace").split("\0")
        patterns = [posixpath.normpath(path) for path in paths]
        patterns += [f"{path}/**/*".removeprefix("./") for path in patterns]
        code = [path[2:] for path in listed if manifests.CODE.search(path) and not path.endswith((".snap", ".d.ts"))]
        files = glob.globfilter(code, patterns or self._USUAL, flags=glob.GLOBSTAR | glob.BRACE | glob.EXTGLOB)
        wanted = [f"./{path}" for path in sorted(set(files) - set(skip)) if only is None or path in only]
        own = [f"--require={home}/node-guard.cjs", f"--test-reporter={home}/node.cjs"]
        program = shlex.join([*self._program(recipe), *options, *own])
        report = """printf '{"event":"end"}\\n' > "$COMMITARENA_EVENTS" """
        return f'for file in {shlex.join(wanted)}; do COMMITARENA_FILE=$file {program} "$file"; done; {report}'


def _arguments(recipe: Recipe) -> tuple[list[str], list[str]]:
    """Return the framework's options and paths. Paths in `test-args` replace those of the test script."""
    (own, own_paths), (more, paths) = map(manifests.split_arguments, (recipe.options, recipe.test_args))
    return [*own, *more], paths or own_paths


def _record_events(
    seen: CommandResult, run: SuiteRun, cwd: str, done: list[str], only: Sequence[str] | None
) -> tuple[bool, str]:
    """Add the reporter's events to `run`. Return whether the framework finished, and else the file it was in."""
    has_ended, current = False, ""
    files: list[tuple[str, _Event]] = []
    for raw in seen.events():
        try:
            event = records.load(_Event, raw)
        except ValueError:
            run.possible_tampering["channel"] = "something else wrote to the reporter's channel"
            continue
        unit = posixpath.relpath(posixpath.join(cwd, event.file), cwd)
        has_ended |= event.event == "end"
        if event.event == "start":
            current = unit
        elif event.event == "finding":
            evidence = f"an assertion that must fail did not: {printable(event.error)[:100]}"
            run.tampering[f"canary {event.error}"] = evidence
        elif event.event == "file" and (only is None or unit in only):
            current = ""
            done.append(unit)
            if event.error:
                run.broken[unit] = shorten(printable(event.error), 4000)
            files.append((unit, event))
    reports: list[TestReport] = []
    for unit, event in sorted(files, key=lambda file: file[1].project):
        for test in event.tests:
            if not (event.error and test.outcome == "passed"):
                reports.append(
                    TestReport(f"{unit}::{test.name}", len(reports), test.outcome, test.detail, test.seconds)
                )
    note_reports(run, reports)
    return has_ended, "" if current in done else current


@functools.cache
def _reporters() -> Tree:
    files = resources.files(__package__).joinpath("reporters").iterdir()
    return {file.name: File(file.read_bytes()) for file in files if file.name.endswith("js")}
