"""The verdict on a changed set-up, and the comment that explains it."""

import dataclasses

import pytest

from pytest_commitarena.report.analysis.change import measure
from pytest_commitarena.report.formats import comment
from tests.support.results import make_results

SAME = "++-" * 10


def results(letters, cost=1.0, **fields):
    return [dataclasses.replace(one, **fields) for one in make_results({"m": letters}, {"m": cost})]


@pytest.mark.parametrize(
    ("letters", "cost", "verdict"),
    [
        ("+" * 30, 3, "better"),
        ("+--" * 10, 0.1, "worse"),
        (SAME, 0.6, "as good and cheaper"),
        (SAME, 1.5, "worse"),
        (SAME, 1, "not enough evidence"),
        ("---" + SAME[3:], 0.6, "not enough evidence"),
        ("d" * 30, 0.1, "worse"),
        ("+" * 9 + "e" * 21, 0.1, "not enough evidence"),
    ],
)
def test_fixes_decide_first_and_then_the_cost(letters, cost, verdict):
    found = measure(results(SAME), results(letters, cost))
    assert found.verdict == verdict
    assert found.gap[0] < found.rates[1] - found.rates[0] < found.gap[1]


def test_two_that_fix_nothing_are_not_called_good():
    assert measure(results("-" * 30), results("-" * 30, 0.1)).verdict == "not enough evidence"


@pytest.mark.parametrize(
    ("loaded", "verdict"), [({"skill <b>": 2}, "better"), ({"AGENTS.md": 0}, "not enough evidence")]
)
def test_a_change_that_was_never_loaded_gets_no_verdict(loaded, verdict):
    base = comment.Side("main", {"AGENTS.md": "1"}, results(SAME), 0)
    changed = comment.Side("new", {"AGENTS.md": "1", "skill <b>": "2"}, results("+" * 30, loaded=loaded), 30)
    found = comment.write("m", base, changed)
    assert found.verdict == verdict
    assert ("| new | 100% |" in found.markdown, "never loaded" in found.markdown) == (
        verdict == "better",
        verdict != "better",
    )
    assert r"- skill \<b\> (added): " in found.markdown
