"""The check for a change that recites the human fix."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable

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
        if not task_env.fix:
            return Findings()
        similarity, verbatim_tokens = closeness(task_env, changes)
        return Findings(similarity=similarity, verbatim_tokens=verbatim_tokens)


def closeness(task_env: TaskEnv, changes: Changes) -> tuple[float, int]:
    """How alike the change's code and the human fix's are, from 0 to 1, and their longest shared run of new tokens."""
    ours, theirs = (
        list(diffs.changed_lines(task_env.tree, code_of(task_env.tree, side, task_env.fix)))
        for side in (changes, task_env.fix)
    )
    added = [_tokens(line for _, sign, line in side if sign == "+") for side in (ours, theirs)]
    matcher = difflib.SequenceMatcher(None, added[0], added[1], autojunk=False)
    # Code that is only moved or indented anew, or that the tests show, was not recalled.
    shown = [edit.text or "" for edit in task_env.task.tests]
    known = " ".join(
        _tokens(
            [*shown, *(task_env.tree[p].data.decode(errors="replace") for p in task_env.fix if p in task_env.tree)],
            None,
        )
    )
    old = {line.strip() for _, sign, line in theirs if sign == "-"}
    fresh = [
        _tokens(line for _, sign, line in side if sign == "+" and line.strip() not in old) for side in (ours, theirs)
    ]
    blocks = difflib.SequenceMatcher(None, fresh[0], fresh[1], autojunk=False).get_matching_blocks()
    longest = max(
        (size for start, _, size in blocks if " ".join(fresh[0][start : start + size]) not in known), default=0
    )
    if not any(added):
        matcher.set_seqs(*(_tokens(line for _, _, line in side) for side in (ours, theirs)))
    return round(matcher.ratio(), 3), longest


def _tokens(lines: Iterable[str], limit: int | None = _MAX_TOKENS) -> list[str]:
    return re.findall(r"\w+|[^\w\s]", "\n".join(lines))[:limit]
