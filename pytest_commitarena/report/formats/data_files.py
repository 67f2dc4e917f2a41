"""Render the files that programs read: report.csv, attempts.csv and report.json. Their keys keep their order."""

from __future__ import annotations

import csv
import dataclasses
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pytest_commitarena.report.analysis import fairness, statistics
from pytest_commitarena.report.analysis.attempts import is_doubted
from pytest_commitarena.report.analysis.leaderboard import Leaderboard, Row
from pytest_commitarena.report.analysis.provenance import finish_date
from pytest_commitarena.report.analysis.statistics import Score
from pytest_commitarena.report.gates import Gate
from pytest_commitarena.report.text import summary
from pytest_commitarena.report.text.answer import answer
from pytest_commitarena.report.text.values import describe_limits, describe_params
from pytest_commitarena.report.text.warnings import all_warnings
from pytest_commitarena.runs.result import Result
from pytest_commitarena.runs.stored import Stored
from pytest_commitarena.util import records
from pytest_commitarena.util.text import hide, printable

_ATTEMPT_FIELDS = (
    *("task_id", "contestant", "model", "attempt", "harness", "harness_hash", "verdict", "passed", "stop_reason"),
    *("cost_usd", "carried_usd", "tokens_in", "tokens_out", "tokens_cached", "steps", "wall_time_s", "similarity"),
)
"""The fields of a `Result` that attempts.csv starts with."""
_COUNTEREXAMPLE_FIELDS = (
    *("task_id", "contestant", "attempt", "counterexamples"),
    *("changed_lines", "human_changed_lines", "changes_file"),
)
"""The fields of a `Result` that report.json has for a pass with a counterexample."""
_LIKE_A_FORMULA_OR_NUMBER = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]|[\d\s.,:/%eE+-]+$")


def report_csv(leaderboard: Leaderboard) -> bytes:
    run, provenance = leaderboard.run, leaderboard.provenance
    lines = []
    for row in leaderboard.rows:
        line = _figures(row)
        for part, rate in (row.repositories | row.groups).items():
            for field in ("passes", "attempts", "tasks", "rate"):
                line[f"{field}[{part}]"] = getattr(rate, field)
        task_dates, attempt_dates = provenance.task_dates, provenance.attempt_dates_of[row.contestant]
        line |= {
            "limits": describe_limits(run.contestants[row.contestant].limits),
            "repositories": "; ".join(map(str, provenance.repositories)),
            "first_task_date": task_dates and task_dates.first,
            "last_task_date": task_dates and task_dates.last,
            "first_attempt_date": attempt_dates and attempt_dates.first,
            "last_attempt_date": attempt_dates and attempt_dates.last,
            "selection": str(run.selection or ""),
        }
        lines.append(line)
    return _render_csv(lines)


def _figures(row: Row) -> dict[str, object]:
    """Return the columns that report.csv starts with. Users' scripts read them, so they keep their names and order."""

    def fields(owner: object, *names: str) -> dict[str, object]:
        return {name: getattr(owner, name) for name in names}

    def cautions(*keys: str) -> dict[str, object]:
        return {key.replace(" ", "_"): row.cautions.get(key, 0) for key in keys}

    return {
        **fields(row, "contestant", "model", "harness", "harness_hash"),
        **fields(row.overall, "passes", "attempts", "tasks", "rate", "low", "high"),
        "cutoff": row.cutoff.date,
        "cutoff_source": row.cutoff.source,
        "before_passes": row.before and row.before.own.passes,
        "before_attempts": row.before and row.before.own.attempts,
        "after_passes": row.after and row.after.own.passes,
        "after_attempts": row.after and row.after.own.attempts,
        **fields(row, "is_control", "cost_usd", "cost_per_attempt", "cost_per_fix"),
        **fields(row, "tokens_in", "tokens_out", "tokens_cached"),
        **fields(row, "mean_steps", "mean_seconds", "median_seconds", "p95_seconds", "solved_every_time"),
        **cautions("error", "skipped", "patch_failed", "tampered", "cut off"),
        "params": describe_params(row.params),
        **fields(row, "is_left_behind", "doubted_passes", "unchecked_passes", "size_ratio", "chance", "advice"),
        **cautions("left out"),
    }


def _without_secrets(stored: Stored) -> Result:
    """Return the result with no secret in its counterexamples, the only text here that comes from running code."""
    texts = [hide(text, stored.secrets) for text in stored.result.counterexamples]
    return dataclasses.replace(stored.result, counterexamples=texts) if texts else stored.result


def attempts_csv(leaderboard: Leaderboard) -> bytes:
    return _render_csv(_attempt_lines(leaderboard))


