"""Run a Rust project's tests. A test's unit is the first source file of its target, such as `src/lib.rs`.

Documentation tests and targets with `harness = false` are not run.
"""

from __future__ import annotations

import dataclasses
import functools
import json
import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from pytest_commitarena.environments.parsers import parse_toml
from pytest_commitarena.languages.rust import cargo, embedded
from pytest_commitarena.scoring.restarts import Restarts
from pytest_commitarena.scoring.runner import Outcome, SuiteRequest, SuiteRun, SuiteRunner, unit_of
from pytest_commitarena.scoring.supervision import CommandResult, EventTimeouts, SupervisedSuite
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util import trees
from pytest_commitarena.util.text import printable, shorten
from pytest_commitarena.util.trees import File
from pytest_commitarena.util.untrusted import table

_OUTCOMES: dict[str, Outcome] = {"ok": "passed", "failed": "failed", "ignored": "skipped"}
_EVENT_START = '{ "type": "'
_BUSY = r'\{ "type": "test", "event": "started"'
_IDLE = r'\{ "type": "(?:suite"|test", "name": .*, "event": "(?:ok|failed|ignored)")'
_STARTING_S = 60
_MAX_NAMED_TESTS = 3
_KINDS = ("bin", "test", "bench", "example")
_TEST_FLAGS = ("--test-threads=1", "-Zunstable-options", "--format=json", "--report-time")
_BACKTRACE_HINT = re.compile(r"note: run with `RUST_BACKTRACE=1`.*")
_PANIC = re.compile(r"thread '.*' (?:\(\d+\) )?(panicked at .*:)\n")


class CargoSuiteRunner(SuiteRunner):
    """Builds a project's test programs with Cargo, runs each, and reads its events."""

    def command(self, task: Task, tests: Sequence[str]) -> str:
        recipe, names = task.environment.recipe, sorted({test.partition("::")[2] for test in tests})
        arguments = [*cargo.test_arguments(recipe), *(names if len(names) <= _MAX_NAMED_TESTS else [])]
        words = ["cargo", "test", *cargo.selection(recipe), "--tests", "--no-fail-fast", "--quiet"]
        return shlex.join([*words, "--", *arguments] if arguments else words)

    def run(self, request: SuiteRequest) -> SuiteRun:
        with request.open({}) as workspace:
            tree = workspace.source.tree
            unusable = cargo.members_without_manifest(workspace.source, request.new)
            if unusable:
                workspace.run(shlex.join(["rm", "-rf", *(f"{workspace.folder}/{one}" for one in unusable)]), timeout=60)
            sources = [path for path in cargo.source_files(tree) if unusable.isdisjoint(trees.parents(path))]
            # They hold tests, and a macro could rewrite them while the build is under way.
            request = dataclasses.replace(request, protected=list(dict.fromkeys([*request.protected, *sources])))
            run = _Suite(SupervisedSuite(workspace, request), request).run()
        for path in sources:
            for name in embedded.redefined_assertions(tree[path].data):
                run.tampering[f"redefined {name}"] = f"{path} redefines `{name}!`, on which tests rely"
        return run


@dataclass(frozen=True)
class _Target:
    """A library, program or integration test that Cargo can build as a test program."""

    unit: str
    """Its first source file, from the project's root."""
    kind: str
    """`lib`, or one of `_KINDS`."""
    name: str
    is_macro: bool
    needs_features: bool
    folder: str
    """Its package's folder, from the project's root."""
    package: str
    version: str

    @property
    def flag(self) -> str:
        """The argument that makes Cargo build it."""
        return "--lib" if self.kind == "lib" else f"--{self.kind}={self.name}"


class _End(NamedTuple):
    """How one test ended."""

    outcome: Outcome
    detail: str
    seconds: float = 0


class _Report:
    """What one start of a test program reported, by the names of its tests."""

    def __init__(self, events: Iterable[dict[str, Any]]) -> None:
        self.places: dict[str, tuple[str, int]] = {}
        """The file and line at which each is defined."""
        self.ended: dict[str, _End] = {}
        self.running = ""
        self.is_complete = False
        for event in events:
            name, what = str(event.get("name", "")), str(event.get("event"))
            if event.get("type") == "suite":
                self.is_complete = what in _OUTCOMES
            elif what == "discovered":
                self.places[name] = str(event.get("source_path")), int(event.get("start_line", 0))
            elif what == "started":
                self.running = name
            elif what in _OUTCOMES:
                self.ended[name] = _End(_OUTCOMES[what], _detail(event), float(event.get("exec_time", 0)))
                self.running = ""


