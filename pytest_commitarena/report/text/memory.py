"""Say whether each model solved its tasks or remembered their fixes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from pytest_commitarena.report.analysis.memory import (
    DROP_THAT_MATTERS,
    LIKE_THE_OTHERS,
    NO,
    NO_OTHER_MODEL,
    UNKNOWN_CUTOFF,
    YES,
    MemoryAnswer,
)
from pytest_commitarena.report.text.values import percent, points
from pytest_commitarena.util.text import count, joined, some

_MAX_DESCRIBED = 2
"""Up to this many models that remember, or may, get a sentence each."""
_FEWEST_TASKS = 5
"""On each side of a cutoff, for a fall to be worth a word."""
_MAX_NAMED = 4
"""A longer list of the other models is cut short."""


def sentences(answers: Sequence[MemoryAnswer]) -> list[str]:
    """Return the sentences on memory: first the models that remember or may, then the rest by answer."""
    if shared_fall := _describe_shared_fall(answers):
        return [shared_fall]
    suspects = sorted((one for one in answers if one.is_suspect), key=lambda one: one.answer != YES)
    groups: dict[str, list[str]] = defaultdict(list)
    for one in answers:
        if not one.is_suspect:
            groups[_template(one)].append(one.contestant)
    rest = [_fill(template, names) for template, names in groups.items()]
    if len(suspects) <= _MAX_DESCRIBED:
        return [*map(_describe_suspect, suspects), *rest]
    return [*_describe_many_suspects(suspects), *rest]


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


def _describe_many_suspects(suspects: Sequence[MemoryAnswer]) -> list[str]:
    """Return a sentence that names every model with a "yes", and one that names the others that are pointed out."""
    dropping = [f"{one.contestant} (by {_describe_drop(one)})" for one in suspects if one.answer == YES]
    repeating = [f"{one.contestant} ({count(one.verbatim_tasks, 'task')})" for one in suspects if one.answer != YES]
    found = []
    if dropping:
        found.append(f"A drop after the cutoff, beyond the other models', suggests memory in {joined(dropping)}.")
    if repeating:
        found.append(f"Repeating the human fix word for word suggests memory in {joined(repeating)}.")
    return found


def _template(one: MemoryAnswer) -> str:
    """Return the sentence for a model that is no suspect, with fields for `_fill`. Models that share it are grouped."""
    if one.answer == UNKNOWN_CUTOFF:
        return (
            "No cutoff is known for {names}, so {it} may have seen these fixes in training; set `cutoff` to test that."
        )
    if one.answer == NO_OTHER_MODEL:
        return "It takes a second model to tell whether {names} {remembers} fixes, as later tasks may just be harder."
    if one.answer == LIKE_THE_OTHERS:
        return "{names} {drops} no more at the cutoff than the other models, but memory that all share would not show."
    if one.answer == NO and one.drop is not None:
        return f"No sign of memory in {{names}}: any drop at the cutoff is under {points(DROP_THAT_MATTERS)} points."
    if not one.tasks_before and not one.tasks_after:
        return "The tasks have no dates, so {names} may have seen their fixes in training."
    if not one.tasks_before:
        return "Every dated task is newer than the cutoff of {names}, so {it} cannot have seen those fixes."
    if not one.tasks_after:
        return "No task is dated after the cutoff of {names}, so {it} may have seen these fixes in training."
    return "There are too few tasks to tell whether {names} {remembers} fixes."


def _fill(template: str, names: Sequence[str]) -> str:
    if len(names) == 1:
        return template.format(names=names[0], it="it", remembers="remembers", drops="drops")
    listed = joined(names) if len(names) <= _MAX_NAMED else some(names)
    return template.format(names=listed, it="they", remembers="remember", drops="drop")


def _describe_drop(one: MemoryAnswer) -> str:
    size = points(one.drop or 0)
    return f"{size} {'point' if size in ('1', '-1') else 'points'}"
