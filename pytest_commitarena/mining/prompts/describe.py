"""Write a task's prompt and choose its labels. `tasks.model.LABELS` has their names and meanings."""

from __future__ import annotations

import re
from dataclasses import dataclass
from importlib import resources
from string import Template

from pytest_commitarena.mining.prompts import intent
from pytest_commitarena.mining.prompts.untested_part import has_untested_part
from pytest_commitarena.scoring.hidden_tests import structure, terms
from pytest_commitarena.scoring.outcomes import failure_output
from pytest_commitarena.scoring.runner import SuiteRun
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks import code, diffs, splits
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import Structure, in_prompt_order, to_changes
from pytest_commitarena.util.text import printable
from pytest_commitarena.util.trees import Changes, File, Tree

MAX_FAILURES = 8000
"""How many characters of the tests' output a model is taken to see."""
_MAX_IDS, _MAX_DIFF = 30, 12_000
_MAX_SWAPS = 3
_LINE_NUMBER = re.compile(r"\.[A-Za-z]\w*:\d+(?::\d+)?|\bline \d+")
_PLACEHOLDER = re.compile(r"\$?\{[^{}]*\}|%(?:\(\w+\))?[sdrv]|\\.|\n")
_TYPE_OR_CONSTANT = re.compile(r"[A-Z][a-z0-9]*[A-Z_]\w+")


@dataclass(frozen=True)
class Description:
    """The fields of a `Task` that present it to a model and to a reader."""

    prompt: str
    labels: list[str]
    fix_diff: str
    structure: Structure


def describe(task_env: TaskEnv, before: SuiteRun, message: str) -> Description:
    """Describe a task whose lists of tests are final. This may run its tests a few more times.

    `before` is the run without the fix. `message` is the commit's whole message: it decides labels, and is not stored.
    """
    task, parent, fix, conventions = task_env.task, task_env.parent.tree, task_env.fix, task_env.conventions
    tests, ids = to_changes(task.tests), in_prompt_order(task)
    prompt = _prompt(ids, diffs.display(parent, tests, _MAX_DIFF))
    failures = failure_output(before, ids, MAX_FAILURES)
    labels = []
    if any(term.is_code for term in terms.untold(task, parent, failures, conventions, prompt + failures)):
        labels.append("hidden_name")
    labels += intent.Commit(message, parent, tests, fix, conventions).labels(failures)
    if is_given_away(splits.before_fix(parent, tests, fix), fix, failures, conventions):
        labels.append("giveaway")
    if "timeout" not in before.outcomes.values() and has_untested_part(task_env, failures):
        labels.append("untested_part")
    if not (before.outcomes or task.shared_run) and (before.ended == "not started" or len(ids) > _MAX_IDS):
        labels.append("blocked_suite")
    if task.environment.pins and task.environment.recipe.as_of is None:
        labels.append("undated")
    return Description(prompt, labels, diffs.display(task_env.tree, fix, _MAX_DIFF), structure.find(task_env))


def _prompt(failing: list[str], tests_diff: str) -> str:
    listed = [f"- {printable(test)[:300]}" for test in failing[:_MAX_IDS]]
    if len(failing) > _MAX_IDS:
        listed.append(f"- and {len(failing) - _MAX_IDS:,} more")
    template = Template(resources.files(__package__).joinpath("problem.txt").read_text("utf-8"))
    return template.substitute(tests="\n".join(listed), diff=tests_diff)


def is_given_away(parent: Tree, fix: Changes, failures: str, conventions: Conventions) -> bool:
    """Return whether the fix only swaps up to three values, and `failures` shows the old and the new one of each.

    A value is a number, a string, or the name of a type or a constant.
    """
    swaps = set()
    for path, file in code.source_of(fix, conventions).items():
        before = parent.get(path)
        if not (before and file) or max(len(before.data), len(file.data)) > code.MAX_BYTES:
            return False
        old, new = _tokens(path, before, conventions), _tokens(path, file, conventions)
        if len(old) != len(new):
            return False
        for position, pair in enumerate(zip(old, new, strict=True)):
            if pair[0] != pair[1]:
                # In `x[0]` or `n - 1`, a digit that the failure shows is more likely there by chance.
                if min(map(len, pair)) == 1 and not _is_whole_value(old, position):
                    return False
                swaps.add(pair)
    shown = _LINE_NUMBER.sub("", failures)
    return 0 < len(swaps) <= _MAX_SWAPS and all(_is_shown(token, shown) for pair in swaps for token in pair)


def _tokens(path: str, file: File, conventions: Conventions) -> list[str]:
    """Return a file's tokens, with each statement's indentation as one more. A line of a text file is one string."""
    text = code.text_of(file)
    if not conventions.is_code(path):
        return [f'"{line.strip()}"' for line in text.splitlines()]
    statements = code.statements(path, text, conventions)
    return [token for one in statements for token in ("\n" + " " * one.indent, *one.tokens)]


def _is_whole_value(tokens: list[str], position: int) -> bool:
    """Return whether the token at `position` is all that is assigned or returned."""
    following = "".join(tokens[position + 1 : position + 2])
    return tokens[position - 1] in ("=", "return") and following.strip() in ("", ",", ")", ";", "}")


def _is_shown(token: str, shown: str) -> bool:
    if code.is_string(token):
        pieces = [piece.strip() for piece in _PLACEHOLDER.split(token[1:-1])]
        if sum(map(len, pieces)) < 4:  # So short a text is everywhere, unless it is in quotes.
            return token in shown or f"'{token[1:-1]}'" in shown
        return all(piece in shown for piece in pieces)
    if not (token[0].isdigit() or _TYPE_OR_CONSTANT.fullmatch(token)):
        return False
    spellings = [token, *re.findall(r"(?<=_)\d{3,}(?=_|$)", token)]  # HTTP_403_FORBIDDEN is shown as 403.
    return any(re.search(rf"(?<!\w)(?<!\d\.){re.escape(one)}(?!\w|\.\d)", shown) for one in spellings)
