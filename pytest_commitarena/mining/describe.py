"""Write a task's prompt and choose its labels."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable
from importlib import resources
from string import Template

from pytest_commitarena.scoring.runner import SuiteRun
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.scoring.verdict import failure_output
from pytest_commitarena.tasks import conventions, diffs
from pytest_commitarena.tasks.conventions import ALL, any_of
from pytest_commitarena.tasks.model import Task, in_prompt_order, to_changes
from pytest_commitarena.util.text import printable
from pytest_commitarena.util.trees import Changes, Tree

_MAX_IDS, _MAX_DIFF = 30, 12_000
_MISSING_NAME_ERROR = re.compile(any_of(ALL.missing_name_regexes))
_DISTINCTIVE_NAME = re.compile(r"[A-Za-z]\w{2,}")


def with_prompt_and_labels(task_env: TaskEnv, before: SuiteRun, message: str | None = None) -> Task:
    """Return the task with its prompt, labels and `fix_diff` filled in. `before` is the run without the fix."""
    task = task_env.task
    ids = in_prompt_order(task)
    listed = [f"- {printable(test)[:300]}" for test in ids[:_MAX_IDS]]
    if len(ids) > _MAX_IDS:
        listed.append(f"- and {len(ids) - _MAX_IDS:,} more")
    template = Template(resources.files(__package__).joinpath("problem.txt").read_text("utf-8"))
    diff = diffs.display(task_env.parent.tree, to_changes(task.tests), _MAX_DIFF)
    prompt = template.substitute(tests="\n".join(listed), diff=diff)
    failures = failure_output(before, ids, 8000)
    labels = []
    if hidden_names(task, task_env.parent.tree, prompt + failures):
        labels.append("hidden_name")
    if _is_feature(task_env, failures):
        labels.append("feature")
    if not before.outcomes and (before.ended == "not started" or len(ids) > _MAX_IDS):
        labels.append("blocked_suite")
    if task.environment.pins and task.environment.recipe.as_of is None:
        labels.append("undated")
    fix_diff = diffs.display(task_env.tree, task_env.fix, _MAX_DIFF)
    return dataclasses.replace(task, prompt=prompt, fix_diff=fix_diff, labels=labels)


def hidden_names(task: Task, parent: Tree, shown: str) -> set[str]:
    """Return the names that the fix defines and the tests use, but that the text `shown` to a model lacks."""
    used = _words(edit.text or "" for edit in task.tests)
    return (_new_names(parent, to_changes(task.fix)) & used) - _words([shown])


def _is_feature(task_env: TaskEnv, failures: str) -> bool:
    """Guess whether the commit adds a feature: its title says so, or its tests fail because a new name is missing."""
    title = task_env.task.title or ""
    if re.match(r"\W*(?:bug ?)?fix", title, re.IGNORECASE):
        return False
    lacking = _words(line for line in failures.splitlines() if _MISSING_NAME_ERROR.search(line))
    added = _words(text for _, sign, text in diffs.changed_lines(task_env.tree, task_env.fix) if sign == "+")
    parent, fix = task_env.parent.tree, task_env.fix
    new_words = (added - _existing_words(parent, fix)) | _new_names(parent, fix)
    if lacking & new_words:
        return True
    return bool(re.match(r"\W*(?:feat(?:ure)?\b|add(?:s|ed)? support|implement|introduce)", title, re.IGNORECASE))


def _new_names(parent: Tree, fix: Changes) -> set[str]:
    """Return the names of the functions, types, variables and modules that the fix introduces."""
    added = (text for _, sign, text in diffs.changed_lines(parent, fix) if sign == "+")
    defined = {name for text in added for name in conventions.defined_names(text) if _DISTINCTIVE_NAME.fullmatch(name)}
    modules = {path.rpartition("/")[2].partition(".")[0] for path in fix if path not in parent}
    return (defined | modules) - _existing_words(parent, fix)


def _existing_words(parent: Tree, fix: Changes) -> set[str]:
    """Return the words that the files changed by `fix` held before it."""
    return _words(parent[path].data.decode(errors="replace") for path in fix if path in parent)


def _words(texts: Iterable[str]) -> set[str]:
    """Return the set of all words in `texts`."""
    return {word for text in texts for word in re.findall(r"\w+", text)}
