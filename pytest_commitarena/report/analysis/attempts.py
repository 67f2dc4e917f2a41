"""Classify one attempt: whether its pass was confirmed, and which cautions apply to it.

Workers import this module, so it imports none of the statistics.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pytest_commitarena.runs.result import Result

CONFIRMED, DOUBTED, UNCHECKED = "confirmed", "counterexample", "not checked"
LONG_VERBATIM = 60
"""This many tokens in a row that equal the human fix's are more likely memory than coincidence."""


def is_doubted(result: Result) -> bool:
    """Return whether this is a pass with a counterexample."""
    return result.passed and not result.is_fix


def is_unchecked(result: Result) -> bool:
    return result.passed and result.confirmed is None


def check_status(result: Result) -> str:
    """Return `CONFIRMED`, `DOUBTED` or `UNCHECKED` for a pass, and "" for any other verdict."""
    if not result.passed:
        return ""
    if is_unchecked(result):
        return UNCHECKED
    return DOUBTED if is_doubted(result) else CONFIRMED


def has_long_verbatim_match(result: Result) -> bool:
    return result.verbatim_tokens >= LONG_VERBATIM


@dataclass(frozen=True)
class Caution:
    """A kind of event that is counted for each contestant and shown beside its pass rate."""

    key: str
    """Its key in `Row.cautions`, and so in report.json."""
    singular: str
    plural: str
    count: Callable[[Result], int]
    """How often it happened in one attempt."""
    applies_to_controls: bool = True


def _for_verdict(verdict: str, singular: str, plural: str) -> Caution:
    return Caution(verdict, singular, plural, lambda result: result.verdict == verdict)


ERROR = _for_verdict("error", "error", "errors")
SKIPPED = Caution("skipped", "skipped", "skipped", lambda result: result.is_capped)
LEFT_OUT = Caution("left out", "left out by stop-early", "left out by stop-early", lambda result: result.is_left_out)
PATCH_FAILED = _for_verdict("patch_failed", "unusable diff", "unusable diffs")
TAMPERED = _for_verdict("tampered", "tampered", "tampered")
CUT_OFF = Caution("cut off", "reply cut off", "replies cut off", lambda result: result.cut_off_replies)
PROMPT_CUT = Caution("prompt cut", "prompt cut by Ollama", "prompts cut by Ollama", lambda result: result.cut_prompts)
WORTH_A_LOOK = Caution(
    "worth a look", "pass worth a look", "passes worth a look", lambda result: bool(result.worth_a_look)
)
VERBATIM = Caution(
    "verbatim", "long verbatim match", "long verbatim matches", has_long_verbatim_match, applies_to_controls=False
)
CAUTIONS = (ERROR, SKIPPED, LEFT_OUT, PATCH_FAILED, TAMPERED, CUT_OFF, PROMPT_CUT, WORTH_A_LOOK, VERBATIM)
"""In the order in which they are shown."""


def count_cautions(results: Sequence[Result], *, is_control: bool) -> dict[str, int]:
    """Return how often each caution occurs in one contestant's results, by key. Those that never do are left out."""
    counts = {
        caution.key: sum(map(caution.count, results))
        for caution in CAUTIONS
        if caution.applies_to_controls or not is_control
    }
    return {key: times for key, times in counts.items() if times}
