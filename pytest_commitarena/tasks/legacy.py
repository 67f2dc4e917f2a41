"""Read the tasks files of commitarena 0.1, which have `"format": 1`."""

from __future__ import annotations

import dataclasses
import datetime
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_commitarena.errors import InputError
from pytest_commitarena.settings import values
from pytest_commitarena.tasks import conventions, diffs, git, splits
from pytest_commitarena.tasks.model import Task, to_edits
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import Changes, File, Tree

_OLD_OPENING = "The repository in /work has "
_OLD_FAILURES = re.compile(r"^Current failure output \(truncated\):\n\n```\n.*\n```\n\n", re.DOTALL | re.MULTILINE)
_OLD_FOLDER = re.compile(r"(?<![\w./~}-])/work(?![\w.-])")
_DEFAULT_SETUP = "pip install --no-cache-dir -e ."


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


def convert(old: OldTask, file: Path, clone: str | None) -> Task:
    """Convert a task of commitarena 0.1 to a `Task`.

    This needs the repository, as the old format has a patch and dotted ids where ours has files and paths.
    """
    from pytest_commitarena.tasks.repository import Repository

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
    split = splits.by_paths(start, conventions.by_language()["python"].test_files)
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
        prompt=convert_prompt(old.prompt),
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


def convert_prompt(prompt: str) -> str:
    """Return a prompt of commitarena 0.1 without its folder, /work, and its failure output, which each run adds."""
    if not prompt.startswith(_OLD_OPENING):
        return prompt
    return _OLD_FAILURES.sub("", prompt.replace(_OLD_OPENING, "This repository has ", 1))


def unread_keys(content: dict[str, Any]) -> dict[str, Any]:
    """Return a parsed file with only the ids of its tasks, and the keys that `convert` does not read."""
    read = {field.name for field in dataclasses.fields(OldTask)} - {"id"}
    tasks = [{key: task[key] for key in task if key not in read} for task in content.get("tasks", [])]
    return content | {"tasks": tasks}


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
