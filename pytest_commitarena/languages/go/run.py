"""Run a Go module's tests. A test's unit is its package's folder."""

from __future__ import annotations

import json
import posixpath
import re
import shlex
import uuid
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.scoring.outcomes import TestReport, note_reports, title_of
from pytest_commitarena.scoring.restarts import Restarts
from pytest_commitarena.scoring.runner import Outcome, SuiteRequest, SuiteRun, SuiteRunner, function_of, unit_of
from pytest_commitarena.scoring.supervision import CommandResult, EventTimeouts, SupervisedSuite
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util.text import printable, shorten
from pytest_commitarena.util.trees import File

_OUTCOMES: dict[str, Outcome] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_BUSY = r'^\{[^{]*?"Action":"(?:run|cont|pause|pass|fail|skip)","Package":"[^"]*","Test"'
_IDLE = r'^\{[^{]*?"Action":"(?:start|pass|fail|skip)","Package":"[^"]*"(?!,"Test")'
_COMPILING_S = 600
_LISTING = "{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}} {{.Name}} {{.Dir}}{{end}}"
_CANARY = 'package {package}\n\nimport "testing"\n\nfunc {test}(t *testing.T) {{ t.Fail() }}\n'


class GoSuiteRunner(SuiteRunner):
    """Runs `go test -json`, and reads its events."""

    def command(self, task: Task, tests: Sequence[str]) -> str:
        flags, patterns = _arguments(task)
        names = sorted({title_of(function_of(test, BUILT_IN)).partition("::")[2] for test in tests})
        chosen = [f"-run=^({'|'.join(names)})$"] if 0 < len(names) <= 3 else []
        packages = [posixpath.join(".", unit).removesuffix("/.") for unit in dict.fromkeys(map(unit_of, tests))]
        return shlex.join(["go", "test", "-vet=off", *flags, *chosen, *(packages[:5] or patterns)])

    def check_commands(self, task: Task) -> list[str]:
        """Return a build of the whole module, as only its packages that have tests are tested."""
        return [shlex.join(["go", "build", *_tag_flags(_arguments(task)[0]), "-o", "/dev/null", "./..."])]

    def run(self, request: SuiteRequest) -> SuiteRun:
        with request.open({}) as workspace:
            return _Suite(SupervisedSuite(workspace, request), request).run()


@dataclass
class _PackageReport:
    """The test outcomes and output that one process of one package reported."""

    ended: list[TestReport] = field(default_factory=list)
    """Titled by the tests' names alone. A package and its external tests may both use one name."""
    starts: Counter[str] = field(default_factory=Counter)
    running: dict[str, None] = field(default_factory=dict)
    printed: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    is_complete: bool = False

    def add(self, event: dict[str, Any]) -> None:
        action, test, text = event.get("Action"), str(event.get("Test", "")), str(event.get("Output", ""))
        if action == "output":
            self.is_complete |= text in ("PASS\n", "FAIL\n") and not test
            if not re.match(r"\s*(?:=== [A-Z]+ |--- (?:PASS|FAIL|SKIP): )", text):
                self.printed[test].append(text)
        elif test and action in ("run", "cont"):
            self.running[test] = None
            # Parallel tests of one name all start before any ends. Go does not say whose an end is, so they stay one.
            self.starts[test] += action == "run"
        elif test:
            self.running.pop(test, None)
            if action in _OUTCOMES:
                seconds = float(event.get("Elapsed") or 0)
                self.ended.append(TestReport(test, self.starts[test], _OUTCOMES[action], seconds=seconds))


