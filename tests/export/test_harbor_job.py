"""Harbor's job folders become rows. The trials here have the fields that Harbor 0.26 writes."""

import dataclasses
import json

import pytest

from pytest_commitarena import load_run
from pytest_commitarena.export import container
from pytest_commitarena.export.bundle import task_digest
from pytest_commitarena.tasks.formats import tasks_file
from pytest_commitarena.util import records
from tests.support.driving import commitarena
from tests.support.reports import unpacked
from tests.support.repos import write
from tests.support.results import make_results, make_task

TASKS = [make_task(number) for number in range(3)]
STEP = {
    "source": "agent",
    "message": "Looking.",
    "tool_calls": [{"tool_call_id": "1", "function_name": "bash", "arguments": {"command": "cat lib.py"}}],
    "observation": {"results": [{"source_call_id": "1", "content": "x = 1"}]},
}


@pytest.fixture
def job(tmp_path):
    tasks_file.write(tmp_path / "tasks/tasks.json", tasks_file.TasksFile(TASKS))
    return write(tmp_path / "jobs/first", {"config.json": "{}"})


def add_trial(job, task, agent, letter, cost=0.5, fault=None, **more):
    name = f"{task.id}__{len(list(job.iterdir()))}"
    graded = container.Graded(task_digest(task), "tests", make_results({"": letter})[0])
    trial = {
        "id": name,
        "task_name": task.id,
        "agent_info": {"name": agent, "version": "1", "model_info": {"name": "gpt-5", "provider": "openai"}},
        "agent_result": {"n_input_tokens": 900, "cost_usd": cost},
        "agent_execution": {"started_at": "2026-01-01T10:00:00Z", "finished_at": "2026-01-01T10:01:00Z"},
        "verifier_result": {"rewards": {"reward": float(letter == "+")}},
        "exception_info": fault and {"exception_type": fault, "exception_message": "It ended."},
    }
    files = {"result.json": json.dumps(trial | more), "agent/trajectory.json": json.dumps({"steps": [STEP]})}
    return write(job / name, files | {"verifier/commitarena.json": records.dumps(graded), "verifier/change.diff": "D"})


def report(job):
    return commitarena("report", job, cwd=job.parents[1])


def test_each_agent_is_a_row_and_a_trial_is_added_once(job, tmp_path):
    for task in TASKS:
        add_trial(job, task, "unpriced", "+", cost=None)
    add_trial(job, TASKS[0], "coder", "+")
    add_trial(job, TASKS[1], "coder", "-", fault="AgentTimeoutError")
    add_trial(job, TASKS[2], "coder", "-", fault="ApiRateLimitError", reward_valid=False)
    assert "Added 6 trials" in report(job).text
    add_trial(job, TASKS[0], "coder", "-")
    assert "Added 1 trial " in report(job).text

    out = tmp_path / "runs/harbor-first"
    own = [one for one in load_run(out) if one.contestant == "harbor:coder:openai/gpt-5"]
    assert sorted((one.task_id[-1], one.attempt, str(one.cause)) for one in own) == [
        ("0", 1, "None"),
        ("0", 2, "no_change"),
        ("1", 1, "limit"),
        ("2", 1, "error"),
    ]
    assert {(one.cost_usd, one.tokens_in, one.steps, one.wall_time_s) for one in own} == {(0.5, 900, 1, 60)}
    assert (out / own[0].changes_file).read_text() == "D"
    assert '["command", "cat lib.py"], ["tool", "x = 1"]' in unpacked((out / "report.html").read_text())
    content = json.loads((out / "report.json").read_text())
    assert content["recommendation"]["unpriced"] == ["harbor:unpriced:openai/gpt-5"]
    assert all(row["cutoff"]["date"] for row in content["leaderboard"])


def test_a_link_that_the_container_left_is_not_followed(job, tmp_path):
    link = add_trial(job, TASKS[0], "coder", "+") / "verifier/change.diff"
    link.unlink()
    link.symlink_to(write(tmp_path, {"private": "mine"}) / "private")
    report(job)
    assert [one.changes_file for one in load_run(tmp_path / "runs/harbor-first")] == [None]


@pytest.mark.parametrize(
    ("task", "more", "message"),
    [
        (make_task(9), {}, "No task here is demo-00000009"),
        (dataclasses.replace(TASKS[0], fail_to_pass=["other"]), {}, "has changed since it was exported"),
        (TASKS[0], {"agent_info": 3}, "is damaged (agent_info"),
    ],
)
def test_a_job_of_other_tasks_is_refused_and_nothing_is_written(job, tmp_path, task, more, message):
    add_trial(job, task, "coder", "+", **more)
    done = report(job)
    assert (done.status, message in done.text, (tmp_path / "runs").exists()) == (1, True, False), done.output
