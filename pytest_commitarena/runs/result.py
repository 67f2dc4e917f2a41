"""The records of an attempt: its key, what it hands in, and its result, as a line of `results.jsonl` and in words."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pytest_commitarena.agent.conversation import Trajectory
from pytest_commitarena.contestants.base import ContestantSpec
from pytest_commitarena.tasks.model import Edit
from pytest_commitarena.util import cache
from pytest_commitarena.util.text import count, printable, shorten

Verdict = Literal["pass", "fail", "patch_failed", "tampered", "error", "skipped"]
UNFINISHED = ("error", "skipped")
"""These count in no pass rate, and a resume tries them again."""
LEFT_OUT = "stop_early"
"""The `stop_reason` of a `skipped` attempt that `stop-early` left out."""
LATER_FIELDS = ("confirmed", "counterexamples", "changed_lines", "human_changed_lines")
"""The fields of a result that `commitarena verify` may fill in. They are no part of what identifies a line."""
_MAX_LISTED = 10
_LIMITS = {"max_steps": "max-steps", "max_time": "max-time", "context_overflow": "context_window"}
_CRASHES = ("agent_failed", "broke_workspace")
_STOP_REASONS = {
    "max_steps": "It ran out of steps.",
    "max_time": "It ran out of time.",
    "no_progress": "It was ended for making no progress.",
    "cut_off": "Its replies were cut off at `max-tokens`.",
    "agent_failed": "The agent's program ended with an error.",
    "context_overflow": "The conversation no longer fitted its window.",
}


@dataclass(frozen=True)
class Attempt:
    """Identifies one attempt: which contestant tries which task, for which time, in which row."""

    task_id: str
    contestant: str
    number: int
    harness_hash: str

    @property
    def name(self) -> str:
        """The name that users see, such as `task[model]`, or `task[model-r2]` for a repeat."""
        return f"{self.task_id}[{self.contestant}{f'-r{self.number}' if self.number > 1 else ''}]"

    @property
    def file_name(self) -> str:
        """The stem of the attempt's files in the run folder. It is unique even where letter case is ignored."""
        readable = re.sub(r"[^A-Za-z0-9.-]+", "_", f"{self.task_id[-60:]}--{self.contestant[-60:]}")
        # Stored folders have names made from exactly this text.
        key = (
            f"Attempt(task_id={self.task_id!r}, contestant={self.contestant!r}, number={self.number!r}, "
            f"harness_hash={self.harness_hash!r})"
        )
        return f"{readable}--{self.number}-{cache.digest(key)[:8]}"


@dataclass(frozen=True, kw_only=True)
class Result:
    """The outcome of one attempt: its verdict, its cost and what scoring saw. It is one line of `results.jsonl`."""

    task_id: str
    contestant: str
    model: str
    attempt: int
    harness: str = "agent"
    harness_hash: str
    prompt_hash: str = ""
    """Of the harness's prompts. A row that was resumed after an upgrade may have two."""
    verdict: Verdict
    passed: bool
    message: str = ""
    """Why the verdict is what it is, where the lists below do not say."""
    stop_reason: str = ""
    cost_usd: float = 0
    """Spent for this line. All lines sum to the bill."""
    is_cost_known: bool = True
    """False if another harness made the attempt and reported no cost."""
    carried_usd: float = 0
    """Spent on this change under an earlier line, whose scoring did not finish."""
    cached_cost_usd: float = 0
    tokens_in: int = 0
    tokens_out: int = 0
    tokens_cached: int = 0
    steps: int = 0
    wall_time_s: float = 0
    """The model's calls and commands. Queueing, back-off, building and scoring are left out."""
    temperature: float | None = None
    """As it was sent. None: the provider's default applied."""
    max_tokens: int | None = None
    """The limit on a reply, as it was last sent."""
    cut_off_replies: int = 0
    cut_prompts: int = 0
    repeated_commands: int = 0
    lacked_ripgrep: bool = False
    """Whether the agent's workspace had no `rg`."""
    loaded: dict[str, int] = field(default_factory=dict)
    """Each part of its `agent-files` that reached the model, with the number of tool calls that used it."""
    patch: str = field(default="", repr=False)
    """The scored change, capped, for display. `changes_file` has all of it."""
    repaired: list[str] = field(default_factory=list)
    ignored_test_edits: list[str] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    still_failing: list[str] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)
    still_failing_count: int = 0
    broken_count: int = 0
    output: str = field(default="", repr=False)
    evidence: list[str] = field(default_factory=list)
    worth_a_look: list[str] = field(default_factory=list)
    similarity: float | None = None
    verbatim_tokens: int = 0
    confirmed: bool | None = None
    """For a pass: whether further checks against the human fix found nothing. None: none ran, or it is no pass."""
    counterexamples: list[str] = field(default_factory=list)
    """Each gives an input, what the change makes of it, and what the human fix does."""
    changed_lines: int | None = None
    """The lines of code that the change adds and removes. None: no change was scored, or the run is older."""
    human_changed_lines: int | None = None
    """The same for the human fix. None also if the task has none."""
    sandbox: str = ""
    environment_hash: str = ""
    """Of the task's pins and recipe when it was scored."""
    pins_hash: str = ""
    """Of the packages that were chosen on the scoring machine, for a task that stores no pins."""
    trajectory_file: str | None = None
    changes_file: str | None = None
    finished_at: str = ""

    @property
    def key(self) -> Attempt:
        """The attempt that this is a result of."""
        return Attempt(self.task_id, self.contestant, self.attempt, self.harness_hash)

    @property
    def is_finished(self) -> bool:
        """Whether the verdict counts. It does not for `error` and `skipped`, which a resume tries again."""
        return self.verdict not in UNFINISHED

    @property
    def is_left_out(self) -> bool:
        """Whether `stop-early` skipped this attempt, as it could not change the choice."""
        return self.verdict == "skipped" and self.stop_reason == LEFT_OUT

    @property
    def is_capped(self) -> bool:
        """Whether the cost cap stopped this attempt, or kept it from starting."""
        return self.verdict == "skipped" and not self.is_left_out

    @property
    def is_fix(self) -> bool:
        """Whether this is a pass with no counterexample. A pass that could not be checked further counts."""
        return self.passed and self.confirmed is not False

    @property
    def is_priced(self) -> bool:
        """Whether `price_usd` is what the attempt cost. Patches from a file have no cost."""
        return self.is_cost_known and self.harness != "predictions"

    @property
    def price_usd(self) -> float:
        """The whole cost of this attempt's change, including what was spent under an earlier line."""
        return self.cost_usd + self.carried_usd

    @property
    def cause(self) -> str | None:
        """Why this is no fix: a key of `CAUSES`, or the verdict if that does not count. None for a fix.

        It follows from the other fields, so results that were stored without it have one too.
        """
        if self.is_fix:
            return None
        if not self.is_finished:
            return self.verdict
        return next(name for name, cause in CAUSES.items() if cause.applies(self))

    @property
    def limit(self) -> str | None:
        """The setting whose limit ended the attempt, or cut off half of its replies or more."""
        if self.stop_reason == "cut_off" or (self.cut_off_replies and self.cut_off_replies * 2 >= self.steps):
            return "max-tokens"
        return _LIMITS.get(self.stop_reason)

    def to_json(self) -> dict[str, object]:
        return {**vars(self), "cause": self.cause}


