"""`commitarena capture`: make a task folder from a commit or an uncommitted fix, and verify it."""

from __future__ import annotations

import argparse
import dataclasses
import datetime
import shutil
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from detect_secrets.core.secrets_collection import SecretsCollection
from detect_secrets.settings import default_settings

from pytest_commitarena.cli.common import settings_of
from pytest_commitarena.cli.verify import TaskEnvFactory, verify_task
from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.errors import BrokenTask, InputError
from pytest_commitarena.mining.candidates.commits import split_tests_from_fix
from pytest_commitarena.registry import FOLDER_RUNNER, Registry
from pytest_commitarena.settings import Settings, flag, task_folder_names
from pytest_commitarena.tasks import diffs, splits
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.formats import folder_files, task_folder
from pytest_commitarena.tasks.model import CHECK, SNAPSHOT
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.tasks.repos import credentials, disk
from pytest_commitarena.tasks.repos.git import GitFailed, git
from pytest_commitarena.tasks.repos.repository import Repository
from pytest_commitarena.tasks.splits import data_files
from pytest_commitarena.util import terminal, trees
from pytest_commitarena.util.files import decode_path
from pytest_commitarena.util.text import printable, some
from pytest_commitarena.util.trees import File, Tree

_MAX_WARNINGS = 20


@dataclass(frozen=True)
class _Fix:
    """The fix to capture: the repository before and after it, its date, and a default name for the task."""

    before: Tree
    after: Tree
    day: datetime.date
    name: str


def command(arguments: argparse.Namespace) -> int:
    """Write the first draft of the task folder whose check fails without the fix and passes with it."""
    console, settings = terminal.console(), settings_of(arguments)[0]
    repository = Repository(settings.repo or ".")
    fix = _from_commit(repository, arguments.commit) if arguments.commit else _from_work_tree(repository)
    out = settings.out if arguments.out and settings.out else Path("tasks", fix.name)
    if out.exists():
        raise InputError(f"{out} exists. Name a new folder with --out.")
    conventions = Registry(settings).conventions
    drafts = [
        (files, check)
        for files, changed_tests in _layouts(fix, settings, conventions, arguments.problem)
        for check in ([arguments.check] if arguments.check else FOLDER_RUNNER.suggest_checks(changed_tests))
    ]
    task_envs = TaskEnvFactory(settings)
    with tempfile.TemporaryDirectory(prefix="commitarena-") as scratch:
        draft = Path(scratch, out.name)
        for number, (files, check) in enumerate(drafts, 1):
            console.print(f"Trying the check: {check}", soft_wrap=True)
            script = File(f"#!/usr/bin/env bash\nset -e\ncd {SNAPSHOT}\n{check}\n".encode(), trees.EXECUTABLE)
            shutil.rmtree(draft, ignore_errors=True)
            disk.write(draft, files | {CHECK: script})
            try:
                verify_task(task_envs, task_folder.read(draft, settings, conventions))
                break
            except BrokenTask as error:
                if number == len(drafts):
                    raise InputError(
                        f"{error}\nNothing was written. Give a check that fails before the fix and passes after it, "
                        "with --check."
                    ) from None
        for warning in list(_find_secrets(draft))[:_MAX_WARNINGS]:
            console.print(
                printable(f"This looks like a secret, and models would see it: {warning}"),
                style="yellow",
                soft_wrap=True,
            )
        out.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(draft, out)
    console.print(f"{out} fails without the fix and passes with it.", soft_wrap=True)
    if not arguments.problem:
        console.print(f"Describe the problem in {out / task_folder.PROBLEM}, as you would in a chat.", soft_wrap=True)
    return 0


def _from_commit(repository: Repository, revision: str) -> _Fix:
    try:
        line = git(repository.folder, "log", "-1", "--format=%H %T %at %ct", "--end-of-options", revision, "--")
        commit, tree, *stamps = line.decode().split()
        parent = git(repository.folder, "rev-parse", "--verify", f"{commit}~^{{tree}}").decode().strip()
    except GitFailed:
        raise InputError(f"{repository.location} has no commit `{revision}` with a parent. Check the name.") from None
    before, after = (repository.read(one, repository.submodules(one)) for one in (parent, tree))
    day = datetime.datetime.fromtimestamp(min(map(int, stamps)), datetime.UTC).date()
    return _Fix(before, after, day, f"{repository.name}-{commit[:8]}")


