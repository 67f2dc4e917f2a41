"""Whatever is done to run folders, each row's rate and cost are those of the attempts that were really made.

The folders are written by the product's own code for resolving entries, resuming and recording. Only the model's
work is made up. Every attempt is also noted in a plain list, from which the expected figures are counted.
"""

import dataclasses
import itertools
import shutil
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_commitarena.contestants.agent import Agent
from pytest_commitarena.plugin.items import ordered_attempts
from pytest_commitarena.report.analysis.leaderboard import Leaderboard
from pytest_commitarena.runs import manifest, resolution
from pytest_commitarena.runs.folder import RunFolder
from pytest_commitarena.runs.result import bare_result
from pytest_commitarena.runs.stored import StoredRun
from pytest_commitarena.settings import loader
from tests.support.results import make_task

TASKS = [make_task(number) for number in range(3)]
RUNS = st.fixed_dictionaries(
    {
        "folder": st.integers(0, 3),
        "is_copy": st.booleans(),
        "labels": st.sampled_from(["ab", "ab", "a", "b"]),
        "max_steps": st.sampled_from([None, None, None, 10, 20]),
        "effort": st.sampled_from(["low", "low", "low", "high"]),
        "port": st.sampled_from([1, 1, 1, 2]),
        "repeat": st.integers(1, 2),
        "cap": st.sampled_from([1, 3, 4, 99, 99]),
        "verdicts": st.lists(st.sampled_from(["pass", "pass", "fail", "error"]), min_size=1, max_size=7),
    }
)


@dataclass(frozen=True)
class Made:
    time: int
    row: tuple
    task: str
    number: int
    verdict: str
    cost: int


@dataclass
class Folder:
    path: Path
    made: list = field(default_factory=list)
    steps: dict = field(default_factory=lambda: {None: 150})
    """The limit that each label last had; under None, that of the last run."""
    latest: dict = field(default_factory=dict)
    labels: str = ""


def run(folder, step, clock):
    """Resume `folder` as a run does. After `cap` attempts, the rest are skipped."""
    stored = RunFolder(folder.path)
    earlier = stored.manifest() if folder.path.exists() else None
    chosen = resolution.with_stored_limits(loader.from_keywords({"max_steps": step["max_steps"]}), earlier)
    more = {"api_base": f"http://localhost:{step['port']}/v1", "params": {"reasoning_effort": step["effort"]}}
    contestants = {
        label: resolution.resolve_contestant(
            loader.ContestantConfig("openai/m", label, **more),
            chosen,
            lambda _: Agent(),
            connect=False,
            earlier=earlier,
        )
        for label in step["labels"]
    }
    described = {"models": list(contestants), "max_steps": chosen.max_steps}
    stored.open(
        manifest.Manifest(settings=described, contestants=[one.stored_row for one in contestants.values()]), TASKS
    )

    folder.steps[None] = step["max_steps"] or folder.steps[None]
    folder.labels = step["labels"]
    for label in contestants:
        folder.steps[label] = step["max_steps"] or folder.steps.get(label, folder.steps[None])
        folder.latest[label] = label, folder.steps[label], step["effort"], step["port"]
    verdicts = itertools.chain(
        itertools.islice(itertools.cycle(step["verdicts"]), step["cap"]), itertools.repeat("skipped")
    )
    for attempt in ordered_attempts(
        [t.id for t in TASKS], [one.spec for one in contestants.values()], step["repeat"], None
    ):
        place = folder.latest[attempt.contestant], attempt.task_id, attempt.number
        is_paid = any((m.row, m.task, m.number) == place and m.verdict in ("pass", "fail") for m in folder.made)
        assert stored.is_finished(attempt) == is_paid
        if not is_paid:
            time, verdict = next(clock), next(verdicts)
            folder.made.append(made := Made(time, *place, verdict, 0 if verdict == "skipped" else time))
            result = bare_result(attempt, contestants[attempt.contestant].spec, verdict)
            result = dataclasses.replace(result, cost_usd=made.cost)
            stored.record(replace(result, finished_at=f"{time:06}"))
    stored.close()


def expected(folders):
    """Count each row's passes, attempts, rate and cost from the attempts themselves."""
    folders = sorted(folders, key=lambda folder: folder.made[-1].time)
    made = sorted({one for folder in folders for one in folder.made}, key=lambda one: one.time)
    finished = [one for one in made if one.verdict in ("pass", "fail")]
    last = {(one.row, one.task, one.number): one for one in [*made, *finished]}
    newest = {label: (row, folder) for folder in folders for label, row in folder.latest.items()}
    current = {row for label, (row, folder) in newest.items() if label in folder.labels} & {one.row for one in finished}
    cut = {(one.task, one.number) for one in last.values() if one.verdict == "skipped" and one.row in current}
    found = {}
    for row in {one.row for one in made}:
        by_task = defaultdict(list)
        for one in finished:
            if one.row == row and (one.task, one.number) not in cut:
                by_task[one.task].append(one.verdict == "pass")
        scores = [Fraction(sum(passes), len(passes)) for passes in by_task.values()]
        rate = pytest.approx(float(sum(scores) / len(scores))) if scores else None
        cost = sum(one.cost for one in made if one.row == row)
        found[row] = sum(map(sum, by_task.values())), sum(map(len, by_task.values())), rate, cost
    return found


def reported(folders):
    leaderboard = Leaderboard(StoredRun([folder.path for folder in folders]), {})
    found = {}
    for row in leaderboard.rows:
        one = leaderboard.run.contestants[row.contestant]
        key = one.label, one.limits["max_steps"], one.params["reasoning_effort"], int(one.api_base[-4])
        assert key not in found
        found[key] = row.overall.passes, row.overall.attempts, row.overall.rate, row.cost_usd
    return found


@pytest.fixture(autouse=True)
def _quick_disk(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    monkeypatch.setattr("pytest_commitarena.runs.folder._SPARE_BYTES", 1)


@settings(max_examples=30)
@given(st.lists(RUNS, min_size=2, max_size=7))
def test_rates_and_costs_are_those_of_the_attempts(steps):
    clock, folders = itertools.count(1), []
    with tempfile.TemporaryDirectory() as top:
        for step in steps:
            new = Folder(Path(top, str(len(folders))))
            if step["folder"] >= len(folders):
                folders.append(folder := new)
            elif step["is_copy"]:
                old = folders[step["folder"]]
                shutil.copytree(old.path, new.path)
                folders.append(folder := Folder(new.path, [*old.made], {**old.steps}, {**old.latest}, old.labels))
            else:
                folder = folders[step["folder"]]
            run(folder, step, clock)
            assert reported([folder]) == expected([folder])
        assert reported(folders) == expected(folders)
        assert reported(folders[::-1]) == expected(folders[::-1])
