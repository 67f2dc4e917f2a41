"""Print the report in a terminal of 80 columns or more."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from pytest_commitarena.report import summary
from pytest_commitarena.report.cautions import describe_cautions
from pytest_commitarena.report.columns import Column, Format, columns_in, repository_columns
from pytest_commitarena.report.formatting import describe_params, percent
from pytest_commitarena.report.gates import Gate
from pytest_commitarena.report.leaderboard import Leaderboard, Row
from pytest_commitarena.report.warnings import all_warnings
from pytest_commitarena.util.text import printable

_WIDE_GAP = 3


def show(console: Console, leaderboard: Leaderboard, gates: Sequence[Gate]) -> None:
    """Print the leaderboard, the notes on its rows, each repository's rates, the summary, warnings and gates."""
    _print_table(console, columns_in(Format.TERMINAL), leaderboard.rows, gap=1)
    for row in leaderboard.rows:
        if notes := _row_notes(row):
            console.print(Text(printable(f"{row.contestant}: {', '.join(notes)}"), "yellow" if row.cautions else ""))
    if columns := repository_columns(leaderboard.repositories, Format.TERMINAL):
        for part in _split_to_fit(console, columns, leaderboard.rows):
            console.print()
            _print_table(console, part, leaderboard.rows, gap=_WIDE_GAP)
    console.print()
    console.print(Text(printable(" ".join(summary.sentences(leaderboard))), "bold"))
    for warning in all_warnings(leaderboard):
        console.print(Text(printable(warning), "yellow"))
    for gate in gates:
        console.print(Text(printable(str(gate)), "green" if gate.holds else "red"))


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


def _split_to_fit(console: Console, columns: Sequence[Column], rows: Sequence[Row]) -> Iterator[list[Column]]:
    """Yield as many tables as the columns need to fit the terminal. Each starts with the contestants' names."""
    names, *others = columns
    room = console.width - min(_width(names, rows), console.width // 2)
    part: list[Column] = []
    for column in others:
        if part and sum(_width(one, rows) + _WIDE_GAP for one in (*part, column)) > room:
            yield [names, *part]
            part = []
        part.append(column)
    yield [names, *part]


def _width(column: Column, rows: Sequence[Row]) -> int:
    """Return the width of a column's widest cell or heading."""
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
    name_width = min(widths[names], max(room_for_names, len(names.title)))
    for cells, style in lines:
        name = cells[names]
        padding = " " * (name_width - cell_len(name)) if cell_len(name) <= name_width else "\n" + " " * name_width
        figures = "".join(" " * (widths[column] + gap - cell_len(cells[column])) + cells[column] for column in others)
        console.print(Text(name + padding + figures, style), soft_wrap=True)