def _attempt_lines(leaderboard: Leaderboard) -> Iterator[dict[str, object]]:
    run = leaderboard.run
    settings = {
        name: (describe_params(row.params), describe_limits(row.limits)) for name, row in run.contestants.items()
    }
    for stored in run.attempts_to_show():
        result = _without_secrets(stored)
        task, (params, limits) = run.tasks[result.task_id], settings[result.contestant]
        repository = leaderboard.provenance.repository_of[task.id]
        line = {name: getattr(result, name) for name in _ATTEMPT_FIELDS}
        line |= {
            "public_date": task.public_date and task.public_date.date(),
            "title": task.title,
            "confirmed": result.confirmed,
            "counterexamples": "\n".join(result.counterexamples),
            "changed_lines": result.changed_lines,
            "human_changed_lines": result.human_changed_lines,
            "prompt_writer": leaderboard.prompt_writers.writer_of(stored),
            "repository": repository.name,
            "repository_address": repository.address,
            "attempt_date": finish_date(result),
            "params": params,
            "limits": limits,
            "selection": str(run.selection or ""),
            "task_size": task.size,
            "test_writer": task.test_writer,
            "cause": result.cause,
        }
        yield line


def _render_csv(lines: Iterable[Mapping[str, object]]) -> bytes:
    """Return records as a CSV file. It starts with a byte-order mark, without which Excel misreads accents."""
    text = io.StringIO()
    writer = csv.writer(text)
    for number, line in enumerate(lines):
        if not number:
            writer.writerow(line.keys())
        writer.writerow(map(_safe_for_spreadsheets, line.values()))
    return text.getvalue().encode("utf-8-sig")


def _safe_for_spreadsheets(value: object) -> object:
    """Return a value for a CSV cell. Floats are rounded, and text that looks like a formula or a number gets a `'`.

    A spreadsheet would run the formula, and rewrite the number.
    """
    if isinstance(value, float):
        return round(value, 6)
    if value and isinstance(value, str):
        return f"'{printable(value)}" if _LIKE_A_FORMULA_OR_NUMBER.match(value) else printable(value)
    return value


def report_json(leaderboard: Leaderboard, gates: Sequence[Gate]) -> bytes:
    """Return report.json, which has every field of every row."""
    writers, ranked = leaderboard.prompt_writers, [row.contestant for row in leaderboard.models]
    content = {
        "format": 1,
        "finding": answer(leaderboard).sentences(),
        "winner": statistics.winner(ranked, [pair for pair in leaderboard.comparisons if pair.second in ranked]),
        "recommendation": leaderboard.choice if len(ranked) > 1 else leaderboard.recommendation,
        "cascade": leaderboard.cascade,
        "more_tasks": leaderboard.more_tasks,
        "memory": leaderboard.memory,
        "warnings": all_warnings(leaderboard),
        "leaderboard": [{**vars(row), "scores": _as_floats(row.scores)} for row in leaderboard.rows],
        "repositories": [{"name": one.name, "tasks": one.tasks} for one in leaderboard.repositories],
        "groups": leaderboard.groups,
        "comparisons": leaderboard.comparisons,
        "gates": gates,
        "notes": summary.notes(leaderboard),
        "too_easy_for": leaderboard.too_easy_for,
        "failed_alike": fairness.tasks_failed_alike(leaderboard),
        "counterexamples": [
            {name: getattr(_without_secrets(stored), name) for name in _COUNTEREXAMPLE_FIELDS}
            for stored in leaderboard.run.attempts_to_show()
            if is_doubted(stored.result)
        ],
        "prompt_writers": [
            {
                "model": model,
                "tasks": sorted(writers.tasks[model]),
                "competes_as": sorted(writers.own_rows.get(model, ())),
            }
            for model in sorted(filter(None, writers.tasks))
        ],
        "provenance": _provenance(leaderboard),
    }
    return (records.dumps(content, indent=1) + "\n").encode()


def _as_floats(scores: Mapping[str, Score]) -> dict[str, float]:
    return {task: float(score) for task, score in scores.items()}


def _provenance(leaderboard: Leaderboard) -> dict[str, Any]:
    run, provenance = leaderboard.run, leaderboard.provenance
    return {
        "repositories": [{**vars(one), "tasks": len(one.tasks)} for one in provenance.repositories],
        "task_dates": provenance.task_dates,
        "attempt_dates": provenance.attempt_dates,
        "rows": [
            {
                "contestant": row.contestant,
                "model": row.model,
                "harness": row.harness,
                "version": run.contestants[row.contestant].version,
                "params": row.params,
                "limits": run.contestants[row.contestant].limits,
                "attempt_dates": provenance.attempt_dates_of[row.contestant],
            }
            for row in leaderboard.rows
        ],
        "selection": run.selection,
        "is_anonymous": run.is_anonymous,
    }
