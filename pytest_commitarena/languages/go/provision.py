"""A Go module's environment: the toolchain, the compiled modules that commits share, and a build of the parent."""

from __future__ import annotations

import dataclasses
import posixpath
import shlex
from collections.abc import Iterator

from packaging.version import Version

from pytest_commitarena.environments import building, toolchains
from pytest_commitarena.environments.base import BuiltEnvironment, EnvironmentRequest, ProjectTree, read_text
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.environments.failures import TransientError
from pytest_commitarena.environments.platforms import platform_for
from pytest_commitarena.environments.toolchains import Toolchain
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.go.detect import MANIFESTS, is_manifest
from pytest_commitarena.languages.go.modules import go, go_version, related
from pytest_commitarena.sandbox.base import ROOT, Backend
from pytest_commitarena.scoring.runner import Provisioner
from pytest_commitarena.tasks.recipe import Environment
from pytest_commitarena.util import cache, trees
from pytest_commitarena.util.trees import Changes, Tree

_OLDEST = Version("1.21.0")
_CGO = "cgo"
# The cache must be writable, so each sandbox gets links to its entries. Go would trim the old ones.
_LINK_CACHE = (
    'mkdir -p "$GOCACHE" && cp -rs "{}/cache/." "$GOCACHE" && rm -f "$GOCACHE/trim.txt" && date +%s > '
    '"$GOCACHE/trim.txt"'
)
# Go compiles a package again if its path changes, so it is not given the link.
_USE_MODULES = 'go env -w GOMODCACHE="$(readlink -f "$COMMITARENA_ENV/modules")"'
# A module that was fetched with git leaves a clone, whose address may hold a token.
_REMOVE_CLONES = 'rm -rf "$COMMITARENA_ENV/modules/cache/vcs"'
_FAILURE = "The modules could not be downloaded"
_NO_TELEMETRY = 'mkdir -p "$HOME/.config/go/telemetry" && echo off > "$HOME/.config/go/telemetry/mode"'
# A Go that was built elsewhere may look for the C compiler under another name.
_USE_CGO = "{ ! command -v cc >/dev/null || go env -w CGO_ENABLED=1 CC=cc CXX=c++; }"
# Other commits share the result, so the project's code gives way to one test that imports what that code imports.
_COMPILE = """
imports=$(go list -e -f '{{.Imports}} {{.TestImports}} {{.XTestImports}}' ./... | tr '[] ' '\\n' | sort -u)
find "$REPOSITORY" -name '*.go' -type f -delete
mkdir -p commitarena
echo package imports > commitarena/imports_test.go
go list -e -f '{{if not (or .Error .DepsErrors)}}import _ "{{.ImportPath}}"{{end}}' regexp $imports \\
    >> commitarena/imports_test.go && go test -exec=true ./commitarena || true
"""


