"""Python projects, under pytest. It runs unittest and Django suites too."""

from __future__ import annotations

import dataclasses
import datetime
import functools
import posixpath
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from pytest_commitarena.environments import build_errors
from pytest_commitarena.environments.base import BuiltEnvironment, EnvironmentRequest, ProjectTree, read_text
from pytest_commitarena.environments.exporting import ExportRequest
from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.python import recording, shared_files
from pytest_commitarena.languages.python.confirm import observing
from pytest_commitarena.languages.python.confirm.confirmation import Confirmation
from pytest_commitarena.languages.python.environment import files, install, manifests, needs, reinstall
from pytest_commitarena.sandbox.base import Backend, Completed
from pytest_commitarena.scoring.checks.base import Findings
from pytest_commitarena.scoring.runner import Runner, SuiteRequest, SuiteRun, unit_of
from pytest_commitarena.scoring.same_titles import title_of
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks import conventions, splits
from pytest_commitarena.tasks.model import Task, TestPaths, in_prompt_order, to_changes
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util import trees
from pytest_commitarena.util.text import printable, shorten
from pytest_commitarena.util.trees import Changes, File, Tree

T = TypeVar("T")
Use = Callable[[Workspace, SuiteRequest, recording.Launch], T]

_CONFIG_FILES = re.compile(
    r"(?:^|/)(?:conftest\.py|\.?pytest\.(?:ini|toml)|(?:site|user)customize(?:\.|/).*"
    r"|[^/]*\.(?:dist|egg)-info(?:/.*)?|[^/]*\.(?:pyc|pyo|egg-link)|pyvenv\.cfg)$",
    re.IGNORECASE,
)
_PYTEST_FAMILY = ("pytest", "_pytest", "pluggy", "iniconfig", "py", "pygments", "packaging", recording.PACKAGE)
_NATIVE = (".c", ".h", ".cc", ".cpp", ".cxx", ".hpp", ".pyx", ".pxd", ".pxi", ".rs", ".f90")
_COMPILED = (".so", ".dylib")
_OTHER_LANGUAGES_TESTS = re.compile(
    conventions.any_of(
        regex
        for name, other in conventions.by_language().items()
        if name != "python"
        for regex in other.own_test_regexes
    )
)
_ROOT_FILES = (*files.PROJECT_FILES, *files.PYTEST_FILES, "tox.ini", "manage.py", "Pipfile")


