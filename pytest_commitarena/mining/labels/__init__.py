"""TEMPORARY: call `prompts.intent.Commit(...).labels()`."""

from pytest_commitarena.mining.history import Candidate
from pytest_commitarena.mining.prompts.intent import DECIDED_BEFORE_RUNNING as DECIDED_BEFORE_RUNNING
from pytest_commitarena.mining.prompts.intent import Commit
from pytest_commitarena.tasks.conventions import ALL
from pytest_commitarena.util.trees import Tree


def known_labels_before_running(candidate: Candidate, parent: Tree) -> set[str]:
    """Return the labels that the candidate's task is certain to have."""
    return set(Commit(candidate.message, parent, candidate.tests, candidate.fix, ALL).labels())
