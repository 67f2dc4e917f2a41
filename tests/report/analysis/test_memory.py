"""The answer to "solved or remembered?": its rules, its sentences and its error rates."""

import dataclasses
import json

import pytest

from benchmarks.memory import Design, Simulated, measure
from pytest_commitarena.models.cutoffs import Cutoff
from pytest_commitarena.report.analysis.leaderboard import Leaderboard
from pytest_commitarena.report.formats import markdown
from pytest_commitarena.report.text import memory
from pytest_commitarena.runs.stored import StoredRun
from tests.support.reports import report_json, terminal_text
from tests.support.results import make_task, write_run

OLD = 0
"""A cutoff that is earlier than every task."""
STEADY = "++-+-"


@pytest.fixture
def board(tmp_path):
    """Return a function that makes a leaderboard of outcomes, in which "v" is a pass with a long verbatim match.

    `cutoffs` has, for each model with a known cutoff, the number of tasks up to it.
    """

    def make(outcomes, cutoffs, **options):
        letters = {name: own.replace("v", "+") for name, own in outcomes.items()}
        run = StoredRun([write_run(tmp_path / str(len(list(tmp_path.iterdir()))), letters, **options)])
        numbers = {task: number for number, task in enumerate(sorted(run.tasks))}
        for index, stored in enumerate(run.attempts):
            if outcomes[stored.result.contestant][numbers[stored.result.task_id]] == "v":
                verbatim = dataclasses.replace(stored.result, verbatim_tokens=80)
                run.attempts[index] = dataclasses.replace(stored, result=verbatim)
        days = {name: make_task(tasks - 1).date.date() for name, tasks in cutoffs.items()}
        return Leaderboard(run, {name: Cutoff(day) for name, day in days.items()})

    return make


def answer_of(leaderboard, name="a"):
    return next(one for one in leaderboard.memory if one.contestant == name)


def test_a_drop_that_the_others_lack_is_a_yes_with_its_size_and_range(board):
    leaderboard = board({"a": "++++-" * 8 + "+--+-" * 8, "b": STEADY * 16}, {"a": 40, "b": OLD})
    found = answer_of(leaderboard)
    assert (found.answer, found.tasks_before, found.tasks_after) == ("yes", 40, 40)
    assert (found.rate_before, found.rate_after, found.drop) == pytest.approx((0.8, 0.4, 0.4))
    assert 0 < found.low < 0.4 < found.high < 0.7
    assert found.p_value < 0.05
    (first,) = memory.sentences(leaderboard.memory)
    assert first.startswith("a seems to remember fixes: after its cutoff it drops 40 points against the other models")
    assert json.loads(json.dumps(dataclasses.asdict(found), allow_nan=False))["is_pointed_out"] is False


def test_harder_tasks_that_cost_a_strong_model_more_points_are_no_memory(board):
    outcomes = {"a": "++++-" * 20 + "++++------" * 10, "b": "+----" * 20 + "+---------" * 10}
    assert answer_of(board(outcomes, {"a": 100, "b": OLD})).answer != "yes"


