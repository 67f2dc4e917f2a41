"""What the release f82682c stored still opens, and resumes without paying again.

That commit wrote `released/f82682c`, with a scripted model. It finished one of two tasks for every contestant, and
was killed when `plain` had handed in its change to the other. Never edit what it wrote, or a pinned value here.
"""

import json
import re
import shutil
from pathlib import Path

import pytest

from pytest_commitarena import load_run, load_tasks
from pytest_commitarena.registry import Registry
from pytest_commitarena.runs import resolution
from pytest_commitarena.runs.manifest import Manifest, StoredRow
from pytest_commitarena.runs.result import Attempt
from pytest_commitarena.settings import loader
from tests.support import sample
from tests.support.driving import commitarena, flags
from tests.support.server import KEY

STORED = Path(__file__).parent / "released/f82682c"
FINISHED, UNFINISHED = "gauge-912d4d1a", "gauge-6d421711"
LIMITS = {"max_steps": 30, "max_tokens": 8192, "max_time": 1200.0, "command_timeout": 120.0, "temperature": 0.0}
LIMITS |= {"cpus": 2.0, "memory": 2 << 30}


@pytest.fixture
def home(tmp_path, server):
    """A copy of the stored files, whose endpoint is this test's server."""
    home = shutil.copytree(STORED, tmp_path / "home")
    sample.build(home / "gauge")
    manifest = home / "run/run.json"
    manifest.write_text(re.sub(r"http://127.0.0.1:\d+/v1", server.url, manifest.read_text()))
    server.scripts = {"m": [], "idle": []}
    return home


@pytest.fixture
def resume(home, server, options):
    env = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY}
    return lambda *more: commitarena("run", "--plugins=plugin.py", *flags(options), *more, cwd=home, env=env)


def rows(folder):
    board = json.loads((folder / "run/report.json").read_text())["leaderboard"]
    return {row["contestant"]: (row["harness_hash"], row["scores"], row["cost_usd"]) for row in board}


def test_its_tasks_open_whole():
    stored = json.loads((STORED / "tasks.json").read_text())["tasks"]
    opened = load_tasks(STORED / "tasks.json")
    for name in ("id", "prompt", "tree", "fail_to_pass", "pass_to_pass", "fix_diff"):
        assert [getattr(task, name) for task in opened] == [task[name] for task in stored]


def test_its_report_is_the_same(home):
    (home / "run/report.json").unlink()
    assert commitarena("report", "run", cwd=home).status == 0
    assert rows(home) == rows(STORED)


def test_finished_and_unscored_attempts_are_not_paid_for_again(resume, home, server):
    done = resume("-k", f"{FINISHED} or plain")
    assert server.requests == []
    assert "keeps its limits for plain, notes, diff and 1 more: max-steps 30, max-tokens 8192" in done.text
    assert rows(home)["plain"][1] == {FINISHED: 1, UNFINISHED: 1}
    assert rows(home).keys() == rows(STORED).keys()
    assert "prompt changed" not in done.text


def test_the_rest_of_a_row_join_it_under_its_limits_and_the_report_says_that_the_prompt_changed(resume, home, server):
    done = resume("-k", "notes")
    assert {(request["max_tokens"], request["temperature"]) for request in server.requests} == {(8192, 0)}
    assert rows(home)["notes"][:2] == (rows(STORED)["notes"][0], {FINISHED: 0, UNFINISHED: 0})
    assert "The prompt changed with a release, part of the way through notes" in done.text


def test_harnesses_whose_prompts_are_the_same_are_resumed_with_no_remark(resume, home):
    assert "prompt changed" not in resume("-k", "diff or plugin or command").text
    assert [len(rows(home)[name][1]) for name in ("diff", "plugin", "command")] == [2, 2, 2]


def test_a_changed_context_file_starts_a_new_row(resume, home):
    (home / "notes.md").write_text("Other notes.")
    assert "the context file" in resume("-k", "notes").text
    assert sum(result.contestant.startswith("notes") for result in load_run(home / "run")) == 3


@pytest.mark.parametrize(
    ("entry", "harness", "version", "stored"),
    [
        ({}, "agent", None, "7b19fb1f02b3"),
        ({"prompt": "issue"}, "agent", None, "e0540273c7d9"),
        ({"strip_context_files": True}, "agent", None, "e0e11e941f62"),
        ({}, "diff", None, "460c63c8c3d5"),
        ({}, "claude-code", "2.1.358", "92f95102be91"),
        ({"side_models": ("openai/small",)}, "codex", "0.177.3", "436c37f5c706"),
        ({}, "mini-swe-agent", "2.0.0", "ea3d043f4fc9"),
    ],
)
def test_rows_with_the_hashes_that_it_gave_are_recognised(entry, harness, version, stored):
    limits = {name: value for name, value in LIMITS.items() if name != "temperature" or not version}
    row = StoredRow(
        "m", "openai/m", harness, stored, limits, None, "http://localhost/v1", "6230060e3bce", version=version
    )
    settings = loader.from_keywords({})
    entry = loader.ContestantConfig("openai/m", "m", "http://localhost/v1", overrides={"harness": harness, **entry})
    resolved = resolution.resolve_contestant(
        entry, settings, Registry(settings).contestant, connect=False, earlier=Manifest(contestants=[row])
    )
    assert (resolved.spec.harness_hash, resolved.changes) == (stored, [])


def test_an_attempts_files_keep_their_name():
    assert Attempt(UNFINISHED, "plain", 1, "7b19fb1f02b3").file_name == "gauge-6d421711--plain--1-236ef2b3"
