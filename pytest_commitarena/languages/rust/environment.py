"""A Rust task's environment: a build of the commit before the fix, on top of the shared build of its dependencies."""

from __future__ import annotations

import dataclasses
import shlex
from collections.abc import Iterator

from packaging.version import Version

from pytest_commitarena.environments import building
from pytest_commitarena.environments.base import BuiltEnvironment, EnvironmentRequest, ProjectTree
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.rust import cargo, dependencies, manifests, toolchain
from pytest_commitarena.sandbox.base import Backend, Platform
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util import cache, trees
from pytest_commitarena.util.trees import Changes, Tree

_LIST_FILES = "git ls-files --stage -z | LC_ALL=C sort -z"
# Cargo goes by times. So each file with the content that was built is made old, and all others stay new.
_AGE_UNCHANGED = (
    f'{_LIST_FILES} | LC_ALL=C comm -z -12 - "$COMMITARENA_ENV/built-from" | cut -z -f2- | xargs -0r {dependencies.AGE}'
)
# Cargo would start a job for each of the host's cores, which the sandbox's memory may not hold.
_PARALLELISM = dict.fromkeys(["CARGO_BUILD_JOBS", "RUST_TEST_THREADS"], str(int(Settings.cpus)))


def environments(backend: Backend, env_request: EnvironmentRequest) -> Iterator[Environment | BuildError]:
    """Yield the environments to try: with the lock file, then without; with the commit's features, then without."""
    source = env_request.fixed
    recipe = dataclasses.replace(env_request.recipe, build_tools=["cc"])
    least = manifests.least_rust(source)
    version = toolchain.version_for(backend, building.platform_for(recipe, building.any_python(backend)), least)
    recipe = dataclasses.replace(recipe, toolchain=str(version))
    has_own_features = any("features" in word for word in recipe.test_args)
    features = [] if has_own_features else manifests.needed_features(env_request)
    choices = [[f"--features={','.join(features)}"], []] if features else [[]]
    if source.path(manifests.LOCK) in source.tree:
        for options in choices:
            yield Environment(
                dataclasses.replace(recipe, options=options, lock=manifests.LOCK, sources=[manifests.LOCK])
            )
    try:
        pins = dependencies.resolve(backend, _platform(backend, recipe), source)
    except BuildError as error:
        yield error
        return
    for options in choices:
        yield Environment(dataclasses.replace(recipe, options=options, sources=[manifests.NAME]), pins)


def prepare(backend: Backend, environment: Environment, source: ProjectTree, tests: Changes) -> BuiltEnvironment:
    """Build the environment unless it exists. It is built without the new tests, which a model may not get to see."""
    recipe = environment.recipe
    checkout = source.with_manifests(manifests.without_new_tests(source.tree, tests), manifests.SETTINGS.search)
    platform = _platform(backend, recipe)
    shared = dependencies.tool_mount(
        backend, platform, environment, source.with_manifests(tests, manifests.SETTINGS.search)
    )
    platform = dataclasses.replace(platform, tool_mounts=(*platform.tool_mounts, shared))
    recipe, lock_path = building.for_build(recipe), source.path(manifests.LOCK)

    has_library = any(f"/{path}".endswith("/src/lib.rs") for path in checkout.paths())

    def build_project(builder: Builder) -> Tree:
        sandbox, failure = builder.sandbox, "The project could not be built"
        mount, made = sandbox.kits[-1], {}
        if recipe.setup:
            made = dict(builder.run_setup(checkout, recipe, skip=("target",)))
        folder = builder.check_out(dataclasses.replace(checkout, tree={**checkout.tree, **made}), recipe.tag)
        dependencies.go_offline(builder, checkout, recipe)
        build = shlex.join(
            cargo.build_all_tests(recipe, [*cargo.plain_flags(recipe, has_library), *cargo.example_flags(checkout)])
        )
        script = [
            f'{_LIST_FILES} > "$COMMITARENA_ENV/built-from"',
            _restore_build(mount),
            f"cd {shlex.quote(source.root or '.')}",
            "" if recipe.lock else f'cp "{mount}/Cargo.lock" .',
            f"{build} {dependencies.ALLOW_COMPILE_ERRORS}",
            f'cp Cargo.lock "$COMMITARENA_ENV" && ln -s "{mount}/config.toml" "{mount}/vendor" "$COMMITARENA_ENV"',
        ]
        builder.step("\n".join(script), failure, cwd=folder)
        dependencies.keep_build(builder)
        built = builder.files_made_in(folder, checkout.tree, skip=("target",))
        return made | {path: file for path, file in built.items() if path == lock_path or path not in checkout.tree}

    changed = trees.compare(source.tree, checkout.tree)
    key = cache.digest(backend.identity(platform), shared, source.key, changed, recipe)
    made = building.ensure_built(backend, platform, key, build_project)
    put_lock = f'cp "$COMMITARENA_ENV/Cargo.lock" {shlex.quote(lock_path)}'
    startup = " && ".join([_restore_build("$COMMITARENA_ENV"), put_lock, _AGE_UNCHANGED])
    return BuiltEnvironment(platform, key, made, variables=cargo.variables(checkout) | _PARALLELISM, startup=startup)


def _restore_build(environment: str) -> str:
    """Return a command that gives Cargo the settings, crates and build that are stored in the folder `environment`."""
    return f'cp -RPp "{environment}/target" "$CARGO_TARGET_DIR" && {dependencies.make_cargo_home(environment)}'


def _platform(backend: Backend, recipe: Recipe) -> Platform:
    """Return the platform with a linker and the recipe's Rust."""
    platform = building.platform_for(recipe, building.any_python(backend))
    version = Version(recipe.toolchain) if recipe.toolchain else toolchain.OLDEST
    return dataclasses.replace(platform, tool_mounts=(toolchain.tool_mount(backend, platform, version),))
