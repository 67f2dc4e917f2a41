"""Reading the Retry-After header."""

import email.utils
import time

import pytest

from pytest_commitarena.util.untrusted import retry_after_seconds


@pytest.mark.parametrize(
    ("value", "expected"), [("2.5", 2.5), ("-1", 0), ("Wed, 21 Oct 2015 07:28:00 GMT", 0), ("soon", None), ("", None)]
)
def test_the_wait_is_never_negative_and_a_malformed_one_is_ignored(value, expected):
    assert retry_after_seconds({"retry-after": value}) == expected


def test_a_date_gives_the_time_until_then():
    date = email.utils.formatdate(time.time() + 600, usegmt=True)
    assert retry_after_seconds({"retry-after": date}) == pytest.approx(600, abs=30)
