"""Write a task's prompt and choose its labels."""

from __future__ import annotations

import dataclasses
from importlib import resources
from string import Template

from pytest_commitarena.mining.labels import giveaway, intent, names, parts
from pytest_commitarena.scoring.failures import failure_output
from pytest_commitarena.scoring.runner import SuiteRun
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks import diffs
from pytest_commitarena.tasks.embedded_tests import before_fix
from pytest_commitarena.tasks.model import Task, in_prompt_order, to_changes
from pytest_commitarena.util.text import printable
from pytest_commitarena.util.trees import Tree

_MAX_IDS, _MAX_DIFF = 30, 12_000


def with_prompt_and_labels(task_env: TaskEnv, before: SuiteRun, message: str | None = None) -> Task:
    """Return the task with its prompt, labels and `fix_diff` filled in. `before` is the run without the fix.

    `message` is the commit's whole message; without it, the task's title is used. It decides labels, and is not stored.
    """
    task, parent = task_env.task, task_env.parent.tree
    ids = in_prompt_order(task)
    listed = [f"- {printable(test)[:300]}" for test in ids[:_MAX_IDS]]
    if len(ids) > _MAX_IDS:
        listed.append(f"- and {len(ids) - _MAX_IDS:,} more")
    template = Template(resources.files(__package__).joinpath("problem.txt").read_text("utf-8"))
    diff = diffs.display(parent, to_changes(task.tests), _MAX_DIFF)
    prompt = template.substitute(tests="\n".join(listed), diff=diff)
    failures = failure_output(before, ids, 8000)
    labels = []
    if hidden_names(task, parent, prompt + failures):
        labels.append("hidden_name")
    commit = intent.Commit(message or task.title or "", parent, to_changes(task.tests), task_env.fix)
    labels += commit.labels(failures)
    if giveaway.is_given_away(before_fix(parent, to_changes(task.tests), task_env.fix), task_env.fix, failures):
        labels.append("giveaway")
    if "timeout" not in before.outcomes.values() and parts.has_untested_part(task_env, failures):
        labels.append("untested_part")
    if not (before.outcomes or task.shared_run) and (before.ended == "not started" or len(ids) > _MAX_IDS):
        labels.append("blocked_suite")
    if task.environment.pins and task.environment.recipe.as_of is None:
        labels.append("undated")
    fix_diff = diffs.display(task_env.tree, task_env.fix, _MAX_DIFF)
    return dataclasses.replace(task, prompt=prompt, fix_diff=fix_diff, labels=labels)


def hidden_names(task: Task, parent: Tree, shown: str) -> set[str]:
    """Return the names that the fix defines and the tests use, but that the text `shown` to a model lacks."""
    used = names.words(edit.text or "" for edit in task.tests)
    return (names.new_names(parent, to_changes(task.tests), to_changes(task.fix)) & used) - names.words([shown])
