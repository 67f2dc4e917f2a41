"""Which tests a change must pass, on made-up suite runs."""

import pytest

from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.scoring.required import with_scored_lists
from pytest_commitarena.scoring.runner import SuiteRun, function_of
from pytest_commitarena.scoring.task_env import MAX_STOPS
from pytest_commitarena.scoring.verdict import decide, require_scorable
from pytest_commitarena.tasks.model import SharedRun, Task, TestPaths
from pytest_commitarena.tasks.recipe import Environment, Recipe
from tests.scoring.made_up import CHANGE, MadeUpTaskEnv

BUG, TEST = "new::bug", "old::test"
MARKS = {"": "passed", "!": "failed", "?": "skipped", "~": "timeout"}
both_kinds_of_list = pytest.mark.parametrize("shared_run", [None, SharedRun("")], ids=["exact", "shared"])


def run(tests, bug="passed", **fields):
    """`a` passes, `a!` fails, `a?` is skipped and `a~` hangs."""
    outcomes = {BUG: bug}
    for test in tests.split():
        name = test.rstrip("!?~")
        outcomes[f"old::{name}"] = MARKS[test.removeprefix(name)]
    return SuiteRun(outcomes, **fields)


def task_env(before, gold, changed, listed="", **fields):
    """`gold` has the runs with the human fix, with `|` between them."""
    unchanged = before if isinstance(before, SuiteRun) else run(before, "failed")
    fields = {"fail_to_pass": [BUG], "pass_to_pass": [f"old::{name}" for name in listed.split()], **fields}
    return MadeUpTaskEnv(unchanged, [run(one) for one in gold.split("|")], [run(changed)], **fields)


@both_kinds_of_list
@pytest.mark.parametrize(
    ("before", "gold", "changed", "expected"),
    [
        pytest.param("test", "test", "test!", "fail", id="broken"),
        pytest.param("test", "test", "", "fail", id="gone"),
        pytest.param("test!", "test", "test!", "fail", id="failed before too"),
        pytest.param("test?", "test", "test?", "fail", id="skipped before too"),
        pytest.param("", "test", "test!", "fail", id="new with both changes"),
        pytest.param("test", "test!", "test!", "pass", id="fails with the human fix"),
        pytest.param("", "test", "", "pass", id="exists only with the human fix"),
        pytest.param("id1", "id2|id3", "id4", "pass", id="has a new id in each run"),
        pytest.param("test", "test|test|test|test!", "test!", "pass", id="flaky"),
        pytest.param("t[1] t[2]", "t[1] t[2]|t[1] t[2]!", "t[1]! t[2]", "pass", id="a case of a flaky function"),
        pytest.param("t[1] t[a]", "t[1] t[b]|t[1] t[c]", "t[1]! t[d]", "fail", id="beside a case with a new id"),
        pytest.param("t[a]", "t[a] t[yaml]", "t[a] t[yml]!", "fail", id="a failing case in place of the fix's"),
        pytest.param("id1", "id2|id3", "id4!", "fail", id="has a new id in each run, and is broken"),
        pytest.param("id1!", "id2!|id3!", "id4!", "pass", id="has a new id in each run, and always fails"),
        pytest.param("a b", "a b|a b!", "a! b!", "fail", id="broken beside a flaky one"),
    ],
)
def test_a_test_that_no_list_names(before, gold, changed, expected, shared_run):
    assert decide(task_env(before, gold, changed, shared_run=shared_run), CHANGE).verdict == expected


@pytest.mark.parametrize(("gold", "expected"), [("test", "fail"), ("id1|id2", "pass"), ("id1 a~|id2 a~", "pass")])
def test_where_nothing_loads_without_the_fix_only_an_unstable_id_may_be_gone(gold, expected):
    before = run("", "failed", broken={"old": "ImportError"})
    assert decide(task_env(before, gold, ""), CHANGE).verdict == expected


@both_kinds_of_list
@pytest.mark.parametrize("pattern", ["year[{}]", "in{}"])
@pytest.mark.parametrize(("mark", "expected"), [("", "pass"), ("!", "fail")])
def test_a_listed_id_from_the_calendar_is_excused_and_its_successor_counts(pattern, mark, expected, shared_run):
    then, now = pattern.format(2025), pattern.format(2026)
    made_up = task_env(now, now, now + mark, listed=then, shared_run=shared_run)
    require_scorable(made_up)
    assert decide(made_up, CHANGE).verdict == expected


