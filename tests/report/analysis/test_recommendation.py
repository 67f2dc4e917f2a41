"""Which model is recommended, and how sure that is."""

import dataclasses
import json
import random
from statistics import fmean

import pytest

from pytest_commitarena import ArenaError, load_run, recommend
from pytest_commitarena.report.analysis.leaderboard import Leaderboard
from pytest_commitarena.report.analysis.next_steps import find_cascade
from pytest_commitarena.report.analysis.recommendation import Outcomes
from pytest_commitarena.runs.stored import StoredRun
from tests.support.reports import leaderboard_of, report_json
from tests.support.results import make_results, write_run


def letters(passes, tasks):
    return "+" * passes + "-" * (tasks - passes)


def test_the_best_buy_is_the_cheapest_of_the_close_and_not_the_cheapest_of_all():
    outcomes = {"strong": letters(60, 80), "near": letters(59, 80), "weak": letters(35, 80)}
    choice = recommend(make_results(outcomes, {"strong": 1, "near": 0.2, "weak": 0.01}))
    assert (choice.best, choice.best_buy, choice.close, choice.avoid) == ("strong", "near", ["near"], ["weak"])
    assert list(choice.chances) == ["strong", "near", "weak"]


def test_the_stated_chance_is_about_how_often_the_pick_is_right():
    """A small sample. `benchmarks.decision` measures it on real models."""
    chance, stated, right = random.Random(1), [], []
    for _ in range(100):
        rates = {name: chance.gauss(0.6, 0.1) for name in "abcd"}
        hardness = [chance.random() for _ in range(30)]
        outcomes = {
            name: "".join(
                "+" if (one if chance.random() < 0.75 else chance.random()) < rate else "-" for one in hardness
            )
            for name, rate in rates.items()
        }
        choice = recommend(make_results(outcomes))
        stated.append(choice.chances[choice.best])
        right.append(rates[choice.best] >= max(rates.values()) - 0.05)
    assert fmean(right) - 0.07 <= fmean(stated) <= fmean(right) + 0.01
    assert fmean(right) > 0.8


def test_the_answer_depends_on_neither_the_order_nor_the_tasks_ids():
    chance = random.Random(2)
    results = make_results({f"m{n}": "".join(chance.choices("++-e", k=40)) for n in range(12)})
    renamed = [dataclasses.replace(one, task_id=one.task_id[::-1]) for one in chance.sample(results, len(results))]
    assert recommend(renamed) == recommend(results)


def test_models_with_the_same_results_are_level_and_the_cheaper_is_picked():
    choice = recommend(make_results({"a": "++-+-", "b": "++-+-", "c": "-+--+"}, {"b": 0.5}))
    assert (choice.best, choice.chances["a"]) == ("b", choice.chances["b"])


def test_a_pass_with_a_counterexample_is_no_fix():
    assert recommend(make_results({"a": "d" * 8 + "cc", "b": "c" * 6 + "----"})).best == "b"


def test_repeats_of_the_same_outcome_add_no_certainty():
    once, thrice = ({"a": ",".join(["+++-"] * n), "b": ",".join(["+-+-"] * n)} for n in (1, 3))
    assert recommend(make_results(once)).chances == recommend(make_results(thrice)).chances


def test_a_model_that_only_finished_the_easy_tasks_is_compared_on_those():
    outcomes = {"whole": "+" * 20 + "-" * 20, "part": letters(14, 20) + "e" * 20}
    choice = recommend(make_results(outcomes))
    assert choice.best == "whole"
    assert choice.rates == pytest.approx({"whole": 0.5, "part": 0.7})


def test_a_cost_is_adjusted_for_the_tasks_that_a_model_did_not_finish():
    results = make_results({"whole": "++++", "part": "++"}, {"part": 0.5})
    results = [dataclasses.replace(one, cost_usd=9) if one.task_id > "0001" else one for one in results]
    assert recommend(results).costs == {"whole": 5, "part": 2.5}


@pytest.mark.parametrize(
    ("cheap", "fields"), [("--", {}), ("+-", {"harness": "predictions"})], ids=["fixed nothing", "cost unknown"]
)
def test_a_close_model_is_no_best_buy_without_evidence(cheap, fields):
    results = make_results({"a": "+-" if fields else "+-,--", "cheap": cheap}, {"cheap": 0})
    results = [dataclasses.replace(one, **fields) if one.model == "cheap" else one for one in results]
    choice = recommend(results)
    assert {choice.best, *choice.close} == {"a", "cheap"}
    assert choice.best_buy == "a"


def test_a_model_with_two_lucky_tasks_of_forty_is_not_judged():
    choice = recommend(make_results({"a": "+-" * 20, "b": "-+" * 19 + "--", "lucky": "++" + "e" * 38}))
    assert (choice.best, choice.not_judged) == ("a", ["lucky"])


def test_a_wider_margin_raises_every_chance():
    results = make_results({"a": letters(20, 30), "b": letters(16, 30)})
    assert sum(recommend(results, margin=0).chances.values()) == pytest.approx(1)
    assert recommend(results, margin=0.2).chances["b"] > 0.5 > recommend(results).chances["b"]


