"""The report as Markdown, CSV and JSON."""

from __future__ import annotations

import csv
import dataclasses
import io
import re
from collections.abc import Iterable, Sequence

from pytest_commitarena.report import summary
from pytest_commitarena.report.gates import Gate
from pytest_commitarena.report.leaderboard import Leaderboard, Row
from pytest_commitarena.report.summary import percent
from pytest_commitarena.util import records
from pytest_commitarena.util.text import compact, duration, printable, usd

_ATTEMPT_COLUMNS = (
    *("task_id", "contestant", "model", "attempt", "harness", "harness_hash", "verdict", "passed", "stop_reason"),
    *("cost_usd", "carried_usd", "tokens_in", "tokens_out", "tokens_cached", "steps", "wall_time_s", "similarity"),
)


def all_files(leaderboard: Leaderboard, gates: Sequence[Gate]) -> dict[str, bytes]:
    return {
        "report.md": markdown(leaderboard, gates).encode(),
        "report.csv": _csv(map(_flat, leaderboard.rows)),
        "attempts.csv": _csv(_attempts(leaderboard)),
        "report.json": _json(leaderboard, gates).encode(),
    }


def markdown(leaderboard: Leaderboard, gates: Sequence[Gate]) -> str:
    heads = ["Contestant", "Passes", "Rate (95% interval)", "Before cutoff", "After cutoff", "Cost", "Cost per fix"]
    heads += ["Tokens", "Mean steps", "Median time", "Notes"]
    table = [heads, ["---", *["---:"] * (len(heads) - 2), "---"], *map(_markdown_row, leaderboard.rows)]
    remarks = [
        *summary.warnings(leaderboard),
        *(f"Gate {'holds' if gate.holds else 'FAILS'}: {gate.text}" for gate in gates),
    ]
    parts = [
        "## Which model fixes our bugs?",
        _escaped(" ".join(summary.sentences(leaderboard))),
        "\n".join(f"| {' | '.join(cells)} |" for cells in table),
        "\n".join(f"- {_escaped(remark)}" for remark in remarks),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _markdown_row(row: Row) -> list[str]:
    tally = row.overall
    cells = [
        row.contestant,
        str(tally),
        f"{percent(tally.rate)} ({percent(tally.low)} to {percent(tally.high)})" if tally.attempts else "-",
        *(str(side.own) if side else "-" if row.is_control else "unknown" for side in (row.before, row.after)),
        usd(row.cost_usd),
        "-" if row.cost_per_fix is None else usd(row.cost_per_fix),
        compact(row.tokens_in + row.tokens_out),
        f"{row.mean_steps:.1f}",
        duration(row.median_seconds),
        ", ".join(filter(None, [summary.params(row), *summary.cautions(row)])),
    ]
    return list(map(_escaped, cells))


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#!@])", r"\\\1", " ".join(printable(text).split()))


def _flat(row: Row) -> dict[str, object]:
    found = {name: value for name, value in vars(row).items() if isinstance(value, str | int | float | None)}
    found = {name: value for name, value in found.items() if name not in ("before", "after", "is_left_behind")}
    sides = {"before": row.before, "after": row.after}
    return {
        **dict(list(found.items())[:4]),
        **dataclasses.asdict(row.overall),
        "cutoff": row.cutoff.date,
        "cutoff_source": row.cutoff.source,
        **{
            f"{name}_{part}": side and getattr(side.own, part)
            for name, side in sides.items()
            for part in ("passes", "attempts")
        },
        **found,
        **{
            name.replace(" ", "_"): row.cautions.get(name, 0)
            for name in ("error", "skipped", "patch_failed", "tampered", "cut off")
        },
        "params": summary.params(row),
        "is_left_behind": row.is_left_behind,
    }


def _attempts(leaderboard: Leaderboard) -> Iterable[dict[str, object]]:
    for stored in leaderboard.run.attempts:
        task = leaderboard.run.tasks[stored.result.task_id]
        found = {name: getattr(stored.result, name) for name in _ATTEMPT_COLUMNS}
        yield found | {"public_date": task.public_date and task.public_date.date(), "title": task.title}


def _csv(rows: Iterable[dict[str, object]]) -> bytes:
    """With a byte-order mark, without which Excel misreads accents."""
    text = io.StringIO()
    writer = csv.writer(text)
    for number, row in enumerate(rows):
        writer.writerows([*[list(row)] * (number == 0), list(map(_cell, row.values()))])
    return text.getvalue().encode("utf-8-sig")


def _cell(value: object) -> object:
    """A spreadsheet would run text that looks like a formula, and rewrite text that looks like a number."""
    if isinstance(value, float):
        return round(value, 6)
    if isinstance(value, str) and re.match(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]|[\d\s.,:/%eE+-]+$", value):
        return f"'{printable(value)}"
    return printable(value) if isinstance(value, str) else value


def _json(leaderboard: Leaderboard, gates: Sequence[Gate]) -> str:
    best = summary.winner(leaderboard.models, leaderboard.comparisons) if leaderboard.models else None
    content = {
        "format": 1,
        "finding": summary.sentences(leaderboard),
        "winner": best and best.contestant,
        "warnings": summary.warnings(leaderboard),
        "leaderboard": [
            {**vars(row), "scores": {task: float(s) for task, s in row.scores.items()}} for row in leaderboard.rows
        ],
        "comparisons": [*leaderboard.comparisons, *leaderboard.other_comparisons],
        "gates": gates,
    }
    return records.dumps(content, indent=1) + "\n"