class _Suite:
    """One run of a Rust suite. After a crash or a hang, the test program is started again for its other tests."""

    def __init__(self, stream: SupervisedSuite, request: SuiteRequest) -> None:
        self._stream, self._request, self._run = stream, request, stream.run
        self._recipe = request.task.environment.recipe
        self._test_programs: dict[str, str] = {}
        self._programs: dict[str, str] = {}
        self._errors: dict[str, dict[str, None]] = defaultdict(dict)
        self._restarts = Restarts(self._run, request)

    def run(self) -> SuiteRun:
        known, left_out = list(self._targets()), self._request.task.left_out
        targets, has_library = self._chosen(known), any(target.kind == "lib" for target in known)
        built = self._build(targets, has_library) if targets else CommandResult()
        for target in targets:
            if self._run.ended != "complete":
                break
            if target.unit in self._test_programs and target.unit not in self._errors:
                done = [test.partition("::")[2] for test in left_out if unit_of(test) == target.unit]
                self._restarts.repeat(functools.partial(self._run_rest, target, done))
            elif built.exit_code and (target.unit in self._errors or not target.needs_features):
                errors = self._errors.get(target.unit) or [one for own in self._errors.values() for one in own]
                self._run.broken[target.unit] = shorten(printable("".join(errors) or built.output), 4000).strip()
        return self._run

    def _targets(self) -> Iterator[_Target]:
        """Yield the workspace's targets that have tests under Rust's own harness."""
        source = self._stream.workspace.source
        seen = self._stream.watch('cargo metadata --no-deps --format-version=1 > "$COMMITARENA_EVENTS"')
        if seen.exit_code and self._run.ended == "complete":
            self._run.ended = "not started"
        for package in (package for event in seen.events() for package in event.get("packages", [])):
            folder = self._from_root(posixpath.dirname(package["manifest_path"]))
            manifest = parse_toml(source.text(f"{folder}/{cargo.NAME}"))
            for target in package["targets"]:
                kind = target["kind"][0] if target["kind"][0] in _KINDS else "lib"
                declared = cargo.declared_targets(manifest, kind)
                has_own_harness = any(
                    one.get("harness") is False and (kind == "lib" or one.get("name") == target["name"])
                    for one in declared
                )
                if target["test"] and not has_own_harness:
                    yield _Target(
                        unit=self._from_root(target["src_path"]),
                        kind=kind,
                        name=target["name"],
                        is_macro="proc-macro" in target["kind"],
                        needs_features=bool(target.get("required-features")),
                        folder=folder,
                        package=package["name"],
                        version=package["version"],
                    )

    def _chosen(self, targets: Sequence[_Target]) -> list[_Target]:
        """Return the targets that the request asks for. A file that starts none stands for those that may use it."""
        request, source = self._request, self._stream.workspace.source
        units = {target.unit for target in targets}
        if request.only is not None:
            others = (path for path in request.only if path not in units)
            units = {*request.only, *(target.unit for path in others for target in _possible_users(path, targets))}
        return [
            target
            for target in targets
            if target.unit in units
            and target.unit not in request.task.left_out
            and source.path(target.unit) not in request.new
        ]

    def _build(self, targets: Sequence[_Target], has_library: bool) -> CommandResult:
        """Build the targets' test programs. `cargo test` can choose among them, but stops at the first error."""
        examples = cargo.example_flags(self._stream.workspace.source)
        if self._request.only is not None and not examples:
            flags = dict.fromkeys(target.flag for target in targets)
            seen = self._call_cargo(["cargo", "test", "--no-run", *cargo.selection(self._recipe), *flags])
            if all(target.unit in self._test_programs or target.unit in self._errors for target in targets):
                return seen
        flags_for_all = [*cargo.plain_flags(self._recipe, has_library), *examples]
        return self._call_cargo(cargo.build_all_tests(self._recipe, flags_for_all))

    def _call_cargo(self, command: Sequence[str]) -> CommandResult:
        """Run a build, and record the programs that it made and the compiler's errors."""
        seen = self._stream.watch(f'exec {shlex.join(command)} --quiet --message-format=json > "$COMMITARENA_EVENTS"')
        for event in seen.events():
            target = table(event, "target")
            unit = self._from_root(str(target.get("src_path", "/")))
            if (program := event.get("executable")) and table(event, "profile").get("test"):
                self._test_programs[unit] = program
            elif program and target.get("kind") == ["bin"]:
                self._programs[f"CARGO_BIN_EXE_{target.get('name')}"] = program
            elif table(event, "message").get("level") == "error":
                self._errors[unit][str(event["message"].get("rendered"))] = None
        return seen

    def _run_rest(self, target: _Target, done: list[str]) -> bool:
        """Run a test program without the tests in `done`, and add to those. Return whether it ended inside a test."""
        seen = self._start(target, done)
        report = _Report(_events(seen))
        if report.running:
            outcome, how = self._restarts.note_stop(seen)
            report.ended[report.running] = _End(outcome, f"{how}\n{seen.output}")
        elif not report.is_complete:
            self._run.broken[target.unit] = f"It ended before its tests did.\n{printable(seen.output[-4000:])}".strip()
        for name, end in report.ended.items():
            if name in report.places and self._is_protected(*report.places[name]):
                self._run.note(f"{target.unit}::{name}", *end)
        done += report.ended
        return bool(report.running)

    def _is_protected(self, path: str, line: int) -> bool:
        """Return whether a test that is defined at this place is beyond a model's reach. No other proves anything."""
        workspace = self._stream.workspace
        path = workspace.source.path(self._from_root(posixpath.join(workspace.cwd, path)))
        file = workspace.source.tree.get(path)  # If there is none, a build script or a dependency made the test.
        if file is None or self._request.task.split.is_test(path):
            return True
        return path.endswith(".rs") and any(line in lines for lines in embedded.test_lines(file.data))

    def _start(self, target: _Target, skipped: Sequence[str]) -> CommandResult:
        """Run a test program once, without the `skipped` tests, and with the variables that Cargo would set."""
        workspace, home = self._stream.workspace, self._stream.home
        folder = posixpath.normpath(f"{workspace.cwd}/{target.folder}")
        variables = self._programs | {
            "CARGO_MANIFEST_DIR": folder,
            "CARGO_PKG_NAME": target.package,
            "CARGO_PKG_VERSION": target.version,
            "RUSTC_BOOTSTRAP": "1",  # Allows events as JSON.
        }
        arguments = [*cargo.test_arguments(self._recipe), *(["--exact"] if skipped else [])]
        arguments += [f"--skip={name}" for name in skipped]
        workspace.sandbox.put(
            home, {"arguments": File("".join(f"{word}\n" for word in arguments).encode(errors="replace"))}
        )
        command = shlex.join(["env", *map("=".join, variables.items()), self._test_programs[target.unit], *_TEST_FLAGS])
        script = [
            f"cd {shlex.quote(folder)}",
            f"mapfile -t arguments < {shlex.quote(home)}/arguments",
            'export CARGO="$(command -v cargo)"',
            'export LD_LIBRARY_PATH="$(rustc --print target-libdir)"' if target.is_macro else "",
            f'{command} --list > "$COMMITARENA_EVENTS"',
            f'exec {command} "${{arguments[@]}}" > "$COMMITARENA_EVENTS"',
        ]
        limit = self._request.task.test_timeout
        return self._stream.watch("\n".join(script), EventTimeouts(_BUSY, _IDLE, limit, max(limit, _STARTING_S)))

    def _from_root(self, path: str) -> str:
        """Return a path in the sandbox as a path from the project's root."""
        return posixpath.relpath(path, self._stream.workspace.cwd)


def _possible_users(path: str, targets: Sequence[_Target]) -> list[_Target]:
    """Return the targets that a module or a data file may belong to: those that start in the nearest folder above."""
    above = [target for target in targets if path.startswith(posixpath.join(posixpath.dirname(target.unit), ""))]
    depth = max((target.unit.count("/") for target in above), default=0)
    return [target for target in above if target.unit.count("/") == depth] or list(targets)


def _events(seen: CommandResult) -> Iterator[dict[str, Any]]:
    """Yield a test program's events. One may follow on the line of what a test wrote to the real output."""
    for line in seen.lines:
        with suppress(ValueError, RecursionError):
            yield json.loads(line[line.rindex(_EVENT_START) :])


def _detail(event: dict[str, Any]) -> str:
    """Return what a test printed, with a panic's place and message on one line, and without the thread's number."""
    text = f"{event.get('stdout', '')}\n{event.get('message', '')}"
    return _PANIC.sub(r"\1 ", _BACKTRACE_HINT.sub("", text))
