"""Render the report as Markdown, CSV and JSON files."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence

from pytest_commitarena.report import summary
from pytest_commitarena.report.columns import Column, Format, columns_in, repository_columns
from pytest_commitarena.report.gates import Gate
from pytest_commitarena.report.leaderboard import Leaderboard, Row
from pytest_commitarena.report.warnings import all_warnings
from pytest_commitarena.util import records
from pytest_commitarena.util.text import printable

_ATTEMPT_FIELDS = (
    *("task_id", "contestant", "model", "attempt", "harness", "harness_hash", "verdict", "passed", "stop_reason"),
    *("cost_usd", "carried_usd", "tokens_in", "tokens_out", "tokens_cached", "steps", "wall_time_s", "similarity"),
)
"""The fields of a `Result` that attempts.csv has."""
_LIKE_A_FORMULA_OR_NUMBER = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]|[\d\s.,:/%eE+-]+$")


def all_files(leaderboard: Leaderboard, gates: Sequence[Gate]) -> dict[str, bytes]:
    """Return the content of each report file, by file name. The HTML page is not among them."""
    return {
        "report.md": _render_markdown(leaderboard, gates).encode(),
        "report.csv": _render_csv(list(_leaderboard_records(leaderboard))),
        "attempts.csv": _render_csv(list(_attempt_records(leaderboard))),
        "report.json": _render_json(leaderboard, gates).encode(),
    }


def _render_markdown(leaderboard: Leaderboard, gates: Sequence[Gate]) -> str:
    """Return report.md: the summary, the leaderboard, each repository's rates, and the warnings and gates."""
    by_repository = repository_columns(leaderboard.repositories, Format.MARKDOWN)
    remarks = [*all_warnings(leaderboard), *map(str, gates)]
    parts = [
        "## Which model fixes our bugs?",
        _escape_markdown(" ".join(summary.sentences(leaderboard))),
        _markdown_table(columns_in(Format.MARKDOWN), leaderboard.rows),
        _markdown_table(by_repository, leaderboard.rows) if by_repository else "",
        "\n".join(f"- {_escape_markdown(remark)}" for remark in remarks),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _markdown_table(columns: Sequence[Column], rows: Sequence[Row]) -> str:
    """Return a table in Markdown."""
    table = [
        [_escape_markdown(column.title) for column in columns],
        ["---:" if column.is_number else "---" for column in columns],
        *([_escape_markdown(column.text_of(row)) for column in columns] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in table)


def _escape_markdown(text: str) -> str:
    """Return `text` on one line, with a backslash before each character that Markdown or GitHub would interpret."""
    return re.sub(r"([\\`*_\[\]<>|&~$#!@])", r"\\\1", " ".join(printable(text).split()))


def _leaderboard_records(leaderboard: Leaderboard) -> Iterator[dict[str, object]]:
    """Yield a record of report.csv for each row of the leaderboard."""
    columns = [*columns_in(Format.CSV), *repository_columns(leaderboard.repositories, Format.CSV)]
    for row in leaderboard.rows:
        yield {column.name: column.value_of(row) for column in columns}


def _attempt_records(leaderboard: Leaderboard) -> Iterator[dict[str, object]]:
    """Yield a record of attempts.csv for each attempt."""
    for stored in leaderboard.run.attempts:
        task = leaderboard.run.tasks[stored.result.task_id]
        record = {name: getattr(stored.result, name) for name in _ATTEMPT_FIELDS}
        record |= {"public_date": task.public_date and task.public_date.date(), "title": task.title}
        if leaderboard.repositories:
            record["repository"] = leaderboard.repository_of[task.id]
        yield record


def _render_csv(lines: Sequence[Mapping[str, object]]) -> bytes:
    """Return records as a CSV file. It starts with a byte-order mark, without which Excel misreads accents."""
    text = io.StringIO()
    writer = csv.writer(text)
    if lines:
        writer.writerow(lines[0].keys())
    writer.writerows(map(_safe_for_spreadsheets, line.values()) for line in lines)
    return text.getvalue().encode("utf-8-sig")


def _safe_for_spreadsheets(value: object) -> object:
    """Return a value for a CSV cell. Floats are rounded, and text that looks like a formula or a number gets a `'`.

    A spreadsheet would run the formula, and rewrite the number.
    """
    if isinstance(value, float):
        return round(value, 6)
    if isinstance(value, str):
        return f"'{printable(value)}" if _LIKE_A_FORMULA_OR_NUMBER.match(value) else printable(value)
    return value


def _render_json(leaderboard: Leaderboard, gates: Sequence[Gate]) -> str:
    """Return report.json, which has every field of every row."""
    winner = summary.winner(leaderboard.models, leaderboard.comparisons)
    content = {
        "format": 1,
        "finding": summary.sentences(leaderboard),
        "winner": winner.contestant if winner else None,
        "warnings": all_warnings(leaderboard),
        "leaderboard": [
            {**vars(row), "scores": {task: float(score) for task, score in row.scores.items()}}
            for row in leaderboard.rows
        ],
        "repositories": leaderboard.repositories,
        "comparisons": [*leaderboard.comparisons, *leaderboard.other_comparisons],
        "gates": gates,
    }
    return records.dumps(content, indent=1) + "\n"
