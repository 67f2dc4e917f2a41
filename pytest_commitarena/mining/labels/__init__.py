"""Choose a task's labels. `tasks.model.LABELS` has their names and meanings."""

from __future__ import annotations

from pytest_commitarena.mining.history import Candidate
from pytest_commitarena.mining.labels.intent import Commit
from pytest_commitarena.util.trees import Tree

DECIDED_BEFORE_RUNNING = frozenset({"library_swap", "refactoring"})
"""The labels that a task has only if `known_labels_before_running` gives them. Any other may be added later."""


def known_labels_before_running(candidate: Candidate, parent: Tree) -> set[str]:
    """Return the labels that the candidate's task is certain to have, from its diff and message alone.

    `parent` is the tree before the commit, such as `repository.view(candidate.tree)`.
    """
    return set(Commit(candidate.message, parent, candidate.tests, candidate.fix).labels())
