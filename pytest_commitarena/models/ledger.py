"""The cap. Every call's worst case is reserved before it is made, and settled after."""

from __future__ import annotations

import logging
import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pytest_commitarena.errors import BudgetExhausted
from pytest_commitarena.util.journal import Journal

_log = logging.getLogger(__name__)
_UNIT = 10**9
"""Sums are kept in whole billionths of a dollar, so that their order cannot matter."""


@dataclass(frozen=True)
class LedgerEntry:
    event: Literal["reserve", "settle"]
    call: int
    usd: float
    attempt: str = ""


class Ledger:
    """For any number of threads. A reservation that was never settled, as after a crash, counts in full."""

    def __init__(self, cap: float, path: Path | None = None, *, repair: bool = True) -> None:
        self.cap = cap
        self._journal = Journal(path, LedgerEntry) if path else None
        self._changed = threading.Condition()
        self._in_flight: dict[int, int] = {}
        self._calls = self._spent = 0
        for line, units in _charges(self._journal.read(repair=repair) if self._journal else ()):
            self._calls = max(self._calls, line.call)
            self._spent += units

    @property
    def spent(self) -> float:
        return self._spent / _UNIT

    def require_room(self, usd: float) -> None:
        """Raises `BudgetExhausted` if `usd` could not fit even if the calls in flight cost nothing."""
        if usd and self._spent + _units(usd) > math.floor(round(self.cap * _UNIT, 3)):
            raise BudgetExhausted(
                f"The next call could cost ${usd:.4f}, and ${max(self.cap - self.spent, 0):.4f} is left of "
                f"the cap of ${self.cap:g}. Raise `max-cost` to go on."
            )

    def reserve(self, usd: float, attempt: str = "") -> int:
        """Wait for the calls in flight until `usd` fits. Returns the number to settle with."""
        with self._changed:
            if not self._fits_now(usd):
                _log.info("%s: call waiting for $%.4f of room under the cap", attempt, usd)
                self._changed.wait_for(lambda: self._fits_now(usd))
            self._calls += 1
            if self._journal and usd:
                self._journal.append(LedgerEntry("reserve", self._calls, _units(usd) / _UNIT, attempt))
            self._in_flight[self._calls] = _units(usd)
            return self._calls

    def _fits_now(self, usd: float) -> bool:
        """Return whether `usd` fits under the cap beside the calls in flight. Raise if it never can."""
        self.require_room(usd)
        return not usd or self._spent + sum(self._in_flight.values()) + _units(usd) <= round(self.cap * _UNIT, 3)

    def settle(self, call: int, usd: float | None) -> None:
        """None: the call may have been billed, for all that we know, so its reservation stands."""
        with self._changed:
            reserved = self._in_flight.pop(call)
            cost = reserved
            try:
                if usd is not None:
                    if self._journal and (reserved or usd):
                        self._journal.append(LedgerEntry("settle", call, _units(usd) / _UNIT))
                    cost = _units(usd)
            finally:
                self._spent += cost
                self._changed.notify_all()


def spent_in_all(paths: Sequence[Path]) -> float:
    """Return what several ledgers count. Lines with which two of them begin alike were copied, and count once."""
    spent, seen = 0, set()
    for path in paths:
        so_far = 0
        for line, units in _charges(Journal(path, LedgerEntry).read()):
            so_far = hash((so_far, line))
            if so_far not in seen:
                spent += units
            if path != paths[-1]:
                seen.add(so_far)
    return spent / _UNIT


def _charges(lines: Iterable[tuple[int, LedgerEntry]]) -> Iterator[tuple[LedgerEntry, int]]:
    """Yield each line with what it adds to the sum. A settlement replaces its reservation."""
    unsettled: dict[int, int] = {}
    for _, line in lines:
        yield line, _units(line.usd) - unsettled.pop(line.call, 0)
        if line.event == "reserve":
            unsettled[line.call] = _units(line.usd)


def _units(usd: float) -> int:
    return math.ceil(round(usd * _UNIT, 3))
