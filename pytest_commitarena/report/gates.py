"""Gates for CI. The controls are no part of them, unless nothing else ran."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_commitarena.report import statistics
from pytest_commitarena.report.finding import percent
from pytest_commitarena.report.standings import Row, Standings, differences
from pytest_commitarena.runs.folder import essence
from pytest_commitarena.runs.stored import StoredRun
from pytest_commitarena.text import count


@dataclass(frozen=True)
class Gate:
    holds: bool
    text: str


def check(standings: Standings, min_pass_rate: float | None, baseline: StoredRun | None) -> list[Gate]:
    if min_pass_rate is None and baseline is None:
        return []
    rows = _gated(standings)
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
        gates += _against(standings, rows, Standings(baseline, {}))
    return gates


def _gated(standings: Standings) -> list[Row]:
    return [row for row in standings.rows if not row.is_control] or standings.rows


def _against(standings: Standings, rows: Sequence[Row], old: Standings) -> Iterator[Gate]:
    """A contestant is held against its namesake. If each run has but one, they are held against each other."""
    tasks = standings.run.tasks
    same = {name for name, task in old.run.tasks.items() if name in tasks and essence(task) == essence(tasks[name])}
    earlier = _gated(old)
    pairs = [(row, before) for row in rows for before in earlier if before.contestant == row.contestant]
    pairs = [(rows[0], earlier[0])] if len(rows) == len(earlier) == 1 else pairs
    drops = [differences({t: s for t, s in before.scores.items() if t in same}, row.scores) for row, before in pairs]
    if not any(drops):
        yield Gate(
            False, "The baseline has no contestant and task in common with this run. Use the same tasks file and names."
        )
        return
    p_values = statistics.holm([statistics.chance_of_lead(drop) for drop in drops])
    for (row, _), drop, p in zip(pairs, drops, p_values, strict=True):
        worse, better = sum(d > 0 for d in drop), sum(d < 0 for d in drop)
        meaning = "more than chance explains" if p < statistics.ALPHA else "no drop beyond chance"
        yield Gate(
            p >= statistics.ALPHA,
            f"Against the baseline, {row.contestant} did worse on {worse} and better on {better} of "
            f"{count(len(drop), 'task')}: {meaning} (p = {p:.2g}).",
        )
