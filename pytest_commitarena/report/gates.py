"""Check a run against the gates for CI: a minimum rate, and no drop from a baseline run.

A gate holds only on evidence. An attempt with no verdict counts as a failure, or in the baseline as a pass.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

from pytest_commitarena.report.analysis import fairness, statistics
from pytest_commitarena.report.analysis.attempts import is_doubted, is_unchecked
from pytest_commitarena.report.analysis.leaderboard import Leaderboard, Row
from pytest_commitarena.report.analysis.rates import as_gated, fix_rate, task_scores
from pytest_commitarena.report.analysis.statistics import Score
from pytest_commitarena.report.text.values import count_passes, percent
from pytest_commitarena.runs import identity
from pytest_commitarena.runs.result import Result
from pytest_commitarena.runs.stored import Stored, StoredRun
from pytest_commitarena.tasks.comparison import fingerprint
from pytest_commitarena.util.text import count, some


@dataclass(frozen=True)
class Gate:
    """The outcome of one CI check: whether it holds, and a sentence that says why."""

    holds: bool
    text: str

    def __str__(self) -> str:
        return f"Gate {'holds' if self.holds else 'FAILS'}: {self.text}"


def check(
    leaderboard: Leaderboard, min_pass_rate: float | None, baseline: StoredRun | None, rate: str = "confirmed"
) -> list[Gate]:
    """Check each model against the gates that are set, and return the outcomes. `rate` is `gate-rate`."""
    if min_pass_rate is None and baseline is None:
        return []
    rows = _gated_rows(leaderboard)
    if not rows:
        return [Gate(False, "No attempt has a verdict.")]
    gates: list[Gate] = []
    if min_pass_rate is not None:
        for row in rows:
            attempts = _attempts_of(row, leaderboard)
            gates.append(_check_minimum(row, attempts, min_pass_rate, rate))
    if baseline:
        gates += _check_baseline(leaderboard, rows, Leaderboard(baseline, {}), rate)
    if any(manifest.is_cut_short for manifest in leaderboard.run.manifests):
        gates.append(Gate(False, "The run was cut short before it made all its attempts. Resume it."))
    return gates


def _gated_rows(leaderboard: Leaderboard) -> list[Row]:
    """Return the rows that gates apply to: those that were not replaced, with controls only if nothing else ran."""
    rows = [row for row in leaderboard.rows if row.contestant not in leaderboard.run.replaced]
    return [row for row in rows if not row.is_control] or rows


def _attempts_of(row: Row, leaderboard: Leaderboard) -> list[Stored]:
    """Return all of a row's attempts, also those that count in no rate."""
    return [stored for stored in leaderboard.run.attempts if stored.result.contestant == row.contestant]


def _check_minimum(row: Row, attempts: Sequence[Stored], minimum: float, rate: str) -> Gate:
    """Return a gate that holds if the rate reaches `minimum` even if every attempt with no verdict is a failure.

    `stop-early` takes the tasks in a random order. So for what it left out, the interval of the rest is evidence too.
    """
    text = f"{row.contestant} fixed {percent(row.overall.rate)}; the least allowed is {percent(minimum)}."
    if not row.scores:
        return Gate(False, text)
    results = as_gated((stored.result for stored in attempts), rate)
    least = fix_rate(results).rate
    holds = _reaches(least, minimum)
    if rate == "pass" and row.doubted_passes:
        text += f" With gate-rate=pass, it also gets {count_passes(row.doubted_passes)} with a counterexample."
    if missing := sum(not result.is_finished for result in results):
        text += f" Counting {count(missing, 'attempt')} with no verdict as failed, that is {percent(least)}."
    elif len(results) > row.overall.attempts:
        text += f" On all its attempts, with those that the cap kept another model from, that is {percent(least)}."
    if row.is_stopped_early:
        made = [stored.result for stored in attempts if not stored.was_left_out]
        sample = fix_rate(as_gated(made, rate), stopped_early=True)
        holds = holds or _reaches(sample.low, minimum)
        text += (
            f" It was stopped early, after {count(row.overall.tasks, 'task')}, with a 95% interval of "
            f"{percent(sample.low)} to {percent(sample.high)}."
        )
        if not holds and _reaches(sample.high, minimum):
            text += " That is too few to decide this gate: resume the run."
    return Gate(holds, text)


def _reaches(rate: float | None, minimum: float) -> bool:
    """Return whether there is a rate, and it is at least `minimum` but for rounding."""
    return rate is not None and rate >= minimum - 1e-9


@dataclass(frozen=True)
class _Change:
    """How one row's results differ from those of its row in the baseline."""

    drops: list[Score]
    """For each task that both attempted, the baseline's score minus this run's."""
    notes: list[str]


