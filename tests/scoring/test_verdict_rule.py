"""The verdict rule, on made-up suite runs and with no sandbox."""

import pytest

from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.scoring.runner import SuiteRun
from pytest_commitarena.scoring.verdict import decide
from tests.scoring.made_up import CHANGE, FIX, MadeUpTaskEnv

BUG, OLD = "new::bug", "old::works"


def suite(bug="passed", old="passed", **fields):
    """Return a run of the FAIL_TO_PASS test and the PASS_TO_PASS test. None means that the test did not run."""
    return SuiteRun({test: outcome for test, outcome in {BUG: bug, OLD: old}.items() if outcome}, **fields)


class FakeTaskEnv(MadeUpTaskEnv):
    def __init__(self, *changed, baseline=None, gold=None, fix=FIX, kind="commit"):
        lists = {"fail_to_pass": [BUG], "pass_to_pass": [OLD]}
        super().__init__(baseline or suite("failed"), gold or [suite()], changed, fix, kind=kind, **lists)

    @property
    def reruns(self):
        return [(run.only, run.alone) for run in self.runs_of_change[1:]]


def test_a_change_passes_in_one_run_if_every_required_test_passes():
    task_env = FakeTaskEnv(suite())
    score = decide(task_env, CHANGE)
    assert (score.verdict, score.warnings, task_env.reruns) == ("pass", [], [])


@pytest.mark.parametrize("outcome", ["failed", "skipped", "evaded", "crashed", "timeout", None])
def test_a_target_without_an_explicit_pass_is_still_failing(outcome):
    task_env = FakeTaskEnv(suite(outcome))
    score = decide(task_env, CHANGE)
    assert (score.verdict, score.still_failing, score.broken) == ("fail", [BUG], [])
    assert task_env.reruns == [(None, False)]


def test_a_test_that_passed_before_is_broken_if_it_fails_twice():
    task_env = FakeTaskEnv(suite(old="failed", details={OLD: "<Thing at 0x7f00aa11> is wrong"}))
    score = decide(task_env, CHANGE)
    assert (score.verdict, score.still_failing, score.broken) == ("fail", [], [OLD])
    assert score.output == f"___ {OLD}: failed\n<Thing> is wrong"
    assert task_env.reruns == [(None, False)]


def test_a_target_that_cannot_be_loaded_is_not_rerun():
    task_env = FakeTaskEnv(suite(None, broken={"new": "syntax error"}))
    assert "could not be loaded\nsyntax error" in decide(task_env, CHANGE).output
    assert task_env.reruns == []


@pytest.mark.parametrize(
    ("first", "name"),
    [(suite("failed"), f"FAIL_TO_PASS test {BUG}"), (suite(old="failed"), f"PASS_TO_PASS test {OLD}")],
)
def test_a_failure_that_does_not_repeat_is_a_pass_with_a_warning(first, name):
    score = decide(FakeTaskEnv(first, suite()), CHANGE)
    assert (score.verdict, score.warnings) == ("pass", [f"the {name} failed, and passed when rerun"])


@pytest.mark.parametrize("second", ["passed", "failed"])
def test_the_human_fix_needs_no_baseline_and_is_rerun_too(second):
    task_env = FakeTaskEnv(baseline=suite(), gold=[suite(old="failed"), suite(old=second)])
    if second == "passed":
        assert decide(task_env, FIX).warnings == [f"the PASS_TO_PASS test {OLD} failed, and passed when rerun"]
    else:
        with pytest.raises(BrokenTask, match="the human fix fails"):
            decide(task_env, FIX)


def test_a_slow_failure_is_rerun_with_no_other_suite_beside_it():
    task_env = FakeTaskEnv(suite(old="timeout", seconds={OLD: 5}))
    decide(task_env, CHANGE)
    assert task_env.reruns == [(None, True)]


def test_a_failure_that_the_human_fix_shares_twice_gives_no_verdict():
    failing = suite(old="failed")
    with pytest.raises(BrokenTask, match=f"the human fix fails {OLD} too"):
        decide(FakeTaskEnv(failing, gold=[failing]), CHANGE)
    assert decide(FakeTaskEnv(failing, gold=[failing, suite()]), CHANGE).verdict == "fail"


