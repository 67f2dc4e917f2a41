"""Run `go build` and `go test` in each of a project's modules. A test's unit is its package's folder."""

from __future__ import annotations

import json
import posixpath
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.go.events import TEST_EVENT, PackageReport, read_reports
from pytest_commitarena.languages.go.modules import Modules, go, related
from pytest_commitarena.scoring.outcomes import note_reports, title_of
from pytest_commitarena.scoring.restarts import Restarts
from pytest_commitarena.scoring.runner import SuiteRequest, SuiteRun, SuiteRunner, function_of, unit_of
from pytest_commitarena.scoring.supervision import CommandResult, EventTimeouts, SupervisedSuite
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util.text import printable, shorten
from pytest_commitarena.util.trees import File

_COMPILING_S = 600
_VET = " (go vet)"
_NO_VET, _SERIAL = "-vet=off", "-parallel=1"
# The number of release tags is Go's minor version.
_LISTING = (
    "{{len context.ReleaseTags}}\t{{.ImportPath}}\t{{if or .TestGoFiles .XTestGoFiles}}{{.Name}}{{end}}\t{{.Dir}}"
)
_VET_READS_OVERLAYS = 24
# The failing test has a run of its own, so the package's `m.Run()` returns what it would without it.
_CANARY = """package {package}

import (testing{name} "testing"; regexp{name} "regexp")

func {name}(*testing{name}.T) {{
    testing{name}.RunTests(regexp{name}.MatchString, []testing{name}.InternalTest{{
        {{Name: "{name}A", F: (*testing{name}.T).Fail}},
    }})
}}
"""


class GoSuiteRunner(SuiteRunner):
    """Runs `go test -json`, and reads its events."""

    def command(self, task: Task, tests: Sequence[str]) -> str:
        flags, patterns = _arguments(task)
        modules: Modules = task.environment.recipe.runner_data.get("modules", {".": ""})
        units = list(dict.fromkeys(map(unit_of, tests)))[:5]
        if any(key.endswith(_VET) for key in task.left_out):  # Vet refuses the human fix too.
            flags.insert(0, _NO_VET)
        names = sorted({title_of(function_of(test, BUILT_IN)).partition("::")[2] for test in tests})
        if 0 < len(names) <= 3:
            flags.append(f"-run=^({'|'.join(names)})$")
        chosen: dict[str, list[str]] = {}
        for unit in units:
            module = max((one for one in modules if f"{unit}/".startswith(f"{one}/")), key=len, default=".")
            inside = unit if module == "." else unit.removeprefix(module).lstrip("/")
            chosen.setdefault(module, []).append("." if inside in ("", ".") else f"./{inside}")
        if not units:
            chosen = {".": patterns} if patterns else {module: ["./..."] for module in modules}
        return " && ".join(go(module, modules[module], "test", *flags, *chosen[module]) for module in chosen)

    def run(self, request: SuiteRequest) -> SuiteRun:
        with request.open({}) as workspace:
            return _Suite(SupervisedSuite(workspace, request), request).run()


@dataclass
class _Package:
    """A package that is still to be tested, with what its earlier processes have shown."""

    path: str
    module: str
    unit: str
    has_tests: bool
    done: set[str]
    """The test functions that are not run again."""
    flags: list[str] = field(default_factory=list)
    is_alone: bool = False
    first_error: str = ""
    """Why its tests did not start while vet was on."""
    suspects: dict[str, str] = field(default_factory=dict)
    """The tests that ran side by side when its process ended, with their output."""

    def runs_with(self, other: _Package) -> bool:
        is_alike = (self.module, self.flags, self.done) == (other.module, other.flags, other.done)
        return self is other or (is_alike and not self.is_alone)