@pytest.mark.parametrize(
    ("tasks", "cutoff_of_other", "expected"),
    [
        (10, OLD, "too few tasks"),
        (100, OLD, "no"),
        (100, 100, "no"),
        (100, 50, "no more than the others"),
        (100, 52, "no more than the others"),
        (100, None, "no more than the others"),
    ],
)
def test_no_takes_a_narrow_range_against_a_model_that_cannot_hide_the_drop(board, tasks, cutoff_of_other, expected):
    cutoffs = {"a": tasks // 2} | ({} if cutoff_of_other is None else {"b": cutoff_of_other})
    found = answer_of(board({"a": STEADY * (tasks // 5), "b": STEADY * (tasks // 5)}, cutoffs))
    assert (found.answer, found.drop) == (expected, 0)


def test_models_that_remember_the_same_fixes_are_not_cleared(board):
    leaderboard = board(dict.fromkeys("ab", "+" * 100 + STEADY * 20), {"a": 100, "b": 100})
    assert "no" not in {one.answer for one in leaderboard.memory}
    [sentence] = memory.sentences(leaderboard.memory)
    assert sentence.startswith("Every model fixes less after its cutoff, by 40 points.")


def test_a_model_that_fixes_everything_cannot_show_that_later_tasks_are_no_harder(board):
    found = answer_of(board({"a": "+" * 20 + "-" * 20, "b": "+" * 40}, {"a": 20, "b": OLD}))
    assert (found.answer, found.drop) == ("too few tasks", 1)
    assert found.low <= 0


def test_a_model_that_remembers_is_left_out_of_the_others_figures(board):
    outcomes = {"a": "+" * 30 + "-" * 30, "b": STEADY * 12, "c": STEADY * 12}
    leaderboard = board(outcomes, dict.fromkeys(outcomes, 30))
    assert {one.contestant: one.drop for one in leaderboard.memory} == {"a": 1, "b": 0, "c": 0}


def test_another_row_of_the_same_model_is_no_control(board):
    outcomes = {"openai/m": "+" * 10 + "-" * 10, "openrouter/openai/m": "+" * 20, "builtin/gold": "+" * 20}
    found = board(outcomes, dict.fromkeys(outcomes, 10)).memory
    assert [(one.answer, one.drop) for one in found] == [("no other model", None)] * 2


def test_only_shared_tasks_are_compared(board):
    # b has no result on the later tasks that are hard, so its own rate does not fall.
    leaderboard = board({"a": "+" * 30 + "+--" * 10, "b": "+" * 30 + "+e " * 10}, {"a": 30, "b": OLD})
    found = answer_of(leaderboard)
    assert (found.drop, found.tasks_after) == (0, 30)


def test_repeats_do_not_count_as_more_tasks(board):
    once = {"a": "++++-+--+-", "b": STEADY * 2}
    thrice = {name: ",".join([own] * 3) for name, own in once.items()}
    assert answer_of(board(thrice, {"a": 5})) == answer_of(board(once, {"a": 5}))


def test_a_pass_with_a_counterexample_is_no_fix(board):
    found = answer_of(board({"a": "c" * 20 + "d" * 20, "b": "cc-c-" * 8}, {"a": 20}))
    assert (found.answer, found.rate_after) == ("yes", 0)


def test_three_verbatim_fixes_and_then_three_failures_are_pointed_out(board):
    leaderboard = board({"a": "vvv---", "b": "+++++-"}, {"a": 3, "b": 2})
    assert answer_of(leaderboard).answer == "too few tasks"
    assert memory.sentences(leaderboard.memory) == [
        "a may remember fixes: it repeats the human fix word for word on 3 tasks, "
        "and falls from 100% before its cutoff to 0% after.",
    ]


@pytest.mark.parametrize(
    ("outcomes", "winner", "sentence"),
    [
        ({"a": "vvv---", "b": "+-+-+-"}, None, "a may remember fixes"),
        ({"a": "+" * 20 + "-" * 20, "b": "+-" * 20}, None, "a seems to remember fixes"),
        ({"a": "+" * 30 + "-" * 30, "b": "++++-" * 12}, "b", "a seems to remember fixes"),
    ],
)
def test_the_answer_is_shown_with_or_without_a_winner(board, outcomes, winner, sentence):
    leaderboard = board(outcomes, {"a": len(outcomes["a"]) // 2, "b": OLD})
    report = report_json(leaderboard)
    assert report["winner"] == winner
    assert sentence in terminal_text(leaderboard, width=500)
    assert sentence in markdown.render(leaderboard, [])
    assert sentence in " ".join(report["notes"])
    assert dataclasses.asdict(answer_of(leaderboard)) in report["memory"]


@pytest.mark.parametrize(
    ("own", "other", "expected"),
    [
        ("v++---", "++++++", True),
        ("vv++++", "++++++", True),
        ("+++---", "++++++", False),
        ("v+++++", "++++++", False),
        ("vv+vv+", "++++++", False),
        ("vv+---", "vv++++", False),
    ],
)
def test_matches_count_unless_they_also_occur_where_memory_cannot_explain_them(board, own, other, expected):
    assert answer_of(board({"a": own, "b": other}, {"a": 3, "b": OLD})).is_pointed_out is expected


@pytest.mark.parametrize(
    ("own", "cutoffs", "expected", "sentence"),
    [
        ("++--", {}, "unknown cutoff", ""),
        ("vv--", {}, "unknown cutoff", "a may remember fixes: it repeats the human fix word for word on 2 tasks."),
        ("++--", {"a": OLD}, "no", ""),
        ("++--", {"a": 4}, "too few tasks", ""),
        ("++--", {"a": 2}, "no other model", ""),
    ],
)
def test_an_untested_model_gets_no_sentence_unless_it_repeats_fixes(board, own, cutoffs, expected, sentence):
    found = answer_of(board({"a": own}, cutoffs))
    assert (found.answer, found.p_value, found.drop) == (expected, None, None)
    assert "".join(memory.sentences([found])) == sentence


def test_undated_tasks_clear_no_model(board):
    tasks = [dataclasses.replace(make_task(number), public_date=None) for number in range(4)]
    leaderboard = board({"a": "++--"}, {"a": OLD}, tasks=tasks)
    assert answer_of(leaderboard).answer == "too few tasks"


def test_of_a_dozen_models_only_the_suspects_are_named(board):
    outcomes = {f"m{number}": STEADY * 16 for number in range(9)} | dict.fromkeys("xyz", "+" * 40 + "-" * 40)
    found = memory.sentences(board(outcomes, dict.fromkeys(outcomes, 40)).memory)
    assert sorted(sentence.split()[0] for sentence in found) == ["x", "y", "z"]


def test_a_run_without_models_has_no_answers(board):
    assert memory.sentences(board({"builtin/gold": "++"}, {}).memory) == []


def test_the_answer_does_not_depend_on_the_order_of_the_results(board):
    leaderboard = board({"a": "++++-+--+-", "b": STEADY * 2}, {"a": 5})
    expected = leaderboard.memory
    del leaderboard.memory  # It is cached.
    for results in leaderboard.counted.values():
        results.reverse()
    assert leaderboard.memory == expected


def test_in_simulation_harder_tasks_seldom_give_a_yes_and_a_real_drop_often_does():
    """A small sample of `benchmarks.memory`."""
    unequal = Simulated(weakest=0.2, strongest=0.85, impossible=0.5)
    assert measure(unequal, Design(tasks=100, models=3), runs=100).any_yes <= 0.05
    remembering = measure(Simulated(), Design(tasks=200, models=3, other_cutoffs="earlier"), runs=20, remembering=1)
    assert remembering.yes >= 0.5
    assert remembering.no <= 0.05
