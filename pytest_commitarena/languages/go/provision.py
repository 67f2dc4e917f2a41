"""A Go module's environment: the toolchain, the downloaded modules, and their compiled packages."""

from __future__ import annotations

import dataclasses
import os
import posixpath
import re
from collections.abc import Iterator

from packaging.version import Version

from pytest_commitarena.environments import building, toolchains
from pytest_commitarena.environments.base import BuiltEnvironment, EnvironmentRequest, ProjectTree, read_text
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.environments.toolchains import Download, Toolchain, fetch
from pytest_commitarena.languages.go.detect import MANIFESTS, is_manifest
from pytest_commitarena.sandbox.base import ENV, ROOT, Backend
from pytest_commitarena.scoring.runner import Provisioner
from pytest_commitarena.tasks.recipe import Environment
from pytest_commitarena.util import cache, trees
from pytest_commitarena.util.text import printable
from pytest_commitarena.util.trees import Changes, Tree

_OLDEST = Version("1.21.0")
_CGO = "cgo"
# The cache must be writable, so each sandbox gets links to its entries. Go would trim the old ones.
_LINK_CACHE = (
    'mkdir -p "$GOCACHE" && cp -rs "{}/cache/." "$GOCACHE" && rm -f "$GOCACHE/trim.txt" && date +%s > '
    '"$GOCACHE/trim.txt"'
)
_NO_TELEMETRY = 'mkdir -p "$HOME/.config/go/telemetry" && echo off > "$HOME/.config/go/telemetry/mode"'
# Only what lies outside the repository is compiled, as other commits share the result.
_COMPILE = """
GOCACHE=$(mktemp -d) go list -e -deps -test -f \
    '{{if and (not .Error) (not .ForTest) (ne .Name "main")}}{{.ImportPath}} {{.Dir}}{{end}}' ./... |
    grep -vF " $REPOSITORY" | cut -d' ' -f1 | grep -v '^vendor/' | xargs go build testing || true
"""


class GoProvisioner(Provisioner):
    """Provides Go, a project's modules, and the compiled packages that its tests import."""

    def environments(self, backend: Backend, env_request: EnvironmentRequest) -> Iterator[Environment]:
        """Yield the environments to try for a Go commit.

        The first has no cgo, and so needs no C compiler, unless the project plainly uses cgo.
        """
        source = env_request.fixed
        files = [_module_text(source.tree, folder) for folder in (source.root, *trees.parents(source.root), "")]
        named = [Version(found) for found in re.findall(r"^go\s+(\d+\.\d+(?:\.\d+)?)", "\n".join(files), re.MULTILINE)]
        version = max([_OLDEST, *named])
        is_vendored = source.path("vendor/modules.txt") in source.tree
        recipe = dataclasses.replace(
            env_request.recipe,
            toolchain=f"{version.major}.{version.minor}.{version.micro}",
            sources=["vendor/" if is_vendored else "go.sum" if source.text("go.sum") else "go.mod"],
        )
        code = (source.tree[source.path(path)].data for path in source.paths() if path.endswith(".go"))
        if "go-sqlite3" not in files[0] and not any(b'\nimport "C"' in data for data in code):
            yield Environment(recipe)
        yield Environment(dataclasses.replace(recipe, build_tools=[_CGO]))

    def prepare(
        self, backend: Backend, environment: Environment, source: ProjectTree, tests: Changes
    ) -> BuiltEnvironment:
        recipe = environment.recipe
        platform = building.platform_for(recipe, building.any_python(backend))
        least = Version(recipe.toolchain or str(_OLDEST))
        tool_mount = toolchains.provide(backend, platform, GO, lambda version: version >= least, str(least))
        platform = dataclasses.replace(platform, tool_mounts=(tool_mount,))
        source = source.with_manifests(tests, is_manifest)
        recipe = building.for_build(recipe, "tag", "toolchain", "options", "test_args", "test_env")
        variables = {"GOTOOLCHAIN": "local", "CGO_ENABLED": "0", "GOFLAGS": "-buildvcs=false"}
        if recipe.build_tools:
            variables |= {"CGO_ENABLED": "1", "CC": "cc", "CXX": "c++"}

        def download_modules(builder: Builder) -> Tree:
            sandbox, failure = builder.sandbox, "The modules could not be downloaded"
            folder = builder.check_out(source, recipe.tag)
            sandbox.variables |= variables | {"GOFLAGS": "-buildvcs=false -modcacherw", "GOBIN": f"{sandbox.env}/bin"}
            sandbox.variables |= {"GOCACHE": f"{sandbox.env}/cache", "GOMODCACHE": f"{sandbox.env}/modules"}
            sandbox.variables["REPOSITORY"] = folder
            builder.step(f"{_NO_TELEMETRY}\n{_LINK_CACHE.format(sandbox.kits[0])}\nmkdir -p $GOMODCACHE", failure)
            download = "" if source.path("vendor/modules.txt") in source.tree else "go mod download"
            builder.step(download + _COMPILE, failure, cwd=f"{folder}/{source.root}")
            made = builder.run_setup(source, recipe) if recipe.setup else {}
            # A module that was fetched with git leaves a clone, whose address may hold a token.
            builder.step('rm -rf "$GOMODCACHE/cache/vcs"', failure)
            return made

        manifests = {path: file.data for path, file in source.tree.items() if posixpath.basename(path) in MANIFESTS}
        own = building.setup_key(recipe, source)
        key = cache.digest(backend.identity(platform), tool_mount, manifests, source.root, variables, recipe, own)
        made = building.ensure_built(backend, platform, key, download_modules, source.conventions)
        variables = variables | {"GOPROXY": "off", "GOCACHE": f"{ROOT}/go-cache", "GOMODCACHE": f"{ENV}/modules"}
        startup = f"{_NO_TELEMETRY} && {_LINK_CACHE.format('$COMMITARENA_ENV')}"
        return BuiltEnvironment(platform, key, made, variables=variables, startup=startup)


def _module_text(tree: Tree, folder: str) -> str:
    return "\n".join(read_text(tree, posixpath.join(folder, name)) for name in ("go.mod", "go.work"))


def _find_download(version: str, system: str) -> Download:
    target = system.replace(" ", "-").replace("x86_64", "amd64").replace("aarch64", "arm64")
    url = f"{os.environ.get('COMMITARENA_GO_MIRROR', 'https://dl.google.com/go')}/go{version}.{target}.tar.gz"
    return Download(url, printable(fetch(f"{url}.sha256")).strip())


GO = Toolchain(
    title="Go",
    programs=("go", "gofmt"),
    probe_command="GOTOOLCHAIN=local go env GOVERSION GOROOT",
    copied_paths=("bin", "pkg", "src", "lib", "VERSION", "go.env"),
    uncopied_regex=r"^cmd/|(?:^|/)testdata/|_test\.go$",
    find_download=_find_download,
    # Go ships its standard library as source, which every fresh sandbox would otherwise compile.
    finish_command=(
        'GOCACHE="$COMMITARENA_ENV/cache" GOTOOLCHAIN=local CGO_ENABLED=0 go build testing testing/internal/testdeps'
    ),
)
