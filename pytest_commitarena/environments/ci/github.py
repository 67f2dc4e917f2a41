"""Read the jobs of GitHub Actions that run on Linux, with the steps of the repository's own composite actions."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from pytest_commitarena.environments.ci import expressions
from pytest_commitarena.environments.ci.expressions import Context, Unknown
from pytest_commitarena.environments.ci.job import (
    MAX_FILES,
    MAX_VALUE_CHARS,
    Job,
    Step,
    in_whole_lines,
    read_yaml,
    texts,
)
from pytest_commitarena.sandbox.base import ROOT
from pytest_commitarena.util.trees import Tree
from pytest_commitarena.util.untrusted import table, tables_in

_WORKFLOW = re.compile(r"\.(?:github|gitea|forgejo)/workflows/[^/]+\.ya?ml", re.IGNORECASE)
_OTHER_SYSTEM = re.compile(r"windows|macos", re.IGNORECASE)
_NEEDLESS_ACTION = re.compile(r"setup|cache|toolchain|install-poetry|harden-runner", re.IGNORECASE)
_CONTEXT = {
    "runner.os": "Linux",
    "runner.temp": "/tmp",
    "github.event_name": "push",
    "github.workspace": f"{ROOT}/repo",
}
_MAX_STEPS, _MAX_DEPTH = 200, 3


def jobs(tree: Tree) -> Iterator[Job]:
    for path in sorted(filter(_WORKFLOW.fullmatch, tree))[:MAX_FILES]:
        workflow = _yaml(tree, path)
        context = _CONTEXT | _inputs(table(workflow, "on", "workflow_call"), {})
        for name, config in table(workflow, "jobs").items():
            row = _first_row(table(config, "strategy", "matrix"))
            if job := _job(tree, path, workflow, name, context | _named("matrix", row)):
                yield job


def _job(tree: Tree, path: str, workflow: dict[str, Any], name: str, context: dict[str, str]) -> Job | None:
    config = table(workflow, "jobs", name)
    if _OTHER_SYSTEM.search(str(expressions.expand_known({"": str(config.get("runs-on"))}, context))):
        return None
    variables: dict[str, str] = {}
    for level in (workflow, config):
        variables |= expressions.expand_known(texts(level.get("env")), context | _named("env", variables))
    defaults = table(workflow, "defaults", "run") | table(config, "defaults", "run")
    reader = _StepReader(tree)
    steps = reader.read(config.get("steps"), defaults, context | _named("env", variables), depth=0)
    return Job(path, name, list(steps), variables, reader.tools)


class _StepReader:
    """Reads the steps of one job, and notes the versions of tools that they name."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.tools: dict[str, str] = {}
        self._count = 0

    def read(self, steps: object, defaults: dict[str, Any], context: dict[str, str], depth: int) -> Iterator[Step]:
        for config in tables_in(steps):
            self._count += 1
            if self._count > _MAX_STEPS:
                return
            step = texts(defaults | config)
            name = (step.get("name") or step.get("uses") or step.get("run", "")).strip().partition("\n")[0][:80]
            try:
                if not expressions.holds(step.get("if", "true"), context):
                    continue
                if "run" in step:
                    yield _script(name, step, texts(config.get("env")), context)
                else:
                    yield from self._action(name, step.get("uses", ""), texts(config.get("with")), context, depth)
            except Unknown as reason:
                yield Step(name, passed_over_because=str(reason))

    def _action(
        self, name: str, uses: str, given: dict[str, str], context: dict[str, str], depth: int
    ) -> Iterator[Step]:
        given = expressions.expand_known(given, context)
        for key, value in given.items():
            if key.endswith("-version"):
                self.tools.setdefault(key.removesuffix("-version"), value)
        if uses.startswith("./") and depth < _MAX_DEPTH:
            paths = [posixpath.normpath(f"{uses}/action.{ending}") for ending in ("yml", "yaml")]
            action = _yaml(self._tree, paths[0]) or _yaml(self._tree, paths[1])
            yield from self.read(table(action, "runs").get("steps"), {}, context | _inputs(action, given), depth + 1)
        elif "repository" in given or not (uses.startswith("actions/checkout") or _NEEDLESS_ACTION.search(uses)):
            yield Step(name, passed_over_because="is an action")


def _script(name: str, step: dict[str, str], variables: dict[str, str], context: Context) -> Step:
    """A step with a secret among its variables may be the tests' own, so it is still read."""
    if not step.get("shell", "bash").startswith(("bash", "sh")):
        raise Unknown("is no shell script")
    known = expressions.expand_known(variables, context)
    context = {**context, **_named("env", known)}
    folder = expressions.expand(step.get("working-directory", ""), context)
    folder = folder.removeprefix(_CONTEXT["github.workspace"]).lstrip("/")
    reason = "" if len(known) == len(variables) else "needs a secret"
    return Step(name, in_whole_lines(expressions.expand(step["run"], context)), folder, known, reason)


def _first_row(matrix: dict[str, Any]) -> dict[str, str]:
    """Return the first value of each axis that is for Linux, with what `include` adds to those."""
    row = {}
    for axis, values in matrix.items():
        if axis not in ("include", "exclude") and isinstance(values, list):
            row[axis] = next((value for value in values if not _OTHER_SYSTEM.search(str(value))), "")
    axes = dict(row)
    for extra in tables_in(matrix.get("include")):
        is_for_linux = not _OTHER_SYSTEM.search(str(extra))
        if is_for_linux and all(extra.get(axis, value) == value for axis, value in axes.items()):
            row |= extra
            if not axes:
                break
    found = texts(row)
    for axis, value in row.items():
        found |= _named(axis, texts(value))
    return found


def _inputs(declaring: dict[str, Any], given: dict[str, str]) -> dict[str, str]:
    defaults = {name: table(one).get("default") for name, one in table(declaring, "inputs").items()}
    return _named("inputs", texts(defaults) | given)


def _named(prefix: str, values: dict[str, str]) -> dict[str, str]:
    return {f"{prefix}.{name}".lower(): value for name, value in values.items()}


def _yaml(tree: Tree, path: str) -> dict[str, Any]:
    return read_yaml(tree, path, MAX_VALUE_CHARS + 1)  # One more, so that `expand` sees that a value is too long.
