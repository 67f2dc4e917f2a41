"""Say which models seem to remember their tasks' fixes."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_commitarena.report.analysis.memory import DROP_THAT_MATTERS, YES, MemoryAnswer
from pytest_commitarena.report.text.values import percent, points
from pytest_commitarena.util.text import count

_FEWEST_TASKS = 5
"""On each side of a cutoff, for a fall to be worth a word."""


def sentences(answers: Sequence[MemoryAnswer]) -> list[str]:
    """Return a sentence for each model that remembers or may, or one for a fall that all share. Most runs have none."""
    if shared_fall := _describe_shared_fall(answers):
        return [shared_fall]
    return [_describe_suspect(one) for one in answers if one.is_suspect]


def _describe_shared_fall(answers: Sequence[MemoryAnswer]) -> str:
    """Say so if every model's rate falls far at its cutoff, and none stands out. Otherwise return ""."""
    falls = []
    for one in answers:
        if one.is_suspect or min(one.tasks_before, one.tasks_after) < _FEWEST_TASKS:
            return ""
        falls.append((one.rate_before or 0) - (one.rate_after or 0))
    if len(falls) < 2 or min(falls) < DROP_THAT_MATTERS:
        return ""
    size = " to ".join(dict.fromkeys([points(min(falls)), points(max(falls))]))
    return (
        f"Every model fixes less after its cutoff, by {size} points. The later tasks may be harder, or all may "
        "remember the earlier fixes. To tell which, add a model whose cutoff is before every task."
    )


def _describe_suspect(one: MemoryAnswer) -> str:
    verbatim = f"repeats the human fix word for word on {count(one.verbatim_tasks, 'task')}"
    if one.answer == YES:
        also = f", and {verbatim}" if one.is_pointed_out else ""
        return (
            f"{one.contestant} seems to remember fixes: after its cutoff it drops {_describe_drop(one)} against "
            f"the other models (95% range {points(one.low or 0)} to {points(one.high or 0)}){also}."
        )
    fall = ""
    if one.rate_before is not None and one.rate_after is not None and one.rate_before > one.rate_after:
        fall = f", and falls from {percent(one.rate_before)} before its cutoff to {percent(one.rate_after)} after"
    return f"{one.contestant} may remember fixes: it {verbatim}{fall}."


def _describe_drop(one: MemoryAnswer) -> str:
    size = points(one.drop or 0)
    return f"{size} {'point' if size in ('1', '-1') else 'points'}"
