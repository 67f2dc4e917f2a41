"""Print the report in a terminal of 80 columns or more."""

from __future__ import annotations

from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pytest_commitarena.report.analysis.leaderboard import Leaderboard, Row
from pytest_commitarena.report.formats.columns import (
    Column,
    Format,
    check_columns,
    group_columns,
    leaderboard_columns,
    repository_columns,
)
from pytest_commitarena.report.gates import Gate
from pytest_commitarena.report.text import advice, summary
from pytest_commitarena.report.text.values import describe_cautions, describe_params, percent
from pytest_commitarena.report.text.warnings import all_warnings, caveats
from pytest_commitarena.util.text import printable

_MIN_NAME_WIDTH = len("contestant")


def show(console: Console, leaderboard: Leaderboard, gates: Sequence[Gate]) -> None:
    """Print the recommendation, the tables with their notes, what the exact tests show, the warnings and the gates."""

    def say(text: str, style: str = "") -> None:
        if text:
            console.print(Text(printable(text), style))

    rows = leaderboard.rows
    say(summary.notice(leaderboard.run))
    say(summary.subject(leaderboard))
    console.print()
    for caveat in caveats(leaderboard):
        say(f"{caveat}\n", "bold yellow")
    _print_advice(console, advice.lines(leaderboard))
    _print_tables(console, leaderboard_columns(leaderboard, Format.TERMINAL), rows, gap=1, name_width=_MIN_NAME_WIDTH)
    for row in rows:
        if notes := _row_notes(row):
            say(f"{row.contestant}: {', '.join(notes)}", "yellow" if row.cautions else "")
    if columns := check_columns(leaderboard):
        console.print()
        _print_tables(console, columns, rows, gap=2, name_width=_MIN_NAME_WIDTH)
    for columns in filter(None, [repository_columns(leaderboard), group_columns(leaderboard)]):
        console.print()
        _print_tables(console, columns, rows, gap=3, name_width=console.width // 2)
    console.print()
    for note in summary.notes(leaderboard):
        say(note, "dim")
    say(" ".join(summary.evidence(leaderboard)))
    for warning in all_warnings(leaderboard):
        say(warning, "yellow")
    for gate in gates:
        say(str(gate), "green" if gate.holds else "red")


def _print_advice(console: Console, lines: Sequence[advice.Line]) -> None:
    if lines:
        table = Table.grid(padding=(0, 2))
        table.add_column(style="bold", no_wrap=True)
        table.add_column(overflow="fold")
        for line in lines:
            table.add_row(line.heading, Text(printable(line.text)))
        console.print(table)
        console.print()


def _row_notes(row: Row) -> list[str]:
    """Return what the table has no room for: a row's harness, parameters, cautions and figures for repeats."""
    notes = []
    if row.harness != "agent" and not row.is_control:
        notes.append(f"harness {row.harness}")
    if row.params:
        notes.append(describe_params(row.params))
    notes += describe_cautions(row.cautions)
    if row.pass_at:
        k = max(row.pass_at)
        notes.append(f"pass@{k} {percent(row.pass_at[k])}")
    if row.solved_every_time is not None:
        notes.append(f"{percent(row.solved_every_time)} solved every time")
    return notes


def _print_tables(console: Console, columns: Sequence[Column], rows: Sequence[Row], gap: int, name_width: int) -> None:
    """Print as many tables as the columns need to fit the terminal.

    Each starts with the contestants' names, for which up to `name_width` characters are kept free.
    """
    names, *others = columns
    room = console.width - min(_width(names, rows), name_width)
    part: list[Column] = []
    for column in others:
        if part and sum(_width(one, rows) + gap for one in (*part, column)) > room:
            _print_table(console, [names, *part], rows, gap)
            console.print()
            part = []
        part.append(column)
    _print_table(console, [names, *part], rows, gap)


def _width(column: Column, rows: Sequence[Row]) -> int:
    return max(cell_len(printable(text)) for text in (*column.terminal_heading(), *map(column.terminal_text_of, rows)))


def _print_table(console: Console, columns: Sequence[Column], rows: Sequence[Row], gap: int) -> None:
    """Print a table with `gap` spaces between its columns.

    A name that does not fit gets its own line, so that it can be copied whole.
    """
    names, *others = columns
    lines = [({column: column.terminal_heading()[line] for column in columns}, "bold") for line in (0, 1)]
    for row in rows:
        cells = {column: printable(column.terminal_text_of(row)) for column in columns}
        lines.append((cells, "dim" if row.is_control else ""))

    widths = {column: _width(column, rows) for column in columns}
    room_for_names = console.width - sum(widths[column] + gap for column in others)
    name_width = min(widths[names], max(room_for_names, _MIN_NAME_WIDTH))
    for cells, style in lines:
        name = cells[names]
        padding = " " * (name_width - cell_len(name)) if cell_len(name) <= name_width else "\n" + " " * name_width
        figures = "".join(" " * (widths[column] + gap - cell_len(cells[column])) + cells[column] for column in others)
        console.print(Text(name + padding + figures, style), soft_wrap=True)