def _check_baseline(leaderboard: Leaderboard, rows: Sequence[Row], baseline: Leaderboard, rate: str) -> Iterator[Gate]:
    """Yield one gate for each row. It fails if the row did worse than in the baseline, or cannot be compared."""
    shared_tasks = _identical_tasks(leaderboard.run, baseline.run)
    changes: dict[str, _Change] = {}
    for row in rows:
        name = row.contestant
        old = _find_baseline_row(row, leaderboard, baseline, is_only_row=len(rows) == 1)
        if old is None:
            known = some(baseline.run.contestants[one.contestant].label for one in _gated_rows(baseline))
            yield Gate(
                False,
                f"The baseline lacks {name}: it has {known or 'no results'}. Run it into the baseline's "
                "folder, or give it the `alias` of the model that it replaces.",
            )
        elif not shared_tasks & row.scores.keys() & old.scores.keys():
            yield Gate(
                False, f"No task has a verdict for {name} both here and in the baseline. Use the same tasks file."
            )
        else:
            before = as_gated((stored.result for stored in _attempts_of(old, baseline)), rate)
            now = as_gated((stored.result for stored in _attempts_of(row, leaderboard)), rate)
            changes[name] = _compare(before, now, shared_tasks)
            changes[name].notes.extend(_other_differences(name, leaderboard, old.contestant, baseline, shared_tasks))
    p_values = statistics.holm({name: statistics.one_sided_p_value(one.drops) for name, one in changes.items()})
    for name, change in changes.items():
        holds = p_values[name] >= statistics.ALPHA
        worse, better = sum(drop > 0 for drop in change.drops), sum(drop < 0 for drop in change.drops)
        meaning = "no drop beyond chance" if holds else "more than chance explains"
        text = (
            f"Against the baseline, {name} did worse on {worse} and better on {better} of "
            f"{count(len(change.drops), 'task')}: {meaning} (p = {p_values[name]:.2g})."
        )
        yield Gate(holds, " ".join([text, *change.notes]))


def _compare(before: Sequence[Result], now: Sequence[Result], tasks: Set[str]) -> _Change:
    """Compare the results on those of `tasks` that both attempted. An attempt with no verdict gets its worst case."""
    attempted = {result.task_id for result in now}
    common = tasks & attempted & {result.task_id for result in before}
    before = [result for result in before if result.task_id in common]
    now = [result for result in now if result.task_id in common]
    notes = []
    if here := sum(not result.is_finished for result in now):
        notes.append(f"That counts {count(here, 'attempt')} with no verdict as failed. Resume this run to be sure.")
    if there := sum(not result.is_finished for result in before):
        notes.append(
            f"That counts {count(there, 'attempt')} with no verdict in the baseline as passed. Resume it to be sure."
        )
    at_best = [result if result.is_finished else dataclasses.replace(result, passed=True) for result in before]
    drops = statistics.score_differences(task_scores(at_best), task_scores(now))
    for own, other, where in ((now, before, "this run"), (before, now, "the baseline")):
        doubted = {result.task_id for result in other if is_doubted(result)}
        if unchecked := sum(is_unchecked(result) and result.task_id in doubted for result in own):
            notes.append(f"In {where}, {count_passes(unchecked)} went unchecked where the other has a counterexample.")
    if missing := len(attempted - common):
        notes.append(f"The baseline has no verdict on {count(missing, 'more task')}.")
    return _Change(drops, notes)


def _identical_tasks(run: StoredRun, other: StoredRun) -> set[str]:
    """Return the ids of the tasks that both runs have, with the same content."""
    return {
        name
        for name in run.tasks.keys() & other.tasks.keys()
        if fingerprint(run.tasks[name]) == fingerprint(other.tasks[name])
    }


def _other_differences(
    name: str, leaderboard: Leaderboard, baseline_name: str, baseline: Leaderboard, shared_tasks: Set[str]
) -> Iterator[str]:
    """Yield a sentence for each way in which the row's settings, prompts or environments have changed."""
    if changes := identity.between_rows(baseline.run.contestants[baseline_name], leaderboard.run.contestants[name]):
        yield f"Changed since the baseline: {'; '.join(changes)}."
    before, now = baseline.prompt_writers.texts_given_to(baseline_name), leaderboard.prompt_writers.texts_given_to(name)
    if reworded := sorted(task for task in before.keys() & now.keys() & shared_tasks if before[task] != now[task]):
        yield f"The bug report differs in {count(len(reworded), 'task')} ({some(reworded)})."
    both = [*baseline.counted[baseline_name], *leaderboard.counted[name]]
    if mixed := fairness.tasks_in_several_environments(result for result in both if result.task_id in shared_tasks):
        yield f"The environment differs in {count(len(mixed), 'task')} ({some(mixed)})."


def _find_baseline_row(row: Row, leaderboard: Leaderboard, baseline: Leaderboard, *, is_only_row: bool) -> Row | None:
    """Return the baseline's row with the same label. If each run has only one row, their labels need not match."""
    key = leaderboard.run.contestants[row.contestant].key
    same_label = [one for one in baseline.rows if baseline.run.contestants[one.contestant].label == key.label]

    def preference(one: Row) -> tuple[bool, bool, bool]:
        has_same_identity = baseline.run.contestants[one.contestant].key == key
        return not one.is_left_behind, has_same_identity, one.contestant not in baseline.run.replaced

    if same_label:
        return max(same_label, key=preference)
    candidates = _gated_rows(baseline)
    if is_only_row and len(candidates) == 1 and candidates[0].is_control == row.is_control:
        return candidates[0]
    return None
