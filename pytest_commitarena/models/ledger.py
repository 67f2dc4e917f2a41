"""Keep a run's spending under its cap. Each call's worst-case cost is reserved before it is made, and settled after."""

from __future__ import annotations

import logging
import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pytest_commitarena.errors import BudgetExhausted
from pytest_commitarena.util.records import Journal

_log = logging.getLogger(__name__)
_UNITS_PER_USD = 10**9
"""Sums are kept in whole billionths of a dollar, so that their order cannot matter."""


@dataclass(frozen=True)
class LedgerEntry:
    """One line of ledger.jsonl: the amount that was reserved for a call, or that it was settled at."""

    event: Literal["reserve", "settle"]
    call: int
    usd: float
    attempt: str = ""


class Ledger:
    """Tracks a run's spending and keeps it under the cap, in memory and optionally in a file.

    Any number of threads may use it. A reservation that was never settled, as after a crash, counts in full.
    """

    def __init__(self, cap: float, path: Path | None = None, *, repair: bool = True) -> None:
        self.cap = cap
        self._journal = Journal(path, LedgerEntry) if path else None
        self._changed = threading.Condition()
        self._in_flight: dict[int, int] = {}
        self._calls = self._spent = 0
        for entry, units in _with_charges(self._journal.read(repair=repair) if self._journal else ()):
            self._calls = max(self._calls, entry.call)
            self._spent += units

    @property
    def spent(self) -> float:
        """The USD that count against the cap so far, without the calls in flight."""
        return self._spent / _UNITS_PER_USD

    def require_room(self, usd: float) -> None:
        """Raise `BudgetExhausted` if `usd` would not fit under the cap even if the calls in flight cost nothing."""
        if usd and self._spent + _to_units(usd) > self._cap_units:
            raise BudgetExhausted(
                f"The next call could cost ${usd:.4f}, and ${max(self.cap - self.spent, 0):.4f} is left of "
                f"the cap of ${self.cap:g}. Raise `max-cost` to go on."
            )

    def reserve(self, usd: float, attempt: str = "") -> int:
        """Reserve `usd` for a call, and return the call's number for `settle`.

        Waits for calls in flight until the amount fits under the cap. Raises `BudgetExhausted` if it never can.
        """
        with self._changed:
            if not self._fits_now(usd):
                _log.info("%s: call waiting for $%.4f of room under the cap", attempt, usd)
                self._changed.wait_for(lambda: self._fits_now(usd))
            self._calls += 1
            if self._journal and usd:
                self._journal.append(LedgerEntry("reserve", self._calls, _to_units(usd) / _UNITS_PER_USD, attempt))
            self._in_flight[self._calls] = _to_units(usd)
            return self._calls

    def _fits_now(self, usd: float) -> bool:
        """Return whether `usd` fits under the cap beside the calls in flight. Raise if it never can."""
        self.require_room(usd)
        held = self._spent + sum(self._in_flight.values())
        return not usd or held + _to_units(usd) <= self._cap_units

    @property
    def _cap_units(self) -> int:
        return math.floor(round(self.cap * _UNITS_PER_USD, 3))

    def settle(self, call: int, usd: float | None) -> None:
        """Replace a call's reservation with its real cost, `usd`.

        With None the cost is unknown and the call may have been billed, so the whole reservation stands.
        """
        with self._changed:
            reserved = self._in_flight.pop(call)
            cost = reserved
            try:
                if usd is not None:
                    if self._journal and (reserved or usd):
                        self._journal.append(LedgerEntry("settle", call, _to_units(usd) / _UNITS_PER_USD))
                    cost = _to_units(usd)
            finally:
                self._spent += cost
                self._changed.notify_all()


def spent_in_all(paths: Sequence[Path]) -> float:
    """Return the total USD in several ledger files. Entries that two of them begin with were copied, and count once."""
    spent, seen = 0, set()
    for path in paths:
        prefix_hash = 0
        for entry, units in _with_charges(Journal(path, LedgerEntry).read()):
            prefix_hash = hash((prefix_hash, entry))
            if prefix_hash not in seen:
                spent += units
            if path != paths[-1]:
                seen.add(prefix_hash)
    return spent / _UNITS_PER_USD


def _with_charges(entries: Iterable[tuple[int, LedgerEntry]]) -> Iterator[tuple[LedgerEntry, int]]:
    """Yield each ledger entry with the units that it adds to the total. A settlement replaces its reservation."""
    unsettled: dict[int, int] = {}
    for _, entry in entries:
        yield entry, _to_units(entry.usd) - unsettled.pop(entry.call, 0)
        if entry.event == "reserve":
            unsettled[entry.call] = _to_units(entry.usd)


def _to_units(usd: float) -> int:
    """Convert USD to whole billionths of a dollar, rounding up."""
    return math.ceil(round(usd * _UNITS_PER_USD, 3))
