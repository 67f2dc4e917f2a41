"""Define each table that has a row for every contestant, as a list of columns that any format can lay out.

To add a column to the leaderboard, add an entry to `COLUMNS`. If its figure is new, give `leaderboard.Row` a field
for it. For example:

    Column(name="my_rate", title="My rate", text=lambda row: percent(row.my_rate))
"""

from __future__ import annotations

import datetime
import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pytest_commitarena.report.analysis import attempts
from pytest_commitarena.report.analysis.attempts import UNCHECKED, Caution
from pytest_commitarena.report.analysis.leaderboard import Leaderboard, PeriodResults, Row
from pytest_commitarena.report.analysis.provenance import TaskSource
from pytest_commitarena.report.analysis.rates import PassRate
from pytest_commitarena.report.analysis.task_groups import TaskGroup
from pytest_commitarena.report.text.values import chance_text, describe_cautions, describe_params, percent
from pytest_commitarena.runs.result import CAUSES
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
    second_line: str = ""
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
    subtitle: str = ""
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
    is_relevant: Callable[[Row], bool] = lambda row: True
    """Unless this holds for some row, only report.csv has the column."""

    def value_of(self, row: Row) -> Value:
        value: Value = self.value(row) if self.value else getattr(row, self.name)
        return value

    def text_of(self, row: Row) -> str:
        return self.text(row) if self.text else str(self.value_of(row))

    def terminal_heading(self) -> tuple[str, str]:
        return self.terminal_title or ("", self.title.lower())

    def terminal_text_of(self, row: Row) -> str:
        return self.terminal_text(row) if self.terminal_text else self.text_of(row)

    def html_cell_of(self, row: Row) -> HtmlCell:
        if self.is_model_average and (row.is_control or not row.overall.attempts):
            return HtmlCell("-", None)
        return self.html_cell(row) if self.html_cell else HtmlCell(self.text_of(row), self.value_of(row))


def leaderboard_columns(leaderboard: Leaderboard, output: Format) -> list[Column]:
    """Return the leaderboard's columns in one format. In every table, the first is the contestant's name."""
    columns = [column for column in COLUMNS if output in column.formats]
    return columns if output is Format.CSV else _relevant(columns, leaderboard.rows)


def check_columns(leaderboard: Leaderboard) -> list[Column]:
    """Return the terminal's table on how the passes compare with the human fix. Empty if nothing is known."""
    return _with_names(_relevant(_CHECK_COLUMNS, leaderboard.rows))


def repository_columns(leaderboard: Leaderboard) -> list[Column]:
    """Return the table of the pooled rates and each repository's. Empty if there is only one repository."""
    if not leaderboard.repositories:
        return []
    return _with_names([_rate_column(leaderboard, one) for one in (None, *leaderboard.repositories)])


def group_columns(leaderboard: Leaderboard) -> list[Column]:
    """Return the table of the rates by size and by who wrote the tests. Empty if all tasks are alike in both."""
    return _with_names([_group_column(group) for group in leaderboard.groups])


def _group_column(group: TaskGroup) -> Column:
    def html_cell(row: Row) -> HtmlCell:
        return _rate_cell(row.groups[group.name])

    subtitle = count(len(group.tasks), "task")
    return Column(
        name=group.name,
        title=group.name.capitalize(),
        subtitle=subtitle,
        text=lambda row: html_cell(row).text,
        terminal_title=(group.name, subtitle),
        html_cell=html_cell,
    )


def _rate_cell(rate: PassRate, second_line: str = "") -> HtmlCell:
    if not rate.attempts:
        return HtmlCell("-", None)
    interval = f"{percent(rate.low)} to {percent(rate.high)}"
    return HtmlCell(f"{percent(rate.rate)} ({rate})", rate.rate, hint=interval, second_line=second_line)


def repeat_columns(leaderboard: Leaderboard) -> list[Column]:
    """Return the table of pass@k. Empty without repeats."""

    def pass_at(k: int) -> Column:
        return _share_column(f"pass@{k}", lambda row: row.pass_at.get(k))

    ks = sorted({k for row in leaderboard.rows for k in row.pass_at})
    every_time = _share_column("Solved every time", lambda row: row.solved_every_time)
    return _with_names([*map(pass_at, ks), every_time]) if ks else []


