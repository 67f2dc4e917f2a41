"""What `stop-early` leaves out, and what the report then claims."""

import json
import random
from fractions import Fraction
from types import SimpleNamespace

import pytest

from pytest_commitarena import load_run, recommend
from pytest_commitarena.plugin.early_stopping import EarlyStopping
from pytest_commitarena.plugin.items import ordered_attempts
from pytest_commitarena.report import gates
from pytest_commitarena.report.analysis import statistics
from pytest_commitarena.report.analysis.leaderboard import Leaderboard
from pytest_commitarena.report.text import summary
from pytest_commitarena.report.text.warnings import all_warnings
from pytest_commitarena.runs.stored import StoredRun
from tests.support.results import make_results, write_run

CLOSE_RACE = {"a": "+-++" * 15, "b": "++-+" * 15}


def start(results, stored=()):
    models = {one.model for one in results if not one.model.startswith("builtin/")}
    return EarlyStopping([one.key for one in results], models, stored)


def made(outcomes, costs=()):
    """Return how many attempts of each contestant are made."""
    results, counts = make_results(outcomes, costs), dict.fromkeys(outcomes, 0)
    stopping = start(results)
    for result in results:
        if not stopping.reason_to_leave_out(result.key):
            counts[result.contestant] += 1
            stopping.add(result)
    return counts


def test_a_model_that_is_clearly_behind_is_dropped_and_a_close_race_goes_on():
    assert made(CLOSE_RACE | {"c": "-" * 60}) == {"a": 60, "b": 60, "c": 15}


def test_a_settled_choice_ends_the_run_for_the_controls_too():
    assert set(made({"a": "+" * 60, "b": "-" * 60, "builtin/gold": "+" * 60}).values()) == {15}


def test_a_model_that_is_not_the_best_is_kept_while_it_may_be_the_best_buy():
    outcomes = CLOSE_RACE | {"c": ("+--+" + "+-++" + "++-+") * 5}
    assert made(outcomes, {"c": 2})["c"] < made(outcomes, {"c": 0.1})["c"]


def test_a_run_that_ends_before_the_best_buy_is_settled_says_so():
    results = make_results({"a": "+" * 60, "b": ("+" * 14 + "-") * 4}, {"a": 1, "b": 0.1})
    stopping = start(results)
    for result in results:
        if not (reason := stopping.reason_to_leave_out(result.key)):
            stopping.add(result)
    assert "the choice was settled" in reason
    assert "Whether the cheaper b is as good is not settled" in reason


def test_one_model_is_never_stopped():
    assert made({"a": "+" * 40, "builtin/noop": "-" * 40})["a"] == 40


def test_a_run_is_not_settled_while_a_model_has_only_errors():
    assert made({"a": "+" * 40, "b": "-" * 40, "refused": "e" * 40}) == {"a": 40, "b": 15, "refused": 40}


def test_a_decision_waits_for_the_slowest_attempt_before_it():
    slow, *results = make_results({"a": "+" * 40, "b": "-" * 40})
    stopping = start([slow, *results])
    for result in results[:-2]:
        stopping.add(result)
    assert not stopping.reason_to_leave_out(results[-1].key)
    stopping.add(slow)
    assert "settled after 15 tasks: a" in stopping.reason_to_leave_out(results[-1].key)


def test_a_resume_retries_an_error_before_the_stop_and_leaves_out_the_same_attempts():
    results = make_results({"a": "+" * 40, "b": "e" + "-" * 39})
    stored = make_results({"a": "+" * 20 + "l" * 20, "b": "e" + "-" * 19 + "l" * 20})
    stopping = start(results, stored)
    assert [bool(stopping.reason_to_leave_out(one.key)) for one in results] == [False] * 40 + [True] * 40


def test_a_resume_after_an_outage_decides_on_the_new_results():
    results = make_results({"a": "+" * 40, "b": "-" * 40})
    stopping = start(results, make_results({"a": "e" * 40, "b": "e" * 40}))
    for result in results[:30]:
        stopping.add(result)
    assert stopping.reason_to_leave_out(results[30].key)


def test_a_model_that_is_added_later_reopens_the_choice():
    results = make_results({"a": "+" * 40, "b": "-" * 40, "new": "+" * 40})
    stopping = start(results, make_results({"a": "+" * 15 + "l" * 25, "b": "-" * 15 + "l" * 25}))
    assert not any(stopping.reason_to_leave_out(one.key) for one in results)


def test_the_order_is_random_and_a_shard_keeps_its_tasks():
    spec, tasks = SimpleNamespace(label="m", harness_hash="h"), [f"task-{n:03}" for n in range(100)]

    def ids(names, shard, shuffle):
        return [one.task_id for one in ordered_attempts(names, [spec], 1, shard, shuffle=shuffle)]

    assert ids(tasks, None, True) == ids(tasks[::-1], None, True) != tasks
    assert sorted(ids(tasks, (2, 3), True)) == ids(tasks, (2, 3), False)


