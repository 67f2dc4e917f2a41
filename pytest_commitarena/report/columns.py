"""The leaderboard's columns: one table for the terminal, the HTML page, Markdown and report.csv.

To add a column, add an entry to `COLUMNS`. If its figure is new, give `leaderboard.Row` a field for it. For example:

    Column(name="confirmed_rate", title="Confirmed", text=lambda row: percent(row.confirmed_rate))
"""

from __future__ import annotations

import datetime
import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pytest_commitarena.report import cautions
from pytest_commitarena.report.cautions import Caution, describe_cautions
from pytest_commitarena.report.formatting import describe_params, percent
from pytest_commitarena.report.leaderboard import PassRate, PeriodResults, Row
from pytest_commitarena.report.repositories import TaskGroup
from pytest_commitarena.util.text import compact, count, duration, usd

Value = str | float | datetime.date | None


class Format(enum.Flag):
    """An output format of the leaderboard. Combine several with `|`."""

    TERMINAL = enum.auto()
    HTML = enum.auto()
    MARKDOWN = enum.auto()
    CSV = enum.auto()
    ALL = TERMINAL | HTML | MARKDOWN | CSV


@dataclass(frozen=True)
class HtmlCell:
    """The content of one cell of the HTML leaderboard. All of it is plain text, which the template escapes."""

    text: str
    sort_value: Value
    """None sorts last in both directions."""
    is_bold: bool = False
    hint: str = ""
    """Shown in small print after `text`."""
    cautions: Sequence[str] = ()
    """Shown under `text`, one to a line."""


@dataclass(frozen=True, kw_only=True)
class Column:
    """One column of the leaderboard: its headings, how it shows a row, and the formats that have it.

    `name`, `title` and `text` are enough for a column in all four formats.
    """

    name: str
    """The header in report.csv."""
    title: str = ""
    """The heading in the other formats."""
    text: Callable[[Row], str] | None = None
    """Formats the cell for a reader. Default: the value as it is."""
    value: Callable[[Row], Value] | None = None
    """Gives what report.csv holds and the page sorts by. Default: the row's attribute `name`."""
    formats: Format = Format.ALL
    is_number: bool = True
    """Numbers are aligned to the right."""
    sorts_ascending: bool = False
    """Whether the first click on its heading puts the lowest value first."""
    terminal_title: tuple[str, str] | None = None
    """A narrower heading of two lines, as the terminal's table must fit 80 characters."""
    terminal_text: Callable[[Row], str] | None = None
    """Replaces `text` in the terminal."""
    html_cell: Callable[[Row], HtmlCell] | None = None
    """Replaces `text` and `value` on the page."""
    is_model_average: bool = False
    """If so, the page shows "-" for a control, and for a model with no attempt that counts."""

    def value_of(self, row: Row) -> Value:
        """Return this column's unformatted value for `row`."""
        value: Value = self.value(row) if self.value else getattr(row, self.name)
        return value

    def text_of(self, row: Row) -> str:
        """Return this column's formatted text for `row`."""
        return self.text(row) if self.text else str(self.value_of(row))

    def terminal_heading(self) -> tuple[str, str]:
        """Return the two lines of this column's heading in the terminal."""
        return self.terminal_title or ("", self.title.lower())

    def terminal_text_of(self, row: Row) -> str:
        """Return this column's text for `row` in the terminal."""
        return self.terminal_text(row) if self.terminal_text else self.text_of(row)

    def html_cell_of(self, row: Row) -> HtmlCell:
        """Return this column's cell for `row` on the HTML page."""
        if self.is_model_average and (row.is_control or not row.overall.attempts):
            return HtmlCell("-", None)
        return self.html_cell(row) if self.html_cell else HtmlCell(self.text_of(row), self.value_of(row))


def columns_in(output: Format) -> list[Column]:
    """Return the columns that one format shows, from left to right. The first is the contestant's name."""
    return [column for column in COLUMNS if output in column.formats]


