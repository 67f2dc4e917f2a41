"""Further checks of a change that has passed. They add findings to its result, and never change its verdict."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Protocol, runtime_checkable

from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks import code
from pytest_commitarena.util.text import describe_error, printable, shorten
from pytest_commitarena.util.trees import Changes

MAX_NOTES, MAX_NOTE_LENGTH = 20, 1000
"""How many of one check's notes are kept, and how many characters of each."""


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What a check found in a passing change. `Findings()` means that it found nothing.

    The findings of all checks are merged, and each field is stored in the result's field of the same name.
    """

    worth_a_look: list[str] = field(default_factory=list)
    """Short notes for a person who reviews the change. The first 20 of each check are kept, up to 1,000 characters."""
    similarity: float | None = None
    """How alike the change and the human fix are, from 0 to 1."""
    verbatim_tokens: int = 0
    """The longest run of new tokens that the change shares with the human fix."""
    confirmed: bool | None = None
    """True if the change was compared with the human fix and nothing was found, and False if something was."""
    counterexamples: list[str] = field(default_factory=list)
    """Each gives an input, what the change makes of it, and what the human fix does. They are limited as notes are."""

    def merged(self, other: Findings) -> Findings:
        """Return the findings of both. Where each has a figure, this one's is kept. One doubt outweighs the rest."""
        answers = [one.confirmed for one in (self, other) if one.confirmed is not None]
        counterexamples = [*self.counterexamples, *other.counterexamples]
        return Findings(
            worth_a_look=[*self.worth_a_look, *other.worth_a_look],
            similarity=other.similarity if self.similarity is None else self.similarity,
            verbatim_tokens=self.verbatim_tokens or other.verbatim_tokens,
            confirmed=False if counterexamples else all(answers) if answers else None,
            counterexamples=counterexamples,
        )


class Check(Protocol):
    """Examines a change that has passed its tests, as a linter or a reviewer would. It never changes the verdict.

    Register one with the hook `pytest_commitarena_checks`. It runs once for each pass, in the process that scored it.
    """

    name: str
    """A plugin's check replaces a built-in one of the same name."""

    def run(self, task_env: TaskEnv, changes: Changes) -> Findings:
        """Return what is worth reporting about `changes`, which are the scored edits, without those to tests.

        The changed code is a model's, so never run it on the host. Open a fresh sandbox with `task_env.open(changes)`.
        If this method raises, the pass stands, and gets a note that names the check.
        """


def run_checks(checks: Iterable[Check], task_env: TaskEnv, changes: Changes) -> Findings:
    """Run each check and merge the findings. A check that raises leaves a note, and the pass stands."""
    merged = Findings()
    for check in checks:
        try:
            merged = merged.merged(_within_limits(check.run(task_env, changes)))
        except Exception as error:
            note = f"the check `{check.name}` failed, so this pass was not examined by it: {describe_error(error)}"
            merged = merged.merged(_within_limits(Findings(worth_a_look=[note])))
    return merged


def _within_limits(findings: Findings) -> Findings:
    def limited(texts: list[str]) -> list[str]:
        return [printable(shorten(text, MAX_NOTE_LENGTH)) for text in texts[:MAX_NOTES]]

    return replace(
        findings, worth_a_look=limited(findings.worth_a_look), counterexamples=limited(findings.counterexamples)
    )


@runtime_checkable
class ConfirmingRunner(Protocol):
    """A runner that can compare a passing change with the human fix, by running both."""

    def confirm(self, task_env: TaskEnv, changes: Changes) -> Findings:
        """Return `confirmed` and `counterexamples`. No sandbox that holds `changes` may hold the fix as well."""


class ConfirmationCheck:
    """Has the task's runner compare a pass with the human fix. Without such a runner or a fix, it finds nothing."""

    name = "confirmation"

    def run(self, task_env: TaskEnv, changes: Changes) -> Findings:
        if not (task_env.fix and isinstance(task_env.runner, ConfirmingRunner)):
            return Findings()
        findings, conventions = task_env.runner.confirm(task_env, changes), task_env.conventions
        # Only results of code are compared, so nothing shows that a change can do without such a part of the fix.
        templates = [path for path in code.source_of(task_env.fix, conventions) if not conventions.is_code(path)]
        lacks_part = any(conventions.is_program(path) and path not in changes for path in templates)
        return replace(findings, confirmed=None) if findings.confirmed and lacks_part else findings
