"""`commitarena report`: write the report of one or more run folders again."""

from __future__ import annotations

import argparse
import datetime
import itertools
import webbrowser
from pathlib import Path

from pytest_commitarena.cli.common import run_pytest, settings_of
from pytest_commitarena.plugin.options import as_pytest_flags
from pytest_commitarena.util.text import count

_QUIET = ("-qq", "--tb=no", "-rN", "-p", "no:cacheprovider")
_ALL_ATTEMPTS = ("-k", "", "-m", "")
"""These override any in PYTEST_ADDOPTS, which are meant for the project's own tests."""


def command(arguments: argparse.Namespace) -> int:
    """Replay the run folders under pytest to write their report, and return the exit status."""
    runs = [Path(run).parent if Path(run).is_file() else Path(run) for run in arguments.runs]
    runs = [_as_run_folder(run, arguments) for run in runs]
    arguments.tasks = None
    expressions = {"-k": arguments.keywords.strip(), "-m": arguments.markers.strip()}
    flags = [f"{flag}={expression}" for flag, expression in expressions.items() if expression]
    if not arguments.out:
        arguments.out = [str(_default_folder(runs, is_selection=bool(flags), is_anonymous=arguments.anonymous))]
    if arguments.anonymous:
        flags.append("--commitarena-replay-anonymous")
    status = replay(runs, [*flags, *as_pytest_flags(vars(arguments))])
    if arguments.open and status in (0, 1):
        open_in_browser(Path(arguments.out[-1]))
    return status


def _as_run_folder(path: Path, arguments: argparse.Namespace) -> Path:
    """Return `path`, or for one of Harbor's job folders the run folder that now holds its trials."""
    if (path / "run.json").exists():
        return path
    from pytest_commitarena.export import harbor_job
    from pytest_commitarena.registry import Registry
    from pytest_commitarena.tasks import sources

    if not harbor_job.is_job(path):
        return path
    settings = settings_of(arguments)[0]
    tasks = sources.load(settings.tasks or [Path("tasks")], settings, Registry(settings).conventions)
    out = Path("runs", f"harbor-{path.resolve().name}")
    added = harbor_job.add_to_run(path, tasks, out)
    print(f"Added {count(added, 'trial')} to {out}. To score and confirm them here: commitarena verify {out}")
    return out


def replay(runs: list[Path], flags: list[str]) -> int:
    """Have pytest replay the run folders with these further flags, and return its exit status."""
    return run_pytest([*(f"--commitarena-replay={run}" for run in runs), *_ALL_ATTEMPTS, *flags, *_QUIET])


def open_in_browser(folder: Path) -> None:
    webbrowser.open((folder / "report.html").resolve().as_uri())


def _default_folder(runs: list[Path], *, is_selection: bool, is_anonymous: bool) -> Path:
    """Return the run folder itself for its whole report. Any other report gets a new folder that names its kind."""
    if is_anonymous or is_selection:
        kind = "anonymous" if is_anonymous else "selection"
    elif len(runs) > 1:
        kind = "merged"
    else:
        return runs[0]
    name = f"{kind}-{datetime.datetime.now():%Y%m%d-%H%M%S}"
    candidates = (Path("runs", f"{name}-{number}" if number > 1 else name) for number in itertools.count(1))
    return next(path for path in candidates if not path.exists())