def cause_columns(leaderboard: Leaderboard) -> list[Column]:
    """Return the table of the models' failures, with a column for each cause that occurs."""

    def failures(cause: str) -> Column:
        return Column(name=cause, title=CAUSES[cause].title, value=lambda row: row.causes.get(cause, ""))

    return _with_names([failures(cause) for cause in CAUSES if any(cause in row.causes for row in leaderboard.models)])


def _with_names(columns: list[Column]) -> list[Column]:
    return [COLUMNS[0], *columns] if columns else []


def _share_column(title: str, share: Callable[[Row], float | None]) -> Column:
    return Column(name=title, title=title, value=share, text=lambda row: percent(share(row)))


def _rate_column(leaderboard: Leaderboard, repository: TaskSource | None) -> Column:
    """Return the column with the rates on one repository's tasks, or for None on all of them."""
    name = repository.name if repository else "Pooled"
    tasks = len(repository.tasks if repository else leaderboard.provenance.repository_of)

    def rates(row: Row) -> tuple[PassRate, PassRate | None]:
        if repository:
            return row.repositories[name], row.confirmed_repositories.get(name)
        return row.overall, row.confirmed

    def html_cell(row: Row) -> HtmlCell:
        passes, fixes = rates(row)
        confirmed = ""
        if leaderboard.has_checks:
            confirmed = f"{percent(fixes.rate)} confirmed" if fixes else UNCHECKED
        return _rate_cell(passes, confirmed)

    def text(row: Row) -> str:
        cell = html_cell(row)
        return f"{cell.text}, {cell.second_line}" if cell.second_line else cell.text

    def terminal_text(row: Row) -> str:
        passes, fixes = rates(row)
        if not passes.attempts:
            return "-"
        confirmed = f", conf. {percent(fixes.rate if fixes else None):>4}" if leaderboard.has_checks else ""
        return f"{percent(passes.rate)} {passes!s:>{2 * len(str(tasks)) + 1}}{confirmed}"

    subtitle = count(tasks, "task")
    return Column(
        name=name,
        title=name,
        subtitle=subtitle,
        text=text,
        terminal_title=(name, subtitle),
        terminal_text=terminal_text,
        html_cell=html_cell,
    )


def _relevant(columns: Sequence[Column], rows: Sequence[Row]) -> list[Column]:
    """Return those of `columns` that have something to show for at least one of `rows`. With no rows, that is all."""
    return [column for column in columns if not rows or any(map(column.is_relevant, rows))]


def _csv_column(name: str, value: Callable[[Row], Value] | None = None) -> Column:
    return Column(name=name, value=value, formats=Format.CSV)


def _caution_column(caution: Caution) -> Column:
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


def _interval_text(found: PassRate | None) -> str:
    return f"({percent(found.low)} to {percent(found.high)})" if found and found.attempts else ""


def _rate_for_terminal(found: PassRate | None) -> str:
    """Return a rate with its interval in few characters, as in "75% 39-96"."""
    if not (found and found.attempts):
        return "-"
    low, high = (percent(bound).removesuffix("%") for bound in (found.low, found.high))
    return f"{percent(found.rate)} {low:>2}-{high:<3}"


def _rate_for_html(row: Row) -> HtmlCell:
    rate = row.overall.rate
    return HtmlCell(
        percent(rate), rate, is_bold=True, hint=_interval_text(row.overall), cautions=describe_cautions(row.cautions)
    )


def _has_confirmed_rate(row: Row) -> bool:
    return row.confirmed is not None


def _check_counts(row: Row) -> list[str]:
    counts = {"with a counterexample": row.doubted_passes, UNCHECKED: row.unchecked_passes}
    return [f"{times:,} {what}" for what, times in counts.items() if times]


