"""Read what a run folder's attempts have used, without opening the folder for a run."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.runs.folder import RunFolder
from pytest_commitarena.runs.manifest import StoredRow
from pytest_commitarena.runs.result import Attempt, Result


@dataclass(frozen=True, slots=True)
class ResultUsage:
    """The cost, steps, tokens and time of one result."""

    task_id: str
    cost: float
    steps: int
    tokens_in: int
    tokens_out: int
    seconds: float
    is_complete: bool
    """The model got to the end, so these are the figures of a whole attempt."""


class Spending:
    """What a run folder's attempts have used so far, and which of them are finished or wait to be scored.

    `out` may be None, or not exist yet. Raises `InputError` if the folder is damaged.
    """

    def __init__(self, out: Path | None) -> None:
        self._rows: dict[tuple[str, str], dict[Attempt, ResultUsage]] = defaultdict(dict)
        self.finished: set[Attempt] = set()
        self.unscored: set[Attempt] = set()
        """Handed in but not scored. A resume scores these without a new call."""
        self.rows: list[StoredRow] = []
        self._ledger_path: Path | None = None
        if out is None or not (out / "run.json").is_file():
            return
        folder = RunFolder(out)
        self.rows = folder.manifest().contestants
        self._ledger_path = folder.ledger_path
        for _, result in folder.lines():
            self._add(result)

    def of(self, label: str, harness_hash: str) -> list[ResultUsage]:
        """Return the usage of each attempt of a row that made a call."""
        return list(self._rows[label, harness_hash].values())

    def read_spent(self) -> float:
        """Return what counts against the cap, which includes calls that are in no result."""
        return Ledger(0, self._ledger_path, repair=False).spent

    def _add(self, result: Result) -> None:
        """Take in one result, which replaces what earlier lines said of its attempt."""
        key = result.key
        self.finished.discard(key)
        self.unscored.discard(key)
        if result.is_finished:
            self.finished.add(key)
        elif result.changes_file and result.steps:
            self.unscored.add(key)
        if not result.steps:
            return
        is_complete = (result.is_finished or key in self.unscored) and result.stop_reason != "budget"
        row = self._rows[result.contestant, result.harness_hash]
        # Of several tries that were stopped, the one that got furthest says most.
        if is_complete or key not in row or result.price_usd > row[key].cost:
            row[key] = ResultUsage(
                task_id=result.task_id,
                cost=result.price_usd,
                steps=result.steps,
                tokens_in=result.tokens_in,
                tokens_out=result.tokens_out,
                seconds=result.wall_time_s,
                is_complete=is_complete,
            )
