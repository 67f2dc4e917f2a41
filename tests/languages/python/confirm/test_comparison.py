"""Which differences between two results count, and how they are shown."""

import pytest

from pytest_commitarena.languages.python.confirm.choosing import alternatives, keywords_in
from pytest_commitarena.languages.python.confirm.comparison import Difference, between, stable_part
from pytest_commitarena.languages.python.recorder.observer.twins import Twin
from pytest_commitarena.languages.python.recorder.observer.values import UNKNOWN, Describer
from pytest_commitarena.util.trees import File


def compare(human, change):
    return list(between(*map(Describer(lambda path: True).describe, (human, change))))


@pytest.mark.parametrize(
    ("human", "change"),
    [((1, 2), [1, 2]), ({0, 8}, {8, 0}), (0.1 + 0.2, 0.3), ("<at 0x7f0012345678>", "<at 0x7f0087654321>")],
)
def test_these_are_no_difference(human, change):
    assert compare(human, change) == []


@pytest.mark.parametrize(
    ("human", "change", "is_nothing"),
    [("a", "", True), ([0], None, True), ({"a": 1}, {}, True), (3, 0, False), (False, None, False), ([], None, False)],
)
def test_none_and_what_is_empty_are_nothing_beside_a_value(human, change, is_nothing):
    assert [difference.gives_nothing for difference in compare(human, change)] == [is_nothing]


@pytest.mark.parametrize(
    ("human", "change", "difference"),
    [
        ({"a": [1, 2]}, {"a": [1, 3]}, Difference("['a'][1]", 3, 2)),
        ([1, 2], [1], Difference("", [1], [1, 2])),
        (10**20, 10**20 + 1, Difference("", 10**20 + 1, 10**20)),
        ("x" * 200 + "a", "x" * 200 + "b", Difference("[170:]", "x" * 30 + "b", "x" * 30 + "a")),
        ([*range(99), 5, 5], [*range(99), 10], Difference("[99:]", [10], [5, 5])),
    ],
)
def test_a_difference_is_shown_where_it_is(human, change, difference):
    assert [found.shortened() for found in compare(human, change)] == [difference]


def test_only_the_part_that_varies_is_unknown():
    assert stable_part([1, [2, 3], 4], [1, [2, 6], 5]) == [1, [2, UNKNOWN], UNKNOWN]


def test_a_value_that_holds_itself_is_described():
    loop = [1]
    loop.append(loop)
    assert Describer(lambda path: True).describe(loop) == [1, UNKNOWN]


def test_a_word_is_changed_in_every_letter_case_but_not_inside_another():
    assert Twin("fig", "fif").in_value({"Fig_1": [b"FIG", "figs fiG"]}) == {"Fif_1": [b"FIF", "figs fiF"]}
    assert Twin("9", "10").in_value([9, -9.5, "a9 99", True, 19]) == [10, -10.5, "a10 99", True, 19]


def test_keywords_are_not_taken_from_comments_docstrings_or_messages():
    source = b'''"""pear"""\n# 'fig'\nWORDS = {"ORDER BY", r"\\bjoin"}\nraise Error("there is no plum")'''
    assert keywords_in(source) == {"order", "by", "join"}


def test_only_literals_that_the_fix_adds_together_are_alternatives():
    before = File(b"OLD = ('x', 'y')\ndef f(unit): return unit == 'g'")
    after = File(b"OLD = ('x', 'y')\ndef f(unit): return unit == 'g' or unit == 'kg' or unit == 'oz'")
    after = File(after.data + b"\nSIZES = {'mm': 1, 'm': 1000}")
    assert list(alternatives(before, after)) == [("kg", "oz"), ("oz", "kg")]
