"""Define each table that has a row for every contestant, as a list of columns that any format can lay out.

The contestant's name comes before them. If a new column's figure is new too, give `leaderboard.Row` a field for it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from pytest_commitarena.report.analysis.leaderboard import Leaderboard, Row
from pytest_commitarena.report.analysis.rates import Rate
from pytest_commitarena.report.text.values import chance_text, describe_ratio, percent
from pytest_commitarena.util.text import compact, count, duration, usd

_MAX_PERIODS = 12


@dataclass(frozen=True)
class Column:
    """One column: its heading, its value in a row, and how that is written. A value of None is written as "-"."""

    title: str
    value: Callable[[Row], float | None]
    """The page sorts by it."""
    write: Callable[[float], str]
    hint: Callable[[Row], str] = lambda row: ""
    """Follows the value, in small print where there is such."""
    is_higher_better: bool = False

    def text(self, row: Row) -> str:
        value = self.value(row)
        return "-" if value is None else self.write(value)

    def full_text(self, row: Row) -> str:
        return self.text(row) if self.value(row) is None else f"{self.text(row)} {self.hint(row)}".rstrip()


def main_columns(leaderboard: Leaderboard) -> list[Column]:
    """Return the table that goes with the answer."""
    columns = [
        _rate_column("Fixed", lambda row: row.overall),
        Column("Chance as good", lambda row: row.chance, chance_text, is_higher_better=True),
        Column("Cost per task", _of_priced(lambda row: row.cost_per_attempt), usd),
        Column("Time", _of_priced(lambda row: row.mean_seconds), duration),
    ]
    return _with_values(columns, leaderboard)


def period_columns(leaderboard: Leaderboard) -> list[Column]:
    """Return the rates before and after each model's cutoff. Empty unless a model has tasks on both sides."""
    if not any(row.before and row.after and row.before.own.tasks and row.after.own.tasks for row in leaderboard.models):
        return []
    return [
        _rate_column("Before cutoff", lambda row: row.before.own if row.before else Rate()),
        _rate_column("After cutoff", lambda row: row.after.own if row.after else Rate()),
    ]


def detail_columns(leaderboard: Leaderboard) -> list[Column]:
    """Return the table of the other figures."""

    def pass_at(k: int) -> Column:
        return Column(f"pass@{k}", lambda row: row.pass_at.get(k), percent, is_higher_better=True)

    choice = leaderboard.choice
    columns = [
        Column(
            "95% range of the rate",
            lambda row: row.overall.low,
            percent,
            lambda row: f"to {percent(row.overall.high)}",
            is_higher_better=True,
        ),
        _ratio_column("Cost against the pick", choice.cost_ratios if choice else {}),
        _ratio_column("Time against the pick", choice.time_ratios if choice else {}),
        Column("Cost per fix", _of_priced(lambda row: row.cost_per_fix), usd),
        Column("Cost in all", lambda row: row.cost_usd or None, usd),
        Column("Tokens in all", lambda row: row.tokens_in + row.tokens_out or None, compact),
        Column("Mean steps", _of_priced(lambda row: row.mean_steps), "{:.1f}".format),
        Column("Size against the human fix", lambda row: row.size_ratio, "{:.2f}x".format),
        *map(pass_at, sorted({k for row in leaderboard.rows for k in row.pass_at} - {1})),
        Column("Fixed every time", lambda row: row.solved_every_time, percent, is_higher_better=True),
    ]
    return _with_values(columns, leaderboard)


def group_columns(leaderboard: Leaderboard) -> list[Column]:
    """Return the rates by repository, by size and by who wrote the tests. Empty if all tasks are alike in these."""

    def column(name: str, tasks: int, rates: Callable[[Row], Mapping[str, Rate]]) -> Column:
        return _rate_column(f"{name} ({count(tasks, 'task')})", lambda row: rates(row)[name])

    return [
        *(column(one.name, len(one.tasks), lambda row: row.repositories) for one in leaderboard.repositories),
        *(column(one.name, len(one.tasks), lambda row: row.groups) for one in leaderboard.groups),
    ]


def history_columns(leaderboard: Leaderboard) -> list[Column]:
    """Return the rate and the cost of a task in each of the latest weeks or months. Empty if there is only one."""

    def column(period: str) -> Column:
        def hint(row: Row) -> str:
            found = row.history[period]
            return f"({found.own}, {usd(found.cost_per_attempt)})" if row.is_priced else f"({found.own})"

        return Column(
            period, lambda row: row.history[period].own.rate if period in row.history else None, percent, hint
        )

    return list(map(column, leaderboard.periods))[-_MAX_PERIODS:]


def tags(row: Row, leaderboard: Leaderboard) -> list[str]:
    """Return the few words that follow a contestant's name in the main table."""
    applies = {
        str(row.advice): row.advice in ("use", "best buy", "close"),
        "not judged": bool(leaderboard.choice) and row in leaderboard.models and row.chance is None,
        "never loaded": row.contestant in leaderboard.never_loaded,
        "replaced": row.is_left_behind,
        "stopped early": row.is_stopped_early,
        row.harness: row.harness != "agent" and not row.is_control,
    }
    return [tag for tag, is_shown in applies.items() if is_shown]


def _rate_column(title: str, rate: Callable[[Row], Rate]) -> Column:
    return Column(title, lambda row: rate(row).rate, percent, lambda row: f"({rate(row)})", is_higher_better=True)


def _ratio_column(title: str, ratios: Mapping[str, tuple[float, float]]) -> Column:
    values = {name: sum(ends) for name, ends in ratios.items()}
    texts = {values[name]: describe_ratio(ends, "less", "more") for name, ends in ratios.items()}
    return Column(title, lambda row: values.get(row.contestant), texts.__getitem__)


def _of_priced(value: Callable[[Row], float | None]) -> Callable[[Row], float | None]:
    """Return `value`, but None for a control, and for a row with no known cost or no attempt that counts."""
    return lambda row: None if row.is_control or not row.is_priced or not row.scores else value(row)


def _with_values(columns: list[Column], leaderboard: Leaderboard) -> list[Column]:
    return [column for column in columns if any(column.value(row) is not None for row in leaderboard.rows)]