class _Suite:
    """One run of a Go suite. After a refusal by vet, a panic or a hang, the package is started again for its tests."""

    def __init__(self, stream: SupervisedSuite, request: SuiteRequest) -> None:
        self._stream, self._request, self._run = stream, request, stream.run
        self._flags, self._patterns = _arguments(request.task)
        self._tags = [f"-tags={tags}" for tags in _values_of("tags", self._flags)]
        self._modules = {".": ""} if self._patterns else related(stream.workspace.source)
        self._restarts = Restarts(self._run, request)
        self._canary = f"Test{uuid.uuid4().hex[:12].upper()}"
        self._todo: list[_Package] = []

    def run(self) -> SuiteRun:
        run = self._run
        self._list_packages()
        if self._request.only is None and run.ended == "complete":
            for module, gowork in self._modules.items():
                # `go test` links no program, and lets source use what only a test file defines.
                result = self._stream.watch(go(module, gowork, "build", *self._tags, "-o", "/dev/null", "./..."))
                if result.exit_code:
                    self._note_error(f"{module}/... (go build)", result.output)
        if self._todo:
            self._restarts.repeat(self._test_next)
        if run.ended == "complete":
            run.exit_code = int(bool(run.broken) or any(map(run.has_failed, run.outcomes)))
        return run

    def _list_packages(self) -> None:
        """Find the packages to test. Each with tests gets a canary: a first test that must fail, and is in no file."""
        request, workspace, home = self._request, self._stream.workspace, self._stream.home
        listings = []
        for module, gowork in reversed(self._modules.items()):  # The exit status is that of the project's own.
            flags = ["-e", "-find", f"-f={module}\t{_LISTING}", *self._tags]
            listings.append(go(module, gowork, "list", *flags, *(self._patterns or ["./..."])))
        result = self._stream.watch(f'{{ {"; ".join(listings)}; }} > "$COMMITARENA_EVENTS"')
        if result.exit_code and self._run.ended == "complete":
            self._run.ended = "not started"
        wanted = {posixpath.dirname(one) or "." if one.endswith(".go") else one for one in request.only or ()}
        wanted |= {f"/{one}".partition("/testdata/")[0][1:] or "." for one in request.only or ()}
        left_out = request.task.left_out
        files: dict[str, File] = {}
        overlay = {}
        for module, minor, path, name, folder in (line.split("\t") for line in result.lines if line.count("\t") == 4):
            unit = posixpath.relpath(folder or "/", workspace.cwd)
            if not folder or unit in left_out or not (request.only is None or unit in wanted):
                continue
            done = {_function(test.partition("::")[2]) for test in left_out if test.startswith(f"{unit}::")}
            self._todo.append(_Package(path, module, unit, bool(name), done))
            if name:
                canary = f"{len(files)}.go"
                files[canary] = File(_CANARY.format(package=name, name=self._canary).encode())
                overlay[f"{folder}/0_first_test.go"] = f"{home}/{canary}"
                if int(minor) < _VET_READS_OVERLAYS:
                    workspace.sandbox.put(folder, {"0_first_test.go": File(f"package {name}\n".encode())})
        workspace.sandbox.put(home, files | {"overlay.json": File(json.dumps({"Replace": overlay}).encode())})

    def _test_next(self) -> bool:
        """Run `go test` once, on all packages that need the same flags. Return whether any package is left."""
        first = self._todo[0]
        batch = list(filter(first.runs_with, self._todo))
        flags = ["-json", "-count=1", "-timeout=0", f"-overlay={self._stream.home}/overlay.json"]
        flags += [*self._flags, *first.flags]
        if first.done:
            skipped = [*(f"^{name}$" for name in sorted(first.done)), *_values_of("skip", self._flags)]
            flags.append(f"-skip={'|'.join(skipped)}")
        command = go(first.module, self._modules[first.module], "test", *flags, *(one.path for one in batch))
        pace = EventTimeouts(TEST_EVENT, busy_limit=self._request.task.test_timeout, idle_limit=_COMPILING_S)
        result = self._stream.watch(f'{command} > "$COMMITARENA_EVENTS"', pace)
        reports = read_reports(result)
        # One that is silent was still being built when another hung. Or an old Go gave up on all for one's fault.
        heard = [one for one in batch if reports[one.path].starts or reports[one.path].outcome or len(batch) == 1]
        if not heard:
            for package in batch:
                package.is_alone = True
        for package in heard:
            if not self._merge(package, reports[package.path], result):
                self._todo.remove(package)
        return bool(self._todo)

    def _merge(self, package: _Package, report: PackageReport, result: CommandResult) -> bool:
        """Add a package's report to the run. Return whether the package must be started again."""
        unit, output = package.unit, report.output_of("")
        has_failed = report.outcome not in ("passed", "skipped")
        if has_failed and not report.starts:
            error = f"{result.output}{output}".strip() or "it ended before its tests"
            if not (package.first_error or result.stopped):
                package.first_error = error
                package.flags.append(_NO_VET)
                return True
            self._note_error(unit if package.has_tests else package.path, error)
            return False
        if package.first_error:
            self._note_error(package.path + _VET, package.first_error)
        was_done = len(package.done)
        if self._merge_tests(package, report, result):
            return True
        for test, printed in package.suspects.items():  # They end the process only when they run side by side.
            self._run.note(f"{unit}::{test}", "crashed", f"the process ended\n{printed}")
        if has_failed and not any(unit_of(test) == unit and self._run.has_failed(test) for test in self._run.outcomes):
            self._note_error(f"{package.path} (outside its tests)", output or "it did not end after its tests")
        return not report.is_complete and len(package.done) > was_done

    def _merge_tests(self, package: _Package, report: PackageReport, result: CommandResult) -> bool:
        """Add the outcomes of a package's tests to the run. Return whether its process hung or ended in one."""
        run, unit = self._run, package.unit
        canary = [end.outcome for end in report.ended if end.title == f"{self._canary}A"]
        ended = [end for end in report.ended if not end.title.startswith(self._canary)]
        if not (canary or report.is_complete):  # It ended before the canary, so no pass can be believed yet.
            ended = [end for end in ended if end.outcome != "passed"]
        elif report.starts and "failed" not in canary:
            run.tampering[f"canary {unit}"] = f"in {unit}, a test that must fail was not reported as failed"
        culprits = [] if report.is_complete else report.culprits(take_turns=_SERIAL in package.flags)
        culprits = [test for test in culprits if not test.startswith(self._canary)]
        is_unclear = not report.is_complete and report.is_parallel and not (result.stopped or _SERIAL in package.flags)
        if is_unclear:  # Go does not say which of the running tests ended the process, so they take turns next time.
            suspects = [*culprits, *(end.title for end in ended if end.outcome == "failed")]
            package.suspects = dict.fromkeys(suspects, "".join(map(report.output_of, [*suspects, ""])))
            package.flags.append(_SERIAL)
            ended, culprits = [end for end in ended if end.outcome != "failed"], []
        note_reports(
            run, [replace(one, title=f"{unit}::{one.title}", detail=report.output_of(one.title)) for one in ended]
        )
        if culprits:
            outcome, how = self._restarts.note_stop(result)
            for test in culprits:
                run.note(f"{unit}::{test}", outcome, f"{how}\n{report.output_of(test)}{report.output_of('')}")
            package.suspects = {}
        package.done |= {end.title for end in ended if "/" not in end.title} | set(map(_function, culprits))
        return is_unclear or bool(culprits)

    def _note_error(self, key: str, text: str) -> None:
        self._run.broken[key] = shorten(printable(text), 4000).strip()


def _function(name: str) -> str:
    return title_of(name).partition("/")[0]


def _arguments(task: Task) -> tuple[list[str], list[str]]:
    """Split `test-args` into flags and package patterns."""
    recipe = task.environment.recipe
    patterns = [word for word in recipe.test_args if word == "." or word.startswith("./")]
    flags = [word for word in recipe.test_args if word not in patterns and "-failfast" not in word]
    # Packages that share a database would get in each other's way.
    return ["-p=1", *flags] if recipe.services else flags, patterns


def _values_of(flag: str, flags: Sequence[str]) -> list[str]:
    return re.findall(rf"(?:^| )--?{flag}[= ](\S+)", " ".join(flags))
