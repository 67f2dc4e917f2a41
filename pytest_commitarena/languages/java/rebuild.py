"""Bring the parent's build up to date with a workspace's files, so that no stale class decides a verdict.

If the plan explains every change, its calls of javac are repeated without starting the build tool. Each call that a
change may affect is repeated whole, after all that it made is removed. Otherwise the build tool runs.
"""

from __future__ import annotations

import dataclasses
import posixpath
import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.java import jobs, plan
from pytest_commitarena.languages.java.build_tools import CODE_ENDINGS, BuildTool
from pytest_commitarena.languages.java.plan import BuildPlan, Compilation, Suite, is_below
from pytest_commitarena.languages.java.provision import BuiltProject
from pytest_commitarena.scoring.supervision import SupervisedSuite
from pytest_commitarena.tasks import splits
from pytest_commitarena.util import trees
from pytest_commitarena.util.files import encode_path
from pytest_commitarena.util.trees import Changes, File

_MAX_PLAN_BYTES = 256 << 20
_COMPILE = 'exec java $for_javac {} -cp "$COMMITARENA_ENV/helpers/classes" commitarena.Compile'


@dataclass
class Rebuilt:
    """The state of a workspace's build."""

    suites: list[Suite]
    errors: dict[str, str] = field(default_factory=dict)
    """The folders that could not be built, each with the error."""
    set_aside: dict[str, str] = field(default_factory=dict)
    """The tests' source files that do not compile, each with the error."""

    def error_for(self, suite: Suite) -> str | None:
        """Return why something on the suite's class path could not be built, or None if all could."""
        failed = (error for folder, error in self.errors.items() if any(is_below(p, folder) for p in suite.class_path))
        return next(failed, None)


@dataclass(frozen=True)
class Replay:
    """The steps of a plan that must be repeated for a set of changes."""

    compilations: list[Compilation]
    """With the sources that they now have, each after those that it needs."""
    copies: dict[str, File | None]
    """The resources to write to the class path, or to remove from it."""


def rebuild(tool: BuildTool, stream: SupervisedSuite, parent: BuildPlan, wanted: Sequence[Suite]) -> Rebuilt:
    """Build what the `wanted` suites need. If the build tool has to run, the result has the suites that it reports."""
    workspace = stream.workspace
    assert isinstance(workspace.built, BuiltProject)
    changes = trees.compare(workspace.built.built_from, workspace.source.tree)
    replay = plan_replay(parent, workspace.folder, changes)
    if replay is None:
        return _run_build_tool(tool, stream, parent, changes)
    _remove(stream, [path for path, file in replay.copies.items() if not file])
    copies = {posixpath.relpath(path, workspace.folder): file for path, file in replay.copies.items() if file}
    workspace.sandbox.put(workspace.folder, copies)
    rebuilt = Rebuilt(list(wanted), _failed_modules(parent))
    _compile(stream, _needed(replay.compilations, wanted), rebuilt)
    return rebuilt


def plan_replay(parent: BuildPlan, folder: str, changes: Changes) -> Replay | None:
    """Return what to repeat for `changes` to the repository in `folder`, or None if only the build tool can tell."""
    is_main_broken = any(step.error and not step.is_test for step in parent.compilations)
    if is_main_broken or any(step.is_opaque for step in parent.other_steps):
        return None
    sources = [dict.fromkeys(step.sources) for step in parent.compilations]
    stale = {step.output for step in parent.compilations if step.error}
    copies: dict[str, File | None] = {}
    for name, file in changes.items():
        path, is_java = f"{folder}/{name}", name.endswith(".java")
        is_placed = False
        for step, own in zip(parent.compilations, sources, strict=True):
            roots = [root for root in step.roots if is_java and is_below(path, root)]
            is_placed |= bool(roots)
            if path in own or any(_selects(step, root, path) for root in roots):
                if name.endswith("module-info.java"):
                    return None
                stale.add(step.output)
                own.pop(path, None)
                own.update({path: None} if file else {})
        for resources in parent.resources:
            if is_below(path, resources.folder) and _selects(resources, resources.folder, path):
                if (
                    resources.is_filtered
                    or not is_below(resources.output, folder)
                    or (file and file.mode == trees.LINK)
                ):
                    return None
                is_placed = True
                stale.add(resources.output)
                copies[resources.output + path.removeprefix(resources.folder)] = file
        is_unknown_code = name.endswith(CODE_ENDINGS) and not is_placed and "/" in name
        if is_unknown_code or (parent.other_steps and not (is_java and is_placed) and splits.is_source(name, BUILT_IN)):
            return None
        # An annotation processor may read it, as with `lombok.config`.
        if not is_placed and splits.is_source(name, BUILT_IN):
            stale |= {step.output for step in parent.compilations}
    steps = [
        dataclasses.replace(step, sources=sorted(own)) for step, own in zip(parent.compilations, sources, strict=True)
    ]
    return Replay(_affected(steps, stale), copies)


def _selects(step: Compilation | plan.Resources, root: str, path: str) -> bool:
    return plan.selects(posixpath.relpath(path, root), step.includes, step.excludes)


def _affected(steps: Sequence[Compilation], stale: Collection[str]) -> list[Compilation]:
    """Return the steps that write or read a `stale` folder, directly or not, each after those that it needs."""
    waiting, stale, found = list(steps), set(stale), []
    while waiting:
        outputs = {step.output for step in waiting}
        step = next((one for one in waiting if outputs.isdisjoint(one.inputs - {one.output})), waiting[0])
        waiting.remove(step)
        if not stale.isdisjoint(step.inputs):
            stale.add(step.output)
            found.append(step)
    return found


