"""`commitarena report`."""

from __future__ import annotations

import argparse
import datetime
import webbrowser
from pathlib import Path

from pytest_commitarena.cli.common import as_pytest_flags, run_pytest

QUIET = ("-qq", "--tb=no", "-rN", "-p", "no:cacheprovider")


def command(arguments: argparse.Namespace) -> int:
    runs = [Path(run).parent if Path(run).is_file() else Path(run) for run in arguments.runs]
    merged = Path("runs", datetime.datetime.now().strftime("merged-%Y%m%d-%H%M%S"))
    arguments.out = arguments.out or [str(runs[0] if len(runs) == 1 else merged)]
    status = run_pytest([*(f"--commitarena-replay={run}" for run in runs), *as_pytest_flags(arguments), *QUIET])
    if arguments.open and status in (0, 1):
        show(Path(arguments.out[-1]))
    return status


def show(folder: Path) -> None:
    webbrowser.open((folder / "report.html").resolve().as_uri())