class Pytest(Runner):
    """The runner for Python projects. It runs pytest with our recorder inside it."""

    name = "pytest"
    swebench_log_parser: str | None = "parse_log_pytest"

    def root_of(self, tree: Tree, path: str) -> str | None:
        """Return the nearest Python project above the tests' own folder, in which there may be sample projects."""
        if _OTHER_LANGUAGES_TESTS.search(path):
            return None
        outermost = splits.outermost_test_folder(path) or path
        has_python = path.endswith(".py") or any(
            other.startswith(outermost) and other.endswith(".py") for other in tree
        )
        if not has_python:
            return None
        above = [*trees.parents(outermost), ""]
        for names in (_ROOT_FILES, ["requirements.txt"]):
            for folder in above:
                found = [name for name in names if posixpath.join(folder, name) in tree]
                if found and not (found == ["manage.py"] and _is_package_of_project(tree, folder)):
                    return folder
        return ""

    def split(self, tree: Tree) -> TestPaths:
        """Return the test paths: the usual names and folders, and the project's own `python_files`."""
        configured = " ".join(files.strings(files.pytest_settings(ProjectTree("", tree)).get("python_files"))).split()
        names = [*conventions.by_language()["python"].test_files, *(name for name in configured if "test" in name)]
        return splits.by_paths(tree, list(dict.fromkeys(names)))

    def is_test_config(self, source: ProjectTree, environment: Environment, path: str, file: File | None) -> bool:
        """Return whether putting `file` at `path` could change how pytest finds, runs or reports tests."""
        if _CONFIG_FILES.search(path) or (path.endswith(".pth") and b"\0" not in (file.data if file else b"")):
            return True
        after = {path: file} if file else {}
        if _is_django_script(source, environment, path, after):
            return True
        if _manifest_error(environment.recipe, path, file) and not manifests.syntax_error(path, source.tree.get(path)):
            return False  # The edit counts, and fails the change before pytest can read the file.
        if self.is_shared_file(path):
            is_link = file is not None and file.mode == trees.LINK
            before = source.tree.get(path)
            return is_link or shared_files.test_settings(path, before) != shared_files.test_settings(path, file)
        return path not in source.tree and _shadows_module(source, environment, path)

    def is_shared_file(self, path: str) -> bool:
        """Return whether `path` is a pyproject.toml, setup.cfg or tox.ini."""
        return posixpath.basename(path) in files.SHARED_FILES

    def with_test_settings_of(self, path: str, file: File, other: File | None) -> File | None:
        """Return `file` with pytest's settings from `other`."""
        return shared_files.with_test_settings_of(path, file, other)

    def environments(self, backend: Backend, env_request: EnvironmentRequest) -> Iterator[Environment | BuildError]:
        """Yield pinned environments to try, the likeliest first, and the errors of those that failed."""
        from pytest_commitarena.languages.python.environment.resolve import environments

        return environments(backend, env_request)

    def prepare(
        self, backend: Backend, environment: Environment, source: ProjectTree, tests: Changes
    ) -> BuiltEnvironment:
        """Build the environment unless it exists. If the task has no pins, resolve them first."""
        recipe = environment.recipe
        if environment.pins or recipe.python == install.CURRENT:
            return _prepare(backend, environment, source, tests)
        # A task folder, or a task of commitarena 0.1, has no pins: they are resolved where it runs.
        errors = []
        env_request = EnvironmentRequest(source, source, [], recipe.as_of or datetime.date.today(), recipe)
        for found in self.environments(backend, env_request):
            try:
                if isinstance(found, BuildError):
                    raise found
                return dataclasses.replace(_prepare(backend, found, source, tests), environment=found)
            except BuildError as error:
                errors.append(error)
        raise build_errors.most_telling(errors)

    def command(self, task: Task, tests: Sequence[str]) -> str:
        """Return the command with which a person would rebuild the project and run `tests`."""
        recipe = task.environment.recipe
        chosen = list(dict.fromkeys(map(title_of if len(tests) <= 3 else unit_of, tests)))[:5]
        steps = [install.REBUILD] if recipe.build_tools else []
        if recipe.install:
            steps.append(reinstall.COMMAND)
        return " && ".join([*steps, shlex.join(["python", "-m", "pytest", *recipe.options, *chosen])])

    def run(self, request: SuiteRequest) -> SuiteRun:
        """Run pytest in a fresh sandbox."""
        return self._in_sandbox(request, recording.record)

    def confirm(self, task_env: TaskEnv, changes: Changes) -> Findings:
        """Compare a passing change with the human fix, on the failing tests and on their twins."""
        test_paths = [path for path in task_env.tree if task_env.is_test(path)]

        def run_observer(request: SuiteRequest, job: observing.ObserverJob) -> bytes:
            report = self._in_sandbox(request, functools.partial(observing.run, job=job, test_paths=test_paths))
            return report if isinstance(report, bytes) else b""

        return Confirmation(task_env, changes, self._fixed_tests(task_env), run_observer).findings()

    def _fixed_tests(self, task_env: TaskEnv) -> list[str]:
        """Return the ids of the tests that fail without the fix and pass with it, the most telling first."""
        return in_prompt_order(task_env.task)

    def _in_sandbox(self, request: SuiteRequest, use: Use[T]) -> T | SuiteRun:
        """Rebuild and reinstall the project if the change needs it, and call `use` on a fresh sandbox with it.

        If the change does not build, return the failed run instead.
        """
        compiled = recompile(request)
        if isinstance(compiled, SuiteRun):
            return compiled
        with request.open(compiled) as workspace:
            launch = self._prepare_launch(workspace, request)
            return launch if isinstance(launch, SuiteRun) else use(workspace, request, launch)

    def _prepare_launch(self, workspace: Workspace, request: SuiteRequest) -> recording.Launch | SuiteRun:
        """Make the sandbox ready for pytest, and return how to start that, or the failure."""
        recipe = request.task.environment.recipe
        workspace.start_services()
        if failure := reinstall_in(workspace, request):
            return failure
        home = f"{workspace.sandbox.root}/recorder"
        command = [f"{workspace.sandbox.env}/bin/python", f"{home}/{recording.PACKAGE}/launch.py"]
        command += [f"--rootdir={workspace.cwd}", "--tb=short", "--color=no", "--show-capture=no"]
        return recording.Launch(home, [*command, *recipe.options, *recipe.test_args], workspace.cwd, is_script=False)

    def describe_environment(self, recipe: Recipe) -> str:
        """Return the version of Python, such as `Python 3.12`."""
        return f"Python {recipe.python}"

    def export_image(self, request: ExportRequest) -> Tree:
        """Return the Dockerfile, install script and requirements of the exported task's image."""
        from pytest_commitarena.languages.python import export

        return export.image_files(request)

    def export_grader(self, request: ExportRequest) -> Tree:
        """Return the exported task's `grade.sh`, with the files that it needs."""
        from pytest_commitarena.languages.python import export

        return export.grader_files(request, self)


