"""Write the answer that every format starts with: which model to use, how sure that is, its cost, and the next step."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_commitarena.report.analysis import fairness, task_groups
from pytest_commitarena.report.analysis.leaderboard import Leaderboard, Row
from pytest_commitarena.report.analysis.provenance import uses_issues
from pytest_commitarena.report.analysis.recommendation import Recommendation
from pytest_commitarena.report.text.values import chance_text, count_passes, describe_ratio, percent, points
from pytest_commitarena.report.text.warnings import control_faults
from pytest_commitarena.runs.result import CAUSES
from pytest_commitarena.util.text import count, joined, some, usd

_WEAK_BELOW, _FEW_TASKS = 0.8, 10
"""A pick with a lower chance, or from fewer tasks, is one to use "for now"."""
_EVEN_SHARE = 0.8
"""A model that finished less than this share of another's tasks should catch up."""


@dataclass(frozen=True)
class Answer:
    """The report's finding, in about 60 words."""

    headline: str
    reasons: str = ""
    next_step: str = ""
    caveat: str = ""
    """What may have decided the order instead of the models. It is shown before the rest."""

    def sentences(self) -> list[str]:
        return [text for text in (self.caveat, self.headline, self.reasons, self.next_step) if text]


def answer(leaderboard: Leaderboard) -> Answer:
    """Return the finding. No model is picked unless two share a task and something was fixed."""
    choice = leaderboard.choice
    if choice is None:
        return _answer_without_choice(leaderboard) if leaderboard.models else _answer_without_models(leaderboard)
    best, pick = choice.best, leaderboard.models[0]
    caveat, remedy = _caveat(leaderboard, choice)
    reasons = [
        f"It {_describe_results(pick)}.",
        f"The chance that it is as good as the best, within {count(int(points(choice.margin)), 'point')}, "
        f"is {chance_text(choice.chances[best])}.",
        _compare_prices(choice),
    ]
    for one in leaderboard.memory:
        if one.is_suspect and one.contestant in (best, choice.best_buy):
            reasons.append(f"{one.contestant} may remember fixes, and do worse on new bugs.")
    is_weak = choice.chances[best] < _WEAK_BELOW and not leaderboard.too_easy_for
    is_provisional = caveat or is_weak or choice.tasks[best] < _FEW_TASKS
    headline = f"Use {best} for now." if is_provisional else f"Use {best}."
    step = remedy or _next_step(leaderboard, choice)
    return Answer(headline, " ".join(filter(None, reasons)), f"Next: {step}", caveat)


def _answer_without_models(leaderboard: Leaderboard) -> Answer:
    rows = leaderboard.rows
    if not rows or not all(row.is_control and row.scores for row in rows):
        return Answer("No model has a result that counts, so there is nothing to compare yet.")
    results = f"{joined([f'{row.contestant} fixed {row.overall}' for row in rows])}."
    if any(map(control_faults, rows)) or not all(one.result.is_finished for one in leaderboard.run.attempts):
        return Answer("The controls did not all end as they should.", results)
    return Answer("All is well: each control did what it should.", results, "Next: run models on these tasks.")


def _answer_without_choice(leaderboard: Leaderboard) -> Answer:
    first, *others = leaderboard.models
    if not any(row.overall.passes for row in leaderboard.models):
        causes = [cause for row in leaderboard.models for cause, times in row.causes.items() for _ in range(times)]
        commonest = CAUSES[max(sorted(set(causes)), key=causes.count)].title.lower()
        headline = "No model fixed anything." if others else f"{first.contestant} fixed nothing."
        return Answer(headline, f"The commonest cause was: {commonest}.", "Next: read a few attempts in the report.")
    if others:
        return Answer("The models have too few tasks in common.", next_step="Next: run them on the same tasks.")
    return Answer(
        f"{first.contestant} {_describe_results(first)}.",
        f"On tasks like these, its rate is probably {percent(first.overall.low)} to {percent(first.overall.high)}.",
        "Next: run a second model, to compare.",
    )