@pytest.mark.parametrize(
    ("results", "margin", "message"),
    [
        ([], 0.05, "No model has a result"),
        (make_results({"builtin/gold": "+", "a": "e"}), 0.05, "controls do not compete"),
        (make_results({"a": "+"}), 5, "such as 0.05 for five points"),
        ("runs/first", 0.05, "load_run"),
        (
            [*make_results({"a": "+"}), dataclasses.replace(make_results({"a": "+"})[0], harness_hash="other")],
            0.05,
            "cannot be pooled",
        ),
    ],
)
def test_bad_input_is_refused_with_the_remedy(results, margin, message):
    with pytest.raises(ArenaError, match=message):
        recommend(results, margin)


def test_the_api_and_report_json_agree_even_where_the_cap_cut_the_run(tmp_path):
    write_run(tmp_path, {"a": "++-+d+++,+-+", "b": "+--+-+ss,+e-", "builtin/gold": "+" * 8})
    found = leaderboard_of(tmp_path)
    assert report_json(found)["recommendation"] == json.loads(json.dumps(vars(recommend(load_run(tmp_path)))))


def test_more_tasks_are_priced_without_the_models_to_avoid(tmp_path):
    outcomes = {"a": "+-+" * 10, "b": "++-" * 10, "c": "-" * 30}
    more = Leaderboard(StoredRun([write_run(tmp_path, outcomes)]), {}).more_tasks
    assert (set(more.contestants), more.cost) == ({"a", "b"}, pytest.approx(more.tasks * 0.5))
    assert 0.9 <= more.chance < 0.95


def cascade_of(outcomes, costs):
    found = Outcomes.of(make_results(outcomes, costs))
    return find_cascade(found, found.recommend())


def test_a_cascade_pays_for_the_strong_model_only_where_the_cheap_one_failed():
    outcomes = {"strong": "+" * 32 + "-" * 8, "cheap": "+" * 19 + "d" + "-" * 18 + "++"}
    found = cascade_of(outcomes, {"cheap": 0.1})
    assert (found.first, found.then, found.rate_alone, found.cost_alone) == ("cheap", "strong", 0.8, 1)
    assert (found.rate, found.cost) == pytest.approx((33 / 40, 0.1 + 18 / 40))
    assert 0 < found.least_saving < found.cost_alone - found.cost


@pytest.mark.parametrize(
    ("cheap", "cost"),
    [(letters(8, 19), 0.01), (letters(20, 40), 0.38), ("d" * 10 + letters(10, 30), 0.01)],
    ids=["too few tasks", "a saving that luck explains", "passes that are no fixes"],
)
def test_a_cascade_is_not_shown_on_weak_evidence(cheap, cost):
    assert cascade_of({"strong": letters(32, 40), "cheap": cheap}, {"cheap": cost}) is None


def test_a_cascade_needs_more_evidence_when_there_were_more_models_to_try():
    pair = {"strong": letters(36, 40), "cheap": letters(20, 40)}
    costs = {"cheap": 0.33} | {f"other{n}": 0.9 for n in range(10)}
    assert cascade_of(pair, costs)
    assert cascade_of(pair | {f"other{n}": "-" * 40 for n in range(10)}, costs) is None


def test_a_model_that_shares_no_task_is_not_picked_over_those_that_do():
    choice = recommend(
        make_results({"old": letters(10, 40), "b": " " * 40 + letters(28, 30), "c": " " * 40 + letters(10, 30)})
    )
    assert (choice.best, choice.avoid, choice.not_judged) == ("b", ["c"], ["old"])


def test_a_model_that_is_not_judged_is_listed_after_those_that_are(tmp_path):
    outcomes = {"late": "++", "a": letters(30, 40), "b": letters(20, 40)}
    board = Leaderboard(StoredRun([write_run(tmp_path, outcomes)]), {})
    assert [row.contestant for row in board.rows] == ["a", "b", "late"]


def test_the_range_of_a_cost_ratio_is_paired_and_holds_the_true_ratio():
    chance, held = random.Random(3), []
    for _ in range(100):
        hardness = [chance.lognormvariate(0, 1) for _ in range(20)]
        results = [
            dataclasses.replace(one, cost_usd=size * price * chance.lognormvariate(0, 0.3), wall_time_s=size / price)
            for name, price, passes in (("a", 1, 20), ("b", 0.5, 10))
            for one, size in zip(make_results({name: letters(passes, 20)}), hardness, strict=True)
        ]
        choice = recommend(results)
        low, high = choice.cost_ratios["b"]
        held.append(low <= 0.5 <= high and high / low < 2.5)
        assert choice.time_ratios == {"b": pytest.approx((2, 2))}
    assert fmean(held) >= 0.85


@pytest.mark.parametrize(("tasks", "costs", "expected"), [(1, (1, 2), {}), (5, (0, 2), {}), (5, (1, 0), {"b": (0, 0)})])
def test_a_cost_ratio_needs_two_tasks_and_a_best_that_is_not_free(tasks, costs, expected):
    results = make_results({"a": "+" * tasks, "b": "-" * tasks}, dict(zip("ab", costs, strict=True)))
    assert recommend(results).cost_ratios == expected


def test_the_best_buys_chance_is_lower_than_it_would_be_at_the_same_price():
    outcomes = {"strong": letters(60, 80), "near": letters(58, 80)}
    same, cheaper = (recommend(make_results(outcomes, {"strong": 1, "near": price})) for price in (1, 0.2))
    assert cheaper.chances["near"] < same.chances["near"]
    assert cheaper.chances["strong"] == same.chances["strong"]