def _confirmed_text(row: Row) -> str:
    """Return the confirmed rate with its interval and counts, as in "50% (7% to 93%), 1 not checked"."""
    rate = f"{percent(row.confirmed_rate)} {_interval_text(row.confirmed)}" if row.confirmed else ""
    return ", ".join(filter(None, [rate, *_check_counts(row)])) or "-"


def _confirmed_for_html(row: Row) -> HtmlCell:
    rate = row.confirmed_rate
    return HtmlCell(percent(rate), rate, is_bold=True, hint=_interval_text(row.confirmed), cautions=_check_counts(row))


def _confirmed_csv_column(field: str) -> Column:
    return _csv_column(f"confirmed_{field}", lambda row: getattr(row.confirmed, field) if row.confirmed else None)


def _size_text(row: Row) -> str:
    if row.size_ratio is None:
        return "-"
    return f"{row.size_ratio:.2f}x" if row.size_ratio < 0.1 else f"{row.size_ratio:.1f}x"


def _total_tokens(row: Row) -> int:
    return row.tokens_in + row.tokens_out


def _notes_text(row: Row) -> str:
    return ", ".join(filter(None, [describe_params(row.params), *describe_cautions(row.cautions)]))


_SIZE = Column(
    name="size_ratio",
    title="Size vs. human fix",
    text=_size_text,
    formats=Format.HTML | Format.MARKDOWN,
    sorts_ascending=True,
    terminal_title=("size vs.", "human"),
    is_relevant=lambda row: row.size_ratio is not None,
)
_CHECK_COLUMNS = (
    Column(
        name="confirmed",
        text=lambda row: str(row.confirmed or "-"),
        terminal_title=("", "confirmed"),
        is_relevant=_has_confirmed_rate,
    ),
    Column(
        name="confirmed_rate",
        text=lambda row: _rate_for_terminal(row.confirmed),
        terminal_title=("rate", "95% range"),
        is_relevant=_has_confirmed_rate,
    ),
    Column(
        name="doubted_passes",
        text=lambda row: str(row.doubted_passes) if row.confirmed else "-",
        terminal_title=("counter-", "example"),
        is_relevant=_has_confirmed_rate,
    ),
    Column(name="unchecked_passes", terminal_title=("not", "checked"), is_relevant=_has_confirmed_rate),
    _SIZE,
)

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
        title="Pass rate (95% interval)",
        text=lambda row: f"{percent(row.overall.rate)} {_interval_text(row.overall)}".rstrip(),
        value=lambda row: row.overall.rate,
        terminal_title=("rate", "95% range"),
        terminal_text=lambda row: _rate_for_terminal(row.overall),
        html_cell=_rate_for_html,
    ),
    Column(
        name="confirmed_rate",
        title="Confirmed rate",
        text=_confirmed_text,
        formats=~Format.CSV,
        terminal_title=("con-", "firmed"),
        terminal_text=lambda row: percent(row.confirmed_rate),
        html_cell=_confirmed_for_html,
        is_relevant=_has_confirmed_rate,
    ),
    Column(
        name="chance",
        title="Chance of being as good as the best",
        text=lambda row: "-" if row.chance is None else chance_text(row.chance),
        formats=Format.HTML | Format.MARKDOWN,
        is_relevant=lambda row: row.chance is not None,
    ),
    _SIZE,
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
    _caution_column(attempts.ERROR),
    _caution_column(attempts.SKIPPED),
    _caution_column(attempts.PATCH_FAILED),
    _caution_column(attempts.TAMPERED),
    _caution_column(attempts.CUT_OFF),
    _csv_column("params", lambda row: describe_params(row.params)),
    _csv_column("is_left_behind"),
    *map(_confirmed_csv_column, ("passes", "rate", "low", "high")),
    _csv_column("doubted_passes"),
    _csv_column("unchecked_passes"),
    _csv_column("size_ratio"),
    _csv_column("chance"),
    _csv_column("advice"),
    _caution_column(attempts.LEFT_OUT),
    _csv_column("comparable_rate"),
    Column(name="notes", title="Notes", value=_notes_text, formats=Format.MARKDOWN, is_number=False),
)
