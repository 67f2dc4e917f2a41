"""Build environments and tool mounts in a sandbox with a network, and cache what was made."""

from __future__ import annotations

import dataclasses
import logging
import re
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from packaging.version import Version

from pytest_commitarena.environments import indexes, workspace
from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.environments.failures import TransientError
from pytest_commitarena.errors import BuildError
from pytest_commitarena.sandbox import interpreters
from pytest_commitarena.sandbox.base import TOOL_MOUNT_PREFIX, Backend, Platform, Sandbox
from pytest_commitarena.tasks.conventions import Conventions, any_of
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import cache, trees
from pytest_commitarena.util.text import printable, redact, shorten
from pytest_commitarena.util.trees import File, Tree

T = TypeVar("T")
_log = logging.getLogger(__name__)

MAX_MADE_BYTES = 512 << 20
_STEP_TIMEOUT_S = 3600
_KILLED = 137
_CACHE_FAILURE = "The cache cannot be written"
# These are for display or for running the tests, or the platform and the pins stand for them.
_NOT_FOR_BUILDS = (
    *("sources", "migrate", "before", "command", "reports", "check_commands", "prepare", "memory"),
    *("python", "system_packages", "services", "requirements", "given_requirements", "leave_out"),
    *("image", "chosen", "setup_model", "offline_env"),
)
_NO_COMPILER = r"\b(?:g?cc|[cg]\+\+)\b.*(?:not found|No such file)|No such file.*\bg?cc\b"
_NO_ACCESS = re.compile(
    r"error sending request|Request failed after|dns error|invalid peer certificate|Could not resolve host"
    r"|\b(?:401 Unauthorized|403 Forbidden)|E40[13]\b|ETIMEDOUT|ECONNRESET|ENOTFOUND|ECONNREFUSED|EAI_AGAIN|dial tcp|"
    r"No space left|HTTP status server error|429 Too Many Requests|operation timed out|network timeout"
    r"|Connection (?:reset|timed out)|Failed to connect to|Temporary failure in name resolution"
)


class Builder:
    """Runs the steps of one build in a sandbox with a network, and turns their failures into `BuildError`s."""

    def __init__(self, sandbox: Sandbox, conventions: Conventions) -> None:
        self.sandbox = sandbox
        self.conventions = conventions

    def step(self, command: str, failure: str, *, cwd: str = "", stdin: bytes = b"") -> str:
        """Run a shell command and return its output. If it fails, raise a `BuildError` that starts with `failure`."""
        done = self.sandbox.run(f"set -e\n{command}", timeout=_STEP_TIMEOUT_S, cwd=cwd, stdin=stdin)
        output = redact(printable(done.output), indexes.secrets(self.conventions))
        if done.exit_code:
            shown = redact(command).replace("\n", "\n$ ")
            log = shorten(f"$ {shown}\n{output}", 20_000)
            if cause := _NO_ACCESS.search(output):
                remedy = "Check this machine's network, disk, index settings and credentials."
                raise TransientError(f"{failure} ({cause[0]}). {remedy}", log)
            if done.limit or done.exit_code == _KILLED:
                raise TransientError(f"{failure}: it was stopped, for want of {done.limit or 'memory'}.", log)
            raise BuildError(f"{failure}.", log)
        return output

    def check_out(self, source: ProjectTree, tag: str | None) -> str:
        """Put the tree where the tests will have it, and return that folder."""
        folder = f"{self.sandbox.root}/{source.folder}"
        self.step(f"rm -rf {folder}", "An old checkout could not be removed")
        self.sandbox.put(folder, source.tree)
        self.step(workspace.git_init(tag), "git could not make a repository", cwd=folder)
        return folder

    def files_made_in(self, folder: str, before: Tree, skip: tuple[str, ...] = ()) -> dict[str, File]:
        """Return the files in `folder` that are new or changed since `before`, except under the names in `skip`."""
        listing = self.sandbox.compare(folder, before, (".git", *self.conventions.bytecode_folders, *skip))
        if not listing.complete or sum(size for _, size in listing.changed) > MAX_MADE_BYTES:
            raise BuildError(
                f"The build left more than {MAX_MADE_BYTES >> 20} MB, or too many files, in the repository. "
                "Have `setup` put them under $COMMITARENA_ENV."
            )
        return dict(self.sandbox.get(folder, [path for path, _ in listing.changed], MAX_MADE_BYTES))

    def run_setup(self, source: ProjectTree, recipe: Recipe, skip: tuple[str, ...] = (), startup: str = "") -> Tree:
        """Run the user's `setup` command, and return the files that it made in the repository."""
        folder = self.check_out(source, recipe.tag)
        self.sandbox.variables |= recipe.test_env
        if startup:
            self.step(startup, "The workspace could not be made", cwd=folder)
        failure = "The `setup` command failed. It runs in the project's folder at each commit"
        self.step(recipe.setup or "", failure, cwd=f"{folder}/{source.root}")
        return self.files_made_in(folder, source.tree, skip)