class GoProvisioner(Provisioner):
    """Provides Go, a project's modules, and the compiled packages that its tests import."""

    def environments(self, backend: Backend, env_request: EnvironmentRequest) -> Iterator[Environment]:
        """Yield the environments to try for a Go commit.

        The first uses cgo if there is a C compiler, as Go does. `-race` needs that. The second needs no compiler.
        """
        source = env_request.fixed
        folders = (source.root, *trees.parents(source.root), "")
        files = [posixpath.join(folder, name) for folder in folders for name in ("go.mod", "go.work")]
        version = max([_OLDEST, *(go_version(read_text(source.tree, path)) for path in files)])
        modules = related(source)
        is_vendored = source.path("vendor/modules.txt") in source.tree
        recipe = dataclasses.replace(
            env_request.recipe,
            toolchain=f"{version.major}.{version.minor}.{version.micro}",
            sources=["vendor/" if is_vendored else "go.sum" if source.text("go.sum") else "go.mod"],
            runner_data={"modules": modules} if len(modules) > 1 else {},
        )
        yield Environment(dataclasses.replace(recipe, build_tools=[_CGO]))
        yield Environment(recipe)

    def prepare(
        self, backend: Backend, environment: Environment, source: ProjectTree, tests: Changes
    ) -> BuiltEnvironment:
        recipe = environment.recipe
        platform = platform_for(backend, recipe)
        least = Version(recipe.toolchain or str(_OLDEST))
        tool_mount = toolchains.provide(backend, platform, GO, lambda version: version >= least, str(least))
        platform = dataclasses.replace(platform, tool_mounts=(tool_mount,))
        source = source.with_manifests(tests, is_manifest)
        recipe = building.for_build(recipe, "tag", "toolchain", "options", "test_args", "test_env")
        # Go would run a job for each of the host's processors, whatever the sandbox's memory.
        variables = {"GOTOOLCHAIN": "local", "GOFLAGS": "-buildvcs=false -p=2"}
        settings = f"{_NO_TELEMETRY} && {_USE_CGO}"
        if not recipe.build_tools:
            variables["CGO_ENABLED"], settings = "0", _NO_TELEMETRY

        def start(builder: Builder, cache_of: str) -> None:
            sandbox = builder.sandbox
            sandbox.variables |= variables | {"GOFLAGS": "-buildvcs=false -modcacherw", "GOBIN": f"{sandbox.env}/bin"}
            sandbox.variables["GOCACHE"] = f"{sandbox.env}/cache"
            builder.step(f"{settings} && {_USE_MODULES} && {_LINK_CACHE.format(cache_of)}", _FAILURE)

        def download_modules(builder: Builder) -> None:
            builder.step('mkdir "$COMMITARENA_ENV/modules"', _FAILURE)
            start(builder, builder.sandbox.kits[0])
            for module, gowork in related(source).items():
                folder = builder.check_out(source, recipe.tag)
                script = f"export REPOSITORY={shlex.quote(folder)} GOWORK={gowork}\n"
                if source.path(f"{module}/vendor/modules.txt") not in source.tree:
                    script += "go mod download"
                try:
                    builder.step(script + _COMPILE, _FAILURE, cwd=f"{folder}/{source.path(module)}")
                except BuildError as error:
                    # Another module then fails with the human fix too, which mining reports.
                    if module == "." or isinstance(error, TransientError):
                        raise
            builder.step(_REMOVE_CLONES, _FAILURE)

        def build_parent(builder: Builder) -> Tree:
            shared = builder.sandbox.kits[-1]
            link = "cp -R" if recipe.setup else "ln -s"  # `setup` may add modules.
            builder.step(f'{link} "{shared}/modules" "$COMMITARENA_ENV"', _FAILURE)
            start(builder, shared)
            made = builder.run_setup(source, recipe) if recipe.setup else {}
            folder = builder.check_out(dataclasses.replace(source, tree={**source.tree, **made}), recipe.tag)
            builds = [go(one, gowork, "build", "-o", "/dev/null", "./...") for one, gowork in related(source).items()]
            script = [*(f"GOPROXY=off {build} || true" for build in builds), _REMOVE_CLONES]
            builder.step("\n".join(script), _FAILURE, cwd=f"{folder}/{source.root}")
            return made

        manifests = {path: file.data for path, file in source.tree.items() if posixpath.basename(path) in MANIFESTS}
        identity = tool_mount, platform.packages, _COMPILE, manifests, source.root, variables, recipe.build_tools
        shared = building.tool_mount(backend, platform, identity, download_modules, source.conventions)
        platform = dataclasses.replace(platform, tool_mounts=(tool_mount, shared))
        key = cache.digest(backend.identity(platform), shared, source.key, recipe)
        made = building.ensure_built(backend, platform, key, build_parent, source.conventions)
        variables = variables | {"GOPROXY": "off", "GOSUMDB": "off", "GOCACHE": f"{ROOT}/go-cache"}
        startup = f"{settings} && {_USE_MODULES} && {_LINK_CACHE.format('$COMMITARENA_ENV')}"
        return BuiltEnvironment(platform, key, made, variables=variables, startup=startup)


GO = Toolchain(
    title="Go",
    programs=("go", "gofmt"),
    probe_command="GOTOOLCHAIN=local go env GOVERSION GOROOT",
    copied_paths=("bin", "pkg", "src", "lib", "VERSION", "go.env"),
    uncopied_regex=r"^cmd/|(?:^|/)testdata/|_test\.go$",
    package="go-nocgo",
    # Go ships its standard library as source, which every fresh sandbox would otherwise compile.
    finish_command=(
        'GOCACHE="$COMMITARENA_ENV/cache" GOTOOLCHAIN=local CGO_ENABLED=0 go build testing testing/internal/testdeps'
    ),
)
