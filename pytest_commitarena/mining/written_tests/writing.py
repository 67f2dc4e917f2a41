"""Have the model write a test for one candidate, and tell it what is wrong until the test counts."""

from __future__ import annotations

import dataclasses
import functools
import posixpath
import shlex

from pytest_commitarena.agent.conversation import ChatModel, Conversation, Trajectory
from pytest_commitarena.errors import BudgetExhausted, ProviderError
from pytest_commitarena.mining import diagnosis
from pytest_commitarena.mining.candidates import Candidate
from pytest_commitarena.mining.helper_model import HelperModel
from pytest_commitarena.mining.recipes.search import RecipeSearch
from pytest_commitarena.mining.rejections import Reason, Rejected
from pytest_commitarena.mining.stage import CandidateProgress
from pytest_commitarena.mining.trial import Trial
from pytest_commitarena.mining.written_tests import checks
from pytest_commitarena.scoring import changes
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks import diffs
from pytest_commitarena.tasks.model import to_changes, to_edits
from pytest_commitarena.util.text import count, shorten
from pytest_commitarena.util.trees import LINK, Changes, File

MAX_TRIES = 3
_MAX_DIFF, _MAX_MESSAGE = 20_000, 4000
_FIX_FILE = "fix.diff"


class TestWriter:
    """A model that writes the tests of one repository's untested fixes. Any number of threads may use it."""

    __test__ = False

    def __init__(self, helper: HelperModel) -> None:
        self.helper = helper
        self.fault = ""
        """Why the model can be asked no more: the cap, or its provider."""
        self._fixes = 0

    def summary(self) -> str:
        """Return what the model was asked and what that cost, in words for the user."""
        fixes = count(self._fixes, "untested commit")
        return f"{self.helper.label} worked on {fixes}, for {self.helper.spending()}."

    def unfinished(self) -> str:
        return (
            f"Some fixes got no test. {self.fault}\n"
            "The tasks and all replies are kept. To go on, run the command again: it pays only for what is missing."
        )

    def with_test(self, trial: Trial, search: RecipeSearch, progress: CandidateProgress) -> Candidate:
        """Return the trial's candidate with a test that counts, or raise `Rejected`."""
        candidate = trial.candidate
        try:
            with self.helper.recorded("test", candidate.commit, (candidate.runner.name, candidate.root)) as recording:
                progress.stage = "running the tests nearest to its fix"
                _require_working_suite(candidate, search)
                progress.stage = f"waiting for a test from {self.helper.label}"
                self._fixes += 1
                converse = functools.partial(self._converse, candidate=candidate, task_env=search.task_env)
                tests = recording.run(converse, Rejected, retry=self.helper.settings.retry)
        except (BudgetExhausted, ProviderError) as error:
            self.fault = str(error)
            raise Rejected(Reason.NO_WRITER, self.fault, lasting=False) from None
        return dataclasses.replace(candidate, tests={**candidate.tests, **tests}, test_writer=self.helper.name)

    def _converse(self, model: ChatModel, candidate: Candidate, task_env: TaskEnv) -> Changes:
        conversation, tests, fault = None, dict[str, File | None](), ""
        for _ in range(MAX_TRIES):
            with task_env.open(tests) as workspace:
                folder = workspace.sandbox.root
                workspace.sandbox.put(folder, {_FIX_FILE: File(diffs.to_partial_diff(task_env.tree, task_env.fix))})
                workspace.start_services()
                if conversation:
                    text = f"{fault}\n\nThis is a new sandbox, with your tests and without the fix. Correct them."
                    conversation.add({"role": "user", "content": text})
                else:
                    apply = shlex.join(["git", "-C", workspace.folder, "apply", f"{folder}/{_FIX_FILE}"])
                    system = self.helper.prompt(__package__, "system.txt")
                    problem = self._problem(candidate, task_env, apply)
                    conversation = Conversation(model, system, problem, Trajectory())
                reply = self.helper.answer(conversation, workspace, str.strip)
                edits = _tests_among(changes.collect(task_env, workspace).changes, task_env)
            if not edits:
                fault = fault or f"The model wrote none: {' '.join((reply or 'it met a limit.').split())}"
                break
            tests |= edits
            written = _with_tests(task_env, tests, self.helper.name)
            files = [
                posixpath.relpath(path, candidate.root or ".") for path in tests if task_env.conventions.is_code(path)
            ]
            found = checks.find_fault(written, files or list(candidate.neighbours))
            if not found:
                return tests
            fault = found
        shown = diffs.display(task_env.tree, tests, _MAX_DIFF)
        raise Rejected(Reason.NO_WRITTEN_TEST, fault.partition("\n")[0][:300], f"{fault}\n\n{shown}")

    def _problem(self, candidate: Candidate, task_env: TaskEnv, apply: str) -> str:
        return self.helper.prompt(
            __package__,
            "problem.txt",
            message=shorten(candidate.message.strip(), _MAX_MESSAGE),
            apply=apply,
            diff=diffs.display(task_env.tree, task_env.fix, _MAX_DIFF),
            neighbours=", ".join(candidate.neighbours),
            command=task_env.runner.command(task_env.task, candidate.neighbours[:1]),
        )


def _require_working_suite(candidate: Candidate, search: RecipeSearch) -> None:
    """Settle the environment on tests that exist, so that no model is paid where none can pass."""
    run = search.best_run(lambda task_env: task_env.run(task_env.fix, candidate.neighbours), good_enough=0.5)
    if not run.passed and (run.outcomes or run.broken or run.ended != "complete"):
        raise diagnosis.nothing_fixed(run)


def _tests_among(edits: Changes, task_env: TaskEnv) -> Changes:
    """Return the files that are written among the tests. Source, the runner's settings and deletions are dropped."""
    found = {}
    for path, file in edits.items():
        is_test = task_env.task.split.is_test(path) and path not in task_env.fix
        if is_test and file and file.mode != LINK and not task_env.is_test_config(path, file):
            found[path] = file
    return found


def _with_tests(task_env: TaskEnv, tests: Changes, writer: str) -> TaskEnv:
    task, parent = task_env.task, task_env.parent
    task = dataclasses.replace(task, tests=to_edits({**to_changes(task.tests), **tests}), test_writer=writer)
    return TaskEnv(task_env.sandbox_config, task_env.runner, task, parent.tree, conventions=parent.conventions)
