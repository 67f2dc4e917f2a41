"""Render the part of `report.html` that pytest-html's summary hook takes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import jinja2

from pytest_commitarena.report import charts, details, summary
from pytest_commitarena.report.gates import Gate
from pytest_commitarena.report.leaderboard import CAUSES, LONG_VERBATIM, Leaderboard
from pytest_commitarena.runs.result import Result
from pytest_commitarena.tasks.model import LABELS
from pytest_commitarena.util import text

_MARKS = {"pass": "✓", "fail": "✗", "patch_failed": "±", "tampered": "⚑", "error": "!", "skipped": "·"}


def render(leaderboard: Leaderboard, gates: Sequence[Gate]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: text.printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {name: getattr(text, name) for name in ("usd", "compact", "duration")}
    environment.filters |= {"percent": summary.percent, "cautions": summary.cautions, "counted": text.count}
    environment.filters["params"] = summary.params
    run = leaderboard.run
    cells: dict[str, dict[str, list[tuple[int, Result]]]] = defaultdict(lambda: defaultdict(list))
    for index, stored in enumerate(run.attempts):
        cells[stored.result.task_id][stored.result.contestant].append((index, stored.result))
    tasks = sorted((run.tasks[name] for name in cells), key=lambda task: (str(task.public_date), task.id), reverse=True)
    results = [stored.result for stored in run.attempts]
    return environment.get_template("report.html").render(
        leaderboard=leaderboard,
        run=run,
        gates=gates,
        sentences=summary.sentences(leaderboard),
        warnings=summary.warnings(leaderboard),
        scatter=charts.scatter(leaderboard.models),
        is_on_frontier=charts.is_on_frontier,
        timeline=charts.timeline(leaderboard),
        tasks=tasks,
        cells=cells,
        marks={verdict: mark for verdict, mark in _MARKS.items() if any(r.verdict == verdict for r in results)},
        labels={name: meaning for name, meaning in LABELS.items() if any(name in task.labels for task in tasks)},
        causes=[name for name in CAUSES if any(name in row.causes for row in leaderboard.models)],
        sandboxes=sorted({result.sandbox for result in results if result.sandbox}),
        unset_temperature={result.contestant for result in results if result.steps and result.temperature is None},
        long_verbatim=LONG_VERBATIM,
        details=details.as_json(run),
    )
