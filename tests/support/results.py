"""Write run folders with made-up results, for tests of the report."""

import dataclasses
import datetime
import json
from unittest import mock

from pytest_commitarena.models.cutoffs import GIVEN, Cutoff
from pytest_commitarena.runs import identity, manifest
from pytest_commitarena.runs.folder import RunFolder
from pytest_commitarena.runs.result import LEFT_OUT, Result
from pytest_commitarena.tasks.model import Edit, Task, TestPaths
from pytest_commitarena.tasks.recipe import Environment, Recipe

VERDICTS = {"+": "pass", "-": "fail", "p": "patch_failed", "t": "tampered", "e": "error", "s": "skipped"}
VERDICTS["l"] = "skipped"
"""An "s" was stopped by the cap, and an "l" left out by `stop-early`."""
CHECKED_PASSES = {"c": True, "d": False}
"""The letters of a confirmed pass and of one with a counterexample. A "+" was not checked."""
VERDICTS |= dict.fromkeys(CHECKED_PASSES, "pass")
COUNTEREXAMPLE = "boxes(10) gives 2; the human fix gives 3."
DIFF = "--- a/lib.py\n+++ b/lib.py\n@@ -1 +1 @@\n-x = 1\n+x = {}\n"
LIMITS = {
    "max_steps": 30,
    "max_tokens": 8192,
    "max_time": 1200,
    "command_timeout": 120,
    "temperature": 0,
    "cpus": 2,
    "memory": 2 << 30,
}


def make_task(number, text=""):
    """Return a made-up task. Task number n became public n weeks into 2025."""
    day = datetime.datetime(2025, 1, 1, tzinfo=datetime.UTC) + datetime.timedelta(weeks=number)
    return Task(
        id=f"demo-{number:08x}",
        kind="commit",
        runner="pytest",
        prompt="",
        title=f"Fix bug number {number}{text}",
        date=day,
        public_date=day,
        tree="0" * 40,
        fail_to_pass=["t::a"],
        fix=[Edit("lib.py", None)],
        fix_diff=DIFF.format(f"2{text}"),
        split=TestPaths(),
        environment=Environment(Recipe()),
    )


def make_row(name, **fields):
    """Return a `StoredRow` whose identity and hash follow from its settings, as a real one's do.

    The hash also covers the name, so no two rows share one unless a test gives `harness_hash` in `fields`.
    """
    row = manifest.StoredRow(name, name, **{"harness": "agent", "harness_hash": "", "limits": LIMITS, **fields})
    values = {**row.limits, "harness": row.harness, "api_base": row.address, "params": row.params_hash or None}
    own = {setting: value for setting, value in values.items() if value is not None}
    return dataclasses.replace(row, **{"identity": own, "harness_hash": identity.harness_hash(own, name), **fields})


def _skip_sync(descriptor):
    """Do nothing. Waiting for the disk after each result would take most of the time."""


@mock.patch("os.fsync", _skip_sync)
def write_run(path, outcomes, cutoff=None, text="", steps=2, row=(), environment=None, tasks=None, **fields):
    """Write a run folder, or resume one that exists, and return its path.

    For each contestant, `outcomes` has a letter of VERDICTS for each task; after a comma come those of the next repeat.
    `row` has fields for every contestant's `StoredRow`, and `fields` for every result. `tasks` replace made-up ones.
    """
    tasks = tasks or [
        make_task(number, text)
        for number in range(max(len(part) for letters in outcomes.values() for part in letters.split(",")))
    ]
    if environment:
        tasks = [dataclasses.replace(task, environment=environment) for task in tasks]
    known = Cutoff(datetime.date.fromisoformat(cutoff), GIVEN) if cutoff else Cutoff()
    rows = {name: make_row(name, **{"cutoff": known, **dict(row)}) for name in outcomes}
    contestants = list(rows.values())
    settings = {"models": list(outcomes), **dict(row).get("limits", LIMITS)}
    folder = RunFolder(path)
    folder.open(
        manifest.Manifest(command="pytest", settings=settings, contestants=contestants, hardware=manifest.hardware()),
        tasks,
    )
    call = {
        "role": "assistant",
        "tool_calls": [{"function": {"name": "bash", "arguments": json.dumps({"command": f"cat lib.py{text}"})}}],
    }
    messages = [{"role": "system", "content": "Fix it."}, {"role": "user", "content": "It fails."}]
    folder.write(
        "t.json",
        json.dumps({"messages": messages + [call, {"role": "tool", "content": f"x = 1{text}"}] * steps}).encode(),
    )
    for rank, (name, all_letters) in enumerate(outcomes.items()):
        for attempt, letters in enumerate(all_letters.split(","), 1):
            for task, letter in zip(tasks, letters, strict=False):
                if letter in VERDICTS:
                    result = Result(
                        task_id=task.id,
                        contestant=name,
                        model=name,
                        attempt=attempt,
                        harness_hash=rows[name].harness_hash,
                        verdict=VERDICTS[letter],
                        passed=VERDICTS[letter] == "pass",
                        confirmed=CHECKED_PASSES.get(letter),
                        counterexamples=[COUNTEREXAMPLE + text] if letter == "d" else [],
                        message=f"The provider failed.{text}" if letter == "e" else "",
                        stop_reason=LEFT_OUT if letter == "l" else "",
                        cost_usd=0 if letter == "l" else 0.4 / (rank + 1) ** 2,
                        tokens_in=9000,
                        tokens_out=1000,
                        steps=steps,
                        wall_time_s=10 + rank,
                        temperature=0,
                        patch=DIFF.format(f"3{text}"),
                        still_failing=[f"t::a{text}"] if letter == "-" else [],
                        still_failing_count=int(letter == "-"),
                        output=text,
                        trajectory_file="t.json",
                    )
                    folder.record(dataclasses.replace(result, **fields))
    folder.close()
    return path


def make_results(outcomes, costs=()):
    """Return the results that `write_run` would store, task by task, with no folder. `costs` has each model's."""
    costs = dict(costs)
    results = [
        Result(
            task_id=f"{task:04}",
            contestant=name,
            model=name,
            attempt=attempt,
            harness_hash="h",
            verdict=VERDICTS[letter],
            passed=VERDICTS[letter] == "pass",
            confirmed=CHECKED_PASSES.get(letter),
            stop_reason=LEFT_OUT if letter == "l" else "",
            cost_usd=costs.get(name, 1.0),
        )
        for name, all_letters in outcomes.items()
        for attempt, letters in enumerate(all_letters.split(","), 1)
        for task, letter in enumerate(letters)
        if letter in VERDICTS
    ]
    return sorted(results, key=lambda result: (result.attempt, result.task_id))
