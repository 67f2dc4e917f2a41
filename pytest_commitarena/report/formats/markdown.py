"""Render report.md, which is also the summary of a job in GitHub Actions."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from pytest_commitarena.report.analysis.attempts import is_doubted
from pytest_commitarena.report.analysis.leaderboard import Leaderboard, Row
from pytest_commitarena.report.formats.columns import (
    Column,
    Format,
    group_columns,
    leaderboard_columns,
    repository_columns,
)
from pytest_commitarena.report.gates import Gate
from pytest_commitarena.report.text import advice, summary
from pytest_commitarena.report.text.attempt import explain_counterexamples
from pytest_commitarena.report.text.values import describe_limits, describe_params
from pytest_commitarena.report.text.warnings import all_warnings, caveats
from pytest_commitarena.util.text import printable

_MAX_DIFFS = 20


def render(leaderboard: Leaderboard, gates: Sequence[Gate]) -> str:
    """Return the summary, the tables of rates, the warnings, the gates, each row's settings and the counterexamples."""
    parts = [
        "## Which model fixes our bugs?",
        _escape(summary.notice(leaderboard.run)),
        _escape(summary.subject(leaderboard)),
        *map(_escape, caveats(leaderboard)),
        "\n".join(f"- **{line.heading}:** {_escape(line.text)}" for line in advice.lines(leaderboard)),
        _escape(" ".join(summary.evidence(leaderboard))),
        _table(leaderboard_columns(leaderboard, Format.MARKDOWN), leaderboard.rows),
        *map(_escape, summary.notes(leaderboard)),
        _table(repository_columns(leaderboard), leaderboard.rows),
        _table(group_columns(leaderboard), leaderboard.rows),
        _bullets([*all_warnings(leaderboard), *map(str, gates)]),
        *_settings(leaderboard),
        *_counterexamples(leaderboard),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _settings(leaderboard: Leaderboard) -> list[str]:
    lines = []
    for row in leaderboard.rows:
        if not row.is_control:
            stored = leaderboard.run.contestants[row.contestant]
            parts = [
                f"model {row.model}" if row.model != row.contestant else "",
                f"harness {row.harness} {stored.version or ''}".rstrip(),
                describe_params(row.params),
                describe_limits(stored.limits),
            ]
            lines.append(f"{row.contestant}: {'; '.join(filter(None, parts))}")
    return ["### Settings", _bullets(lines)] if lines else []


def _counterexamples(leaderboard: Leaderboard) -> Iterator[str]:
    doubted = [stored for stored in leaderboard.run.attempts_to_show() if is_doubted(stored.result)]
    if doubted:
        yield "### Passes with a counterexample"
    for stored in doubted[:_MAX_DIFFS]:
        text = explain_counterexamples(stored.whole())
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        yield f"#### {_escape(stored.result.key.name)}"
        yield f"{fence}\n{text}\n{fence}"
    if (more := len(doubted) - _MAX_DIFFS) > 0:
        yield f"report.html has {more:,} more."


def _table(columns: Sequence[Column], rows: Sequence[Row]) -> str:
    if not columns:
        return ""
    table = [
        [_escape(", ".join(filter(None, [column.title, column.subtitle]))) for column in columns],
        ["---:" if column.is_number else "---" for column in columns],
        *([_escape(column.text_of(row)) for column in columns] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in table)


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {_escape(line)}" for line in lines)


def _escape(text: str) -> str:
    """Return `text` on one line, with a backslash before each character that Markdown or GitHub would interpret."""
    return re.sub(r"([\\`*_\[\]<>|&~$#!@])", r"\\\1", " ".join(printable(text).split()))
