"""Selecting tasks by their labels."""

import pytest

from pytest_commitarena import ArenaError
from pytest_commitarena.tasks.selection import LabelFilter, for_mining


def test_a_users_own_label_need_not_be_a_python_name():
    found = LabelFilter("Team-A and not (class or 2fa)", ["team-A", "class", "2fa"])
    assert [found.wants(labels) for labels in (["team-A"], ["team-A", "2fa"], [])] == [True, False, False]
    assert LabelFilter("").wants([])


def test_a_commit_is_skipped_only_if_no_further_label_could_select_it():
    assert for_mining("not feature or hidden_name").may_want({"feature"})
    assert not for_mining("NOT (feature or hidden_name)").may_want({"feature"})
    assert for_mining("feature").may_want(set())
    assert not for_mining("feature").may_want(set(), decided={"feature"})


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("not featur", "Did you mean `feature`"),
        ("feature and", "joined by"),
        ("feature, undated", "joined by"),
        ("feature(undated)", "joined by"),
        ("not issue_edited", "run -m"),
        ("not " * 200 + "feature", "at most"),
    ],
)
def test_a_faulty_expression_is_refused(expression, message):
    with pytest.raises(ArenaError, match=message):
        for_mining(expression)
