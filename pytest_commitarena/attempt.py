"""Make one attempt, from task to result: run the contestant, score its change and check a pass. No pytest is in it."""

from __future__ import annotations

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Protocol, TypedDict

from pytest_commitarena.agent.conversation import Trajectory
from pytest_commitarena.contestants.agent_files import parts
from pytest_commitarena.contestants.base import AttemptContext, Contestant, ContestantSpec, unfinished_changes
from pytest_commitarena.environments.workspace import WorkspaceFault
from pytest_commitarena.errors import BudgetExhausted, PatchFailed, ProviderError, TooLarge
from pytest_commitarena.models.chat import ChatRequest, HttpRequest, Reply, ResponseChunk
from pytest_commitarena.runs.controller_api import ControllerAPI
from pytest_commitarena.runs.result import Attempt, Result, Submission, Verdict, bare_result
from pytest_commitarena.scoring import blame, hidden_tests
from pytest_commitarena.scoring.changes import size_of
from pytest_commitarena.scoring.checks import Check, Findings, run_checks
from pytest_commitarena.scoring.runner import Runner
from pytest_commitarena.scoring.task_env import SandboxConfig, TaskEnv
from pytest_commitarena.scoring.verdict import Score, require_scorable, score_changes
from pytest_commitarena.tasks import diffs
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import to_changes, to_edits
from pytest_commitarena.tasks.repos import snapshots
from pytest_commitarena.util import cache, trees
from pytest_commitarena.util.text import describe_error, printable, some
from pytest_commitarena.util.trees import Changes

MAX_PATCH = 20_000
_MAX_TESTS_LISTED, _MAX_PATHS_LISTED = 50, 200
_log = logging.getLogger(__name__)


class Parts(Protocol):
    """The plugged-in parts that an attempt needs. The registry provides them."""

    @property
    def checks(self) -> Sequence[Check]:
        """The checks to run on each pass."""

    @property
    def conventions(self) -> Conventions:
        """What files and code look like in each language."""

    def contestant(self, spec: ContestantSpec) -> Contestant:
        """Return the harness or control that `spec` names."""

    def runner(self, name: str) -> Runner:
        """Return the test runner of that name."""


class ModelFailed(Exception):
    """The model's own failure, which leaves no change to score."""

    def __init__(self, verdict: Verdict, message: str) -> None:
        super().__init__(message)
        self.verdict = verdict


class AttemptRunner:
    """Makes attempts, one at a time, and has the controller record each. Every worker has one."""

    def __init__(self, controller: ControllerAPI, parts: Parts, sandbox_config: Callable[[], SandboxConfig]) -> None:
        """`sandbox_config` is called only when there is work, so that a replay needs no sandbox."""
        self._controller, self._parts, self._sandbox_config = controller, parts, sandbox_config
        self._task_env = functools.lru_cache(maxsize=1)(self._open_task_env)

    def run(self, attempt: Attempt, spec: ContestantSpec) -> Result:
        """Make the attempt and record it. Any exception but Ctrl-C becomes a result with the verdict `error`."""
        try:
            stored = self._controller.begin(attempt)
            if isinstance(stored, Result):
                return stored
            return self._controller.finish(self._make(attempt, spec, stored))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            result = bare_result(attempt, spec, "error", message=describe_error(error), stop_reason="error")
        with suppress(Exception):  # The attempt may not be open: it never began, or has been recorded.
            return self._controller.finish(result)
        return result

    def _make(self, attempt: Attempt, spec: ContestantSpec, submitted: Submission | None) -> Result:
        """Return the attempt's result. A change that an earlier run `submitted` is only scored."""
        trajectory = submitted.notes if submitted else Trajectory()
        try:
            _log.info("%s: preparing the environment", attempt.name)
            task_env = self._task_env(attempt.task_id, spec.prompt)
            if submitted and submitted.changes is not None:
                changes: Changes = to_changes(submitted.changes)
            else:
                _log.info("%s: running the contestant", attempt.name)
                changes = self._run_contestant(attempt, spec, task_env, trajectory)
            _log.info("%s: scoring %d changed files", attempt.name, len(changes))
            score = score_changes(task_env, changes)
            result = with_score(bare_result(attempt, spec, score.verdict), task_env, score)
            if score.verdict == "pass":
                _log.info("%s: checking the pass", attempt.name)
                result = _with_findings(result, run_checks(self._parts.checks, task_env, score.changes))
        except ModelFailed as failure:
            result = bare_result(attempt, spec, failure.verdict, message=str(failure))
        except BudgetExhausted as error:
            result = bare_result(attempt, spec, "skipped", message=str(error), stop_reason="budget")
        except Exception as error:
            result = bare_result(attempt, spec, "error", message=describe_error(error), stop_reason="error")
        loaded = parts.usage(spec.agent_files, spec.harness, trajectory) if spec.agent_tree else {}
        return _with_trajectory(dataclasses.replace(result, loaded=loaded), trajectory)

    def _open_task_env(self, task_id: str, prompt: str) -> TaskEnv:
        task = self._controller.task(task_id)
        if prompt == "issue":
            task = hidden_tests.as_scored(task, self._parts.conventions)
        tree = snapshots.load(task, lambda: self._controller.tree(task_id))
        runner = self._parts.runner(task.runner)
        return TaskEnv(self._sandbox_config(), runner, task, tree, conventions=self._parts.conventions)

    def _run_contestant(
        self, attempt: Attempt, spec: ContestantSpec, task_env: TaskEnv, trajectory: Trajectory
    ) -> Changes:
        """Return the contestant's change set, or raise `ModelFailed`. Its work is submitted whatever happens."""
        model = _ModelClient(self._controller, attempt)
        ctx = AttemptContext(task_env, spec, model.chat, model.relay, trajectory)
        contestant, submission, tree = self._parts.contestant(spec), Submission(trajectory), task_env.tree
        try:
            if contestant.needs != "nothing":  # No model is paid for an attempt that could get no verdict.
                require_scorable(task_env)
            changes = trees.compare(tree, trees.apply(tree, _changes_of(contestant, ctx)))
            if unsafe := [ascii(path) for path in changes if not trees.is_safe_path(path)]:
                raise ModelFailed("fail", f"The change has a path that no repository can hold: {some(unsafe)}.")
            base = to_edits({path: tree[path] for path in changes if path in tree})
            submission = dataclasses.replace(submission, changes=to_edits(changes), base=base)
            return changes
        except PatchFailed as error:
            raise ModelFailed("patch_failed", str(error)) from None
        except TooLarge as error:
            raise ModelFailed("fail", str(error)) from None
        except WorkspaceFault as fault:
            # An outside agent's program cannot be run again without its model.
            if not blame.is_caused_by_commands(fault, task_env, ctx.workspace, can_replay=model.has_chatted):
                raise
            trajectory.stop_reason = "broke_workspace"
            message = f"Its commands broke its workspace, so no change could be collected.\n{fault}"
            raise ModelFailed("fail", message) from None
        finally:
            self._controller.submit(attempt, submission)


