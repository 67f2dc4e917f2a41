"""Which failures are excused in a task with shared lists, on made-up suite runs."""

from types import SimpleNamespace

import pytest

from pytest_commitarena.scoring.runner import SuiteRun
from pytest_commitarena.scoring.shared_lists import not_broken_by_change, pass_to_pass
from pytest_commitarena.tasks.model import SharedRun

TEST = "file::test"


def run(outcome, **fields):
    return SuiteRun({"file::other": "passed"} | ({TEST: outcome} if outcome else {}), **fields)


@pytest.mark.parametrize(
    ("unchanged", "gold", "note"),
    [
        (run("passed"), ["passed"] * 4, None),
        (run("passed"), ["passed", "passed", "passed", "failed"], "flaky"),
        (run(None), [None] * 4, "flaky"),  # Its id differs in each run.
        (run("failed"), ["failed"] * 4, None),  # It passes only after other files.
        (run("failed"), ["passed"] * 4, "not before or after"),
        (run(None, ended="stopped"), ["passed"] * 4, None),
    ],
)
def test_only_a_flaky_test_or_one_that_never_passed_is_excused(unchanged, gold, note):
    task_env = SimpleNamespace(
        task=SimpleNamespace(shared_run=True),
        fix={"source": None},
        run=lambda changes, units, again=0: run(gold[again]) if changes else unchanged,
    )
    notes = not_broken_by_change(task_env, [TEST])
    assert note in notes[TEST] if note else notes == {}


@pytest.mark.parametrize(("second", "expected"), [("passed", [TEST]), ("failed", [])])
def test_one_chance_failure_with_the_human_fix_does_not_excuse_a_test(second, expected):
    task = SimpleNamespace(shared_run=SharedRun("", ["file::other"]), fail_to_pass=[], pass_to_pass=[TEST])
    task_env = SimpleNamespace(task=task, fix={}, run=lambda changes, again=False: run(second if again else "timeout"))
    assert pass_to_pass(task_env) == expected
