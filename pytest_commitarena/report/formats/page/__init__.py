"""Render the report's HTML from `templates/`. pytest-html puts it into `report.html`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from urllib.parse import urlencode

import jinja2

from pytest_commitarena.report.analysis.leaderboard import Leaderboard, natural_key
from pytest_commitarena.report.formats import columns
from pytest_commitarena.report.formats.page import charts, details
from pytest_commitarena.report.formats.page.matrix import Matrix
from pytest_commitarena.report.gates import Gate
from pytest_commitarena.report.text import advice, summary, values
from pytest_commitarena.report.text.warnings import all_warnings, caveats
from pytest_commitarena.util import text


def render(leaderboard: Leaderboard, gates: Sequence[Gate]) -> str:
    """Return the whole report as an HTML fragment, for pytest-html's summary hook."""
    run = leaderboard.run
    results = [stored.result for stored in run.attempts]
    choices, matrix = charts.choices(leaderboard), Matrix(leaderboard)
    notices = [summary.notice(run), *(manifest.note for manifest in run.manifests)]
    template = jinja_environment().get_template("report.html")
    return template.render(
        leaderboard=leaderboard,
        run=run,
        subject=summary.subject(leaderboard),
        notices=list(dict.fromkeys(filter(None, notices))),
        caveats=caveats(leaderboard),
        advice=advice.lines(leaderboard),
        evidence=summary.evidence(leaderboard),
        warnings=all_warnings(leaderboard),
        gates=gates,
        notes=summary.notes(leaderboard),
        columns=columns.leaderboard_columns(leaderboard, columns.Format.HTML),
        group_columns=columns.group_columns(leaderboard),
        repository_columns=columns.repository_columns(leaderboard),
        repeat_columns=columns.repeat_columns(leaderboard),
        cause_columns=columns.cause_columns(leaderboard),
        names=sorted(run.contestants, key=natural_key),
        choices=choices,
        cost_chart=charts.cost_chart(choices),
        drop_axis=charts.drop_axis(leaderboard.memory),
        timeline=charts.timeline(leaderboard),
        matrix=matrix,
        sandboxes=sorted({result.sandbox for result in results if result.sandbox}),
        unset_temperature={result.contestant for result in results if result.steps and result.temperature is None},
        filter_data=details.encode_for_script(matrix.filter_data()),
        details=details.as_json(run),
    )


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
        "describe_params": values.describe_params,
        "at": lambda position: f"{position:.2f}%",
    }
    environment.globals |= {
        "address": lambda **params: "#" + urlencode({name: value for name, value in params.items() if value}),
        "PLOT_HEIGHT": charts.PLOT_HEIGHT,
        "FEW_TASKS": charts.FEW_TASKS,
    }
    return environment
