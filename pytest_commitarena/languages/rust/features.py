"""Find, by compiling, the sets of features under which a project has more tests than `cargo test` runs."""

from __future__ import annotations

import dataclasses
import json
import shlex
from collections.abc import Iterator

from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.languages.rust import cargo, manifests
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks.recipe import Environment
from pytest_commitarena.util import cache, records

_MAX_FEATURES, _MAX_SETS = 40, 3
_CHECK_TIMEOUT_S = 1800
_ALL = "--all-features"


class FeatureSearch:
    """Offers mining more of a project, for a commit whose tests show no bug under the default features."""

    def wider_environments(self, task_env: TaskEnv) -> Iterator[Environment]:
        """Yield the environment with the whole workspace, if it had less, and then with each set of features."""
        environment = task_env.task.environment
        recipe = environment.recipe
        if recipe.runner_data.get(cargo.DEFAULT_MEMBERS):
            recipe = dataclasses.replace(recipe, runner_data=recipe.runner_data | {cargo.DEFAULT_MEMBERS: False})
            yield dataclasses.replace(environment, recipe=recipe)
        if any("features" in word or word.startswith("-F") for word in recipe.test_args):
            return

        def find_options() -> bytes:
            with task_env.open(task_env.fix) as workspace:
                return records.dumps(_feature_options(workspace, cargo.selection(recipe))).encode()

        source = task_env.source
        key = cache.digest(manifests.dependency_settings(source.tree), source.root, recipe.toolchain, recipe.test_args)
        for option in records.loads(list[str], cache.once(cache.folder("pins") / f"features-{key}", find_options)):
            yield dataclasses.replace(environment, recipe=dataclasses.replace(recipe, options=[option]))


def _feature_options(workspace: Workspace, selection: list[str]) -> list[str]:
    """Return an option for all features. If some need a nightly compiler or exclude others, return one for each set."""

    def compiles(*options: str) -> bool:
        command = shlex.join(["cargo", "check", "--tests", "--quiet", *selection, *options])
        return workspace.run(command, timeout=_CHECK_TIMEOUT_S).exit_code == 0

    features = _features_that_are_off(workspace)
    if not features:
        return []
    if compiles(_ALL) or not compiles():
        return [_ALL]
    sets: list[list[str]] = []
    for feature in features[:_MAX_FEATURES]:
        fitting = next((one for one in sets if compiles(_option([*one, feature]))), None)
        if fitting:
            fitting.append(feature)
        elif len(sets) < _MAX_SETS and compiles(_option([feature])):
            sets.append([feature])
    return list(map(_option, sets))


def _option(features: list[str]) -> str:
    return f"--features={','.join(features)}"


def _features_that_are_off(workspace: Workspace) -> list[str]:
    done = workspace.run("cargo metadata --no-deps --format-version=1 2>/dev/null", timeout=60, keep=64 << 20)
    if done.exit_code:
        return []
    found = []
    for package in json.loads(done.output)["packages"]:
        # The resolver of the 2018 edition takes the features of the current folder's package only by their bare names.
        prefix = "" if package["manifest_path"] == f"{workspace.cwd}/{manifests.NAME}" else f"{package['name']}/"
        default = {"default", *package["features"].get("default", [])}
        found += [prefix + name for name in package["features"] if name not in default]
    return found
