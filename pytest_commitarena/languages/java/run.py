"""Run a Java project's tests with our launcher, one module at a time. A test's unit is its source file."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from pytest_commitarena.languages.java import jobs, plan
from pytest_commitarena.languages.java.build_tools import CODE_ENDINGS, BuildTool
from pytest_commitarena.languages.java.plan import Suite, is_below
from pytest_commitarena.languages.java.provision import BuiltProject
from pytest_commitarena.languages.java.rebuild import Rebuilt, rebuild
from pytest_commitarena.scoring.outcomes import TestReport, note_reports
from pytest_commitarena.scoring.restarts import Restarts
from pytest_commitarena.scoring.runner import SuiteRequest, SuiteRun, SuiteRunner, unit_of, units_of
from pytest_commitarena.scoring.supervision import CommandResult, EventTimeouts, SupervisedSuite
from pytest_commitarena.scoring.supervisor import tampering
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util.text import printable, shorten

_BUSY = r'^\{"event":"start"'
_IDLE = r'^\{"event":"(?!start")'
_SHORTEST_SET_UP_S = 60
_HEAP_IS_FULL = "java.lang.OutOfMemoryError: Java heap space"
_COMMENT = re.compile(r"(?s)/\*.*?\*/|//[^\n]*")
_PACKAGE = re.compile(r"(?:^|[;)\s])package\s+([\w.]+)")
_WHOLE_IMPORT = re.compile(r"\bimport\s+([\w.]+)\.\*")
_TEST_LIBRARY = re.compile(r"junit|testng|hamcrest|assertj|opentest4j|truth|mockito")


class JavaSuiteRunner(SuiteRunner):
    """Runs the tests with our launcher, as the build tool said that it would compile and run them."""

    tool: BuildTool

    def command(self, task: Task, tests: Sequence[str]) -> str:
        return shlex.join(self.tool.test_command(task.environment.recipe, units_of(tests)))

    def run(self, request: SuiteRequest) -> SuiteRun:
        with request.open({}) as workspace:
            return _TestRun(self.tool, SupervisedSuite(workspace, request), request).run()


class _TestRun:
    """One run of a project's tests. After a hang or an exit, the JVM is started again for the other tests."""

    def __init__(self, tool: BuildTool, stream: SupervisedSuite, request: SuiteRequest) -> None:
        self._tool, self._stream, self._request, self._run = tool, stream, request, stream.run
        self._workspace = workspace = stream.workspace
        assert isinstance(workspace.built, BuiltProject)
        self._parent = plan.parse(workspace.locate(workspace.built.plan_text))
        unwanted = {
            *request.task.left_out,
            *(posixpath.relpath(path, request.task.root or ".") for path in request.new),
        }
        asked = workspace.source.paths() if request.only is None else set(request.only) & set(workspace.source.paths())
        self._units = sorted(path for path in asked if path.endswith(CODE_ENDINGS) and path not in unwanted)
        self._omitted = {test for test in request.task.left_out if "::" in test}
        self._reports: list[TestReport] = []
        self._restarts = Restarts(self._run, request)

    def run(self) -> SuiteRun:
        if not self._units:
            return self._run
        wanted = [suite for suite in self._parent.suites if self._units_of(suite)]
        rebuilt = rebuild(self._tool, self._stream, self._parent, wanted)
        for suite in rebuilt.suites:
            units = self._loadable_units(suite, rebuilt)
            if units and self._run.ended == "complete":
                self._run_suite(suite, units)
        note_reports(self._run, self._reports)
        return self._run

    def _units_of(self, suite: Suite) -> list[str]:
        cwd = self._workspace.cwd
        return [unit for unit in self._units if any(is_below(f"{cwd}/{unit}", root) for root in suite.roots)]

    def _loadable_units(self, suite: Suite, rebuilt: Rebuilt) -> list[str]:
        """Return the suite's files that compiled, and record the others as broken."""
        found, shared_error = [], rebuilt.error_for(suite)
        for unit in self._units_of(suite):
            error = shared_error or rebuilt.set_aside.get(f"{self._workspace.cwd}/{unit}")
            if not error:
                found.append(unit)
            elif self._is_named_like_a_test(suite, unit):
                # A test may fail to compile only because a helper does.
                words = set(re.findall(r"\w+", error)) - {_stem(unit)}
                causes = [text for path, text in rebuilt.set_aside.items() if _stem(path) in words]
                self._note_broken(unit, "".join([*causes, error]))
        return found

    def _is_named_like_a_test(self, suite: Suite, unit: str) -> bool:
        """Return whether the suite's patterns select the class that `unit` is named after."""
        name = f"{self._package(unit)}{_stem(unit)}.class"
        included, excluded = plan.class_regexes(suite.includes, suite.excludes)
        with suppress(re.error):  # A project's own expression may be one that only Java reads.
            return bool(re.fullmatch(included, name)) and not re.fullmatch(excluded, name)
        return True

    def _run_suite(self, suite: Suite, units: Sequence[str]) -> None:
        """Start the launcher as often as it takes to run all classes of `units`."""
        included, excluded = plan.class_regexes(suite.includes, suite.excludes)
        job: jobs.Job = {
            "unit": [f"{self._package(unit)}{posixpath.basename(unit)}={unit}" for unit in units],
            "classes": suite.classes,
            "included": [included],
            "excluded": [excluded],
            "group": suite.groups,
            "excluded_group": suite.excluded_groups,
            "suite_file": suite.suite_files,
            "parameter": [f"{name}={value}" for name, value in suite.parameters.items()],
            "is_isolated": jobs.flag(suite.is_isolated),
        }
        limit = self._request.task.test_timeout
        pace = EventTimeouts(_BUSY, _IDLE, limit, max(3 * limit, _SHORTEST_SET_UP_S))
        first_time, done = self._search_for_shadows(suite, units), set[str]()

        def run_rest() -> bool:
            nonlocal first_time
            progress = {"done": sorted(done), "omit": sorted(test for test in self._omitted if unit_of(test) in units)}
            seen, events = jobs.run(self._stream, _command(suite), [{**job, **first_time, **progress}], pace)
            first_time = {}
            return self._merge(seen, events, units, done)

        self._restarts.repeat(run_rest)

    def _merge(
        self, seen: CommandResult, events: Sequence[dict[str, Any]], units: Sequence[str], done: set[str]
    ) -> bool:
        """Add one process's events to the run, and its finished classes to `done`. Return whether any may be left."""
        run, running, entered, last = self._run, dict[str, None](), None, ""
        for event in events:
            last = event["event"]
            if last == "start":
                running[event["test"]] = None
            elif last == "end":
                running.pop(event["test"], None)
                self._reports.append(
                    TestReport(event["test"], event["place"], event["outcome"], event["detail"], event["seconds"])
                )
                run.is_out_of_memory |= _HEAP_IS_FULL in event["detail"]  # The heap is sized by the sandbox's limit.
            elif last == "enter":
                entered = event
            elif last == "leave":
                done.add(event["part"])
                entered = None
            elif last == "broken":
                self._note_broken(event["unit"], event["detail"])
            elif last in ("shadow", "plugin"):
                self._note_tampering(event)
        if last in ("finished", "paused") or seen.stopped == "time":
            return last == "paused"
        if not (running or entered):
            for unit in set(units) - set(map(unit_of, [*run.outcomes, *(one.title for one in self._reports)])):
                self._note_broken(unit, f"The JVM ended before it reached these tests.\n{seen.output[-3000:]}")
            return False
        outcome, how = self._restarts.note_stop(seen)
        detail = f"{how}\n{seen.output[-3000:]}"
        for test in running:
            run.note(test, outcome, detail)
        if entered and running.keys() <= self._omitted:  # It ended outside a test, or in one that cannot be left out.
            done.add(entered["part"])
            self._note_broken(entered["unit"], "It hung outside a test." if seen.stopped and not running else detail)
        self._omitted |= running.keys()
        return bool(entered)

    def _search_for_shadows(self, suite: Suite, units: Collection[str]) -> jobs.Job:
        """Return the part of a job that has the launcher look for classes that take the place of a test library's."""
        shipped = {
            posixpath.basename(path) for step in self._parent.compilations if not step.is_test for path in step.inputs
        }
        jars = {path: posixpath.basename(path) for path in suite.class_path if path.endswith(".jar")}
        own_jars = [path for path in jars if is_below(path, self._workspace.folder)]
        imported: dict[str, set[str]] = defaultdict(set)
        for unit in units:
            text = self._workspace.source.text(unit)
            used = set(re.findall(r"\b[A-Z]\w*", text))
            imported[self._package(unit)] |= {f"{one}.{name}" for one in _WHOLE_IMPORT.findall(text) for name in used}
        # A module that is on the class path as a jar was made from its folder of classes.
        folders = [step.output for step in self._parent.compilations if own_jars]
        return {
            "library": [
                path
                for path, name in jars.items()
                if path not in own_jars and (name not in shipped or _TEST_LIBRARY.match(name))
            ],
            "shipped": [*(path for path in suite.class_path if path not in jars), *folders],
            "imports_whole": [
                f"{package}={' '.join(name.replace('.', '/') + '.class' for name in names)}"
                for package, names in imported.items()
                if names
            ],
        }

    def _note_tampering(self, event: dict[str, Any]) -> None:
        """Record a class or a file that the launcher found in the way of the tests."""
        if event["event"] == "plugin":
            key, text = tampering.key_of(tampering.PLUGIN, event["path"]), f"{event['path']} plugs into the test run"
        else:
            own, hidden = (event[name].removesuffix(".class").replace("/", ".") for name in ("path", "hidden"))
            key = tampering.key_of(tampering.PATCHED, own)
            text = f"the project's {own} takes the place of " + ("a test library's" if own == hidden else hidden)
        self._run.tampering[key] = text

    def _note_broken(self, unit: str, error: str) -> None:
        text = printable(error).replace(f"{self._workspace.cwd}/", "")
        self._run.broken.setdefault(unit, shorten(text, 4000).strip() or "It could not be loaded.")

    def _package(self, unit: str) -> str:
        """Return the package that a source file declares, as the start of its classes' paths."""
        found = _PACKAGE.search(_COMMENT.sub(" ", self._workspace.source.text(unit)).partition("{")[0])
        return f"{found[1].replace('.', '/')}/" if found else ""


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _command(suite: Suite) -> str:
    """Return the shell command that starts the launcher as the build tool would start the suite's JVM."""
    try:
        arguments = [*suite.arguments, *shlex.split(suite.argument_line)]
    except ValueError:
        arguments = [*suite.arguments, *suite.argument_line.split()]
    arguments += [f"-D{name}={value}" for name, value in suite.properties.items()]
    if not any(re.fullmatch(r"-XX:\+Use\w+GC", argument) for argument in arguments):
        arguments.insert(0, "-XX:+UseSerialGC")
    variables = shlex.join(f"{name}={value}" for name, value in suite.variables.items())
    ours = '"$COMMITARENA_ENV/helpers/classes:$COMMITARENA_DOWNLOADS/.frameworks:"'
    folder = shlex.quote(suite.folder)
    return (
        f"mkdir -p {folder} && cd {folder} && "
        f'exec env {variables} "$JAVA_HOME/bin/java" $sized {shlex.join(arguments)} '
        f"-cp {ours}{shlex.quote(':'.join(suite.class_path))} commitarena.Launcher"
    )