def any_python(backend: Backend) -> str:
    """Return a Python version that the backend has, to run the executor for a project that needs none."""
    pythons = backend.pythons()
    is_here = not pythons or interpreters.RUNNING in pythons
    return interpreters.RUNNING if is_here else max(pythons or (), key=Version)


def for_build(recipe: Recipe, *unused: str) -> Recipe:
    """Return the recipe that a build both reads and puts whole into its cache key, so that the key can miss no field.

    The fields in `unused` are emptied, so that more commits share the build. They stay if there is a `setup` command,
    which may depend on any of them.
    """
    names = _NOT_FOR_BUILDS if recipe.setup else (*_NOT_FOR_BUILDS, *unused)
    return dataclasses.replace(recipe, **{name: getattr(Recipe(), name) for name in names})


def setup_key(recipe: Recipe, source: ProjectTree) -> list[object]:
    """Return what the `setup` command adds to an environment's cache key.

    It may copy anything of the tree into the environment, so such an environment is never shared between trees.
    """
    return [for_build(recipe), source.key, source.root] if recipe.setup else []


def tool_mount(
    backend: Backend,
    platform: Platform,
    identity: object,
    install: Callable[[Builder], object],
    conventions: Conventions,
) -> str:
    """Build a tool mount with `install` unless it exists, and return its key. Equal identities share one mount."""

    def install_with_bin(builder: Builder) -> None:
        builder.step('mkdir -p "$COMMITARENA_ENV/bin"', _CACHE_FAILURE)
        install(builder)

    key = TOOL_MOUNT_PREFIX + cache.digest(backend.identity(Platform(platform.python)), identity)
    with cache.lock(key):
        if not backend.has(key):
            build(backend, platform, key, install_with_bin, conventions)
    return key


def build(
    backend: Backend, platform: Platform, key: str | None, steps: Callable[[Builder], T], conventions: Conventions
) -> T:
    """Run `steps` in build mode and return their result. If they lack a compiler, run them again with one.

    With a `key`, what they leave in the environment's folder is kept under it, readable by every user. The
    `conventions` say which of the host's registry settings they get.
    """
    try:
        with _logged(backend, key, steps), _builder(backend, platform, key, conventions) as builder:
            folder = shlex.quote(builder.sandbox.env)
            if key:  # An image starts without it.
                builder.step(f"mkdir -p {folder}", _CACHE_FAILURE)
            result = steps(builder)
            if key:
                builder.step(f"chmod -R a+rX {folder}", _CACHE_FAILURE)
            return result
    except BuildError as error:
        no_compiler = any_of([_NO_COMPILER, *conventions.missing_compiler_regexes])
        if isinstance(error, TransientError) or not re.search(no_compiler, error.log):
            raise
        if platform.compiler or backend.name != "docker":
            remedy = "It needs a C compiler and Python's headers (`sudo apt-get install build-essential python3-dev`)."
            raise BuildError(f"{error} {remedy}", error.log, lasting=False) from None
    return build(backend, dataclasses.replace(platform, compiler=True), key, steps, conventions)


def ensure_built(
    backend: Backend, platform: Platform, key: str, steps: Callable[[Builder], Tree], conventions: Conventions
) -> Tree:
    """Build the environment `key` unless it exists, and return the files that `steps` made for the workspace."""
    made = cache.folder("generated") / key
    with cache.lock(key):
        if not (made.exists() and backend.has(key)):
            made.unlink(missing_ok=True)
            tree = build(backend, platform, key, steps, conventions)
            return trees.unpack(cache.once(made, lambda: trees.pack(tree)))
    return trees.unpack(made.read_bytes())


@contextmanager
def _logged(backend: Backend, key: str | None, steps: Callable[[Builder], object]) -> Iterator[None]:
    """Log the start and the end of a build. Its commands and output may hold credentials, and are left out."""
    name = " ".join(filter(None, [getattr(steps, "__name__", ""), key]))
    start, outcome = time.monotonic(), "failed"
    _log.info("build started on %s: %s", backend.name, name)
    try:
        yield
        outcome = "finished"
    finally:
        _log.info("build %s after %.1f s: %s", outcome, time.monotonic() - start, name)


@contextmanager
def _builder(backend: Backend, platform: Platform, key: str | None, conventions: Conventions) -> Iterator[Builder]:
    """Open a sandbox in build mode, with the host's index, proxy and certificate settings."""
    fixed = {"UV_LINK_MODE": "copy", "UV_PYTHON_DOWNLOADS": "never", "NO_COLOR": "1", "UV_NO_WRAP": "1"}
    with backend.build(platform, key, indexes.variables(conventions) | fixed) as sandbox:
        home, files = sandbox.variables["HOME"], indexes.home_files(conventions)
        sandbox.put(home, files)
        sandbox.variables |= indexes.certificate_variables(home, files, conventions)
        sandbox.variables["COMMITARENA_ENV"] = sandbox.env
        yield Builder(sandbox, conventions)
