"""`commitarena report -k` and `-m`, and the folders that a report may be written to."""

import dataclasses
import json

import pytest

from pytest_commitarena.errors import InputError
from pytest_commitarena.plugin.output.replay import require_suitable_folder
from pytest_commitarena.runs.stored import Selection, StoredRun
from tests.support.driving import commitarena
from tests.support.results import make_task, write_run

# Tasks 0 and 1 are features.
TASKS = [dataclasses.replace(make_task(number), labels=["feature"] if number < 2 else []) for number in range(8)]
REPORT_FILES = ["attempts.csv", "report.csv", "report.html", "report.json", "report.md"]


def only(run, wanted):
    chosen = {stored.result.key for stored in run.attempts if wanted(stored.result)}
    return run.select(chosen, Selection("x", "", len(run.attempts)))


def test_every_format_and_gate_has_only_the_selected_attempts(tmp_path):
    # The features alone would fail both gates: by an error, by the rate, and against the baseline.
    write_run(tmp_path / "run", {"good": "e-++++++", "other": "--------"}, tasks=TASKS)
    write_run(tmp_path / "old", {"before": "++++++++", "other": "++++++++"}, tasks=TASKS)
    gates = ["--min-pass-rate=100%", "--baseline=old"]
    done = commitarena("report", "run", "-m", "not feature", "-k", "not other and not typo", *gates, cwd=tmp_path)
    assert done.status == 0, done.output
    assert "-k: `typo` matches no attempt" in done.text
    assert not (tmp_path / "run/report.html").exists()

    [out] = tmp_path.glob("runs/selection-*")
    report = json.loads((out / "report.json").read_text())
    [row] = report["leaderboard"]
    assert (row["contestant"], row["overall"]["attempts"], row["cost_usd"]) == ("good", 6, pytest.approx(2.4))
    assert "worse on 0 and better on 0 of 6 tasks" in report["gates"][1]["text"]
    assert report["provenance"]["selection"]["all_attempts"] == 16
    assert "keeps 6 of 16 attempts" in done.text
    assert sorted(path.name for path in out.iterdir()) == REPORT_FILES
    for name in REPORT_FILES:
        text = (out / name).read_text()
        assert TASKS[0].id not in text, name
        said = ["bugs? (selection)</title>"] if name == "report.html" else ["not feature", "not other and not typo"]
        assert all(words in text for words in said), name


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["-m", "not featur"], "there is no label `featur`. Did you mean `feature`? To select models, use -k."),
        (["-m", "not Feature"], "there is no label `Feature`"),  # In a run, pytest would select every task.
        (["-m", "feature and"], "Wrong expression passed to '-m'"),
        (["-k", "nobody"], "-k nobody selects none of the run's 8 attempts"),
        (["-k", "good", "--baseline=old"], "selects none of the baseline's 8 attempts"),
        (["-k", "good", "--out=run"], "would replace the whole report of the run folder run"),
    ],
)
def test_a_wrong_selection_is_refused_and_writes_nothing(tmp_path, words, error):
    write_run(tmp_path / "run", {"good": "++++++++"}, tasks=TASKS)
    write_run(tmp_path / "old", {"before": "++++++++"}, tasks=TASKS)
    done = commitarena("report", "run", *words, cwd=tmp_path)
    assert (done.status, error in done.text) == (4, True), done.output
    assert [*tmp_path.rglob("report.*"), *tmp_path.glob("runs")] == []


def test_an_attempt_takes_the_cost_of_its_unfinished_lines_with_it(tmp_path):
    write_run(tmp_path / "one", {"a": "ee+"}, cost_usd=1)
    write_run(tmp_path / "one", {"a": "+"}, cost_usd=2)
    write_run(tmp_path / "two", {"a": "-+"}, cost_usd=4)
    run = StoredRun([tmp_path / "one", tmp_path / "two"])
    spent = {stored.result.key.name[-8:]: stored.spent_usd for stored in run.attempts}
    assert spent == {"00000[a]": 3, "00[a-r2]": 4, "00001[a]": 5, "00002[a]": 1}
    part = only(run, lambda result: result.task_id.endswith("1"))
    assert (run.spent, part.spent, part.unaccounted_usd) == ({"a": 13}, {"a": 5}, run.unaccounted_usd)


def test_a_replaced_row_stands_for_itself_without_its_successor(tmp_path):
    write_run(tmp_path, {"a": "+"})
    write_run(tmp_path, {"a": "--"}, row={"api_base": "http://localhost:1"})
    run = StoredRun([tmp_path])
    [old] = run.replaced
    part = only(run, lambda result: result.passed)
    assert (part.replaced, part.newest) == (set(), {old: old})


@pytest.mark.parametrize(
    ("held", "is_anonymous", "error"),
    [
        ({"run.json": ""}, True, "would replace the whole report"),
        ({"report.json": "{}"}, True, "holds nothing else"),
        ({"report.json": '{"provenance": {"is_anonymous": true}}', ".notes": ""}, True, "has .notes"),
        ({"report.json": '{"provenance": {"is_anonymous": true}}'}, False, "would put source code there"),
    ],
)
def test_an_anonymous_report_shares_its_folder_with_nothing(tmp_path, held, is_anonymous, error):
    for name, text in held.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=error):
        require_suitable_folder(tmp_path, is_selection=False, is_anonymous=is_anonymous)