def repository_columns(groups: Sequence[TaskGroup], output: Format) -> list[Column]:
    """Return the columns with each repository's rate. For a reader, the name and the pooled rate come first."""
    if output is Format.CSV:
        fields = ("passes", "attempts", "tasks", "rate")
        return [_repository_csv_column(group.name, field) for group in groups for field in fields]
    if not groups:
        return []
    pooled = _rate_column("Pooled", sum(len(group.tasks) for group in groups), lambda row: row.overall)
    return [COLUMNS[0], pooled, *map(_repository_column, groups)]


def _repository_csv_column(repository: str, field: str) -> Column:
    """Return the column of report.csv with one field of a repository's `PassRate`."""
    return _csv_column(f"{field}[{repository}]", lambda row: getattr(row.repositories[repository], field))


def _repository_column(group: TaskGroup) -> Column:
    """Return the column with the rate on one repository's tasks."""
    return _rate_column(group.name, len(group.tasks), lambda row: row.repositories[group.name])


def _rate_column(name: str, tasks: int, rate_of: Callable[[Row], PassRate]) -> Column:
    """Return a column with a rate and its counts, as in "75% (3/4)". The page adds the interval."""

    def text(row: Row) -> str:
        found = rate_of(row)
        return f"{percent(found.rate)} ({found})" if found.attempts else "-"

    def terminal_text(row: Row) -> str:
        found = rate_of(row)
        return f"{percent(found.rate)} {found!s:>{2 * len(str(tasks)) + 1}}" if found.attempts else "-"

    def html_cell(row: Row) -> HtmlCell:
        found = rate_of(row)
        interval = f"{percent(found.low)} to {percent(found.high)}" if found.attempts else ""
        return HtmlCell(text(row), found.rate, hint=interval)

    return Column(
        name=name,
        title=f"{name}, {count(tasks, 'task')}",
        text=text,
        terminal_title=(name, count(tasks, "task")),
        terminal_text=terminal_text,
        html_cell=html_cell,
    )


def _csv_column(name: str, value: Callable[[Row], Value] | None = None) -> Column:
    """Return a column that only report.csv has."""
    return Column(name=name, value=value, formats=Format.CSV)


def _caution_column(caution: Caution) -> Column:
    """Return a column of report.csv that says how often `caution` occurred."""
    return _csv_column(caution.key.replace(" ", "_"), lambda row: row.cautions.get(caution.key, 0))


def _period_columns(name: str, period: Callable[[Row], PeriodResults | None]) -> list[Column]:
    """Return the columns for the tasks before or after the cutoff: "3/4" for readers, and two numbers in the CSV."""

    def passes(row: Row, if_no_cutoff: str) -> str:
        if results := period(row):
            return str(results.own)
        return "-" if row.is_control else if_no_cutoff

    return [
        Column(
            name=name,
            title=f"{name.capitalize()} cutoff",
            text=lambda row: passes(row, "unknown"),
            value=lambda row: results.own.rate if (results := period(row)) else None,
            formats=~Format.CSV,
            terminal_title=(name, "cutoff"),
            terminal_text=lambda row: passes(row, "?"),
        ),
        _csv_column(f"{name}_passes", lambda row: results.own.passes if (results := period(row)) else None),
        _csv_column(f"{name}_attempts", lambda row: results.own.attempts if (results := period(row)) else None),
    ]


def _interval_text(row: Row) -> str:
    """Return the pass rate's interval, as in "(39% to 96%)", or "" if there is no rate."""
    return f"({percent(row.overall.low)} to {percent(row.overall.high)})" if row.overall.attempts else ""


def _rate_for_terminal(row: Row) -> str:
    """Return the pass rate with its interval in few characters, as in "75% 39-96"."""
    if not row.overall.attempts:
        return "-"
    low, high = (percent(bound).removesuffix("%") for bound in (row.overall.low, row.overall.high))
    return f"{percent(row.overall.rate)} {low:>2}-{high:<3}"


def _rate_for_html(row: Row) -> HtmlCell:
    """Return the page's cell with the pass rate, its interval and the row's cautions."""
    rate = row.overall.rate
    return HtmlCell(
        percent(rate), rate, is_bold=True, hint=_interval_text(row), cautions=describe_cautions(row.cautions)
    )


def _total_tokens(row: Row) -> int:
    """Return the sum of the row's input and output tokens."""
    return row.tokens_in + row.tokens_out


