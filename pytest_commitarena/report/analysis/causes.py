"""Name the main reason why an attempt failed.

To add a cause, add an entry to `CAUSES`. Each row's count, report.json and the page's table follow from it.
"""

from __future__ import annotations

from collections.abc import Callable

from pytest_commitarena.runs.result import Result

CAUSES: dict[str, Callable[[Result], bool]] = {
    "no usable diff": lambda result: result.verdict == "patch_failed",
    "tampered": lambda result: result.verdict == "tampered",
    "broke other tests": lambda result: result.broken_count > 0 and not result.still_failing_count,
    "no progress": lambda result: result.stop_reason == "no_progress" or _repeated_many_commands(result),
    "out of steps": lambda result: result.stop_reason == "max_steps" and not _half_were_cut_off(result),
    "out of time": lambda result: result.stop_reason == "max_time",
    "out of context": lambda result: result.stop_reason == "context_overflow",
    "replies cut off": lambda result: ran_out_of_reply_tokens(result),
    "no edit": lambda result: not result.patch,
    "wrong fix": lambda result: True,
}
"""Each cause with its test, in order of precedence. The names are keys in report.json.

A test may only read fields that `report/anonymous.py` lists, or an anonymous report would give another cause.
"""


def failure_cause(result: Result) -> str:
    return next(name for name, applies in CAUSES.items() if applies(result))


def ran_out_of_reply_tokens(result: Result) -> bool:
    """Return whether the limit on a reply's length ended the attempt, or cut off half of its replies or more."""
    return result.stop_reason == "cut_off" or (result.cut_off_replies > 0 and _half_were_cut_off(result))


def _half_were_cut_off(result: Result) -> bool:
    return result.cut_off_replies * 2 >= result.steps


def _repeated_many_commands(result: Result) -> bool:
    return result.repeated_commands >= max(3, result.steps / 4)
