"""Gates for CI. The controls are no part of them, unless nothing else ran."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

from pytest_commitarena.report import fairness, statistics
from pytest_commitarena.report.leaderboard import Leaderboard, Row, differences
from pytest_commitarena.report.summary import percent
from pytest_commitarena.runs import identity
from pytest_commitarena.runs.folder import task_fingerprint
from pytest_commitarena.runs.stored import StoredRun
from pytest_commitarena.util.text import count, some


@dataclass(frozen=True)
class Gate:
    holds: bool
    text: str


def check(leaderboard: Leaderboard, min_pass_rate: float | None, baseline: StoredRun | None) -> list[Gate]:
    if min_pass_rate is None and baseline is None:
        return []
    rows = _gated(leaderboard)
    gates = [] if rows else [Gate(False, "No attempt has a verdict.")]
    for row in rows if min_pass_rate is not None else ():
        holds = row.overall.rate is not None and row.overall.rate >= (min_pass_rate or 0) - 1e-9
        gates.append(
            Gate(
                holds,
                f"{row.contestant} passed {percent(row.overall.rate)}; the least allowed is {percent(min_pass_rate)}.",
            )
        )
    if baseline and rows:
        gates += _against(leaderboard, rows, Leaderboard(baseline, {}))
    return gates


def _gated(leaderboard: Leaderboard) -> list[Row]:
    """Return the rows that gates apply to. One that its folder has replaced is history."""
    rows = [row for row in leaderboard.rows if row.contestant not in leaderboard.run.replaced]
    return [row for row in rows if not row.is_control] or rows


def _against(leaderboard: Leaderboard, rows: Sequence[Row], old: Leaderboard) -> Iterator[Gate]:
    """Yield one gate for each row. It fails if the row did worse than in the baseline, or cannot be compared."""
    tasks = leaderboard.run.tasks
    same = {
        name
        for name, task in old.run.tasks.items()
        if name in tasks and task_fingerprint(task) == task_fingerprint(tasks[name])
    }
    compared: list[tuple[Row, Row, list[Fraction]]] = []
    for row in rows:
        before = _counterpart(row, leaderboard, old, is_alone=len(rows) == 1)
        if before is None:
            known = some(old.run.contestants[one.contestant].label for one in _gated(old)) or "no results"
            yield Gate(
                False,
                f"The baseline lacks {row.contestant}: it has {known}. Run it into the baseline's folder, or give it "
                "the `alias` of the model that it replaces.",
            )
        elif drop := differences({task: score for task, score in before.scores.items() if task in same}, row.scores):
            compared.append((row, before, drop))
        else:
            yield Gate(
                False,
                f"No task has a verdict for {row.contestant} both here and in the baseline. Use the same tasks file.",
            )
    p_values = statistics.holm([statistics.chance_of_lead(drop) for _, _, drop in compared])
    for (row, before, drop), p in zip(compared, p_values, strict=True):
        worse, better = sum(d > 0 for d in drop), sum(d < 0 for d in drop)
        meaning = "more than chance explains" if p < statistics.ALPHA else "no drop beyond chance"
        text = (
            f"Against the baseline, {row.contestant} did worse on {worse} and better on {better} of "
            f"{count(len(drop), 'task')}: {meaning} (p = {p:.2g})."
        )
        if len(drop) < len(row.scores):
            text += f" The baseline has no verdict on {count(len(row.scores) - len(drop), 'more task')}."
        if changes := identity.between_rows(
            old.run.contestants[before.contestant], leaderboard.run.contestants[row.contestant]
        ):
            text += f" Changed since the baseline: {'; '.join(changes)}."
        both = [*old.counted[before.contestant], *leaderboard.counted[row.contestant]]
        if mixed := fairness.tasks_in_several_environments(result for result in both if result.task_id in same):
            text += f" The environment differs in {count(len(mixed), 'task')} ({some(mixed)})."
        yield Gate(p >= statistics.ALPHA, text)


def _counterpart(row: Row, leaderboard: Leaderboard, old: Leaderboard, *, is_alone: bool) -> Row | None:
    """Return the baseline's row of the same name. If each run has only one, they are compared whatever their names."""
    key = leaderboard.run.contestants[row.contestant].key
    namesakes = [one for one in old.rows if old.run.contestants[one.contestant].label == key.label]

    def closeness(one: Row) -> tuple[bool, bool, bool]:
        is_same = old.run.contestants[one.contestant].key == key
        return not one.is_left_behind, is_same, one.contestant not in old.run.replaced

    earlier = _gated(old)
    if not namesakes and is_alone and len(earlier) == 1 and earlier[0].is_control == row.is_control:
        return earlier[0]
    return max(namesakes, key=closeness, default=None)
