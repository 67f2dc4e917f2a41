"""How the report writes numbers and orders names."""

import pytest

from pytest_commitarena.report.analysis.leaderboard import natural_key
from pytest_commitarena.report.text.values import describe_ratio, percent, points, rounded


def test_every_half_percent_is_rounded_up():
    assert [percent(n / 200) for n in range(1, 199, 2)] == [f"{n}%" for n in range(1, 100)]
    assert [percent(share) for share in (0, 0.001, 0.995, 1, None)] == ["0%", "1%", "99%", "100%", "-"]


@pytest.mark.parametrize(
    ("number", "decimals", "text"),
    [(2.5, 0, "3"), (3.25, 1, "3.3"), (1.005, 2, "1.01"), (-2.5, 0, "-3"), (-0.2, 0, "0"), (1200, 0, "1200")],
)
def test_a_half_is_rounded_away_from_zero(number, decimals, text):
    assert rounded(number, decimals) == text


def test_a_gap_has_the_same_size_from_either_side():
    assert (points(1 / 8), points(-1 / 8)) == ("13", "-13")


def test_names_sort_naturally():
    names = ["7b", "70b", "m-2", "M-9", "m-9", "m-10", "qwen3:4b", "qwen3:14b"]
    backwards = names[::-1]
    assert sorted(backwards, key=natural_key) == names


@pytest.mark.parametrize(
    ("ends", "words"),
    [
        ((0.51, 0.75), "38% less (25% to 49%)"),
        ((1.2, 1.875), "50% more (20% to 88%)"),
        ((3, 12), "500% more (200% to 1,100%)"),
        ((0.5, 1.28), "20% less (50% less to 28% more)"),
        ((0, 0), "100% less"),
    ],
)
def test_a_ratio_is_given_with_its_range(ends, words):
    assert describe_ratio(ends, "less", "more") == words
