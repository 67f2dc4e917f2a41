"""How numbers and lists are written in messages."""

import pytest

from pytest_commitarena.util import text


@pytest.mark.parametrize(
    ("function", "examples"),
    [
        (text.usd, {0: "$0.00", 0.0004: "$0.0004", 0.052: "$0.052", 0.1: "$0.10", 1234.5: "$1,234.50"}),
        (text.duration, {2.5: "2.5 s", 45: "45 s", 720: "12 min", 5400: "1.5 h"}),
        (text.compact, {950: "950", 999.6: "1.0k", 1200: "1.2k", 9960: "10k", 35e6: "35M", 2e9: "2.0G"}),
        (text.joined, {"": "", "a": "a", "ab": "a and b", "abcde": "a, b, c, d and e"}),
        (text.some, {"abc": "a, b, c", "abcde": "a, b, c and 2 more"}),
    ],
)
def test_values_are_formatted(function, examples):
    assert {value: function(value) for value in examples} == examples


@pytest.mark.parametrize("login", ["me:secret@", "me:se@cr@et@", "token@"])
@pytest.mark.parametrize("rest", ["", "/v1/@scope", "?mail=a@b"])
def test_a_url_loses_its_whole_login_and_nothing_else(login, rest):
    assert text.without_credentials(f"https://{login}host.test{rest}") == f"https://host.test{rest}"
