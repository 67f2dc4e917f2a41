"""Write the sentences around the recommendation: what the report is about, what the exact tests show, and the notes."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence

from pytest_commitarena.report.analysis import fairness, statistics, task_groups
from pytest_commitarena.report.analysis.fairness import EASY_RATE, GAP_THAT_MATTERS
from pytest_commitarena.report.analysis.leaderboard import Leaderboard, Row
from pytest_commitarena.report.analysis.provenance import uses_issues
from pytest_commitarena.report.analysis.rates import shared_means
from pytest_commitarena.report.analysis.statistics import beaten_by, score_differences
from pytest_commitarena.report.text.values import count_passes, percent
from pytest_commitarena.runs.result import CAUSES
from pytest_commitarena.runs.stored import StoredRun
from pytest_commitarena.util.text import count, some, usd

_MAX_REPOSITORIES_NAMED, _MAX_MODELS_NAMED = 8, 4


def notice(run: StoredRun) -> str:
    """Return what a report of `run` leaves out: attempts, or code and names. Empty for a whole report."""
    parts = []
    if run.selection:
        total = count(run.selection.all_attempts, "attempt")
        parts.append(f"This is a selection: {run.selection} keeps {len(run.attempts):,} of {total}.")
    if run.is_anonymous:
        parts.append("This report is anonymous: it has no source code, titles or addresses.")
    return " ".join(parts)


def subject(leaderboard: Leaderboard) -> str:
    """Return the line with the repositories and the dates. Empty if the run has no attempt."""
    found = leaderboard.provenance
    if not found.repositories:
        return ""
    total = len(found.repository_of)
    run = len({stored.result.task_id for stored in leaderboard.run.attempts if not stored.result.is_left_out})
    tasks = count(total, "task") if run == total else f"{run:,} of {count(total, 'task')}"
    text = f"{tasks} from {some(map(str, found.repositories), _MAX_REPOSITORIES_NAMED)}"
    if found.task_dates:
        text += f", dated {found.task_dates}"
    if found.attempt_dates:
        text += f". Run {found.attempt_dates}"
    return f"{text}."


def evidence(leaderboard: Leaderboard) -> list[str]:
    """Return the sentences on what the exact tests show, for the pass rate and then for the confirmed rate."""
    models = leaderboard.models
    if not models:
        return [_describe_run_without_models(leaderboard)]
    leader = models[0]
    if not any(row.overall.passes for row in models):
        who = f"{leader.contestant} fixed nothing" if len(models) == 1 else "No model fixed anything"
        return [f"{who} in {count(leader.overall.tasks, 'task')}.", _describe_commonest_cause(models)]
    return [*_describe_ranking(leaderboard), *_describe_confirmed_order(leaderboard)]


def notes(leaderboard: Leaderboard) -> list[str]:
    """Return the notes that go under the leaderboard: on early stopping, the checks, and who wrote the prompts."""
    found = [
        _describe_early_stopping(leaderboard),
        _describe_checks(leaderboard),
        _describe_prompt_writers(leaderboard),
    ]
    return list(filter(None, found))


def _describe_run_without_models(leaderboard: Leaderboard) -> str:
    controls = [row for row in leaderboard.rows if row.is_control and row.scores]
    if controls and len(controls) == len(leaderboard.rows):
        return f"Only the controls ran: {' and '.join(f'{row.contestant} passed {row.overall}' for row in controls)}."
    return "No model has a result that counts, so there is nothing to compare yet."


def _describe_commonest_cause(models: Sequence[Row]) -> str:
    totals: Counter[str] = Counter()
    for row in models:
        totals.update(row.causes)
    return f"The commonest cause was: {CAUSES[max(totals, key=totals.__getitem__)].title.lower()}."


def _describe_ranking(leaderboard: Leaderboard) -> list[str]:
    leader, *others = leaderboard.models
    if not others:
        cost = f" A fix costs {usd(leader.cost_per_fix)}." if leader.cost_per_fix else ""
        return [
            f"{leader.contestant} {_describe_rate(leader)}; on tasks like these its true rate is "
            f"probably between {percent(leader.overall.low)} and {percent(leader.overall.high)}.{cost}"
        ]
    if leaderboard.winner:
        rates = _describe_both_rates(leader, others[0])
        return [f"{leader.contestant} is the clear winner by the exact test{_which_rate(leaderboard)}: {rates}."]
    return _describe_no_winner(leaderboard)


def _describe_no_winner(leaderboard: Leaderboard) -> list[str]:
    """Return sentences that name the best model that the leader did not beat, and how many tasks would settle it."""
    leader, *others = leaderboard.models
    beaten = beaten_by(leader.contestant, leaderboard.comparisons)
    rival = next(row for row in others if row.contestant not in beaten)
    gaps = score_differences(leader.scores, rival.scores)
    if not gaps:
        return [f"No clear winner: {leader.contestant} and {rival.contestant} have no task in common."]

    ending = ", a gap that chance could explain." if sum(gaps) else " too."
    result = (
        f"No clear winner by the exact test{_which_rate(leaderboard)}: {_describe_both_rates(leader, rival)}{ending}"
    )
    if rows := fairness.too_easy_for(leaderboard):
        return [result, _describe_easy_tasks(leaderboard, rows)]

    gap = abs(float(sum(gaps) / len(gaps)))
    needed = statistics.tasks_needed(gaps, max(gap, GAP_THAT_MATTERS), len(leaderboard.comparisons))
    size = "this size" if gap >= GAP_THAT_MATTERS else f"{GAP_THAT_MATTERS * 100:.0f} points"
    if needed <= len(gaps) and (leader.is_stopped_early or rival.is_stopped_early):
        return [result, "The test is stricter after early stopping. For proof, resume without stop-early."]
    if needed > len(gaps) or gap >= GAP_THAT_MATTERS:
        tasks = statistics.rounded_up(max(needed, len(gaps) + 1))
        return [result, f"Proof of a gap of {size} would take about {tasks:,} tasks."]
    return [result, f"The run was large enough to show a gap of {size}, so the true gap is probably smaller than that."]


def _describe_both_rates(leader: Row, rival: Row) -> str:
    means = shared_means(leader.scores, rival.scores)
    if means is None or leader.scores.keys() == rival.scores.keys():
        return f"{leader.contestant} {_describe_rate(leader)} and {rival.contestant} {percent(rival.overall.rate)}"
    shared = count(len(leader.scores.keys() & rival.scores.keys()), "task")
    return (
        f"of the {shared} that both finished, {leader.contestant} passed {percent(means[0])} and "
        f"{rival.contestant} {percent(means[1])}"
    )


def _describe_rate(row: Row) -> str:
    """Return a phrase such as "fixed 8 of 11 tasks (73%)", or with repeats "averaged 73% over 11 tasks"."""
    overall = row.overall
    if overall.attempts == overall.tasks:
        verb = "passed" if row.doubted_passes else "fixed"
        return f"{verb} {overall.passes} of {count(overall.tasks, 'task')} ({percent(overall.rate)})"
    return f"averaged {percent(overall.rate)} over {count(overall.tasks, 'task')}"


def _which_rate(leaderboard: Leaderboard) -> str:
    """Return the words that tie a claim to the pass rate, or "" if the confirmed rate would say the same."""
    return " on the pass rate" if leaderboard.has_doubts else ""


def _describe_easy_tasks(leaderboard: Leaderboard, rows: Sequence[Row]) -> str:
    names = [row.contestant for row in rows]
    who = " and ".join(names) if len(names) == 2 else some(names)
    sizes = sorted(task_groups.sizes(leaderboard.run).values()) or [0]
    lines = max(task_groups.LARGE_FROM, int(round(2 * sizes[len(sizes) // 2], -1)))
    has_hidden_tests = any(map(uses_issues, leaderboard.run.contestants.values()))
    has_only_linked_issues = has_hidden_tests and not any(leaderboard.prompt_writers.tasks)
    prompts = "--issues=origin" if has_only_linked_issues else "--describe-with MODEL"
    mine = f"commitarena mine --min-lines {lines} {prompts}"
    run = "" if has_hidden_tests else ", and run them with `prompt=issue`"
    return (
        f"The tasks are too easy to separate {who} by their passes, as each passed {percent(EASY_RATE)} or more. "
        f"Mine larger changes into a new `out`, with `{mine}`{run}."
    )


def _describe_confirmed_order(leaderboard: Leaderboard) -> list[str]:
    if not leaderboard.has_doubts:
        return []
    order = leaderboard.confirmed_order
    doubted = sum(row.doubted_passes for row in order)
    found = f"{count_passes(doubted)} {'has' if doubted == 1 else 'have'} a counterexample"
    if len(order) == 1:
        text = f"{found}, so the confirmed rate of {order[0].contestant} is {percent(order[0].confirmed_rate)}."
    else:
        parts = (f"{row.contestant} {percent(leaderboard.confirmed_rates[row.contestant])}" for row in order)
        rates = some(parts, _MAX_MODELS_NAMED) + (", adjusted for early stopping" if leaderboard.stopped_early else "")
        text = f"{found}, and the confirmed rate {_describe_change_of_order(leaderboard)}: {rates}."
    if best := fairness.confirmed_winner(leaderboard):
        return [text, f"On that rate, {best} is the clear winner."]
    if missed := fairness.missed_checks(leaderboard):
        return [text, f"Not all passes of {some(missed)} were checked, so it is no fair comparison yet."]
    return [text, "On that rate, there is no clear winner."] if len(order) > 1 else [text]


def _describe_change_of_order(leaderboard: Leaderboard) -> str:
    if fairness.orders_differ(leaderboard):
        return "gives another order"
    return "keeps the order" if _has_same_ties(leaderboard) else "changes which are level"


def _has_same_ties(leaderboard: Leaderboard) -> bool:
    """Return whether the neighbours that are level on one rate are level on the other too."""
    confirmed = leaderboard.confirmed_rates
    return all(
        (first.comparable_rate == second.comparable_rate)
        == (confirmed[first.contestant] == confirmed[second.contestant])
        for first, second in itertools.pairwise(leaderboard.confirmed_order)
    )


def _describe_early_stopping(leaderboard: Leaderboard) -> str | None:
    left_out = sum(stored.result.is_left_out for stored in leaderboard.run.attempts)
    if not left_out:
        return None
    return (
        f"stop-early left out {count(left_out, 'attempt')}; resume without it to run them. Models are ranked and "
        "compared on the tasks that they share. Each rate is of the row's own tasks, and stopping tends to make gaps "
        "look larger, so the intervals and p-values of stopped rows are wider."
    )


def _describe_checks(leaderboard: Leaderboard) -> str | None:
    rows = [row for row in leaderboard.rows if not row.is_control] or leaderboard.rows
    passes, unchecked = sum(row.overall.passes for row in rows), sum(row.unchecked_passes for row in rows)
    if not passes:
        return None
    if unchecked == passes:
        return f"No confirmed rate: {count_passes(passes)}, and none was checked against the human fix."
    meaning = "The confirmed rate leaves out the passes with a counterexample: an input on which the human fix differs."
    if not unchecked:
        return f"{meaning} Every pass was checked."
    return f"{meaning} Not checked, and so not left out: {count_passes(unchecked)} of {passes:,}."


def _describe_prompt_writers(leaderboard: Leaderboard) -> str | None:
    parts = []
    for writer, tasks in sorted(leaderboard.prompt_writers.tasks.items(), key=lambda item: item[0] or ""):
        source = f"written by the model {writer}" if writer else "from the project's issues"
        parts.append(f"{len(tasks):,} {source}")
    if not parts:
        return None
    rows = leaderboard.run.contestants
    is_mixed = any(row.identity and not uses_issues(row) for row in rows.values())
    whose = f" of {some(name for name, row in rows.items() if uses_issues(row))}" if is_mixed else ""
    return f"The prompts{whose} were bug reports: {', '.join(parts)}."
