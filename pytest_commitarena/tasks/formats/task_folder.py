"""Read a task folder: `task.md`, `repo_snapshot/` and `test.sh`, with an optional `task.yaml` and `fix.diff`."""

from __future__ import annotations

import dataclasses
import datetime
import re
from pathlib import Path
from typing import Any

from pytest_commitarena.errors import InputError
from pytest_commitarena.settings import OPTIONS, Option, Settings, task_folder_names, values
from pytest_commitarena.settings.yaml_file import YamlFile
from pytest_commitarena.tasks import diffs, splits
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.formats import folder_files
from pytest_commitarena.tasks.model import CHECK, SNAPSHOT, Task, TestPaths, to_edits
from pytest_commitarena.tasks.recipe import Environment, recipe_from
from pytest_commitarena.tasks.repos import disk, snapshots
from pytest_commitarena.util import private_paths, trees, userfiles
from pytest_commitarena.util.terminal import warn
from pytest_commitarena.util.text import nearest, printable, some
from pytest_commitarena.util.trees import Changes, File, Tree

PROBLEM, FIX, DETAILS = "task.md", "fix.diff", "task.yaml"
_NAMED_LIKE_A_CHECK = re.compile(r"(?:^|[\W_])(?:test|check|spec|expect|verify)(?:s|ed)?[\W_]")
_KEYS = {
    **{field: OPTIONS[field] for field in task_folder_names()},
    "date": Option(values.date),
    "timeout": OPTIONS["suite_timeout"],
    "tests": Option(values.folder, "repeated"),
}


def is_task(folder: Path) -> bool:
    """Return whether `folder` is a task folder. One that lacks a part counts, so that it is refused and not skipped."""
    return folder.is_dir() and not folder_files.entries(folder).keys().isdisjoint([PROBLEM, SNAPSHOT, CHECK])


def read(folder: Path, settings: Settings, conventions: Conventions) -> Task:
    """Return the task in a task folder, and store its snapshot in the cache. The folder is not changed."""
    entries = folder_files.entries(folder)
    for name in (PROBLEM, SNAPSHOT, CHECK):
        if name not in entries or entries[name].is_dir() != (name == SNAPSHOT):
            hint = nearest(name, entries.keys() - {name}, or_list=False).replace("Did you mean", "Is it")
            raise InputError(f"{folder} lacks {name}. A task folder has {PROBLEM}, {SNAPSHOT}/ and {CHECK}. {hint}")
    if not folder.name.isprintable():
        raise InputError(f"{str(folder)!r} has a name that cannot be a task's id. Rename it.")
    problem, script = userfiles.read_text(entries[PROBLEM]).strip(), userfiles.read_text(entries[CHECK])
    if not problem:
        raise InputError(f"{entries[PROBLEM]} is empty. Describe the problem in it.")
    if all(line.lstrip().startswith("#") for line in script.splitlines() if line.strip()):
        raise InputError(f"{entries[CHECK]} has no command. Write one that fails until the bug is fixed.")
    details = _read_task_yaml(entries.get(DETAILS) or entries.get("task.yml"))
    overrides = {field: details[field] for field in task_folder_names() if field in details}
    chosen = dataclasses.replace(settings, **overrides)
    tree = folder_files.without_junk(folder_files.read_snapshot(folder))
    own = [entries[name].name for name in (PROBLEM, SNAPSHOT, CHECK, FIX, DETAILS) if name in entries]
    beside = folder_files.without_junk(disk.read(folder, disk.walk(folder, own)))
    check = folder_files.with_unix_scripts(beside) | {CHECK: File(script.encode(), trees.EXECUTABLE)}
    split = _test_paths(tree, script, details.get("tests", ()), conventions)
    changes = folder_files.read_fix(entries[FIX], tree) if FIX in entries else {}
    fix = {path: file for path, file in changes.items() if not split.is_test(path)}
    day = details.get("date")
    date = day and datetime.datetime.combine(day, datetime.time(), datetime.UTC)
    task = Task(
        id=folder.absolute().resolve().name if folder.name in ("", "..") else folder.name,
        kind="folder",
        runner="script",
        prompt=printable(problem),
        folder=str(folder.resolve()),
        date=date,
        public_date=date,
        tree=folder_files.snapshot_hash(tree),
        fail_to_pass=[CHECK],
        tests=to_edits(_unix_test_scripts(folder, tree, check, split)),
        check=to_edits(check),
        fix=to_edits(fix),
        fix_diff=diffs.display(tree, fix, 12_000),
        split=split,
        environment=Environment(dataclasses.replace(recipe_from(chosen), test_args=[], as_of=day)),
        test_timeout=details.get("timeout", settings.test_timeout),
        suite_timeout=details.get("timeout", settings.suite_timeout),
    )
    private_paths.add(task.folder)
    snapshots.store(task, tree)
    return task


def _read_task_yaml(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    file = YamlFile(path)
    return {field: file.value(node, field, _KEYS[field]) for field, node in file.keys(file.top, _KEYS)}


def _test_paths(tree: Tree, script: str, declared: tuple[str, ...], conventions: Conventions) -> TestPaths:
    """Return which paths of a snapshot are tests.

    Besides the usual and the `declared` ones, these are the files that `script` names and whose names suggest a check,
    and the configuration of the build tools that it runs.
    """
    split = splits.by_paths(tree, conventions.test_files, conventions)
    words = {word.removeprefix("./").removeprefix(f"{SNAPSHOT}/") for word in re.findall(r"[\w./-]+", script)}
    named = [path for path in words if path in tree and _NAMED_LIKE_A_CHECK.search(f"{path}/".lower())]
    tools = (entry.split() for entry in conventions.build_tools)
    obeyed = [name for command, *names in tools if re.search(rf"\b{command}\b", script) for name in names]
    return TestPaths(sorted({*split.folders, *named, *obeyed, *declared}), split.names)


def _unix_test_scripts(folder: Path, tree: Tree, check: Tree, split: TestPaths) -> Changes:
    """Return, with LF line ends, the snapshot's test scripts that have CRLF and that the check calls.

    No model could fix those. A script that is source stays as it is, as its CRLF may be the bug, and gets a warning.
    """
    converted = trees.compare(tree, folder_files.with_unix_scripts(tree))
    called: dict[str, File | None] = {}
    callers = [file.data for file in check.values()]
    while callers and converted:
        text = callers.pop().decode(errors="replace")
        words = set(re.findall(r"[\w.-]+", text))
        for path in [path for path in converted if path not in called and path.rpartition("/")[2] in words]:
            called[path] = converted[path]
            callers.append(tree[path].data)
    shell = [path for path in called if path.endswith((".sh", ".bash")) or tree[path].mode == trees.EXECUTABLE]
    if source := [f"{SNAPSHOT}/{path}" for path in shell if not split.is_test(path)]:
        warn(
            f"{folder}: a shell cannot run {some(source)} as saved, with CRLF or a BOM. Unless that is the bug, use LF."
        )
    return {path: file for path, file in called.items() if split.is_test(path)}
