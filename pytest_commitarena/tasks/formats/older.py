"""Convert what older versions stored.

commitarena 0.1 wrote `"format": 1`. Earlier releases of this package kept junk files and CRLF in a task folder's task,
and some tests that are not scored under `shared_run`.
"""

from __future__ import annotations

import dataclasses
import datetime
import json
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_commitarena.errors import InputError
from pytest_commitarena.settings import values
from pytest_commitarena.tasks import diffs, splits
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.formats import folder_files
from pytest_commitarena.tasks.model import Task, to_changes, to_edits
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.tasks.repos import git, snapshots
from pytest_commitarena.util import records, trees
from pytest_commitarena.util.trees import Changes, File, Tree

_OLD_OPENING = "The repository in /work has "
_OLD_FAILURES = re.compile(r"^Current failure output \(truncated\):\n\n```\n.*\n```\n\n", re.DOTALL | re.MULTILINE)
_OLD_FOLDER = re.compile(r"(?<![\w./~}-])/work(?![\w.-])")
_DEFAULT_SETUP = "pip install --no-cache-dir -e ."
_PYTHON = Conventions(
    test_files=("test_*.py", "*_test.py", "*_tests.py", "tests.py", "conftest.py"),
    tests_in_folder_marks=("test_*.py",),
    package_marks=("__init__.py",),
)
"""What is a test in format 1. It is fixed, so that a file always gives the same tasks."""


@dataclass(frozen=True)
class OldEnvironment:
    """A task's `env` in a tasks file of commitarena 0.1."""

    python: str | None = None
    setup: str | list[str] | None = None
    extra_packages: str | list[str] | None = None
    """One string of shell words, such as "pytest==9.2.0 six"."""


@dataclass(frozen=True)
class OldTask:
    """A task as commitarena 0.1 stored it."""

    id: str
    repo: str
    commit: str
    parent: str
    date: datetime.datetime
    prompt: str
    fail_to_pass: list[str]
    pass_to_pass: list[str]
    test_files: dict[str, str | None]
    gold_patch: str
    env: OldEnvironment = field(default_factory=OldEnvironment)
    title_hint: str | None = None


@dataclass(frozen=True)
class OldFile:
    """The content of a tasks file of commitarena 0.1."""

    tasks: list[OldTask]
    meta: dict[str, Any] | None = None


def from_format_1(old: OldTask, file: Path, clone: str | None) -> Task:
    """Convert a task of commitarena 0.1 to a `Task`.

    This needs the repository, as the old format has a patch and dotted ids where ours has files and paths.
    """
    from pytest_commitarena.tasks.repos.repository import Repository

    named = old.repo if git.is_url(old.repo) or Path(old.repo).exists() else str(file.parent / old.repo)
    try:
        repository = Repository(clone or named)
        parent = repository.git.revparse_single(old.parent)
    except (InputError, KeyError, ValueError):
        raise InputError(
            f"{file}: the parent of {old.id} is not in {git.public_url(clone or named)}. Name a full clone with `repo`."
        ) from None
    tree_id = git.git(repository.folder, "rev-parse", f"{parent.id}^{{tree}}").decode().strip()
    tree = repository.read(tree_id)
    tests = {
        path: None if text is None else File(text.encode(errors="surrogateescape"), tree.get(path, File(b"")).mode)
        for path, text in old.test_files.items()
    }
    start = trees.apply(tree, tests)
    split = splits.by_paths(start, _PYTHON.test_files, _PYTHON)
    fix: Changes
    try:
        fix = diffs.from_diff(tree, old.gold_patch.encode(errors="surrogateescape"))
    except git.GitFailed as error:
        # That release's patches lose CRLF and a missing last newline, and give a new file no mode. The commit has all.
        try:
            fixed = git.git(repository.folder, "rev-parse", "--verify", "--end-of-options", f"{old.commit}^{{tree}}")
        except git.GitFailed:
            raise InputError(f"{file}: the `gold_patch` of {old.id} does not apply ({error}). Mine it again.") from None
        changes = trees.compare(tree, repository.read(fixed.decode().strip()))
        fix = {path: content for path, content in changes.items() if not split.is_test(path)}
    fix = {path: content for path, content in fix.items() if path not in tests}
    date = old.date.replace(tzinfo=old.date.tzinfo or datetime.UTC).astimezone(datetime.UTC)
    return Task(
        id=old.id,
        kind="commit",
        runner="pytest",
        prompt=_convert_prompt(old.prompt),
        repo=repository.location,
        commit=old.commit,
        parent=old.parent,
        title=old.title_hint,
        date=date,
        public_date=date,
        tree=tree_id,
        fail_to_pass=_node_ids(old.fail_to_pass, start),
        pass_to_pass=_node_ids(old.pass_to_pass, start),
        tests=to_edits(tests),
        fix=to_edits(fix),
        fix_diff=diffs.display(tree, fix, 12_000),
        split=split,
        environment=Environment(_recipe(old.env, date.date())),
    )


def _convert_prompt(prompt: str) -> str:
    """Return a prompt of commitarena 0.1 without its folder, /work, and its failure output, which each run adds."""
    if not prompt.startswith(_OLD_OPENING):
        return prompt
    return _OLD_FAILURES.sub("", prompt.replace(_OLD_OPENING, "This repository has ", 1))