@dataclasses.dataclass
class _ModelClient:
    """Calls one attempt's model through the controller."""

    controller: ControllerAPI
    attempt: Attempt
    has_chatted: bool = False

    def chat(self, request: ChatRequest) -> Reply:
        self.has_chatted = True
        return self.controller.chat(self.attempt, request)

    def relay(self, request: HttpRequest) -> Iterator[ResponseChunk]:
        yield (chunk := self.controller.relay(self.attempt, request))
        while not chunk.is_last:
            yield (chunk := self.controller.relay(self.attempt, None))


def _changes_of(contestant: Contestant, ctx: AttemptContext) -> Changes:
    """Run the contestant. If its provider fails, a change that passes already is kept.

    One that does not pass gets no verdict, as the model might have gone on to fix it. That favours the model a
    little, so the report counts such passes. An attempt that the cap ends is never scored, as the cap ends long
    attempts first.
    """
    try:
        return contestant.attempt(ctx)
    except ProviderError:
        so_far = unfinished_changes(ctx)
        if not (so_far and score_changes(ctx.task_env, so_far).verdict == "pass"):
            raise
        ctx.trajectory.stop_reason = "provider_error"
        return so_far


class Sizes(TypedDict):
    """The fields of a `Result` that give the size of its change and of the human fix."""

    changed_lines: int
    human_changed_lines: int | None


def sizes(task_env: TaskEnv, changes: Changes) -> Sizes:
    human = size_of(task_env, task_env.fix) if task_env.fix else None
    return Sizes(changed_lines=size_of(task_env, changes), human_changed_lines=human)


def with_score(result: Result, task_env: TaskEnv, score: Score) -> Result:
    were_pins_chosen_here = task_env.built.environment is not None
    return dataclasses.replace(
        result,
        message=score.message,
        sandbox=task_env.sandbox_config.backend.name,
        pins_hash=cache.digest(sorted(task_env.task.environment.pins))[:12] if were_pins_chosen_here else "",
        patch=diffs.display(task_env.tree, score.changes, MAX_PATCH),
        ignored_test_edits=[printable(path) for path in score.ignored[:_MAX_PATHS_LISTED]],
        still_failing=score.still_failing[:_MAX_TESTS_LISTED],
        still_failing_count=len(score.still_failing),
        broken=score.broken[:_MAX_TESTS_LISTED],
        broken_count=len(score.broken),
        output=score.output,
        evidence=score.evidence,
        worth_a_look=score.warnings,
        **sizes(task_env, score.changes),
    )


def _with_findings(result: Result, findings: Findings) -> Result:
    return dataclasses.replace(
        result,
        worth_a_look=[*result.worth_a_look, *findings.worth_a_look],
        similarity=findings.similarity,
        verbatim_tokens=findings.verbatim_tokens,
        confirmed=findings.confirmed,
        counterexamples=findings.counterexamples,
    )


def _with_trajectory(result: Result, trajectory: Trajectory) -> Result:
    return dataclasses.replace(
        result,
        stop_reason=result.stop_reason or trajectory.stop_reason,
        wall_time_s=round(trajectory.seconds, 3),
        repeated_commands=trajectory.repeated_commands,
        repaired=trajectory.repaired,
        passed_over=trajectory.passed_over,
        lacked_ripgrep=trajectory.lacked_ripgrep,
    )
