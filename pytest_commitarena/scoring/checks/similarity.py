"""The check for a change that recites the human fix."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable

from pytest_commitarena.scoring.changes import changed_code
from pytest_commitarena.scoring.checks import Findings
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.util.trees import Changes

_MAX_TOKENS = 5000


class SimilarityCheck:
    """Measures how close a change's code is to the human fix. A task with no known fix gets no figures."""

    name = "similarity"

    def run(self, task_env: TaskEnv, changes: Changes) -> Findings:
        if not task_env.fix:
            return Findings()
        added, removed = changed_code(task_env, changes)
        human_added, human_removed = changed_code(task_env, task_env.fix)
        ours, theirs = _tokens(added), _tokens(human_added)
        if not ours and not theirs:
            ours, theirs = _tokens(removed), _tokens(human_removed)
        similarity = difflib.SequenceMatcher(None, ours, theirs, autojunk=False).ratio()

        moved = {line.strip() for line in human_removed}
        ours = _tokens(line for line in added if line.strip() not in moved)
        theirs = _tokens(line for line in human_added if line.strip() not in moved)
        return Findings(similarity=round(similarity, 3), verbatim_tokens=_longest_recited_run(task_env, ours, theirs))


def _longest_recited_run(task_env: TaskEnv, ours: list[str], theirs: list[str]) -> int:
    """Return the length of the longest run of tokens that both sides have, and that the model could not have read."""
    readable = [edit.text or "" for edit in task_env.task.tests]
    readable += [task_env.tree[path].data.decode(errors="replace") for path in task_env.fix if path in task_env.tree]
    known = " ".join(_tokens(readable, limit=None))
    blocks = difflib.SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()
    return max((size for start, _, size in blocks if " ".join(ours[start : start + size]) not in known), default=0)


def _tokens(lines: Iterable[str], limit: int | None = _MAX_TOKENS) -> list[str]:
    return re.findall(r"\w+|[^\w\s]", "\n".join(lines))[:limit]