def test_a_stopped_row_is_ranked_on_shared_tasks_and_is_no_warning(tmp_path):
    outcomes = {"a": "+" * 15 + "-" * 25, "b": "+" * 9 + "-" * 6 + "l" * 25}
    board = Leaderboard(StoredRun([write_run(tmp_path, outcomes)]), {})
    first, second = board.rows
    assert (first.contestant, str(first.overall), str(second.overall)) == ("a", "15/40", "9/15")
    assert (second.cautions, all_warnings(board)) == ({"left out": 25}, [])
    assert "rest on those that rows share" in summary.notes(board)[0]
    assert "stop-early left out 25 attempts" in summary.notes(board)[0]
    assert "stopped early, after 15 tasks" in gates.check(board, 0.2, None)[1].text


def test_a_stopped_row_has_a_wider_interval_and_needs_more_for_proof(tmp_path):
    stopped, whole = (
        Leaderboard(StoredRun([write_run(tmp_path / name, {"a": "+" * 15 + more, "b": "+" * 9 + "-" * 6 + more})]), {})
        for name, more in {"stopped": "l", "whole": ""}.items()
    )
    assert stopped.rows[1].overall.low < whole.rows[1].overall.low
    assert (stopped.comparisons[0].is_clear, whole.comparisons[0].is_clear) == (False, True)


@pytest.mark.parametrize("letter", "se")
def test_a_resume_that_finishes_nothing_changes_no_conclusion(tmp_path, letter):
    outcomes = {"a": "+" * 15 + "+-" * 20, "b": "+" * 9 + "-" * 6 + "l" * 40}
    before = Leaderboard(StoredRun([write_run(tmp_path, outcomes)]), {})
    write_run(tmp_path, {"b": " " * 15 + letter * 40}, steps=0, tasks=list(before.run.tasks.values()))
    after = Leaderboard(StoredRun([tmp_path]), {})
    assert (after.recommendation, after.comparisons) == (before.recommendation, before.comparisons)
    assert recommend(load_run(tmp_path)) == before.recommendation


def test_nothing_is_settled_while_nothing_is_fixed():
    assert made({"a": "-" * 150, "b": "-" * 150}) == {"a": 150, "b": 150}


def test_intervals_and_tests_hold_for_one_who_stops_as_soon_as_they_look_good():
    chance, missed, found = random.Random(3), 0, 0
    for _ in range(200):
        scores = [Fraction(chance.random() < 0.5) for _ in range(150)]
        gaps = [2 * score - 1 for score in scores]
        sizes = range(15, 151, 15)
        bounds = [statistics.interval(scores[:size], stopped_early=True) for size in sizes]
        missed += not all(low <= 0.5 <= high for low, high in bounds)
        found += any(statistics.two_sided_p_value(gaps[:size], stopped_early=True) < 0.05 for size in sizes)
    assert max(missed, found) <= 10


@pytest.mark.slow
def test_a_run_with_workers_stops_resumes_for_free_and_can_be_completed(runs, server, tmp_path):
    for number in range(18):
        task = tmp_path / f"flags/{number:03}"
        (task / "repo_snapshot").mkdir(parents=True)
        (task / "repo_snapshot/state").write_text(f"broken {number}\n")
        (task / "task.md").write_text("Write `fixed` into the file `state`.\n")
        (task / "test.sh").write_text("grep -q fixed repo_snapshot/state\n")
    runs.tasks = tmp_path / "flags"
    server.scripts |= {"good": ["echo fixed > state"], "bad": ["echo other > state"]}
    settings = {"min_pass_rate": 0, "max_cost": 50, "price": None}
    flags = ["--commitarena-stop-early", "--commitarena-price=openai/good=1,1", "--commitarena-price=openai/bad=1,1"]

    done = runs(["good", "bad"], *flags, "-n2", **settings)
    assert done.status == 0, done.output
    assert "the choice was settled after 15 tasks: openai/good" in done.text
    assert "To resume" not in done.output
    left_out = sum(line["stop_reason"] == "stop_early" for line in runs.lines())
    assert 0 < left_out <= 6
    assert json.loads((runs.out / "report.json").read_text())["recommendation"]["best"] == "openai/good"

    calls = len(server.requests)
    assert runs(["good", "bad"], *flags, **settings).status == 0
    assert len(server.requests) == calls

    done = runs(["good", "bad"], *flags, f"--commitarena-baseline={runs.out}", **settings)
    assert "no effect with `baseline`" in done.text
    assert sum(line["steps"] > 0 for line in runs.lines()) == 36