def _needed(steps: Sequence[Compilation], suites: Iterable[Suite]) -> list[Compilation]:
    """Return those of the ordered `steps` that the suites depend on."""
    paths, found = {path for suite in suites for path in suite.class_path}, []
    for step in reversed(steps):
        if any(is_below(step.output, path) for path in paths):
            paths |= step.inputs
            found.append(step)
    return found[::-1]


def _run_build_tool(tool: BuildTool, stream: SupervisedSuite, parent: BuildPlan, changes: Changes) -> Rebuilt:
    """Build with the build tool, offline. Where it cannot compile a module's tests, compile those that can be."""
    workspace = stream.workspace
    assert isinstance(workspace.built, BuiltProject)
    stale = [f"{workspace.folder}/{path}" for path in workspace.built.byproducts]
    if tool.trusts_timestamps:
        paths = [f"{workspace.folder}/{path}" for path in changes if splits.is_source(path, BUILT_IN) or "src/" in path]
        kept = {f"{workspace.folder}/{folder}" for folder in workspace.built.build_folders}
        stale += sorted(_stale_build_folders(parent, paths) & kept)
    _remove(stream, stale)
    command = shlex.join(tool.record_command(workspace.recipe))
    seen = stream.watch(f"COMMITARENA_PLAN={shlex.quote(stream.home)}/plan {command}")
    found = workspace.sandbox.get(stream.home, ["plan"], _MAX_PLAN_BYTES)
    try:
        built = plan.parse(found["plan"].data.decode() if found else "")
    except ValueError:  # It was killed while it wrote.
        built = BuildPlan()
    modules = {suite.module for suite in built.suites}
    lost = [suite for suite in parent.suites if suite.module not in modules]
    errors = {
        step.output: _explain(step.error, seen.output) for step in built.compilations if step.error and not step.is_test
    }
    errors |= _failed_modules(built)
    ended = f"error: The offline build ended early. {plan.stated_failure(seen.output)}\n{seen.output}"
    errors |= {folder: ended for suite in lost for folder in suite.classes}
    rebuilt = Rebuilt([*built.suites, *lost], errors)
    failed = [
        step for step in built.compilations if step.error and step.is_test and errors.keys().isdisjoint(step.inputs)
    ]
    _compile(stream, _affected(failed, [step.output for step in failed]), rebuilt)
    return rebuilt


def _explain(error: str, output: str) -> str:
    """Return a compiler's error. Gradle's record of one may only point to what it printed."""
    return error if "error:" in error else f"{error}\n{output}"


def _stale_build_folders(parent: BuildPlan, changed: Collection[str]) -> set[str]:
    """Return the build folders of the modules that hold a `changed` path, and of those that depend on them."""
    owners = {parent.module_of(path) for path in changed}
    folders = [module.folder for module in parent.modules]
    # Any module may read a file that lies above it.
    if any(not owner or sum(is_below(folder, owner.folder) for folder in folders) > 1 for owner in owners):
        return {module.build for module in parent.modules}
    stale = {owner.build for owner in owners if owner}
    for module in parent.modules:  # They are in the order of their dependencies.
        paths = {path for step in parent.compilations if step.module == module.folder for path in step.inputs}
        if any(is_below(path, folder) for path in paths for folder in stale):
            stale.add(module.build)
    return stale


def _failed_modules(built: BuildPlan) -> dict[str, str]:
    """Return the build folder of each module whose build failed, with the error."""
    folders = {module.folder: module.build for module in built.modules}
    return {folders[failure.module]: failure.error for failure in built.failures if failure.module in folders}


def _compile(stream: SupervisedSuite, steps: Sequence[Compilation], rebuilt: Rebuilt) -> None:
    """Run `steps` in one JVM, and add to `rebuilt` what did not compile."""
    if not steps:
        return
    for_jvm = [option[2:] for step in steps for option in step.options if option.startswith("-J--add-")]
    seen, events = jobs.run(
        stream,
        _COMPILE.format(shlex.join(dict.fromkeys(for_jvm))),
        (
            {
                "step": [str(number)],
                "is_test": jobs.flag(step.is_test),
                "option": [option for option in step.options if not option.startswith("-J")],
                "source": step.sources,
                "stale": step.made,
                "folder": filter(None, [step.output, step.value_of("-s")]),
                "output": [step.output],
                "needs": step.inputs,
            }
            for number, step in enumerate(steps)
        ),
    )
    rebuilt.set_aside |= {event["file"]: event["error"] for event in events if event["event"] == "set aside"}
    ends = {event["step"]: event for event in events if "step" in event}
    for number, step in enumerate(steps):
        end = ends.get(str(number), {})
        if end.get("event") != "compiled":
            before = (error for folder, error in rebuilt.errors.items() if folder in step.inputs)
            error = end.get("error") or next(before, f"The compiler ended early.\n{seen.output}")
            rebuilt.errors[step.output.partition("/META-INF/")[0]] = error


def _remove(stream: SupervisedSuite, paths: Collection[str]) -> None:
    if paths:
        stream.workspace.sandbox.run("xargs -0 rm -rf --", timeout=120, stdin=b"\0".join(map(encode_path, paths)))
