"""Read one or more run folders as one run."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_commitarena.errors import InputError
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.runs.folder import RunFolder, essence
from pytest_commitarena.runs.manifest import Manifest, Participant
from pytest_commitarena.runs.result import Attempt, Result
from pytest_commitarena.tasks.model import Task


@dataclass(frozen=True)
class Stored:
    """A result, without its long texts, so that a large run takes little memory."""

    result: Result
    folder: RunFolder
    offset: int

    def whole(self) -> Result:
        stored = self.folder.line_at(self.offset)
        return dataclasses.replace(stored, contestant=self.result.contestant, attempt=self.result.attempt)


class StoredRun:
    """One label with two harnesses is two contestants, each named with its harness or the start of its hash.

    Where two folders each finished the same attempt, the second is taken for a repeat.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        self.folders = [RunFolder(path) for path in {path.resolve(): path for path in paths}.values()]
        self.manifests: list[Manifest] = [folder.manifest() for folder in self.folders]
        self.tasks = self._tasks()
        everyone = {_identity(one): one for manifest in self.manifests for one in manifest.contestants}
        attempts: dict[tuple[tuple[str, str, str], str], dict[int, Stored]] = defaultdict(dict)
        spent: dict[tuple[str, str, str], float] = defaultdict(float)
        for folder in self.folders:
            last: dict[Attempt, Stored] = {}
            for offset, result in folder.lines():
                spent[result.contestant, result.model, result.harness_hash] += result.cost_usd
                light = dataclasses.replace(result, patch=result.patch[:1], output="", still_failing=[], broken=[])
                last[result.key] = Stored(light, folder, offset)
            for stored in last.values():
                result = stored.result
                _place(attempts[(result.contestant, result.model, result.harness_hash), result.task_id], stored)

        present = {identity for identity, _ in attempts}
        if strangers := present - everyone.keys() or {task for _, task in attempts} - self.tasks.keys():
            raise InputError(
                f"results.jsonl names {min(map(str, strangers))}, which run.json or tasks.json lacks. "
                "Restore that file."
            )
        names = _names({identity: one.harness for identity, one in everyone.items() if identity in present})
        self.contestants: dict[str, Participant] = {name: everyone[identity] for identity, name in names.items()}
        self.spent = {name: spent[identity] for identity, name in names.items()}
        """By contestant, with attempts that ended in no verdict."""
        self.attempts = [
            dataclasses.replace(
                stored, result=dataclasses.replace(stored.result, contestant=names[identity], attempt=number)
            )
            for (identity, _), by_number in attempts.items()
            for number, stored in sorted(by_number.items())
        ]

    @property
    def unaccounted_usd(self) -> float:
        """What the ledgers count beyond the results: calls whose answer was lost, and attempts that a kill cut off."""
        return sum(Ledger(0, folder.ledger_path, repair=False).spent for folder in self.folders) - sum(
            self.spent.values()
        )

    def _tasks(self) -> dict[str, Task]:
        found: dict[str, Task] = {}
        for folder in self.folders:
            for task in folder.tasks():
                if essence(found.setdefault(task.id, task)) != essence(task):
                    raise InputError(
                        f"{folder.path} has a different task under the id {task.id}, so the runs cannot be merged. "
                        "Mine once, and give every run the same tasks file."
                    )
        return found


def _identity(one: Participant) -> tuple[str, str, str]:
    return one.label, one.model, one.harness_hash


def _place(by_number: dict[int, Stored], stored: Stored) -> None:
    held = by_number.get(stored.result.attempt)
    if held is None or not held.result.is_finished:
        by_number[stored.result.attempt] = stored
    elif stored.result.is_finished and held.result != stored.result:  # Equal: one folder began as a copy.
        by_number[max(by_number) + 1] = stored


def _names(harnesses: dict[tuple[str, str, str], str]) -> dict[tuple[str, str, str], str]:
    """Each label, with the first of its harness, its hash and its model that tells it from its namesakes."""
    choices = {
        (label, model, digest): [
            label,
            *(f"{label}+{mark}" for mark in (harness, digest[:6], model, f"{model}+{digest[:6]}")),
        ]
        for (label, model, digest), harness in harnesses.items()
    }
    times = Counter(name for names in choices.values() for name in set(names))
    return {
        identity: next((name for name in names if times[name] == 1), names[-1]) for identity, names in choices.items()
    }
