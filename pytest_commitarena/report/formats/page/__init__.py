"""Render the report's HTML from `templates/`. pytest-html puts it into `report.html`."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from urllib.parse import urlencode

import jinja2

from pytest_commitarena.report.analysis.leaderboard import Leaderboard, natural_key
from pytest_commitarena.report.formats import columns
from pytest_commitarena.report.formats.page import charts, details
from pytest_commitarena.report.formats.page.matrix import Matrix
from pytest_commitarena.report.gates import Gate
from pytest_commitarena.report.text import summary, values
from pytest_commitarena.report.text.answer import answer
from pytest_commitarena.report.text.warnings import all_warnings
from pytest_commitarena.runs.result import CAUSES
from pytest_commitarena.util import text


def render(leaderboard: Leaderboard, gates: Sequence[Gate]) -> Iterator[str]:
    """Yield the report as an HTML fragment, in pieces, as that of a large run has tens of megabytes."""
    run = leaderboard.run
    results = [stored.result for stored in run.attempts]
    matrix = Matrix(leaderboard)
    causes = {cause for row in leaderboard.models for cause in row.causes}
    notices = [summary.notice(run), *(manifest.note for manifest in run.manifests)]
    template = jinja_environment().get_template("report.html")
    stream = template.stream(
        leaderboard=leaderboard,
        run=run,
        subject=summary.subject(leaderboard),
        notices=list(dict.fromkeys(filter(None, notices))),
        answer=answer(leaderboard),
        warnings=all_warnings(leaderboard),
        gates=gates,
        notes=summary.notes(leaderboard),
        main_columns=columns.main_columns(leaderboard),
        detail_columns=columns.detail_columns(leaderboard),
        group_columns=columns.group_columns(leaderboard),
        history_columns=columns.history_columns(leaderboard),
        period_columns=columns.period_columns(leaderboard),
        tags={row.contestant: columns.tags(row, leaderboard) for row in leaderboard.rows},
        causes={name: cause.title for name, cause in CAUSES.items() if name in causes},
        names=sorted(run.contestants, key=natural_key),
        cost_chart=charts.cost_chart(leaderboard),
        timeline=charts.timeline(leaderboard),
        matrix=matrix,
        sandboxes=sorted({result.sandbox for result in results if result.sandbox}),
        unset_temperature={result.contestant for result in results if result.steps and result.temperature is None},
        filter_data=details.encode_for_script(matrix.filter_data()),
        details=details.encode_for_script(details.packed(run)),
    )
    stream.enable_buffering(1000)
    return stream


@functools.cache
def jinja_environment() -> jinja2.Environment:
    """Return the Jinja environment that loads the page's templates, has their filters and escapes every value."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: text.printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "usd": text.usd,
        "duration": text.duration,
        "counted": text.count,
        "percent": values.percent,
        "chance": values.chance_text,
        "points": values.points,
        "rounded": values.rounded,
        "describe_cautions": values.describe_cautions,
        "describe_params": values.describe_params,
        "at": lambda position: f"{position:.2f}%",
    }
    environment.globals |= {
        "address": lambda **params: "#" + urlencode({name: value for name, value in params.items() if value}),
        "PLOT_HEIGHT": charts.PLOT_HEIGHT,
        "FEW_TASKS": charts.FEW_TASKS,
    }
    return environment