@pytest.mark.parametrize("name", ["old::t[1]", "old::t"])
def test_a_test_in_not_scored_decides_nothing(name):
    assert decide(task_env("t[1]", "t[1]", "t[1]!", not_scored=[name]), CHANGE).verdict == "pass"
    assert decide(task_env("t[1]", "t[1]!", "t[1]!", "t[1]", not_scored=[name]), CHANGE).verdict == "pass"
    assert decide(task_env("t[1]", "", "t[1]!", "t[1]", not_scored=[name], fix={}), CHANGE).verdict == "pass"


def test_an_exported_list_lacks_what_is_not_scored():
    fields = {"id": "t", "kind": "commit", "runner": "any", "prompt": "", "tree": "0" * 40, "split": TestPaths()}
    lists = {"fail_to_pass": ["f::a", "f::b"], "pass_to_pass": ["f::c[1]", "f::d"], "not_scored": ["f::b", "f::c"]}
    task = with_scored_lists(Task(**fields, **lists, environment=Environment(Recipe())), BUILT_IN)
    assert (task.fail_to_pass, task.pass_to_pass) == (["f::a"], ["f::d"])


def test_one_chance_failure_with_the_human_fix_does_not_excuse_a_listed_test():
    assert decide(task_env("test", "test~|test", "test!", "test"), CHANGE).broken == [TEST]


@pytest.mark.parametrize(("gold", "max_stops"), [("test", None), ("test other~", MAX_STOPS)])
def test_a_change_may_have_as_many_hangs_as_the_human_fix_if_that_has_any(gold, max_stops):
    made_up = task_env("", gold, gold)
    assert decide(made_up, CHANGE).verdict == "pass"
    assert [one.max_stops for one in made_up.runs_of_change] == [max_stops]


@pytest.mark.parametrize(("before", "scopes"), [("", [["new"], None]), ("test", [None])])
def test_a_runner_that_runs_all_files_anyway_runs_them_once(before, scopes):
    made_up = task_env(before, "test", "test", "test", suite_seconds=60)
    assert decide(made_up, CHANGE).verdict == "pass"
    assert [one.only for one in made_up.runs_of_change] == scopes


MANY = " ".join(f"t{number}" for number in range(20))


@pytest.mark.parametrize(
    ("made_up", "message"),
    [
        (task_env("test", "test!", "", "test"), "the human fix fails old::test too"),
        (task_env("test", "test?", "", "test"), "the human fix fails old::test too"),
        (task_env("", "", "", MANY), "the human fix fails old::t0"),
        (task_env("", MANY.replace(" ", "! "), "", MANY, shared_run=SharedRun("")), "the human fix fails old::t0"),
        (task_env("", "", "", fail_to_pass=["new::gone"]), "the tests that show its bug are gone"),
        (task_env(run(""), "", "", fail_to_pass=["new::gone", BUG]), "the tests that show its bug are gone"),
        (task_env("", "", "", not_scored=[BUG]), "are not scored"),
    ],
)
def test_a_task_that_cannot_be_judged_is_known_without_a_change(made_up, message):
    with pytest.raises(BrokenTask, match=message):
        require_scorable(made_up)
    with pytest.raises(BrokenTask, match=message):
        decide(made_up, CHANGE)


@pytest.mark.parametrize(
    ("test", "function"),
    [
        ("t.py::T::test_a[x/y[0]]", "t.py::T::test_a"),
        ("pkg/a::TestA/case[1]/deeper", "pkg/a::TestA"),
        ("ATest.kt::adds two numbers[1]", "ATest.kt::adds two numbers"),
        ("a.test.js::[stock] > order 1", None),
        ("a.test.ts::api/users > rows[0]", None),
        ("Api::GET /users", None),
        ("Api::[stock] spare room", None),
        ("Api::spare room [slow]", None),
    ],
)
def test_only_a_case_is_cut_from_an_id(test, function):
    assert function_of(test, BUILT_IN) == (function or test)
