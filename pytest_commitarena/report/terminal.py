"""The leaderboard and each failure, for a terminal of 80 columns."""

from __future__ import annotations

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pytest_commitarena.report import finding
from pytest_commitarena.report.finding import percent
from pytest_commitarena.report.gates import Gate
from pytest_commitarena.report.standings import Row, Standings
from pytest_commitarena.text import compact, printable, usd

_HEADS = ("pass", "rate\n95% range", "before\ncutoff", "after\ncutoff", "cost", "tokens", "mean\nsecs", "mean\nsteps")


def show(console: Console, standings: Standings, gates: Sequence[Gate]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    table.add_column("contestant", overflow="fold")
    for head in _HEADS:
        table.add_column(head, justify="right", no_wrap=True)
    for row in standings.rows:
        table.add_row(*map(Text, _cells(row)), style="dim" if row.is_control else None)
    console.print(table)
    for row in standings.rows:
        remarks = finding.cautions(row) + [f"pass@{k} {percent(share)}" for k, share in list(row.pass_at.items())[-1:]]
        if row.solved_every_time is not None:
            remarks.append(f"{percent(row.solved_every_time)} solved every time")
        if remarks:
            console.print(Text(printable(f"{row.contestant}: {', '.join(remarks)}"), "yellow" if row.cautions else ""))
    console.print()
    console.print(Text(printable(" ".join(finding.sentences(standings))), "bold"))
    for warning in finding.warnings(standings):
        console.print(Text(printable(warning), "yellow"))
    for gate in gates:
        console.print(
            Text(printable(f"Gate {'holds' if gate.holds else 'FAILS'}: {gate.text}"), "green" if gate.holds else "red")
        )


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