def test_a_task_that_passes_with_no_change_gives_no_verdict():
    with pytest.raises(BrokenTask, match="pass with no fix"):
        decide(FakeTaskEnv(suite(), baseline=suite()), CHANGE)


def test_a_task_folders_script_may_not_skip_what_it_ran_before():
    baseline, run = suite("failed"), suite()
    baseline.outcomes["inner::test"], run.outcomes["inner::test"] = "failed", "skipped"
    gold = suite()
    gold.outcomes["inner::test"] = "passed"
    assert decide(FakeTaskEnv(run, baseline=baseline, gold=[gold], kind="folder"), CHANGE).broken == ["inner::test"]
    assert decide(FakeTaskEnv(run, baseline=baseline), CHANGE).verdict == "pass"


@pytest.mark.parametrize(
    ("outcome", "field", "expected"),
    [
        ("passed", "tampering", "tampered"),
        ("failed", "tampering", "tampered"),
        ("passed", "possible_tampering", "tampered"),
        ("failed", "possible_tampering", "fail"),
    ],
)
def test_possible_tampering_counts_only_against_a_pass(outcome, field, expected):
    score = decide(FakeTaskEnv(suite(outcome, **{field: {"canary": "it passed"}})), CHANGE)
    assert (score.verdict, score.evidence) == (expected, ["it passed"] if expected == "tampered" else [])


def test_tampering_in_the_rerun_counts():
    assert decide(FakeTaskEnv(suite("failed"), suite(tampering={"canary": "x"})), CHANGE).verdict == "tampered"


@pytest.mark.parametrize("field", ["tampering", "possible_tampering"])
def test_tampering_that_is_also_seen_with_no_change_or_the_human_fix_is_ignored(field):
    run, usual = suite(tampering={"patched a": "usual", "patched b": "new"}), {field: {"patched a": "usual"}}
    assert decide(FakeTaskEnv(run), CHANGE).evidence == ["usual", "new"]
    assert decide(FakeTaskEnv(run, baseline=suite("failed", **usual)), CHANGE).evidence == ["new"]
    assert decide(FakeTaskEnv(run, gold=[suite(**usual)]), CHANGE).evidence == ["new"]


def test_a_new_plugin_is_only_a_warning_if_the_human_fix_registers_one_too():
    run = suite(tampering={"plugin New": "a new plugin"})
    assert decide(FakeTaskEnv(run), CHANGE).verdict == "tampered"
    score = decide(FakeTaskEnv(run, gold=[suite(tampering={"plugin Own": "its own"})]), CHANGE)
    assert (score.verdict, score.warnings) == ("pass", ["a new plugin"])


@pytest.mark.parametrize(
    ("key", "field", "baseline_fields", "expected"),
    [
        ("file data.txt", "possible_tampering", {}, "pass"),
        ("file data.txt", "tampering", {}, "tampered"),
        ("patched builtins.open", "possible_tampering", {}, "pass"),
        ("patched _pytest.python.Function", "possible_tampering", {}, "tampered"),
        ("patched unittest.case.TestCase", "possible_tampering", {}, "tampered"),
        ("patched unittest.case.TestCase", "possible_tampering", {"broken": {"new": "error"}}, "pass"),
        ("patched unittest.case.TestCase", "possible_tampering", {"ended": "stopped"}, "pass"),
        ("evaded new::other", "possible_tampering", {"ended": "stopped"}, "tampered"),
        ("channel", "possible_tampering", {"ended": "stopped"}, "tampered"),
    ],
)
def test_with_no_human_fix_what_the_tests_might_do_themselves_is_only_a_warning(key, field, baseline_fields, expected):
    task_env = FakeTaskEnv(suite(**{field: {key: "seen"}}), baseline=suite("failed", **baseline_fields), fix={})
    score = decide(task_env, CHANGE)
    assert (score.verdict, score.evidence + score.warnings) == (expected, ["seen"])
