"""Selecting tasks by their labels."""

import pytest

from pytest_commitarena import ArenaError
from pytest_commitarena.mining.candidates.selection import LabelFilter


def test_a_commit_is_skipped_only_if_no_further_label_could_select_it():
    assert LabelFilter("not feature or hidden_name").may_want({"feature"})
    assert not LabelFilter("NOT (feature or hidden_name)").may_want({"feature"})
    assert LabelFilter("feature").may_want(set())
    assert not LabelFilter("feature").may_want(set(), decided={"feature"})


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
        LabelFilter(expression)
