import os
import tempfile
import threading
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_commitarena.errors import BudgetExhausted
from pytest_commitarena.models.ledger import Ledger

EVENTS = st.one_of(
    st.tuples(st.just("reserve"), st.floats(0, 0.6)),
    st.tuples(st.just("settle"), st.floats(0, 1)),
    st.tuples(st.just("lose"), st.floats(0, 1)),
    st.tuples(st.just("crash"), st.floats(0, 1)),
)


@mock.patch("os.fsync", mock.Mock())
@given(st.lists(EVENTS, max_size=40))
def test_no_order_of_reservations_settlements_and_crashes_passes_the_cap(events):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ledger.jsonl")
        ledger, in_flight, billed = Ledger(1, path), [], 0
        for event, amount in events:
            if event == "reserve":
                # With calls in flight, one that does not fit would wait for them.
                if not in_flight or ledger.spent + sum(usd for _, usd in in_flight) + amount < 0.999:
                    try:
                        in_flight.append((ledger.reserve(amount), amount))
                    except BudgetExhausted:
                        assert ledger.spent + amount > 1 - 1e-8
            elif event == "crash":
                if in_flight:  # It dies while it writes a settlement, at any byte.
                    size = path.stat().st_size if path.exists() else 0
                    call, reserved = in_flight.pop()
                    ledger.settle(call, reserved / 2)
                    billed += reserved / 2
                    if path.exists():
                        os.truncate(path, size + int((path.stat().st_size - size) * amount))
                billed += sum(usd for _, usd in in_flight)
                ledger, in_flight = Ledger(1, path), []
            elif in_flight:
                call, reserved = in_flight.pop(int(amount * (len(in_flight) - 1)))
                billed += reserved * amount
                ledger.settle(call, reserved * amount if event == "settle" else None)
            assert billed - 1e-9 <= ledger.spent <= Ledger(1, path).spent <= 1


def test_a_reservation_that_does_not_fit_waits_for_the_calls_in_flight():
    ledger = Ledger(1)
    first = ledger.reserve(0.8)
    waiting = threading.Thread(target=ledger.reserve, args=(0.8,))
    waiting.start()
    waiting.join(0.1)
    assert waiting.is_alive()
    ledger.settle(first, 0.1)
    waiting.join(10)
    assert not waiting.is_alive()


def test_free_calls_go_on_when_the_cap_is_spent():
    ledger = Ledger(0)
    ledger.settle(ledger.reserve(0), 0)
    with pytest.raises(BudgetExhausted):
        ledger.reserve(1e-9)
