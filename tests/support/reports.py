"""Make the report of made-up runs in this process, and read its formats."""

import base64
import csv
import io
import json
import re
import zlib

from rich.console import Console

from pytest_commitarena.report.analysis.leaderboard import Leaderboard
from pytest_commitarena.report.formats import data_files, markdown, page, terminal
from pytest_commitarena.runs.stored import StoredRun


def leaderboard_of(*folders):
    """Return the leaderboard of these run folders, with their stored cutoffs."""
    return Leaderboard(StoredRun(folders), {})


def terminal_text(leaderboard, width=80):
    """Return what the terminal shows."""
    screen = io.StringIO()
    terminal.show(Console(file=screen, width=width), leaderboard, [])
    return screen.getvalue()


def unpack(part):
    return zlib.decompress(base64.urlsafe_b64decode(part)).decode()


def unpacked(text):
    """Return a file's text. If it is the page, add what that holds compressed, so that a search sees all of it."""
    found = re.search(r'id="arena-data">(.*?)</script>', text)
    return text + "".join(map(unpack, json.loads(found[1]).values())) if found else text


def finding(leaderboard):
    """Return the answer as one text."""
    return " ".join(report_json(leaderboard)["finding"])


def render(leaderboard):
    """Return the report's text in each format."""
    return {
        "terminal": terminal_text(leaderboard),
        "report.html": unpacked("".join(page.render(leaderboard, []))),
        "report.md": markdown.render(leaderboard, []),
        "report.csv": data_files.report_csv(leaderboard).decode("utf-8-sig"),
        "attempts.csv": data_files.attempts_csv(leaderboard).decode("utf-8-sig"),
        "report.json": data_files.report_json(leaderboard, []).decode(),
    }


def report_json(leaderboard, gates=()):
    """Return the content of report.json."""
    return json.loads(data_files.report_json(leaderboard, gates))


def csv_records(text):
    """Return the lines of a CSV file, each by header."""
    return list(csv.DictReader(io.StringIO(text)))
