"""Run `cargo test`. A test's unit is the first source file of its target, such as `src/lib.rs`."""

from __future__ import annotations

import dataclasses
import posixpath
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_commitarena.environments.workspace import SUPPORT
from pytest_commitarena.languages.rust import cargo, embedded, manifests, reports, syntax
from pytest_commitarena.languages.rust.reports import End, Program
from pytest_commitarena.scoring.restarts import Restarts
from pytest_commitarena.scoring.runner import SuiteRequest, SuiteRun, SuiteRunner
from pytest_commitarena.scoring.supervision import CommandResult, EventTimeouts, SupervisedSuite
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import trees
from pytest_commitarena.util.text import printable, shorten
from pytest_commitarena.util.trees import EXECUTABLE, File

_MAX_NAMED_TESTS = 3
_KINDS = ("bin", "test", "bench", "example", "custom-build")
_RUNNER, _RUSTDOC = "commitarena-test", "commitarena-rustdoc"
# `--quiet` would be passed on to the test programs. The runner under `cfg` is for a project that sets `build.target`.
_OPTIONS = ("--message-format=json", "--config=term.quiet=true", f"--config=target.'cfg(all())'.runner='{_RUNNER}'")
_DOC = "(doc)"
"""Follows the unit in the id of a documentation test."""
_PACKAGE = "the package "
"""Starts the key under which a package that cannot be built is broken, and so left out."""
_EDITABLE = " (editable)"
"""Ends the id of a test that a model could rewrite, so that it cannot stand in for another."""


class CargoSuiteRunner(SuiteRunner):
    """Runs `cargo test`, and reads the events of the programs that it starts."""

    def command(self, task: Task, tests: Sequence[str]) -> str:
        recipe, names = _recipe_of(task), sorted({test.partition("::")[2] for test in tests})
        arguments = [*cargo.test_arguments(recipe), *(names if len(names) <= _MAX_NAMED_TESTS else [])]
        words = ["cargo", "test", *cargo.selection(recipe), "--no-fail-fast", "--quiet"]
        if any("examples/" in entry for entry in task.left_out):  # One does not compile even with the fix.
            words.append("--tests")
        return shlex.join([*words, "--", *arguments] if arguments else words)

    def check_commands(self, task: Task) -> list[str]:
        """Return commands for what `cargo test` leaves out: benchmarks, and members outside `default-members`."""
        recipe, commands = _recipe_of(task), []
        if any(posixpath.basename(folder) == "benches" for folder in task.split.folders):
            commands.append(["cargo", "test", *cargo.selection(recipe), "--benches", "--no-run"])
        if recipe.runner_data.get(cargo.DEFAULT_MEMBERS):
            whole = ["cargo", "test", "--workspace", *cargo.selection(recipe)]
            commands += [[*whole, "--no-run"], whole]
        return list(map(shlex.join, commands))

    def run(self, request: SuiteRequest) -> SuiteRun:
        with request.open({}) as workspace:
            tree = workspace.source.tree
            unusable = manifests.members_without_manifest(workspace.source, request.new)
            if unusable:
                workspace.run(shlex.join(["rm", "-rf", *(f"{workspace.folder}/{one}" for one in unusable)]), timeout=60)
            sources = [path for path in cargo.source_files(tree) if unusable.isdisjoint(trees.parents(path))]
            # They hold tests or their settings, and a macro could rewrite them while the build is under way.
            mixed = [*sources, *(posixpath.join(folder, manifests.NAME) for folder in manifests.folders(tree))]
            request = dataclasses.replace(request, protected=list(dict.fromkeys([*request.protected, *mixed])))
            run = _Suite(SupervisedSuite(workspace, request), request).run()
        for path in sources:
            for name in syntax.redefined_assertions(tree[path].data):
                run.tampering[f"redefined {name}"] = f"{path} redefines `{name}!`, on which tests rely"
        return run