class _Suite:
    """One run of a Go suite. After a panic or a hang, the package is started again for its other tests."""

    def __init__(self, stream: SupervisedSuite, request: SuiteRequest) -> None:
        self._stream, self._request, self._run = stream, request, stream.run
        self._flags, self._patterns = _arguments(request.task)
        self._restarts = Restarts(self._run, request)
        self._canary = f"Test{uuid.uuid4().hex[:12].upper()}"
        self._done = {function_of(test, BUILT_IN) for test in request.task.left_out if "::" in test}

    def run(self) -> SuiteRun:
        units = self._packages()
        alone = [name for name in units if any(unit_of(test) == units[name] for test in self._done)]
        queue = [[name] for name in alone]
        if together := [name for name in units if name not in alone]:
            queue.insert(0, together)

        def run_next() -> bool:
            queue.extend(self._run_batch(queue.pop(0), units))
            return bool(queue)

        if queue:
            self._restarts.repeat(run_next)
        return self._run

    def _run_batch(self, batch: list[str], units: dict[str, str]) -> list[list[str]]:
        """Run `go test` once on the packages `batch`. Return the batches that must be run again."""
        seen = self._test(batch, units[batch[0]] if len(batch) == 1 else None)
        events = list(seen.events())
        compiler_errors = _CompilerErrors(events, seen.output)
        reports: dict[str, _PackageReport] = defaultdict(_PackageReport)
        for event in events:
            if event.get("Package") in batch:
                reports[event["Package"]].add(event)
        again = []
        for name, report in reports.items():
            if self._merge(units[name], report, seen, compiler_errors.of(name)):
                again.append([name])
        silent = [name for name in batch if name not in reports]
        if len(batch) == 1 and silent:
            self._run.broken[units[batch[0]]] = compiler_errors.of(batch[0]) or "go test said nothing of it"
        elif not reports:  # An old Go gives up on all packages if one imports what is not there.
            again += [[name] for name in silent]
        elif silent:
            again.append(silent)
        return again

    def _packages(self) -> dict[str, str]:
        """Return the packages to test, each import path with its folder.

        Each also gets a canary through an overlay: a first test that must fail, and that is in no file.
        """
        request, workspace = self._request, self._stream.workspace
        listing = ["go", "list", "-e", "-find", f"-f={_LISTING}", *_tag_flags(self._flags), *self._patterns]
        seen = self._stream.watch(f'{shlex.join(listing)} > "$COMMITARENA_EVENTS"')
        if seen.exit_code and self._run.ended == "complete":
            self._run.ended = "not started"
        wanted = {posixpath.dirname(one) or "." if one.endswith(".go") else one for one in request.only or ()}
        wanted |= {f"/{one}".partition("/testdata/")[0][1:] or "." for one in request.only or ()}
        units, files, overlay = {}, {}, {}
        for number, (name, package, folder) in enumerate(
            line.split(" ", 2) for line in seen.lines if line.count(" ") > 1
        ):
            unit = posixpath.relpath(folder, workspace.cwd)
            if (request.only is None or unit in wanted) and unit not in request.task.left_out:
                units[name] = unit
                files[f"{number}.go"] = File(_CANARY.format(package=package, test=self._canary).encode())
                overlay[f"{folder}/0{self._canary.lower()}_test.go"] = f"{self._stream.home}/{number}.go"
        files["overlay.json"] = File(json.dumps({"Replace": overlay}).encode())
        workspace.sandbox.put(self._stream.home, files)
        return units

    def _test(self, packages: Sequence[str], unit: str | None) -> CommandResult:
        """Run `go test` on `packages`. If it is the single package `unit`, skip its tests that are done."""
        done = sorted(test.partition("::")[2] for test in self._done if unit_of(test) == unit)
        own = ["-json", "-vet=off", "-p=1", "-count=1", "-timeout=0", f"-overlay={self._stream.home}/overlay.json"]
        skipped = re.findall(r"(?:^| )--?skip[= ](\S+)", " ".join(self._flags))
        skip = [f"-skip={'|'.join([*(f'^{name}$' for name in done), *skipped])}"] if done else []
        command = shlex.join(["go", "test", *own, *self._flags, *skip, *packages])
        pace = EventTimeouts(_BUSY, _IDLE, self._request.task.test_timeout, _COMPILING_S)
        return self._stream.watch(f'exec {command} > "$COMMITARENA_EVENTS"', pace)

    def _merge(self, unit: str, report: _PackageReport, seen: CommandResult, compiler_error: str) -> bool:
        """Add a package's report to the run. Return whether its process ended in a test, so others may be left."""
        run = self._run
        canary = [end.outcome for end in report.ended if end.title == self._canary]
        ended = [end for end in report.ended if end.title != self._canary]
        has_run = bool(ended or report.running)
        if not (canary or report.is_complete):  # It ended before the canary, so no pass can be believed yet.
            ended = [end for end in ended if end.outcome != "passed"]
        elif has_run and "failed" not in canary:
            run.tampering[f"canary {unit}"] = f"in {unit}, a test that must fail was not reported as failed"
        package_output = "".join(report.printed[""])
        panicked = [test for test, lines in report.printed.items() if any(text.startswith("panic: ") for text in lines)]
        blamed = [] if report.is_complete else [test for test in panicked if test] or list(report.running)
        printed = {test: "".join(lines) for test, lines in report.printed.items()}
        note_reports(
            run, [replace(end, title=f"{unit}::{end.title}", detail=printed.get(end.title, "")) for end in ended]
        )
        if blamed:
            outcome, how = self._restarts.note_stop(seen)
            for test in blamed:
                detail = printed.get(test, "") + package_output
                run.note(f"{unit}::{test}", outcome, detail if test in panicked else f"{how}\n{detail}")
        tops = [end.title for end in ended if "/" not in end.title]
        self._done |= {function_of(f"{unit}::{test}", BUILT_IN) for test in [*tops, *blamed]}
        if not (has_run or report.is_complete):
            run.broken[unit] = compiler_error or shorten(printable(package_output), 4000) or "it ended before its tests"
        return bool(blamed)


def _arguments(task: Task) -> tuple[list[str], list[str]]:
    """Split `test-args` into flags and package patterns."""
    words = task.environment.recipe.test_args
    patterns = [word for word in words if word == "." or word.startswith("./")]
    return [word for word in words if word not in patterns and "-failfast" not in word], patterns or ["./..."]


def _tag_flags(flags: Sequence[str]) -> list[str]:
    return [f"-tags={tags}" for tags in re.findall(r"(?:^| )--?tags[= ](\S+)", " ".join(flags))]


class _CompilerErrors:
    """The compiler's messages in one run of `go test`, by package.

    From Go 1.24 on they are events, and a package names the build that failed. Before, they are plain output.
    """

    def __init__(self, events: Sequence[dict[str, Any]], plain_output: str) -> None:
        self._plain_output = plain_output
        self._failures = [event for event in events if event.get("FailedBuild") is not None]
        self._build_events = [event for event in events if "ImportPath" in event]

    def of(self, package: str) -> str:
        """Return why `package` did not compile, or else what `go test` printed."""
        builds = [event["FailedBuild"] for event in self._failures if event.get("Package") == package]
        lines = [str(event.get("Output", "")) for event in self._build_events if event["ImportPath"] in builds]
        return shorten(printable("".join(lines) or self._plain_output), 4000).strip()
