"""Print the report in a terminal of 80 columns or more."""

from __future__ import annotations

from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from pytest_commitarena.report.analysis.leaderboard import Leaderboard
from pytest_commitarena.report.formats.columns import main_columns, period_columns
from pytest_commitarena.report.gates import Gate
from pytest_commitarena.report.text import summary
from pytest_commitarena.report.text.answer import answer
from pytest_commitarena.report.text.values import describe_cautions, describe_params
from pytest_commitarena.report.text.warnings import all_warnings
from pytest_commitarena.util.text import printable


def show(console: Console, leaderboard: Leaderboard, gates: Sequence[Gate]) -> None:
    """Print the table with its notes and warnings, and last the answer and the gates, which stay on the screen."""

    def say(text: str, style: str = "") -> None:
        if text:
            console.print(Text(printable(text), style))

    found = answer(leaderboard)
    say(summary.notice(leaderboard.run))
    say(summary.subject(leaderboard))
    say(found.caveat, "bold yellow")
    console.print()
    _print_table(console, leaderboard)
    notes = []
    for row in leaderboard.rows:
        harness = f"harness {row.harness}" if row.harness != "agent" and not row.is_control else ""
        if parts := list(filter(None, [harness, describe_params(row.params), *describe_cautions(row.cautions)])):
            notes.append((f"{row.contestant}: {', '.join(parts)}", "yellow" if row.cautions else "dim"))
    notes += [(note, "dim") for note in summary.notes(leaderboard)]
    notes += [(warning, "yellow") for warning in all_warnings(leaderboard)]
    if notes:
        console.print()
    for text, style in notes:
        say(text, style)
    console.print()
    console.print(Text.assemble((printable(found.headline), "bold"), " ", printable(found.reasons)))
    say(found.next_step)
    for gate in gates:
        say(str(gate), "green" if gate.holds else "red")


def _print_table(console: Console, leaderboard: Leaderboard) -> None:
    """Print the one table. A name that does not fit gets its own line, so that it can be copied whole."""
    rows = leaderboard.rows
    table = [["", "contestant", *(printable(row.contestant) for row in rows)]]
    main = main_columns(leaderboard)
    for column in [*main, *period_columns(leaderboard)]:
        first, _, second = column.title.lower().partition(" ")
        cells = [column.full_text(row) if column in main else column.text(row) for row in rows]
        table.append([first, second, *cells] if second else ["", first, *cells])
    widths = [max(map(cell_len, cells)) for cells in table]
    name_width = min(widths[0], max(console.width - sum(width + 2 for width in widths[1:]), len("contestant")))
    styles = ["bold", "bold", *("dim" if row.is_control else "" for row in rows)]
    for style, name, *cells in zip(styles, *table, strict=True):
        padding = " " * (name_width - cell_len(name)) if cell_len(name) <= name_width else "\n" + " " * name_width
        figures = "".join(cell.rjust(width + 2) for cell, width in zip(cells, widths[1:], strict=True))
        console.print(Text(name + padding + figures, style), soft_wrap=True)
