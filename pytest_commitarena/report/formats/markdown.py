"""Render report.md, which is also the summary of a job in GitHub Actions."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from pytest_commitarena.report.analysis.attempts import is_doubted
from pytest_commitarena.report.analysis.leaderboard import Leaderboard
from pytest_commitarena.report.formats import columns
from pytest_commitarena.report.gates import Gate
from pytest_commitarena.report.text import summary
from pytest_commitarena.report.text.answer import answer
from pytest_commitarena.report.text.attempt import explain_counterexamples
from pytest_commitarena.report.text.values import describe_cautions, describe_limits, describe_params
from pytest_commitarena.report.text.warnings import all_warnings
from pytest_commitarena.util.text import printable

_MAX_DIFFS = 20


def render(leaderboard: Leaderboard, gates: Sequence[Gate]) -> str:
    """Return the answer, its table, the warnings and the gates, and then the details."""
    found = answer(leaderboard)
    cautions = [
        f"{row.contestant}: {', '.join(describe_cautions(row.cautions))}" for row in leaderboard.rows if row.cautions
    ]
    parts = [
        "## Which model fixes our bugs?",
        escape(summary.notice(leaderboard.run)),
        escape(summary.subject(leaderboard)),
        escape(found.caveat),
        f"**{escape(found.headline)}** {escape(found.reasons)}".rstrip(),
        escape(found.next_step),
        _table([*columns.main_columns(leaderboard), *columns.period_columns(leaderboard)], leaderboard, has_tags=True),
        _bullets([*cautions, *summary.notes(leaderboard), *all_warnings(leaderboard), *map(str, gates)]),
        "### Details" if leaderboard.models else "",
        _table(columns.detail_columns(leaderboard), leaderboard) if leaderboard.models else "",
        _table(columns.group_columns(leaderboard), leaderboard),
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
        yield f"#### {escape(stored.result.key.name)}"
        yield f"{fence}\n{text}\n{fence}"
    if (more := len(doubted) - _MAX_DIFFS) > 0:
        yield f"report.html has {more:,} more."


def _table(shown: Sequence[columns.Column], leaderboard: Leaderboard, *, has_tags: bool = False) -> str:
    if not shown:
        return ""
    table = [["Contestant", *(escape(column.title) for column in shown)], ["---", *("---:" for _ in shown)]]
    for row in leaderboard.rows:
        tags = ", ".join(columns.tags(row, leaderboard)) if has_tags else ""
        name = f"{row.contestant} ({tags})" if tags else row.contestant
        table.append([escape(text) for text in (name, *(column.full_text(row) for column in shown))])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in table)


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {escape(line)}" for line in lines)


def escape(text: str) -> str:
    """Return `text` on one line, with a backslash before each character that Markdown or GitHub would interpret."""
    return re.sub(r"([\\`*_\[\]<>|&~$#!@])", r"\\\1", " ".join(printable(text).split()))


def unescape(markdown: str) -> str:
    """Return Markdown for a terminal, without the backslashes of `escape`."""
    return re.sub(r"\\(.)", r"\1", markdown)