def _is_package_of_project(tree: Tree, folder: str) -> bool:
    """Return whether `folder` is a package inside a project that can be installed."""
    is_package = bool(folder) and f"{folder}/__init__.py" in tree
    return is_package and any(files.is_installable(tree, above) for above in [*trees.parents(folder), ""])


def reinstall_in(workspace: Workspace, request: SuiteRequest) -> SuiteRun | None:
    """Make the project's scripts and metadata again if the change edits them. Return the failure, if any."""
    task = request.task
    failed = reinstall.update(workspace, request.open, to_changes(task.fix), task.suite_timeout)
    return _not_started(failed) if failed else None


def recompile(request: SuiteRequest) -> Changes | SuiteRun:
    """Return the extensions compiled from the changed source, or a failed run if the change does not build.

    The build has a sandbox of its own, because it runs the model's setup.py. Only its binaries are taken.
    """
    task = request.task
    for path, file in request.changes.items():
        if error := _manifest_error(task.environment.recipe, path, file):
            return SuiteRun(ended="not started", output=shorten(printable(error), 8000), exit_code=1)
    if not (task.environment.recipe.build_tools and any(path.endswith(_NATIVE) for path in request.changes)):
        return {}
    with request.open({}) as workspace:
        stale = [path for path in workspace.built.generated if path.endswith((*_COMPILED, ".c", ".cpp"))]
        workspace.sandbox.run("xargs -0 rm -f --", timeout=60, cwd=workspace.folder, stdin="\0".join(stale).encode())
        done = workspace.run(install.REBUILD, timeout=task.suite_timeout)
        if done.exit_code:
            return _not_started(done)
        tree = {path: file for path, file in workspace.source.tree.items() if path not in stale}
        listing = workspace.sandbox.compare(workspace.folder, tree, [".git"])
        built = [path for path, _ in listing.changed if path.endswith(_COMPILED) and not task.split.is_test(path)]
        return {**dict.fromkeys(stale), **workspace.sandbox.get(workspace.folder, built, 512 << 20)}


def _not_started(done: Completed) -> SuiteRun:
    """Return the suite run that stands for a failed build step."""
    limit = f"\nThe build hit the sandbox's limit on {done.limit}." if done.limit else ""
    return SuiteRun(ended="not started", output=shorten(printable(done.output), 8000) + limit, exit_code=done.exit_code)


def _prepare(backend: Backend, environment: Environment, source: ProjectTree, tests: Changes) -> BuiltEnvironment:
    """Build a pinned environment, and add a plugin for Django if one is needed."""
    recipe = environment.recipe
    built = install.prepare(backend, environment, source, tests)
    plugin = next((name for name in (needs.DJANGO_PLUGIN, needs.DJANGO_RUNNER_PLUGIN) if name in recipe.options), None)
    if plugin is None:
        return built
    # The agent gets this one plugin of the recorder's package. With the variable, a bare `pytest` loads it too.
    folder, name = f"site/{recording.PACKAGE}", f"{plugin.partition('.')[2]}.py"
    support = {**built.support, f"{folder}/__init__.py": File(b""), f"{folder}/{name}": recording.package()[name]}
    return dataclasses.replace(built, support=support, variables=built.variables | {"PYTEST_PLUGINS": plugin})


def _is_django_script(source: ProjectTree, environment: Environment, path: str, after: Tree) -> bool:
    """Return whether Django's settings come from `path`. Until an environment is chosen, its text decides."""
    if named := environment.recipe.test_env.get(needs.DJANGO_SCRIPT):
        return path == source.path(named)
    readers = (functools.partial(read_text, tree) for tree in (source.tree, after))
    return not environment.pins and any(needs.configures_django(path, read) for read in readers)


def _manifest_error(recipe: Recipe, path: str, file: File | None) -> str | None:
    """Return why `file` cannot be parsed, if it is a manifest of an installed project."""
    folder, name = posixpath.split(path)
    return manifests.syntax_error(path, file) if name in files.PROJECT_FILES and folder in recipe.install else None


def _shadows_module(source: ProjectTree, environment: Environment, path: str) -> bool:
    """Return whether a new file would be imported in place of a standard module or a dependency."""
    pinned = {re.split(r"[=@ ]", pin)[0].replace("-", "_") for pin in environment.pins}
    for folder in {source.root, source.path("src"), *environment.recipe.install}:
        prefix = f"{folder}/" if folder else ""
        top = path.removeprefix(prefix).partition("/")[0]
        name = top.partition(".")[0]
        is_taken = name in sys.stdlib_module_names or name in _PYTEST_FAMILY or name.lower() in pinned
        if is_taken and path.startswith(prefix) and path.endswith((".py", *_COMPILED)):
            return not any(other.startswith((f"{prefix}{name}/", f"{prefix}{name}.py")) for other in source.tree)
    return False


RUNNERS = (Pytest(),)