def _describe_results(row: Row) -> str:
    text = f"fixed {percent(row.overall.rate)} of {count(row.overall.tasks, 'task')}"
    if not row.is_priced:
        return text
    return f"{text}, at {usd(row.cost_per_attempt)} a task" if row.cost_per_attempt else f"{text}, at no cost"


def _compare_prices(choice: Recommendation) -> str:
    """Compare the pick with the best buy, or with its cheapest close rival if it is the best buy itself."""
    buy = choice.best_buy
    if buy != choice.best:
        saving = f"at {usd(choice.costs[buy])} a task"
        if buy in choice.cost_ratios:
            saving = describe_ratio(choice.cost_ratios[buy], "cheaper", "more expensive")
        return f"The best buy is {buy}: {saving}, with a {chance_text(choice.chances[buy])} chance of being as good."
    rivals = [name for name in choice.close if name in choice.cost_ratios and choice.costs[name] >= choice.costs[buy]]
    if not rivals:
        return ""
    rival = min(rivals, key=choice.costs.__getitem__)
    low, high = choice.cost_ratios[rival]
    if low <= 1:
        return f"{rival} is close, and may cost no more."
    text = f"{rival} is close, but {choice.best} is {describe_ratio((1 / high, 1 / low), 'cheaper', '')}"
    low, high = choice.time_ratios.get(rival, (0, 0))
    return f"{text} and {describe_ratio((1 / high, 1 / low), 'faster', '')}." if low > 1 else f"{text}."


def _caveat(leaderboard: Leaderboard, choice: Recommendation) -> tuple[str, str]:
    """Return how a limit or uneven checks may have decided the order, and the remedy. Both are usually empty."""
    parts, settings = [], set[str]()
    for row in leaderboard.models:
        if row.contestant not in leaderboard.run.replaced and (limits := fairness.decisive_limits(leaderboard, row)):
            failures = " and ".join(f"{count(times, 'attempt')} at {setting}" for setting, times in limits.items())
            parts.append(f"{row.contestant} failed {failures}")
            settings.update(limits)
    if parts:
        return (
            f"A limit may have decided this order: {some(parts)}.",
            f"raise {joined(sorted(settings))}, and run again.",
        )
    unchecked = fairness.missed_checks(leaderboard).get(choice.best, 0)
    pick, second, *_ = leaderboard.models
    if unchecked and (pick.overall.passes - unchecked) / pick.overall.attempts <= (second.overall.rate or 0):
        return (
            f"Uneven checks may have decided this order: {count_passes(unchecked)} of {choice.best} went unchecked, "
            "on tasks where another has a counterexample.",
            "run `commitarena verify RUN`, which checks passes at no model cost, and read those that it cannot.",
        )
    return "", ""


def _next_step(leaderboard: Leaderboard, choice: Recommendation) -> str:
    more, most = leaderboard.more_tasks, max(choice.tasks.values())
    settled = {*choice.avoid, *leaderboard.stopped_early}
    if lagging := [name for name, tasks in choice.tasks.items() if tasks < _EVEN_SHARE * most and name not in settled]:
        return f"even out the tasks of {some(lagging)}: run all the models again, with the same `out`."
    if leaderboard.too_easy_for:
        return f"these tasks are too easy to show a gap, so choose on cost, or {_how_to_get_harder_tasks(leaderboard)}."
    if more is None:
        if choice.tasks[choice.best] < _FEW_TASKS:
            return f"run at least {_FEW_TASKS} tasks before you rely on this."
        return "nothing. More tasks are unlikely to change this."
    start = f"run about {more.tasks:,} more tasks" + (f", for {usd(more.cost)}," if more.cost else "")
    return f"{start} to see whether {more.settles} is as good." if more.settles else f"{start} to be surer."


def _how_to_get_harder_tasks(leaderboard: Leaderboard) -> str:
    sizes = sorted(task_groups.sizes(leaderboard.run).values()) or [0]
    lines = max(task_groups.LARGE_FROM, int(round(2 * sizes[len(sizes) // 2], -1)))
    has_hidden_tests = any(map(uses_issues, leaderboard.run.contestants.values()))
    return f"mine with `min-lines={lines}`" + ("" if has_hidden_tests else " and run with `prompt=issue`")
