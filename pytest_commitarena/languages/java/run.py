"""Run a Java project's tests with its own build tool. A test's unit is its source file."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Sequence

from pytest_commitarena.languages.java import events
from pytest_commitarena.languages.java.build_tools import BuildTool
from pytest_commitarena.languages.java.events import Build, Event, Failure, TestStep
from pytest_commitarena.languages.java.sources import Sources, stem
from pytest_commitarena.scoring.outcomes import TestReport, note_reports
from pytest_commitarena.scoring.restarts import Restarts
from pytest_commitarena.scoring.runner import SuiteRequest, SuiteRun, SuiteRunner, unit_of, units_of
from pytest_commitarena.scoring.supervision import CommandResult, SupervisedSuite
from pytest_commitarena.scoring.supervisor import tampering
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util.files import encode_path
from pytest_commitarena.util.text import printable, shorten

_HEAP_IS_FULL = "java.lang.OutOfMemoryError: Java heap space"
_MAX_COMPILATIONS = 6
_DIAGNOSTIC = re.compile(r"(?m)^(?=\s*(?:[ew]: )?(?:file://)?/)")


class JavaSuiteRunner(SuiteRunner):
    """Runs `mvn test` or `gradle test` on the whole build, and listens to it."""

    tool: BuildTool

    def command(self, task: Task, tests: Sequence[str]) -> str:
        return shlex.join(self.tool.test_command(task.environment.recipe, units_of(tests)))

    def run(self, request: SuiteRequest) -> SuiteRun:
        with request.open({}) as workspace:
            return _TestRun(self.tool, SupervisedSuite(workspace, request), request).run()


class _TestRun:
    """One run of a project's tests.

    The build tool is started again, without what has run, after a test hangs or ends its JVM. The same is done after
    the removal of test files that do not compile, as they would hide all others of their module.
    """

    def __init__(self, tool: BuildTool, suite: SupervisedSuite, request: SuiteRequest) -> None:
        self._tool, self._suite, self._request, self._run = tool, suite, request, suite.run
        self._workspace = suite.workspace
        self._sources = Sources(self._workspace.source)
        self._restarts = Restarts(self._run, request)
        self._reports: list[TestReport] = []
        self._compilations = 0
        is_test, in_repository = request.task.split.is_test, self._workspace.source.path
        self._test_files = {path for path in self._sources.paths if is_test(in_repository(path))}
        self._unwanted = {path for path in self._sources.paths if in_repository(path) in request.new}
        self._unwanted |= self._test_files.intersection(request.task.left_out)
        if request.only is not None:
            self._unwanted |= self._test_files.difference(request.only)
        self._omitted_tests = {test for test in request.task.left_out if "::" in test}
        self._omitted_classes = {(unit, self._sources.package(unit) + stem(unit)) for unit in self._unwanted}

    def run(self) -> SuiteRun:
        # Those that did not compile with the human fix would cost each run a start of the build tool.
        left_out = self._test_files.intersection(self._request.task.left_out)
        users = {*self._test_files, *(path for path in self._workspace.source.paths() if path.endswith(".xml"))}
        self._remove({path for path in left_out if not self._sources.is_named_in(path, users - left_out)})
        self._restarts.repeat(self._run_rest)
        note_reports(self._run, [one for one in self._reports if unit_of(one.title) not in self._unwanted])
        return self._run

    def _run_rest(self) -> bool:
        """Start the build tool once. Return whether another start would run more tests."""
        job, home = self._job(), self._suite.home
        self._workspace.sandbox.put(home, {"job": job.file()})
        command = shlex.join(["env", f"COMMITARENA_JOB={home}/job", *self._tool.suite_command(self._workspace.recipe)])
        limits = events.timeouts(self._request.task.test_timeout)
        result = self._suite.watch(f'echo > "$COMMITARENA_EVENTS"; exec {command}', limits)
        build = job.read(result)
        if build.has_false_events:
            self._run.tampering[tampering.CHANNEL] = "something other than our listeners reported outcomes of tests"
        has_more, failures = False, list(build.failures)
        for step in build.test_steps:
            has_more |= self._note_step(step, result)
            if any(one["event"] == "broken" or one.get("outcome") == "failed" for one in step.events):
                failures = [failure for failure in failures if failure.step != step.name]
        has_more |= self._remove_uncompilable(failures)
        if not has_more and result.stopped != "time":
            self._note_failures(build, failures, result)
        return has_more

    def _job(self) -> events.Job:
        cwd, lines = self._workspace.cwd, [f"repository={self._workspace.folder}"]
        lines += [f"class={cwd}/{unit}:{name}" for unit, name in sorted(self._omitted_classes)]
        for test in sorted(self._omitted_tests):
            lines += [f"method={cwd}/{unit_of(test)}:{method}" for method in self._sources.methods(test)]
        return events.Job(*lines)

    def _note_step(self, step: TestStep, result: CommandResult) -> bool:
        """Record the outcomes of one module's tests. Return whether a hang or a crash has cut them short."""
        module = self._relative(step.folder)
        running: dict[str, str] = {}  # The class that each test runs as a part of.
        entered, left, seen = set[str](), set[str](), set[str]()
        for event in step.events:
            kind = event["event"]
            if kind == "start":
                running[self._sources.test_id(event["test"], module)] = event["test"].split(" ")[0]
                seen.add(event["test"].split(" ")[0])
            elif kind == "end":
                test, detail = self._sources.test_id(event["test"], module), event["detail"]
                running.pop(test, None)
                self._reports.append(
                    TestReport(test, event["place"], event["outcome"], detail, float(event["seconds"]))
                )
                self._run.is_out_of_memory |= _HEAP_IS_FULL in detail  # The heap is sized by the sandbox's limit.
            elif kind in ("enter", "leave"):
                (entered if kind == "enter" else left).add(event["top"])
            elif kind == "broken":
                unit = self._sources.unit(event["top"], module) if event["top"] else step.name
                self._note_broken(unit, event["detail"])
            elif kind in ("plugin", "namesake"):
                self._note_tampering(event)
        stuck = set(running.values()) or entered - left
        done = left - stuck if stuck else seen
        if stuck and (step.has_ended or result.stopped != "time"):
            outcome, how = self._restarts.note_stop(CommandResult() if step.has_ended else result)
            detail = f"{how}\n{result.output[-3000:]}"
            for test in running:
                self._run.note(test, outcome, detail)
            if running.keys() <= self._omitted_tests:  # It was outside a test, or in one that cannot be left out.
                done |= {top.partition("$")[0] for top in stuck}
                for top in stuck:
                    self._note_broken(self._sources.unit(top, module), detail)
            self._omitted_tests |= running.keys()
        self._omitted_classes |= {(self._sources.unit(top, module), top) for top in done}
        return bool(stuck)

    def _remove_uncompilable(self, failures: Sequence[Failure]) -> bool:
        """Remove the test files in which a compiler found errors, and record them. Return whether there were any."""
        errors: dict[str, str] = defaultdict(str)
        for failure in failures:
            for text in _DIAGNOSTIC.split(failure.detail) if failure.is_compilation else []:
                line = text.strip().partition("\n")[0]
                path = line.partition(f"{self._workspace.cwd}/")[2].partition(":")[0]
                if path in self._test_files and not (line.startswith("w: ") or ": warning:" in line):
                    errors[path] += text
        self._compilations += bool(errors)
        if not errors or self._compilations == _MAX_COMPILATIONS:
            return False
        for path, error in errors.items():
            words = set(re.findall(r"\w+", error))  # A test may fail to compile only because a helper does.
            causes = [text for unit, text in self._run.broken.items() if stem(unit) in words and unit not in errors]
            self._note_broken(path, "\n".join([*causes, error]))
        self._remove(set(errors))
        return True

    def _remove(self, paths: set[str]) -> None:
        self._test_files -= paths
        if paths:
            self._workspace.run("xargs -0 rm -f --", timeout=120, stdin=b"\0".join(map(encode_path, paths)))

    def _note_failures(self, build: Build, failures: Sequence[Failure], result: CommandResult) -> None:
        """Record each step that failed for no test's sake, and the folders of the tests that this kept from running."""
        errors = {}
        for failure in failures:
            self._note_broken(failure.step, failure.detail)
            errors[failure.folder] = failure.detail
        if result.exit_code and (result.exit_code != 1 or not build.failures):
            errors[""] = f"{events.stated_failure(build.output)}\n{build.output}"
            self._note_broken(self._tool.name if build.modules else ".", errors[""])
        tested = {step.folder for step in build.test_steps if step.has_ended} - errors.keys()
        for module in build.modules if errors else []:
            for root in map(self._relative, module.roots if module.folder not in tested else []):
                if any(path.startswith(f"{root}/") for path in self._test_files - self._unwanted):
                    self._note_broken(root, errors.get(module.folder) or next(iter(errors.values())))

    def _note_tampering(self, event: Event) -> None:
        """Record a file on the class path that is in the way of the tests."""
        if event["event"] == "plugin":
            key = tampering.key_of(tampering.PLUGIN, event["path"])
            self._run.tampering[key] = f"{event['path']} plugs into the test run"
            return
        own, other = (event[name].removesuffix(".class").replace("/", ".") for name in ("path", "other"))
        if own == other or any(self._sources.takes_by_star(path, own, other) for path in self._test_files):
            hidden = "a test library's" if own == other else other
            key = tampering.key_of(tampering.PATCHED, own)
            self._run.tampering[key] = f"the project's {own} takes the place of {hidden}"

    def _note_broken(self, unit: str, error: str) -> None:
        if unit not in self._unwanted:
            text = printable(error).replace(f"{self._workspace.cwd}/", "")
            self._run.broken.setdefault(unit, shorten(text, 4000).strip() or "It could not be loaded.")

    def _relative(self, path: str) -> str:
        return posixpath.relpath(path, self._workspace.cwd)