def _from_work_tree(repository: Repository) -> _Fix:
    """Return the uncommitted changes as a fix.

    git says which files differ, as it knows what is ignored and how line ends are converted.
    """
    if not repository.git.workdir or repository.git.head_is_unborn:
        raise InputError(f"{repository.location} has no working tree with a commit. Name the commit to capture.")
    folder, today = repository.folder, datetime.date.today()
    head = git(folder, "rev-parse", "HEAD^{tree}").decode().strip()
    listed = git(folder, "diff", "HEAD", "--name-only", "--no-renames", "--ignore-submodules", "-z")
    listed += git(folder, "ls-files", "--others", "--exclude-standard", "-z")
    paths = [decode_path(path) for path in listed.split(b"\0") if path]
    paths = [path for path in paths if not any(task_folder.is_task(folder / above) for above in trees.parents(path))]
    before = repository.read(head, repository.submodules(head))
    after = trees.apply(before, {**dict.fromkeys(paths), **disk.read(folder, paths)})
    return _Fix(before, after, today, f"{repository.name}-{today}-{folder_files.snapshot_hash(after)[:4]}")


def _layouts(
    fix: _Fix, settings: Settings, conventions: Conventions, problem: str | None
) -> Iterator[tuple[dict[str, File], list[str]]]:
    """Yield the task folder's files to try, each time with the tests that the fix changed.

    At first all changed test data is in the snapshot. If the check passes with that alone, it is in the fix.
    """
    changes = trees.compare(fix.before, fix.after)
    split = splits.by_paths(fix.after, conventions.test_files, conventions)
    before = ProjectTree("", fix.before, conventions=conventions)
    tests, source = split_tests_from_fix(FOLDER_RUNNER, before, split, changes, Recipe())
    if not source:
        raise InputError("There is no change to the source to capture. Make the fix, or name its commit.")
    data = data_files.Finder(fix.after, split, Recipe(), "", conventions).in_fix(source)

    def layout(moved: Collection[str]) -> tuple[dict[str, File], list[str]]:
        rest = {path: file for path, file in source.items() if path not in moved}
        with_moved = dataclasses.replace(split, data=list(moved))
        whole = data_files.with_unchanged_data(with_moved, fix.after, rest, Recipe(), "", conventions)
        changed = {path for path, file in tests.items() if file and split.is_test(path)}
        changed_tests = sorted(changed.union(*(data[path] for path in moved)))
        snapshot = trees.apply(fix.before, {path: file for path, file in changes.items() if path not in rest})
        return _folder_files(fix, snapshot, changed_tests, whole.data or [], settings, problem), changed_tests

    yield layout(data)
    if data:
        yield layout(())


def _folder_files(
    fix: _Fix, snapshot: Tree, changed_tests: list[str], data: list[str], settings: Settings, problem: str | None
) -> dict[str, File]:
    details: dict[str, Any] = {"date": fix.day}
    if data:
        details["tests"] = data
    for field in task_folder_names():
        if value := getattr(settings, field):
            details[flag(field)] = list(value) if isinstance(value, tuple) else value
    where = f" in {some(changed_tests)}" if changed_tests else ""
    problem = problem or f"The tests{where} fail. Find the bug and fix it."
    return {
        **{f"{SNAPSHOT}/{path}": file for path, file in snapshot.items()},
        task_folder.PROBLEM: File(f"{problem}\n".encode(errors="replace")),
        task_folder.DETAILS: File(yaml.safe_dump(details).encode()),
        task_folder.FIX: File(diffs.to_diff(snapshot, trees.compare(snapshot, fix.after))),
    }


def _find_secrets(draft: Path) -> Iterator[str]:
    """Yield the places in the draft that look like secrets.

    Hashes and ids are not flagged for their entropy alone, and nothing found is ever tried online.
    """
    paths = [path for path in disk.walk(draft) if not (draft / path).is_symlink()]
    yield from filter(credentials.is_credentials_file, paths)
    found = SecretsCollection(root=str(draft))
    with default_settings() as settings:
        settings.disable_plugins("HexHighEntropyString", "Base64HighEntropyString", "IPPublicDetector")
        settings.disable_filters("detect_secrets.filters.common.is_ignored_due_to_verification_policies")
        for path in paths:
            found.scan_file(path)
    yield from (f"{path}, line {secret.line_number} ({secret.type})" for path, secret in found)
