"""A task folder: `task.md`, `repo_snapshot/` and `test.sh`, with an optional `task.yaml` and `fix.diff`."""

from __future__ import annotations

import dataclasses
import datetime
import hashlib
import re
from pathlib import Path
from typing import Any

from pytest_commitarena import trees, userfiles, values
from pytest_commitarena.errors import InputError
from pytest_commitarena.settings import OPTIONS, Option, Settings
from pytest_commitarena.tasks import diffs, disk, snapshots, splits
from pytest_commitarena.tasks.git import GitFailed
from pytest_commitarena.tasks.model import CHECK, SNAPSHOT, Environment, Split, Task, recipe_from, to_edits
from pytest_commitarena.text import nearest, printable
from pytest_commitarena.trees import Changes, File, Tree

PROBLEM, FIX, DETAILS = "task.md", "fix.diff", "task.yaml"
_RECIPE_KEYS = ("python", "setup", "system_packages", "test_env", "services")
_KEYS = {
    **{field: OPTIONS[field] for field in _RECIPE_KEYS},
    "date": Option("", "", values.date, "", "one"),
    "timeout": OPTIONS["suite_timeout"],
    "tests": Option("", "", values.folder, "", "repeated"),
}
_TOOLS_OWN_FILES = {r"\bmake\b": ("Makefile", "GNUmakefile"), r"\b(?:npm|yarn|pnpm)\b": ("package.json",)}


def is_task(folder: Path) -> bool:
    """Also if it lacks a part, so that it is refused rather than passed over."""
    return folder.is_dir() and not _entries(folder).keys().isdisjoint([PROBLEM, SNAPSHOT, CHECK])


def read(folder: Path, settings: Settings) -> Task:
    """The folder is only read. Its snapshot goes into the cache."""
    entries = _entries(folder)
    for name in (PROBLEM, SNAPSHOT, CHECK):
        if name not in entries or entries[name].is_dir() != (name == SNAPSHOT):
            hint = nearest(name, entries.keys() - {name}, or_list=False).replace("Did you mean", "Is it")
            raise InputError(f"{folder} lacks {name}. A task folder has {PROBLEM}, {SNAPSHOT}/ and {CHECK}. {hint}")
    if not folder.name.isprintable():
        raise InputError(f"{str(folder)!r} has a name that cannot be a task's id. Rename it.")
    problem, script = userfiles.read_text(entries[PROBLEM]).strip(), userfiles.read_text(entries[CHECK])
    if not problem:
        raise InputError(f"{entries[PROBLEM]} is empty. Describe the problem in it.")
    details = _details(entries.get(DETAILS) or entries.get("task.yml"))
    chosen = dataclasses.replace(settings, **{field: details[field] for field in _RECIPE_KEYS if field in details})
    tree = snapshot(folder)
    own = [entries[name].name for name in (PROBLEM, SNAPSHOT, CHECK, FIX, DETAILS) if name in entries]
    check = disk.read(folder, disk.walk(folder, own)) | {CHECK: File(script.encode(), trees.EXECUTABLE)}
    split = _split(tree, script, details.get("tests", ()))
    fix = {path: file for path, file in _fix(entries.get(FIX), tree).items() if not split.is_test(path)}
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
        tree=fingerprint(tree),
        fail_to_pass=[CHECK],
        check=to_edits(check),
        fix=to_edits(fix),
        fix_diff=diffs.display(tree, fix, 12_000),
        split=split,
        environment=Environment(dataclasses.replace(recipe_from(chosen), test_args=[], as_of=day)),
        test_timeout=details.get("timeout", settings.test_timeout),
        suite_timeout=details.get("timeout", settings.suite_timeout),
    )
    snapshots.store(task, tree)
    return task


def snapshot(folder: Path) -> Tree:
    top = _entries(folder).get(SNAPSHOT, folder / SNAPSHOT)
    return disk.read(top, disk.walk(top))


def fingerprint(tree: Tree) -> str:
    return hashlib.sha256(trees.pack(tree)).hexdigest()[:40]


def _entries(folder: Path) -> dict[str, Path]:
    return {path.name.lower(): path for path in sorted(folder.glob("*"))}


def _details(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    file = userfiles.YamlFile(path)
    return {field: file.value(node, field, _KEYS[field]) for field, node in file.keys(file.top, _KEYS)}


def _split(tree: Tree, script: str, declared: tuple[str, ...]) -> Split:
    """Tests are also the files that the check names and that are named like checks, and what its tools obey."""
    split = splits.by_paths(tree, [*splits.PYTHON_NAMES, *splits.OTHER_NAMES])
    words = {word.removeprefix("./").removeprefix(f"{SNAPSHOT}/") for word in re.findall(r"[\w./-]+", script)}
    named = [
        path
        for path in words
        if path in tree and re.search(r"(?:^|[\W_])(?:test|check|spec|expect|verify)(?:s|ed)?[\W_]", f"{path}/".lower())
    ]
    obeyed = [name for sign, names in _TOOLS_OWN_FILES.items() if re.search(sign, script) for name in names]
    return Split(sorted({*split.folders, *named, *obeyed, *declared}), split.names)


def _fix(path: Path | None, tree: Tree) -> Changes:
    try:
        return diffs.from_diff(tree, userfiles.read_bytes(path, 64 << 20)) if path else {}
    except GitFailed as error:
        raise InputError(f"{path} does not apply to {SNAPSHOT}/. Mend it or remove it. git said: {error}") from None
