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
_LACKS_NAME = re.compile(any_of(ALL.missing_name_regexes))
_TELLING_NAME = re.compile(r"[A-Za-z]\w{2,}")


def finished(task_env: TaskEnv, before: SuiteRun) -> Task:
    task = task_env.task
    ids = in_prompt_order(task)
    listed = [f"- {printable(test)[:300]}" for test in ids[:_MAX_IDS]]
    listed += [f"- and {len(ids) - _MAX_IDS:,} more"] * (len(ids) > _MAX_IDS)
    template = Template(resources.files(__package__).joinpath("problem.txt").read_text("utf-8"))
    diff = diffs.display(task_env.parent.tree, to_changes(task.tests), _MAX_DIFF)
    prompt = template.substitute(tests="\n".join(listed), diff=diff)
    failures = failure_output(before, ids, 8000)
    labels = {
        "hidden_name": bool(hidden_names(task, task_env.parent.tree, prompt + failures)),
        "feature": _is_feature(task_env, failures),
        "blocked_suite": not before.outcomes and (before.ended == "not started" or len(ids) > _MAX_IDS),
        "undated": bool(task.environment.pins) and task.environment.recipe.as_of is None,
    }
    fix_diff = diffs.display(task_env.tree, task_env.fix, _MAX_DIFF)
    return dataclasses.replace(task, prompt=prompt, fix_diff=fix_diff, labels=[name for name in labels if labels[name]])


def hidden_names(task: Task, parent: Tree, shown: str) -> set[str]:
    """Names that the fix defines and the tests use, which a model would have to guess from `shown`."""
    used = _words(edit.text or "" for edit in task.tests)
    return (_new_names(parent, to_changes(task.fix)) & used) - _words([shown])


def _is_feature(task_env: TaskEnv, failures: str) -> bool:
    """The tests fail for want of something new, rather than on a wrong result."""
    title = task_env.task.title or ""
    if re.match(r"\W*(?:bug ?)?fix", title, re.IGNORECASE):
        return False
    lacking = _words(line for line in failures.splitlines() if _LACKS_NAME.search(line))
    added = _words(text for _, sign, text in diffs.changed_lines(task_env.tree, task_env.fix) if sign == "+")
    is_new = lacking & (
        (added - _known(task_env.parent.tree, task_env.fix)) | _new_names(task_env.parent.tree, task_env.fix)
    )
    return bool(
        is_new or re.match(r"\W*(?:feat(?:ure)?\b|add(?:s|ed)? support|implement|introduce)", title, re.IGNORECASE)
    )


def _new_names(parent: Tree, fix: Changes) -> set[str]:
    added = (text for _, sign, text in diffs.changed_lines(parent, fix) if sign == "+")
    defined = {name for text in added for name in conventions.defined_names(text) if _TELLING_NAME.fullmatch(name)}
    modules = {path.rpartition("/")[2].partition(".")[0] for path in fix if path not in parent}
    return (defined | modules) - _known(parent, fix)


def _known(parent: Tree, fix: Changes) -> set[str]:
    return _words(parent[path].data.decode(errors="replace") for path in fix if path in parent)


def _words(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in re.findall(r"\w+", text)}