def _notes_text(row: Row) -> str:
    """Return the row's parameters and cautions as one line."""
    return ", ".join(filter(None, [describe_params(row.params), *describe_cautions(row.cautions)]))


# Users' scripts read report.csv, so its headers keep their names and their order.
COLUMNS: tuple[Column, ...] = (
    Column(name="contestant", title="Contestant", is_number=False, sorts_ascending=True),
    _csv_column("model"),
    _csv_column("harness"),
    _csv_column("harness_hash"),
    Column(
        name="passes",
        title="Passes",
        text=lambda row: str(row.overall),
        value=lambda row: row.overall.passes,
        terminal_title=("", "pass"),
    ),
    _csv_column("attempts", lambda row: row.overall.attempts),
    _csv_column("tasks", lambda row: row.overall.tasks),
    Column(
        name="rate",
        title="Rate (95% interval)",
        text=lambda row: f"{percent(row.overall.rate)} {_interval_text(row)}".rstrip(),
        value=lambda row: row.overall.rate,
        terminal_title=("rate", "95% range"),
        terminal_text=_rate_for_terminal,
        html_cell=_rate_for_html,
    ),
    _csv_column("low", lambda row: row.overall.low),
    _csv_column("high", lambda row: row.overall.high),
    _csv_column("cutoff", lambda row: row.cutoff.date),
    _csv_column("cutoff_source", lambda row: row.cutoff.source),
    *_period_columns("before", lambda row: row.before),
    *_period_columns("after", lambda row: row.after),
    _csv_column("is_control"),
    Column(
        name="cost_usd",
        title="Cost",
        text=lambda row: usd(row.cost_usd),
        sorts_ascending=True,
        html_cell=lambda row: HtmlCell("-" if row.is_control else usd(row.cost_usd), row.cost_usd),
    ),
    _csv_column("cost_per_attempt"),
    Column(
        name="cost_per_fix",
        title="Cost per fix",
        text=lambda row: "-" if row.cost_per_fix is None else usd(row.cost_per_fix),
        formats=~Format.TERMINAL,
        sorts_ascending=True,
        is_model_average=True,
    ),
    Column(
        name="tokens",
        title="Tokens",
        text=lambda row: compact(_total_tokens(row)),
        value=_total_tokens,
        formats=~Format.CSV,
        sorts_ascending=True,
        html_cell=lambda row: HtmlCell("-" if row.is_control else compact(_total_tokens(row)), _total_tokens(row)),
    ),
    _csv_column("tokens_in"),
    _csv_column("tokens_out"),
    _csv_column("tokens_cached"),
    # The terminal has the mean time before the steps, and report.csv after them.
    Column(
        name="mean_seconds",
        text=lambda row: f"{row.mean_seconds:.1f}" if row.mean_seconds < 10 else f"{row.mean_seconds:.0f}",
        formats=Format.TERMINAL,
        terminal_title=("mean", "secs"),
    ),
    Column(
        name="mean_steps",
        title="Mean steps",
        text=lambda row: f"{row.mean_steps:.1f}",
        sorts_ascending=True,
        terminal_title=("mean", "steps"),
        is_model_average=True,
    ),
    _csv_column("mean_seconds"),
    Column(
        name="median_seconds",
        title="Median time",
        text=lambda row: duration(row.median_seconds),
        formats=~Format.TERMINAL,
        sorts_ascending=True,
        is_model_average=True,
    ),
    Column(
        name="p95_seconds",
        title="95th pct. time",
        text=lambda row: duration(row.p95_seconds),
        formats=Format.HTML | Format.CSV,
        sorts_ascending=True,
        is_model_average=True,
    ),
    _csv_column("solved_every_time"),
    _caution_column(cautions.ERROR),
    _caution_column(cautions.SKIPPED),
    _caution_column(cautions.PATCH_FAILED),
    _caution_column(cautions.TAMPERED),
    _caution_column(cautions.CUT_OFF),
    _csv_column("params", lambda row: describe_params(row.params)),
    _csv_column("is_left_behind"),
    Column(name="notes", title="Notes", value=_notes_text, formats=Format.MARKDOWN, is_number=False),
)
