"""A gate holds only on evidence that it does, whatever became of the attempts that have no verdict."""

import json

import pytest

from pytest_commitarena.plugin.early_stopping import EarlyStopping
from pytest_commitarena.report import gates
from pytest_commitarena.report.leaderboard import Leaderboard
from pytest_commitarena.runs.stored import StoredRun
from tests.support.driving import commitarena
from tests.support.results import make_results, write_run


def check(folder, outcomes, minimum=None, baseline=None, rate="pass"):
    board = Leaderboard(StoredRun([write_run(folder / "now", outcomes)]), {})
    before = baseline and StoredRun([write_run(folder / "before", baseline)])
    return gates.check(board, minimum, before, rate)


@pytest.mark.parametrize("rate", ["pass", "confirmed"])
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
def test_a_minimum_needs_enough_passes_or_a_fair_sample_that_shows_it(tmp_path, outcomes, holds, rate):
    (gate,) = check(tmp_path, {"a": outcomes}, 0.6, rate=rate)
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


def test_a_run_that_was_cut_short_passes_no_gate_until_it_is_resumed(runs, sample_folder):
    def gate():
        status = commitarena("report", "run", "--min-pass-rate=0", cwd=runs.cwd).status
        return status, [one["holds"] for one in json.loads((runs.out / "report.json").read_text())["gates"]]

    runs(["builtin/noop"], "-x", tasks=sample_folder)
    assert gate() == (1, [True, False])
    runs(["builtin/noop"], tasks=sample_folder)
    assert gate() == (0, [True])
