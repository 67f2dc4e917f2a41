"""One attempt, from task to result. There is no pytest in it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from pytest_commitarena import cache, trees
from pytest_commitarena.contestants.base import Contestant, Entrant, Notes, Turn, unfinished_changes
from pytest_commitarena.contestants.blame import is_models_doing
from pytest_commitarena.environments.workspace import WorkspaceFault
from pytest_commitarena.errors import BudgetExhausted, PatchFailed, ProviderError, TooLarge
from pytest_commitarena.models.chat import Call, ChatRequest, Piece, Reply
from pytest_commitarena.runs.desk import Desk
from pytest_commitarena.runs.result import Attempt, Result, Submission, Verdict, bare_result
from pytest_commitarena.scoring import blame, changes, review, verdict
from pytest_commitarena.scoring.bench import Bench, Host
from pytest_commitarena.scoring.runner import Runner
from pytest_commitarena.tasks import diffs, snapshots
from pytest_commitarena.tasks.model import to_changes, to_edits
from pytest_commitarena.text import printable, some
from pytest_commitarena.tracebacks import describe
from pytest_commitarena.trees import Changes

MAX_PATCH = 20_000
_MAX_LISTED = 50


class Arena:
    """Where attempts are made: one for each worker."""

    def __init__(self, desk: Desk, host: Callable[[], Host], runner: Callable[[str], Runner]) -> None:
        """`host` is asked for only when there is work, so that a replay needs no sandbox."""
        self._desk, self._host, self._runner = desk, host, runner
        self._bench = functools.lru_cache(maxsize=1)(self._open_bench)

    def run(self, attempt: Attempt, entrant: Entrant, contestant: Contestant) -> Result:
        """Make the attempt and record it. Any exception but Ctrl-C becomes a result with the verdict `error`."""
        return self.run_with(attempt, entrant, lambda: contestant)

    def run_with(self, attempt: Attempt, entrant: Entrant, find_contestant: Callable[[], Contestant]) -> Result:
        """Like `run`, for a contestant that a plugin may fail to provide."""
        try:
            found = self._desk.begin(attempt)
            if isinstance(found, Result):
                return found
            return self._desk.finish(self._make(attempt, entrant, find_contestant(), found))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            result = bare_result(attempt, entrant, **_error_fields(error))
        with suppress(Exception):  # The attempt may not be open: it never began, or has been recorded.
            return self._desk.finish(result)
        return result

    def _make(self, attempt: Attempt, entrant: Entrant, contestant: Contestant, found: Submission | None) -> Result:
        notes = found.notes if found else Notes()
        try:
            bench = self._bench(attempt.task_id)
            if found and found.changes is not None:
                handed_in: Changes = to_changes(found.changes)
            else:
                chat, relay = _Chat(self._desk, attempt), functools.partial(self._relay, attempt)
                handed_in = self._contest(attempt, contestant, Turn(bench, entrant, chat, relay, notes), chat)
            fields = judge(bench, handed_in)
        except _Lost as loss:
            fields = {"verdict": loss.verdict, "message": str(loss)}
        except BudgetExhausted as error:
            fields = {"verdict": "skipped", "message": str(error), "stop_reason": "budget"}
        except Exception as error:
            fields = _error_fields(error)
        said: dict[str, Any] = {
            "stop_reason": notes.stop_reason,
            "wall_time_s": round(notes.seconds, 3),
            "repeated_commands": notes.repeated_commands,
            "repaired": notes.repaired,
            "passed_over": notes.passed_over,
        }
        return bare_result(attempt, entrant, **(said | fields))

    def _open_bench(self, task_id: str) -> Bench:
        task = self._desk.task(task_id)
        tree = snapshots.load(task, lambda: self._desk.tree(task_id))
        return Bench(self._host(), self._runner(task.runner), task, tree)

    def _relay(self, attempt: Attempt, call: Call) -> Iterator[Piece]:
        yield (piece := self._desk.relay(attempt, call))
        while not piece.is_last:
            yield (piece := self._desk.relay(attempt, None))

    def _contest(self, attempt: Attempt, contestant: Contestant, turn: Turn, chat: _Chat) -> Changes:
        submission = Submission(turn.notes)
        try:
            tree = turn.bench.tree
            touched = trees.compare(tree, trees.apply(tree, _changes_of(contestant, turn)))
            if unsafe := [ascii(path) for path in touched if not trees.is_safe_path(path)]:
                raise _Lost("fail", f"The change has a path that no repository can hold: {some(unsafe)}.")
            base = to_edits({path: tree[path] for path in touched if path in tree})
            submission = dataclasses.replace(submission, changes=to_edits(touched), base=base)
            return touched
        except PatchFailed as error:
            raise _Lost("patch_failed", str(error)) from None
        except TooLarge as error:
            raise _Lost("fail", str(error)) from None
        except WorkspaceFault as fault:
            # An outside agent's program cannot be run again without its model.
            if not is_models_doing(turn, fault, can_replay=chat.was_called):
                raise
            turn.notes.stop_reason = "broke_workspace"
            raise _Lost(
                "fail", f"Its commands broke its workspace, so no change could be collected.\n{fault}"
            ) from None
        finally:
            self._desk.submit(attempt, submission)


@dataclasses.dataclass
class _Chat:
    """Calls an attempt's model, and remembers that it did."""

    desk: Desk
    attempt: Attempt
    was_called: bool = False

    def __call__(self, request: ChatRequest) -> Reply:
        self.was_called = True
        return self.desk.chat(self.attempt, request)


def _error_fields(error: BaseException) -> dict[str, Any]:
    return {"verdict": "error", "message": describe(error), "stop_reason": "error"}


def _changes_of(contestant: Contestant, turn: Turn) -> Changes:
    """Run the contestant. If its provider fails, a change that passes already is kept.

    One that does not pass gets no verdict, as the model might have gone on to fix it.
    """
    try:
        return contestant.attempt(turn)
    except ProviderError:
        so_far = unfinished_changes(turn)
        if not (so_far and judge(turn.bench, so_far)["verdict"] == "pass"):
            raise
        turn.notes.stop_reason = "provider_error"
        return so_far


class _Lost(Exception):
    """The model's own failure, with nothing to score."""

    def __init__(self, verdict: Verdict, message: str) -> None:
        super().__init__(message)
        self.verdict = verdict


def judge(bench: Bench, handed_in: Changes) -> dict[str, Any]:
    """The fields of a result that scoring decides."""
    scored, ignored, message = handed_in, list[str](), ""
    try:
        scored, ignored = blame.call(changes.divide, bench, handed_in)
        score = verdict.score(bench, scored)
    except blame.BrokenByChange as error:
        score, message = verdict.Score("fail", still_failing=list(bench.task.fail_to_pass)), str(error)
    fields = {
        "verdict": score.verdict,
        "message": message,
        "sandbox": bench.host.backend.name,
        "pins_hash": cache.digest(sorted(bench.task.environment.pins))[:12] if bench.prepared.environment else "",
        "patch": diffs.display(bench.tree, scored, MAX_PATCH),
        "ignored_test_edits": [printable(path) for path in ignored[:200]],
        "still_failing": score.still_failing[:_MAX_LISTED],
        "still_failing_count": len(score.still_failing),
        "broken": score.broken[:_MAX_LISTED],
        "broken_count": len(score.broken),
        "output": score.output,
        "evidence": score.evidence,
    }
    if score.verdict == "pass":
        fields["worth_a_look"] = [*score.doubts, *review.worth_a_look(bench, scored)]
        if bench.fix:
            fields["similarity"], fields["verbatim_tokens"] = review.closeness(bench, scored)
    return fields