def _recipe_of(task: Task) -> Recipe:
    """Return the task's recipe, with options that exclude the packages which cannot be built with the fix."""
    recipe = task.environment.recipe
    if "--workspace" not in cargo.selection(recipe):
        return recipe
    unbuilt = [entry.removeprefix(_PACKAGE) for entry in task.left_out if entry.startswith(_PACKAGE)]
    return dataclasses.replace(recipe, options=[*recipe.options, *(f"--exclude={name}" for name in unbuilt)])


@dataclass(frozen=True)
class _Target:
    """A library, program, integration test or the like, as `cargo metadata` lists it."""

    path: str
    """The absolute path of its first source file."""
    kind: str
    """`lib`, or one of `_KINDS`."""
    name: str
    package: str
    is_tested: bool
    needs_features: bool

    @property
    def flag(self) -> str:
        """The argument that makes Cargo test it."""
        return "--lib" if self.kind == "lib" else f"--{self.kind}={self.name}"


class _Suite:
    """One run of a Rust suite. After a crash or a hang, `cargo test` is started again for the tests that are left."""

    def __init__(self, stream: SupervisedSuite, request: SuiteRequest) -> None:
        self._stream, self._request, self._run = stream, request, stream.run
        self._workspace, self._recipe = stream.workspace, _recipe_of(request.task)
        self._has_default_members = self._recipe.runner_data.get(cargo.DEFAULT_MEMBERS)
        self._restarts = Restarts(self._run, request)
        self._build = reports.Build()
        self._targets: list[_Target] = []
        self._flags: list[str] = []
        """Choose the targets to test. Empty for all."""
        self._excluded: list[str] = []
        """Leave out the packages that cannot be built."""
        self._skipped: list[tuple[str, str]] = []
        """Programs, each with a test that it is not to run, or with "" for all."""

    def run(self) -> SuiteRun:
        wrapper = File(cargo.own_file("test-wrapper.sh"), EXECUTABLE)
        sandbox = self._workspace.sandbox
        sandbox.put(f"{sandbox.root}/{SUPPORT}/bin", {_RUNNER: wrapper, _RUSTDOC: wrapper})
        sandbox.put(self._stream.home, {"empty.rs": File(b"fn main() {}\n")})
        self._list_targets()
        self._narrow()
        self._skip_left_out()
        self._restarts.repeat(self._test)
        self._build_as_shipped()
        for path, errors in self._build.errors.items():
            self._note_broken(self._unit(path), "".join(errors))
        return self._run

    def _list_targets(self) -> None:
        seen = self._stream.watch('cargo metadata --no-deps --format-version=1 > "$COMMITARENA_EVENTS"')
        if seen.exit_code and self._run.ended == "complete":
            self._run.ended = "not started"
        members = "workspace_default_members" if self._has_default_members else "workspace_members"
        for metadata in seen.events():
            for package in metadata["packages"]:
                if package["id"] not in metadata[members] or f"--exclude={package['name']}" in self._recipe.options:
                    continue
                for target in package["targets"]:
                    kind = target["kind"][0] if target["kind"][0] in _KINDS else "lib"
                    path, needs_features = target["src_path"], bool(target.get("required-features"))
                    self._targets.append(
                        _Target(path, kind, target["name"], package["name"], target["test"], needs_features)
                    )

    def _narrow(self) -> None:
        """Choose the targets that the request asks for. A file that starts none stands for those that may use it."""
        tested = [target for target in self._targets if target.is_tested]
        for unit in self._request.only or []:
            self._flags += [target.flag for target in _possible_users(f"{self._workspace.cwd}/{unit}", tested)]
        self._flags = list(dict.fromkeys(self._flags))
        if self._flags and any(target.kind == "example" for target in self._targets):  # A test may run one.
            self._cargo(cargo.build_command(self._recipe, "--examples"), is_read=False)

    def _skip_left_out(self) -> None:
        """Skip what hung, crashed or did not load with the human fix. Only a build tells its program's path."""
        if not (self._request.task.left_out and self._targets):
            return
        self._cargo(["cargo", "test", *cargo.selection(self._recipe), *self._flags, "--no-run"])
        for entry in self._request.task.left_out:
            unit, _, name = entry.partition("::")
            if name.startswith(_DOC):
                self._skipped.append((f"{self._workspace.cwd}/{unit}", ""))
                continue
            for program, target in self._build.test_programs.items():
                if self._unit(target) == unit:
                    self._skipped.append((program, name.removesuffix(_EDITABLE)))

    def _test(self) -> bool:
        """Run `cargo test` once. Return whether any tests are left for another start."""
        skipped = "".join(f"{program}\t{test}\n" for program, test in self._skipped)
        self._workspace.sandbox.put(self._stream.home, {"skip": File(skipped.encode(errors="replace"))})
        command = ["cargo", "test", *cargo.selection(self._recipe), *self._excluded, *self._flags, "--no-fail-fast"]
        timeouts = EventTimeouts(reports.BUSY, reports.IDLE, self._request.task.test_timeout)
        seen, is_built = self._cargo(command, cargo.test_arguments(self._recipe), timeouts)
        if is_built:
            were_cut_short = [self._note_program(program, seen) for program in reports.programs_in(seen.lines)]
            return any(were_cut_short)
        if seen.stopped:
            return False
        if is_built is None and self._flags:  # Cargo refuses to name a target whose features are off.
            self._flags = []
            return True
        if is_built is None and not self._excluded:
            self._run.ended = "not started"
            return False
        return self._exclude_broken_packages(seen)

    def _exclude_broken_packages(self, failed: CommandResult) -> bool:
        """Note as broken each package that keeps `cargo test` from starting. Return whether others can be tested."""
        packages = {target.package for target in self._targets}
        broken = packages
        if len(packages) > 1 and not (self._excluded or cargo.names_packages(self._recipe)):
            self._cargo(self._build_all())
            built = set(self._build.test_programs.values())
            unbuilt = [one for one in self._targets if one.is_tested and not (one.needs_features or one.path in built)]
            broken = {target.package for target in [*unbuilt, *self._not_built_as_shipped()]} or packages
        all_errors = "".join(error for errors in self._build.errors.values() for error in errors) or failed.output
        for target in self._targets:
            if target.package in broken and (target.is_tested or target.kind == "lib"):
                self._note_broken(self._unit(target.path), "".join(self._build.errors.get(target.path, all_errors)))
        for name in sorted(broken) if broken != packages else []:
            self._note_broken(_PACKAGE + name, all_errors)
        if self._has_default_members:
            self._excluded = [f"--package={name}" for name in sorted(packages - broken)]
        else:
            self._excluded = [f"--exclude={name}" for name in sorted(broken)]
        return broken != packages

    def _build_as_shipped(self) -> None:
        """Build the libraries and programs that `cargo test` has compiled only with `cfg(test)`."""
        is_whole = self._request.only is None and self._run.ended == "complete" and not self._excluded
        if is_whole and self._not_built_as_shipped():
            exit_code = self._run.exit_code
            self._cargo(self._build_all())
            self._run.exit_code = exit_code

    def _not_built_as_shipped(self) -> list[_Target]:
        shipped = [target for target in self._targets if target.kind in ("lib", "bin") and not target.needs_features]
        return [target for target in shipped if target.path not in self._build.plain]

    def _build_all(self) -> list[str]:
        libraries = ["--lib"] if any(target.kind == "lib" for target in self._targets) else []
        return cargo.build_command(self._recipe, "--tests", "--bins", *libraries)

    def _cargo(
        self,
        command: Sequence[str],
        arguments: Sequence[str] = (),
        timeouts: EventTimeouts | None = None,
        *,
        is_read: bool = True,
    ) -> tuple[CommandResult, bool | None]:
        """Run Cargo with our wrappers. Return its result, and whether its build succeeded, if it began one."""
        home = shlex.quote(self._stream.home)
        words = [*command, *_OPTIONS, *(["--", *arguments] if arguments else [])]
        script = [
            "host=$(rustc --print host-tuple | tr a-z.- A-Z__)",
            f"export CARGO_TARGET_${{host}}_RUNNER={_RUNNER} RUSTDOC={_RUSTDOC}",
            f"export COMMITARENA_SKIP={home}/skip COMMITARENA_EMPTY_PROGRAM={home}/empty.rs",
            f'exec {shlex.join(words)} > "$COMMITARENA_EVENTS"',
        ]
        seen = self._stream.watch("\n".join(script), timeouts)
        return seen, self._build.read(seen.events()) if is_read else None

    def _note_program(self, program: Program, seen: CommandResult) -> bool:
        """Record the outcomes of one program. Return whether it hung or crashed, and so left tests unrun."""
        target = program.path if program.kind == "doc" else self._build.test_programs.get(program.path)
        if target is None:
            return False
        unit, is_killed = self._unit(target), program.exit_code is None
        is_resumed = program.kind == "libtest" and bool(program.running)
        output = "\n".join([*program.printed[-100:], seen.output[-4000:]])
        if program.running or is_killed:
            outcome, how = self._restarts.note_stop(seen if is_killed else CommandResult())
            program.ended |= dict.fromkeys(program.running, End(outcome, f"{how}\n{output}"))
        self._skipped += [(program.path, name) for name in (program.ended if is_resumed else [""])]

        if program.kind == "doc":
            for name, end in reports.numbered_examples(program):
                self._note_optional(f"{unit}::{_DOC}::{name}", end)
            if program.running or (program.exit_code != 0 and not program.has_failed_test):
                self._note_broken(f"{unit}::{_DOC}", output)
        elif target not in self._build.errors:
            self._note_tests(program, unit, output)
        return is_resumed or is_killed

    def _note_tests(self, program: Program, unit: str, output: str) -> None:
        for name, end in program.ended.items():
            if self._is_protected(program, unit, name):
                self._run.note(f"{unit}::{name}", end.outcome, end.detail or output, end.seconds)
            else:
                self._note_optional(f"{unit}::{name}{_EDITABLE}", end)
        is_unexplained = program.exit_code != 0 and not program.has_failed_test
        if program.kind == "custom" and (is_unexplained or not program.ended):
            # Its exit status is all that is known of it, and an early exit could forge that.
            failure = End("timeout" if program.exit_code is None else "failed", output)
            self._note_optional(f"{unit}::main", failure if is_unexplained else End("passed"))
        elif program.kind == "libtest" and not program.running and (is_unexplained or not program.has_summary):
            self._note_broken(unit, f"It did not end as a test program does.\n{output}")

    def _note_optional(self, test: str, end: End) -> None:
        self._run.note(test, *end)
        self._run.optional.add(test)

    def _note_broken(self, unit: str, error: str) -> None:
        if unit not in self._request.task.left_out:
            self._run.broken.setdefault(unit, shorten(printable(error), 4000).strip())

    def _is_protected(self, program: Program, unit: str, name: str) -> bool:
        """Return whether a test is defined beyond a model's reach. No other proves anything."""
        source, split = self._workspace.source, self._request.task.split
        if program.kind == "custom":
            return split.is_test(source.path(unit))
        if name not in program.places or source.path(unit) in self._request.new:
            return False
        place, line = program.places[name]
        path = source.path(self._unit(posixpath.join(self._workspace.cwd, place)))
        file = source.tree.get(path)  # If there is none, a build script or a dependency made the test.
        if file is None or split.is_test(path):
            return True
        return path.endswith(".rs") and any(line in lines for lines in embedded.test_lines(file.data))

    def _unit(self, path: str) -> str:
        """Return a path in the sandbox as a path from the project's root."""
        return posixpath.relpath(path, self._workspace.cwd)


def _possible_users(path: str, targets: Sequence[_Target]) -> list[_Target]:
    """Return the target that starts at `path`, or else those that start in the nearest folder above it."""
    above = [target for target in targets if path.startswith(f"{posixpath.dirname(target.path)}/")]
    depth = max((target.path.count("/") for target in above), default=0)
    nearest = [target for target in above if target.path.count("/") == depth]
    return [target for target in targets if target.path == path] or nearest or list(targets)
