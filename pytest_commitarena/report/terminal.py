"""The leaderboard and each failure, for a terminal of 80 columns."""

from __future__ import annotations

from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from pytest_commitarena.report import summary
from pytest_commitarena.report.gates import Gate
from pytest_commitarena.report.leaderboard import Leaderboard, Row
from pytest_commitarena.report.summary import percent
from pytest_commitarena.util.text import compact, printable, usd

_HEADS = (
    ("", "", "rate", "before", "after", "", "", "mean", "mean"),
    ("contestant", "pass", "95% range", "cutoff", "cutoff", "cost", "tokens", "secs", "steps"),
)


def show(console: Console, leaderboard: Leaderboard, gates: Sequence[Gate]) -> None:
    _table(console, leaderboard.rows)
    for row in leaderboard.rows:
        remarks = [f"harness {row.harness}"] * (row.harness != "agent" and not row.is_control)
        remarks += filter(None, [summary.params(row)])
        remarks += summary.cautions(row) + [f"pass@{k} {percent(share)}" for k, share in list(row.pass_at.items())[-1:]]
        if row.solved_every_time is not None:
            remarks.append(f"{percent(row.solved_every_time)} solved every time")
        if remarks:
            console.print(Text(printable(f"{row.contestant}: {', '.join(remarks)}"), "yellow" if row.cautions else ""))
    console.print()
    console.print(Text(printable(" ".join(summary.sentences(leaderboard))), "bold"))
    for warning in summary.warnings(leaderboard):
        console.print(Text(printable(warning), "yellow"))
    for gate in gates:
        console.print(
            Text(printable(f"Gate {'holds' if gate.holds else 'FAILS'}: {gate.text}"), "green" if gate.holds else "red")
        )


def _table(console: Console, rows: Sequence[Row]) -> None:
    """A name that does not fit gets a line of its own, so that it can be read and copied whole."""
    lines = [*_HEADS, *map(_cells, rows)]
    first, *widths = (max(map(cell_len, column)) for column in zip(*lines, strict=True))
    first = min(first, max(console.width - sum(widths) - len(widths), len("contestant")))
    styles = ["bold"] * len(_HEADS) + ["dim" if row.is_control else "" for row in rows]
    for (name, *figures), style in zip(lines, styles, strict=True):
        padding = " " * (first - cell_len(name)) if cell_len(name) <= first else "\n" + " " * first
        aligned = "".join(figure.rjust(width + 1) for figure, width in zip(figures, widths, strict=True))
        console.print(Text(name + padding + aligned, style), soft_wrap=True)


def _cells(row: Row) -> list[str]:
    tally = row.overall
    rate = (
        f"{percent(tally.rate)} {percent(tally.low)[:-1]:>2}-{percent(tally.high)[:-1]:<3}" if tally.attempts else "-"
    )
    sides = [str(side.own) if side else "-" if row.is_control else "?" for side in (row.before, row.after)]
    return [
        printable(row.contestant),
        str(tally),
        rate,
        *sides,
        usd(row.cost_usd),
        compact(row.tokens_in + row.tokens_out),
        f"{row.mean_seconds:.{row.mean_seconds < 10:d}f}",
        f"{row.mean_steps:.1f}",
    ]