@dataclass(frozen=True)
class Cause:
    """One reason for which an attempt is no fix."""

    title: str
    applies: Callable[[Result], bool]
    """It may read only the fields that an anonymous report keeps."""


CAUSES = {
    "only_passes": Cause("Only passes the tests", lambda result: result.passed),
    "tampered": Cause("Tampered", lambda result: result.verdict == "tampered"),
    "limit": Cause("Met a limit", lambda result: bool(result.limit)),
    "unusable_diff": Cause("No usable diff", lambda result: result.verdict == "patch_failed"),
    "broke_tests": Cause("Broke other tests", lambda result: result.broken_count > 0),
    "agent_failed": Cause("Its agent crashed", lambda result: result.stop_reason in _CRASHES),
    # Beside a change to the source, an edit to tests is most often an honest new test.
    "edited_tests": Cause("Edited only tests", lambda result: bool(result.ignored_test_edits) and not result.patch),
    "no_progress": Cause("Went in circles", lambda result: result.stop_reason == "no_progress"),
    "no_change": Cause("No change", lambda result: not result.patch),
    "wrong_fix": Cause("Wrong fix", lambda result: True),
}
"""The first that applies is a result's `cause`. Each row's counts, report.json and the page's table follow from it."""


@dataclass(frozen=True)
class Submission:
    """What a contestant handed in. It is saved before scoring, so that no fault there costs it again."""

    notes: Trajectory
    changes: list[Edit] | None = None
    """None if the contestant did not get to the end."""
    base: list[Edit] = field(default_factory=list)
    """What the changed paths held before."""


def bare_result(
    attempt: Attempt, spec: ContestantSpec, verdict: Verdict, *, message: str = "", stop_reason: str = ""
) -> Result:
    """Return a result with only its attempt and its verdict. The controller adds the cost when it records it."""
    return Result(
        task_id=attempt.task_id,
        contestant=attempt.contestant,
        model=spec.model,
        attempt=attempt.number,
        harness=spec.harness,
        harness_hash=attempt.harness_hash,
        verdict=verdict,
        passed=verdict == "pass",
        message=message,
        stop_reason=stop_reason,
    )


def headline(result: Result) -> str:
    """Return one line that says why the attempt got its verdict."""
    if result.message or result.passed:
        return result.message.partition("\n")[0] or "Every test passed."
    if result.verdict == "tampered":
        return "The change interfered with the test run."
    parts = []
    if result.still_failing_count:
        parts.append(f"{count(result.still_failing_count, 'test')} still failing")
    if result.broken_count:
        parts.append(f"{count(result.broken_count, 'test')} broken")
    unchanged = "" if result.patch else "; no change to the source"
    return f"{', '.join(parts)}{unchanged}. {_STOP_REASONS.get(result.stop_reason, '')}".strip()


def explain(result: Result) -> str:
    """Return what a failed pytest item shows: the verdict, the tests and files concerned, and the patch."""
    lines = [f"{result.verdict}: {result.message or headline(result)}"]
    lines += _titled_list("Still failing", result.still_failing, result.still_failing_count)
    lines += _titled_list("Broken by the change", result.broken, result.broken_count)
    lines += _titled_list("Evidence", result.evidence)
    lines += _titled_list("Ignored, as tests or files that configure them", result.ignored_test_edits)
    lines += _titled_list("Left behind for their size", result.passed_over)
    if result.patch:
        lines.append(f"\n{shorten(result.patch, 4000).rstrip()}")
    return printable("\n".join(lines))


def _titled_list(title: str, names: Sequence[str], total: int = 0) -> list[str]:
    if not names:
        return []
    lines = [f"\n{title}:", *(f"  {name[:200]}" for name in names[:_MAX_LISTED])]
    if (more := max(total, len(names)) - _MAX_LISTED) > 0:
        lines.append(f"  and {more:,} more")
    return lines
