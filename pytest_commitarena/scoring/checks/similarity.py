"""The check for a change that recites the human fix."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from typing import NamedTuple

from pytest_commitarena.scoring.checks.base import Findings
from pytest_commitarena.scoring.code import code_of
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks import diffs
from pytest_commitarena.util.trees import Changes

_MAX_TOKENS = 5000


class SimilarityCheck:
    """Measures how close a change's code is to the human fix. A task with no known fix gets no figures."""

    name = "similarity"

    def run(self, task_env: TaskEnv, changes: Changes) -> Findings:
        """Return the change's `similarity` and `verbatim_tokens`."""
        if not task_env.fix:
            return Findings()
        similarity, verbatim_tokens = closeness(task_env, changes)
        return Findings(similarity=similarity, verbatim_tokens=verbatim_tokens)


def closeness(task_env: TaskEnv, changes: Changes) -> tuple[float, int]:
    """Return how alike the change and the human fix are, from 0 to 1, and their longest shared run of new tokens."""
    change, fix = _changed_code(task_env, changes), _changed_code(task_env, task_env.fix)
    return _similarity(change, fix), _longest_recited_run(task_env, change, fix)


class _ChangedLine(NamedTuple):
    """A line of a diff, with "+" or "-" as its sign."""

    sign: str
    text: str


def _changed_code(task_env: TaskEnv, changes: Changes) -> list[_ChangedLine]:
    """Return the lines that `changes` add to the project's code or remove from it."""
    code = code_of(task_env.tree, changes, task_env.fix)
    return [_ChangedLine(sign, text) for _, sign, text in diffs.changed_lines(task_env.tree, code)]


def _similarity(change: list[_ChangedLine], fix: list[_ChangedLine]) -> float:
    """Return how alike the added tokens are, from 0 to 1. If neither side adds any, compare the removed ones."""
    ours, theirs = _tokens(_added(change)), _tokens(_added(fix))
    if not ours and not theirs:
        ours, theirs = _tokens(line.text for line in change), _tokens(line.text for line in fix)
    return round(difflib.SequenceMatcher(None, ours, theirs, autojunk=False).ratio(), 3)


def _longest_recited_run(task_env: TaskEnv, change: list[_ChangedLine], fix: list[_ChangedLine]) -> int:
    """Return the length of the longest run of tokens that both sides add, and that the model could not have read.

    Code that is only moved or indented again, or that the tests show, does not count.
    """
    readable = [edit.text or "" for edit in task_env.task.tests]
    readable += [task_env.tree[path].data.decode(errors="replace") for path in task_env.fix if path in task_env.tree]
    known = " ".join(_tokens(readable, None))
    removed = {line.text.strip() for line in fix if line.sign == "-"}
    ours = _tokens(text for text in _added(change) if text.strip() not in removed)
    theirs = _tokens(text for text in _added(fix) if text.strip() not in removed)
    blocks = difflib.SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()
    return max((size for start, _, size in blocks if " ".join(ours[start : start + size]) not in known), default=0)


def _added(lines: list[_ChangedLine]) -> list[str]:
    """Return the text of the added lines."""
    return [line.text for line in lines if line.sign == "+"]


def _tokens(lines: Iterable[str], limit: int | None = _MAX_TOKENS) -> list[str]:
    """Split `lines` into words and punctuation marks, and return the first `limit` of them."""
    return re.findall(r"\w+|[^\w\s]", "\n".join(lines))[:limit]
