"""A gate holds only on evidence that it does, whatever became of the attempts that have no verdict."""

import pytest

from pytest_commitarena.plugin.early_stopping import EarlyStopping
from pytest_commitarena.report import gates
from pytest_commitarena.report.analysis.leaderboard import Leaderboard
from pytest_commitarena.runs.stored import StoredRun
from tests.support.reports import leaderboard_of
from tests.support.results import make_results, write_run


def check(folder, outcomes, minimum=None, baseline=None, rate="pass"):
    found = Leaderboard(StoredRun([write_run(folder / "now", outcomes)]), {})
    before = baseline and StoredRun([write_run(folder / "before", baseline)])
    return gates.check(found, minimum, before, rate)


@pytest.mark.parametrize(
    ("outcomes", "holds"),
    [
        ("c" * 4 + "-" * 11 + "l" * 5, False),
        ("c" * 10 + "-" * 5 + "l" * 45, False),
        ("c" * 12 + "-" * 3 + "l" * 5, True),
        ("c" * 15 + "l" * 45, True),
        ("c" * 15 + "e" * 15 + "l" * 30, False),
        ("c" * 15 + "e" * 45, False),
        ("c" * 15 + "s" * 45, False),
        ("cc,se", False),
        ("cccs", True),
    ],
)
def test_a_minimum_needs_enough_passes_or_a_fair_sample_that_shows_it(tmp_path, outcomes, holds):
    found = leaderboard_of(write_run(tmp_path, {"a": outcomes}))
    for rate in ("pass", "confirmed"):
        (gate,) = gates.check(found, 0.6, None, rate)
        assert gate.holds is holds, gate.text
        assert "no verdict" in gate.text


def test_failures_count_although_the_cap_stopped_another_model_there(tmp_path):
    found = check(tmp_path, {"a": "+---", "b": "+sss"}, 0.6)
    assert [gate.holds for gate in found] == [False, False]


@pytest.mark.parametrize("rate", ["pass", "confirmed"])
@pytest.mark.parametrize("letter", "esl")
def test_a_missing_verdict_cannot_hide_a_drop(tmp_path, letter, rate):
    def holds(name, now, before):
        return check(tmp_path / name, {"a": now}, baseline={"a": before}, rate=rate)[0].holds

    assert not holds("here", "c" + letter * 9, "c" * 10)
    assert not holds("there", "c" + "-" * 9, "c" + letter * 9)
    assert holds("few", "c" * 9 + letter, "c" * 10)


@pytest.mark.parametrize(("minimum", "is_stopped"), [(0.1, True), (0.5, False), (0.85, True)])
def test_stop_early_goes_on_with_a_model_until_its_gate_is_decided(minimum, is_stopped):
    results = make_results({"a": "+" * 60, "b": "+-" * 30})
    attempts = [result.key for result in results]
    stopping = EarlyStopping(attempts, ["a", "b"], results, min_rate=minimum)
    assert bool(stopping.reason_to_leave_out(attempts[-1])) is is_stopped


@pytest.mark.parametrize(("outcomes", "holds", "rate"), [("c+d-", True, 50), ("cdd-", False, 25), ("++++", True, 100)])
def test_the_minimum_is_for_the_reports_own_rate(board, outcomes, holds, rate):
    (gate,) = gates.check(board({"a": outcomes}), 0.5, None)
    assert (gate.holds, gate.text) == (holds, f"a fixed {rate}%; the least allowed is 50%.")
    assert gates.check(board({"a": outcomes}), 0.5, None, "pass")[0].holds


@pytest.mark.parametrize(
    ("before", "now", "holds", "text"),
    [
        ("cccccccc", "cccccccd", True, "worse on 1 and better on 0"),
        ("cccccccc", "ccdddddd", False, "more than chance"),
        ("++++++++", "ccdddddd", False, "In the baseline, 6 passes went unchecked"),
        ("cccccccc", "c+++++++", True, "worse on 0"),
        ("--------", "cccccccc", True, "better on 8"),
    ],
)
def test_the_baseline_gate_counts_no_pass_with_a_counterexample(board, before, now, holds, text):
    found, baseline = board({"a": now}), board({"a": before}).run
    (gate,) = gates.check(found, None, baseline)
    assert (gate.holds, text in gate.text) == (holds, True), gate.text
    assert gates.check(found, None, baseline, "pass")[0].holds


@pytest.mark.parametrize(("now", "holds"), [("+" * 12, True), ("--" + "+" * 10, True), ("-" * 6 + "+" * 6, False)])
def test_the_baseline_gate_fails_only_on_a_drop_beyond_noise(board, now, holds):
    assert [gate.holds for gate in gates.check(board({"a": now}), None, board({"a": "+" * 12}).run)] == [holds]


def test_a_baseline_with_nothing_in_common_fails(board):
    assert not gates.check(board({"a": "+", "b": "+"}), None, board({"c": "+"}).run)[0].holds