def _recipe(env: OldEnvironment, day: datetime.date) -> Recipe:
    """Return a recipe that installs the packages, then runs `setup`, and clears `addopts`, as commitarena 0.1 did."""
    packages = shlex.split(env.extra_packages) if isinstance(env.extra_packages, str) else env.extra_packages
    commands = [shlex.join(["pip", "install", *packages])] if packages else []
    if env.setup != _DEFAULT_SETUP:  # Detection installs the project anyway.
        commands += [env.setup] if isinstance(env.setup, str) else env.setup or []
    setup = "\n".join(commands)
    if _OLD_FOLDER.search(setup):
        setup = "repository=$PWD\n" + _OLD_FOLDER.sub("${repository}", setup)
    python = ""
    with suppress(ValueError):
        python = values.python(env.python or "")
    return Recipe(python=python, setup=setup or None, as_of=day, test_args=["-o", "addopts="])


def _node_ids(ids: list[str], tree: Tree) -> list[str]:
    """Convert dotted test ids to pytest's node ids. The tree shows where the file's name ends.

    `tests.test_a.TestA::test_b[x.y]` becomes `tests/test_a.py::TestA::test_b[x.y]`.
    """
    modules = {path.removesuffix(".py").replace("/", "."): path for path in tree if path.endswith(".py")}

    def node_id(old: str) -> str:
        dotted, _, name = old.partition("::")
        parts = dotted.split(".")
        for cut in range(len(parts), 0, -1):
            if path := modules.get(".".join(parts[:cut])):
                return "::".join([path, *parts[cut:], name])
        return old

    return list(map(node_id, ids))


def move_not_scored(content: dict[str, Any]) -> None:
    """Move each task's `shared_run.not_scored` to its own `not_scored`, in the JSON of a tasks file."""
    tasks = content.get("tasks")
    for task in tasks if isinstance(tasks, list) else []:
        if not (isinstance(task, dict) and isinstance(task.get("shared_run"), dict)):
            continue
        own, other = task.get("not_scored", []), task["shared_run"].pop("not_scored", [])
        if other and isinstance(own, list):
            task["not_scored"] = own + other if isinstance(other, list) else other  # Loading refuses what is no list.


def without_django_plugins(task: Task) -> Task:
    """Convert a task whose options name one of our former pytest plugins, which stood in for Django's runner.

    It goes to the runner `django`, which gives the same ids, and finds the project's command when it builds the task.
    """
    recipe = task.environment.recipe
    plugin = next((word for word in recipe.options if word.startswith("commitarena_recorder.django_")), None)
    if plugin is None:
        return task
    runner, place = "django", recipe.options.index(plugin)
    if plugin.endswith("runner") and any(test.count("::") < 2 for test in task.fail_to_pass):  # Only pytest runs it.
        runner, recipe = task.runner, dataclasses.replace(recipe, options=recipe.options[: place - 1])
    else:
        variables = {name: value for name, value in recipe.test_env.items() if name != "COMMITARENA_DJANGO_SCRIPT"}
        recipe = dataclasses.replace(recipe, options=[], test_args=[], test_env=variables)
    return dataclasses.replace(task, runner=runner, environment=dataclasses.replace(task.environment, recipe=recipe))


def without_converted_keys(content: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON of a tasks file without the old keys that loading converts. They must not be written again."""
    if content["format"] != 1:
        move_not_scored(content)
        return content
    converted = {field.name for field in dataclasses.fields(OldTask)} - {"id"}
    tasks = [{key: task[key] for key in task if key not in converted} for task in content.get("tasks", [])]
    return content | {"tasks": tasks}


def exact_fingerprint(task: Task) -> str:
    """Return the fingerprint as the first release made it, with any junk files and CRLF in the check."""
    return json.dumps(
        [task.tree, task.prompt, task.fail_to_pass, task.pass_to_pass, records.dumps([task.tests, task.check])]
    )


def as_stored(task: Task, stored: Task) -> Task:
    """Return `task` with the tree of `stored`, if junk files are all that sets the two trees apart.

    The first release kept such files in a snapshot, so they are part of the hash that its run folders hold.
    """
    if task.tree == stored.tree or not task.kind == stored.kind == "folder":
        return task
    old = snapshots.find_or_none(dataclasses.replace(stored, folder=task.folder))
    if old is None or folder_files.without_junk(old) != snapshots.find_or_none(task):
        return task
    snapshots.store(stored, old)
    return dataclasses.replace(task, tree=stored.tree)


def scripts_with_crlf(task: Task) -> list[str]:
    """Return the scripts beside `test.sh` that are stored with CRLF, as only the first release left them."""
    check = _check_files(task)
    return sorted(trees.compare(check, folder_files.with_unix_scripts(check)))


def normalised(task: Task) -> Task:
    """Return the task as this release would read its source, for comparing it with one that was stored earlier.

    A task folder's `tests` are dropped, as they follow from its snapshot.
    """
    if task.kind != "folder":
        return dataclasses.replace(task, prompt=_convert_prompt(task.prompt))
    check = folder_files.with_unix_scripts(folder_files.without_junk(_check_files(task)))
    return dataclasses.replace(task, check=to_edits(check), tests=[])


def _check_files(task: Task) -> Tree:
    return {path: file for path, file in to_changes(task.check).items() if file}
