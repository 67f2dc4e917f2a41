"""Check a run against the gates for CI: a minimum pass rate, and no drop from a baseline run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from fractions import Fraction

from pytest_commitarena.report import fairness, statistics
from pytest_commitarena.report.formatting import percent
from pytest_commitarena.report.leaderboard import Leaderboard, Row, score_differences
from pytest_commitarena.runs import identity
from pytest_commitarena.runs.folder import task_fingerprint
from pytest_commitarena.runs.stored import StoredRun
from pytest_commitarena.util.text import count, some


@dataclass(frozen=True)
class Gate:
    """The outcome of one CI check: whether it holds, and a sentence that says why."""

    holds: bool
    text: str

    def __str__(self) -> str:
        return f"Gate {'holds' if self.holds else 'FAILS'}: {self.text}"


@dataclass(frozen=True)
class _BaselinePair:
    """A row of this run, matched with its row in the baseline run."""

    row: Row
    baseline_row: Row
    drops: list[Fraction]
    """For each task that both finished, the baseline's score minus this run's."""


def check(leaderboard: Leaderboard, min_pass_rate: float | None, baseline: StoredRun | None) -> list[Gate]:
    """Check each model against the gates that are set, and return the outcomes."""
    if min_pass_rate is None and baseline is None:
        return []
    rows = _gated_rows(leaderboard)
    if not rows:
        return [Gate(False, "No attempt has a verdict.")]
    gates: list[Gate] = []
    if min_pass_rate is not None:
        gates += (_check_pass_rate(row, min_pass_rate) for row in rows)
    if baseline:
        gates += _check_baseline(leaderboard, rows, Leaderboard(baseline, {}))
    return gates


def _gated_rows(leaderboard: Leaderboard) -> list[Row]:
    """Return the rows that gates apply to: those that were not replaced, with controls only if nothing else ran."""
    rows = [row for row in leaderboard.rows if row.contestant not in leaderboard.run.replaced]
    return [row for row in rows if not row.is_control] or rows


def _check_pass_rate(row: Row, minimum: float) -> Gate:
    """Return a gate that holds if the row's pass rate is at least `minimum`."""
    rate = row.overall.rate
    holds = rate is not None and rate >= minimum - 1e-9
    return Gate(holds, f"{row.contestant} passed {percent(rate)}; the least allowed is {percent(minimum)}.")


def _check_baseline(leaderboard: Leaderboard, rows: Sequence[Row], baseline: Leaderboard) -> Iterator[Gate]:
    """Yield one gate for each row. It fails if the row did worse than in the baseline, or cannot be compared."""
    shared_tasks = _identical_tasks(leaderboard.run, baseline.run)
    pairs: dict[str, _BaselinePair] = {}
    for row in rows:
        baseline_row = _find_baseline_row(row, leaderboard, baseline, is_only_row=len(rows) == 1)
        if baseline_row is None:
            known = some(baseline.run.contestants[one.contestant].label for one in _gated_rows(baseline))
            yield Gate(
                False,
                f"The baseline lacks {row.contestant}: it has {known or 'no results'}. Run it into the baseline's "
                "folder, or give it the `alias` of the model that it replaces.",
            )
            continue
        baseline_scores = {task: score for task, score in baseline_row.scores.items() if task in shared_tasks}
        if drops := score_differences(baseline_scores, row.scores):
            pairs[row.contestant] = _BaselinePair(row, baseline_row, drops)
        else:
            yield Gate(
                False,
                f"No task has a verdict for {row.contestant} both here and in the baseline. Use the same tasks file.",
            )
    p_values = statistics.holm({name: statistics.one_sided_p_value(pair.drops) for name, pair in pairs.items()})
    for name, pair in pairs.items():
        sentences = [_describe_drop(pair, p_values[name]), *_caveats(pair, leaderboard, baseline, shared_tasks)]
        yield Gate(p_values[name] >= statistics.ALPHA, " ".join(sentences))


def _identical_tasks(run: StoredRun, other: StoredRun) -> set[str]:
    """Return the ids of the tasks that both runs have, with the same content."""
    return {
        name
        for name in run.tasks.keys() & other.tasks.keys()
        if task_fingerprint(run.tasks[name]) == task_fingerprint(other.tasks[name])
    }


def _describe_drop(pair: _BaselinePair, p_value: float) -> str:
    """Return a sentence on how many tasks went worse and better than in the baseline, and whether that is chance."""
    worse, better = sum(drop > 0 for drop in pair.drops), sum(drop < 0 for drop in pair.drops)
    meaning = "more than chance explains" if p_value < statistics.ALPHA else "no drop beyond chance"
    return (
        f"Against the baseline, {pair.row.contestant} did worse on {worse} and better on {better} of "
        f"{count(len(pair.drops), 'task')}: {meaning} (p = {p_value:.2g})."
    )


def _caveats(
    pair: _BaselinePair, leaderboard: Leaderboard, baseline: Leaderboard, shared_tasks: Set[str]
) -> Iterator[str]:
    """Yield a sentence for each way in which the row's tasks, settings or environments differ from the baseline's."""
    name, baseline_name = pair.row.contestant, pair.baseline_row.contestant
    if missing := len(pair.row.scores) - len(pair.drops):
        yield f"The baseline has no verdict on {count(missing, 'more task')}."
    if changes := identity.between_rows(baseline.run.contestants[baseline_name], leaderboard.run.contestants[name]):
        yield f"Changed since the baseline: {'; '.join(changes)}."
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
