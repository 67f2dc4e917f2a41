"""Write the outcome of `commitarena compare`, as Markdown that is fit for a comment on a pull request."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_commitarena.report.analysis import setups
from pytest_commitarena.report.analysis.change import MIN_TASKS, Change, Verdict, measure
from pytest_commitarena.report.formats.markdown import escape
from pytest_commitarena.report.text.values import describe_ratio, describe_use, percent, points
from pytest_commitarena.runs.result import Result
from pytest_commitarena.util.text import count, joined, usd


@dataclass(frozen=True)
class Side:
    """One of the two set-ups."""

    name: str
    parts: Mapping[str, str]
    """The title of each part, with its digest."""
    results: Sequence[Result]
    paid_usd: float
    """What its attempts cost this time. Those that were stored cost nothing."""


@dataclass(frozen=True)
class Comment:
    """The verdict, and the text that explains it."""

    verdict: Verdict
    unfinished: int
    """How many attempts have no verdict."""
    markdown: str


def write(model: str, base: Side, changed: Side) -> Comment:
    titles = setups.changed_parts(base.parts, changed.parts)
    both = [*base.results, *changed.results]
    found, unfinished = measure(base.results, changed.results), sum(not result.is_finished for result in both)
    verdict: Verdict = "not enough evidence"
    if found is None:
        parts = ["No task has a verdict for both set-ups."]
    elif not setups.was_any_loaded(titles, both):
        parts = [escape(f"What changed never reached {model}, so any gap is chance. Does its harness read it?")]
    else:
        verdict, parts = found.verdict, [escape(_describe(model, found)), _table(base, changed, found)]
    lines = []
    for title in titles:
        side = changed if title in changed.parts else base
        state = "removed" if side is base else "edited" if title in base.parts else "added"
        finished = [result for result in side.results if result.is_finished]
        use = setups.use_of_parts(side.parts, finished)[title]
        lines.append(f"- {escape(title)} ({state}): {describe_use(title, use, len(finished))}")
    parts.append("\n".join(lines))
    if unfinished:
        parts.append(f"No verdict on {count(unfinished, 'attempt')}. Run this again, if need be with a higher cap.")
    parts.append(escape(f"This cost {usd(changed.paid_usd)}, and {usd(base.paid_usd)} for the base."))
    text = "\n\n".join([f"## The changed set-up for agents: {verdict}", *filter(None, parts)])
    return Comment(verdict, unfinished, f"{text}\n")


def _describe(model: str, found: Change) -> str:
    gap, (low, high) = found.rates[1] - found.rates[0], found.gap
    parts = [f"its rate changes by {_signed(gap)} points (95% range {_signed(low)} to {_signed(high)})"]
    if found.cost_ratio:
        parts.append(f"a task costs {describe_ratio(found.cost_ratio, 'less', 'more')}")
    text = f"With {model} on {count(found.tasks, 'task')}, {joined(parts)}."
    return f"{text} An answer takes {MIN_TASKS} tasks or more." if found.tasks < MIN_TASKS else text


def _signed(gap: float) -> str:
    text = points(gap)
    return f"+{text}" if int(text) > 0 else text


def _table(base: Side, changed: Side, found: Change) -> str:
    lines = ["| Set-up | Fixed | Cost per task |", "| --- | ---: | ---: |"]
    for side, rate, cost in zip((base, changed), found.rates, found.costs, strict=True):
        lines.append(f"| {escape(side.name)} | {percent(rate)} | {escape(usd(cost))} |")
    return "\n".join(lines)
