"""Read one or more run folders as one run, and add later findings to their results."""

from __future__ import annotations

import copy
import dataclasses
import functools
import json
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pytest_commitarena.errors import InputError
from pytest_commitarena.models import ledger
from pytest_commitarena.runs import migrate, privacy
from pytest_commitarena.runs.folder import RunFolder
from pytest_commitarena.runs.manifest import Manifest, RowKey, StoredRow
from pytest_commitarena.runs.result import LATER_FIELDS, LEFT_OUT, Attempt, Result
from pytest_commitarena.tasks import comparison
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import Issue, Task
from pytest_commitarena.tasks.repos import credentials
from pytest_commitarena.util import cache, records

_MAX_TESTS_KEPT = 5
"""Of each list of failed tests. That is enough to tell whether two attempts failed alike."""


@dataclass(frozen=True, slots=True)
class Stored:
    """A recorded result and its place in a run folder. Its long texts are left out, to save memory."""

    result: Result
    folder: RunFolder | None
    """None if `result` is all that there is, as in an anonymous copy."""
    offset: int = 0
    round: int = 1
    """The attempt's number in its own folder. Merging may give `result` another."""
    origin: str = ""
    """Equal for a line and its copies in other folders."""
    spent_usd: float = 0
    """All that the attempt cost, with its earlier lines, which ended in no verdict."""
    was_left_out: bool = False
    """`stop-early` left it out, and no resume has finished it since."""
    secrets: Sequence[str] = dataclasses.field(default=(), repr=False)
    """The texts of its folder's settings and tasks that no report may show."""
    issue: Issue | None = dataclasses.field(default=None, repr=False)
    """Its task's issue in its own folder. Merged folders may each have another."""

    def read(self, name: str | None) -> bytes | None:
        """Return the content of a file that the result names, or None if it is not there."""
        return self.folder.read(name) if self.folder else None

    def whole(self) -> Result:
        """Read the full result from its folder, with the contestant's name and attempt number of the merged run."""
        if self.folder is None:
            return self.result
        stored = privacy.without_secrets(self.folder.line_at(self.offset), self.secrets)
        merged = self.result
        if (stored.key, stored.stop_reason) == (merged.key, merged.stop_reason):
            return stored
        return dataclasses.replace(
            stored, contestant=merged.contestant, attempt=merged.attempt, stop_reason=merged.stop_reason
        )


@dataclass(frozen=True)
class Amendment:
    """New values for some of the `LATER_FIELDS` of one stored result."""

    stored: Stored
    fields: Mapping[str, object]


def amend_results(folder: RunFolder, amendments: Iterable[Amendment]) -> None:
    """Write the amendments into the folder's `results.jsonl`, in one step. Other lines stay byte for byte.

    Raises `InputError` if a run is using the folder, or if the file was rewritten after it was read.
    """
    with folder.locked():
        lines, offset = {}, 0
        for line in (folder.read("results.jsonl") or b"").splitlines(keepends=True):
            lines[offset] = line
            offset += len(line)
        for amendment in amendments:
            stored = amendment.stored
            record = json.loads(lines.get(stored.offset, b"{}"))
            if record.get("changes_file") != stored.result.changes_file:
                raise InputError(f"The results in {folder.path} have changed meanwhile. Run this command again.")
            record |= amendment.fields
            record["cause"] = records.load(Result, record).cause
            lines[stored.offset] = f"{json.dumps(record)}\n".encode()
        folder.write("results.jsonl", b"".join(lines.values()))


@dataclass(frozen=True)
class Selection:
    """The expressions that chose a part of a run. Its field names are keys in report.json."""

    keywords: str
    """What `-k` was given, or an empty text."""
    labels: str
    """What `-m` was given, or an empty text."""
    all_attempts: int
    """How many attempts the whole run has."""

    def __str__(self) -> str:
        flags = {"-k": self.keywords, "-m": self.labels}
        return " ".join(f"{flag} {shlex.quote(expression)}" for flag, expression in flags.items() if expression)


class _Charge(NamedTuple):
    """What one line of results cost, and whose attempt it was."""

    row: RowKey
    task_id: str
    round: int
    folder: RunFolder
    usd: float


class _FolderContent:
    """What one folder holds: its rows, the last line of each attempt, and what each line cost."""

    def __init__(self, folder: RunFolder, *, may_have_copies: bool) -> None:
        as_stored = folder.manifest()
        self.manifest = migrate.with_valid_cutoffs(privacy.public_manifest(as_stored))
        self.rows = {row.key: row for row in self.manifest.contestants}
        self.path, self.tasks = folder.path, folder.tasks()
        secrets = privacy.secrets_in([as_stored.settings], self.tasks)
        environments = migrate.environment_hashes(self.manifest, self.tasks)
        issues = {task.id: task.issue for task in self.tasks}
        keys = {(key.label, key.model, key.harness_hash): key for key in self.rows}
        self.last: dict[Attempt, tuple[RowKey, Stored]] = {}
        self.costs: dict[str, _Charge] = {}
        seen: Counter[str] = Counter()
        newest = ""
        for result, summary in folder.read_results():
            if (key := keys.get((result.contestant, result.model, result.harness_hash))) is None:
                raise InputError(f"{folder.path} has results of {result.contestant}, whom run.json lacks. Restore it.")
            content = _content_hash(self.manifest, result) if may_have_copies else ""
            seen[content] += 1
            origin = f"{content}-{seen[content]}"
            shortened = dataclasses.replace(
                result,
                patch=result.patch[:1],
                output="",
                still_failing=result.still_failing[:_MAX_TESTS_KEPT],
                broken=result.broken[:_MAX_TESTS_KEPT],
                environment_hash=result.environment_hash or environments.get(result.task_id, ""),
            )
            if summary.was_left_out and result.is_capped and not result.steps:
                # It was never begun. As a capped attempt, it would take the others' results at its task out of count.
                shortened = dataclasses.replace(shortened, stop_reason=LEFT_OUT)
            stored = Stored(
                privacy.without_secrets(shortened, secrets),
                folder,
                summary.offset,
                result.attempt,
                origin,
                was_left_out=summary.was_left_out,
                secrets=secrets,
                issue=issues.get(result.task_id),
            )
            self.last[result.key] = key, stored
            self.costs[origin] = _Charge(key, result.task_id, result.attempt, folder, result.cost_usd)
            newest = max(newest, result.finished_at)
        self.recency = newest, len(self.costs)


class StoredRun:
    """The results of run folders, by contestant. Rows that share a label but not an identity get distinct names.

    Where two folders each finished the same attempt, the second is a repeat. A line that a folder has only because
    it began as a copy of another counts once.
    """

    selection: Selection | None = None
    """Set if this is only a part of what the folders hold."""
    is_anonymous = False
    """Whether this is a copy with no source code, titles or addresses."""

    def __init__(self, paths: Sequence[Path], conventions: Conventions | None = None) -> None:
        """`conventions` are needed to find `removed_secrets`, so whoever shows patches must give them."""
        self._conventions = conventions or Conventions()
        self.folders = [RunFolder(path) for path in {path.resolve(): path for path in paths}.values()]
        contents = [_FolderContent(folder, may_have_copies=len(self.folders) > 1) for folder in self.folders]
        self.manifests: list[Manifest] = [content.manifest for content in contents]
        self.tasks = _all_tasks(contents)

        by_task: dict[tuple[RowKey, str], list[Stored]] = defaultdict(list)
        for content in contents:
            for key, stored in content.last.values():
                by_task[key, stored.result.task_id].append(stored)
        if unknown_tasks := {task for _, task in by_task} - self.tasks.keys():
            raise InputError(f"results.jsonl names the task {min(unknown_tasks)}, which tasks.json lacks. Restore it.")

        oldest_first = sorted(contents, key=lambda content: content.recency)
        present = {key for key, _ in by_task}
        rows = {key: row for content in oldest_first for key, row in content.rows.items() if key in present}
        names = _unique_names(rows)
        self.contestants: dict[str, StoredRow] = {names[key]: row for key, row in rows.items()}
        numbered = []
        for (key, _), found in by_task.items():
            for number, stored in _numbered(found):
                if (stored.result.contestant, stored.result.attempt) != (names[key], number):
                    result = dataclasses.replace(stored.result, contestant=names[key], attempt=number)
                    stored = dataclasses.replace(stored, result=result)
                numbered.append(stored)
        charges = list({origin: charge for content in contents for origin, charge in content.costs.items()}.values())
        self.attempts = _with_spending(numbered, charges, names)

        self.spent = dict.fromkeys(self.contestants, 0.0)
        """By contestant, with attempts that ended in no verdict."""
        for charge in charges:
            self.spent[names[charge.row]] += charge.usd

        self.newest: dict[str, str] = {}
        """For each contestant, the one with its label that was run last."""
        self.replaced: set[str] = set()
        """Those whose own folder went on under other settings."""
        self.current: set[str] = set()
        """Those that a resume would go on with: the newest of their label, and part of their folder's last run."""
        self._find_successors(oldest_first, names)

    @functools.cached_property
    def unaccounted_usd(self) -> float:
        """What the ledgers count beyond the results: calls whose answer was lost, and attempts that a kill cut off."""
        by_start = defaultdict(list)
        for folder, manifest in zip(self.folders, self.manifests, strict=True):
            by_start[manifest.started].append(folder.ledger_path)
        return sum(map(ledger.spent_in_all, by_start.values())) - sum(self.spent.values())

    @functools.cached_property
    def removed_secrets(self) -> set[str]:
        """The credentials that the tasks' repositories no longer have. Stored fixes and trajectories may hold them."""
        if self.is_anonymous:
            return set()
        clone = next(filter(None, (manifest.settings.get("repo") for manifest in self.manifests)), None)
        return credentials.removed_secrets(self.tasks.values(), self._conventions, clone)

    def attempts_to_show(self) -> list[Stored]:
        """Return the attempts, with `removed_secrets` among the texts that each one hides."""
        if not self.removed_secrets:
            return self.attempts
        return [dataclasses.replace(one, secrets=[*one.secrets, *self.removed_secrets]) for one in self.attempts]

    def select(self, chosen: Set[Attempt], selection: Selection) -> StoredRun:
        """Return a copy with only the `chosen` attempts, their tasks and contestants, and what they cost."""
        part = copy.copy(self)
        part.selection = selection
        part.unaccounted_usd = self.unaccounted_usd  # What the other attempts cost is accounted for.
        part.attempts = [stored for stored in self.attempts if stored.result.key in chosen]
        task_ids = {stored.result.task_id for stored in part.attempts}
        names = {stored.result.contestant for stored in part.attempts}
        part.tasks = {name: task for name, task in self.tasks.items() if name in task_ids}
        part.contestants = {name: row for name, row in self.contestants.items() if name in names}
        part.spent = dict.fromkeys(part.contestants, 0.0)
        for stored in part.attempts:
            part.spent[stored.result.contestant] += stored.spent_usd
        # A row whose successor was left out stands for itself.
        part.newest = {name: self.newest[name] if self.newest[name] in names else name for name in part.contestants}
        part.replaced = {name for name in self.replaced & names if self.newest[name] in names}
        part.current = self.current & names
        return part

    def _find_successors(self, oldest_first: Sequence[_FolderContent], names: Mapping[RowKey, str]) -> None:
        """Fill in `newest`, `replaced` and `current`. For each row, the newest folder that has it decides."""
        latest_of_label: dict[str, RowKey] = {}
        manifests: dict[RowKey, Manifest] = {}
        for content in oldest_first:
            latest_of_label |= {label: row.key for label, row in content.manifest.latest_rows().items()}
            manifests |= dict.fromkeys(content.rows, content.manifest)
        for key, name in names.items():
            manifest, newest = manifests[key], latest_of_label[key.label]
            self.newest[name] = names.get(newest, name)
            if (successor := manifest.latest_rows()[key.label].key) != key and successor in names:
                self.replaced.add(name)
            if self.newest[name] == name and key.label in manifest.settings.get("models", [key.label]):
                self.current.add(name)


def _all_tasks(contents: Sequence[_FolderContent]) -> dict[str, Task]:
    """Return the tasks of all the folders, by id. Refuse two different tasks with one id.

    Folders from different machines name one repository by different paths. A task in common shows that it is one.
    """
    found: dict[str, Task] = {}
    for content in contents:
        same_repo = {task.repo: found[task.id].repo for task in content.tasks if task.id in found}
        for task in content.tasks:
            task = dataclasses.replace(task, repo=same_repo.get(task.repo) or task.repo)
            if comparison.fingerprint(found.setdefault(task.id, task)) != comparison.fingerprint(task):
                raise InputError(
                    f"{content.path} has a different task under the id {task.id}, so the runs cannot be merged. "
                    "Mine once, and give every run the same tasks file."
                )
    return found


def _content_hash(manifest: Manifest, result: Result) -> str:
    """Return a hash that a line shares with its copies, which are in folders with the same start.

    Two copies of a folder may each score a change that was paid for before the copy. That is one attempt too.
    """
    if result.steps and result.changes_file:
        result = dataclasses.replace(result, finished_at="", output="", sandbox="")
    fields = {name: value for name, value in vars(result).items() if name not in LATER_FIELDS}
    return cache.digest(manifest.started, records.dumps(fields))


def _numbered(found: Sequence[Stored]) -> Iterator[tuple[int, Stored]]:
    """Number one contestant's attempts at one task. One with no verdict stays only if no folder finished it."""
    by_round: dict[int, list[Stored]] = defaultdict(list)
    confirmed_last = sorted(found, key=lambda stored: stored.result.confirmed is not None)
    copies = {stored.origin: stored for stored in [*found, *confirmed_last]}  # Of a line's copies, the fullest counts.
    for stored in copies.values():
        by_round[stored.round].append(stored)
    repeats = []
    for number, same in sorted(by_round.items()):
        finished = [stored for stored in same if stored.result.is_finished]
        yield number, finished[0] if finished else max(same, key=lambda one: (one.result.finished_at, one.origin))
        repeats += finished[1:]
    yield from enumerate(repeats, max(by_round) + 1)


def _with_spending(attempts: Sequence[Stored], charges: Sequence[_Charge], names: Mapping[RowKey, str]) -> list[Stored]:
    """Return `attempts` with their `spent_usd`, which add up to the charges.

    If merging dropped a folder's unfinished attempt, its cost goes to the attempt that took its place.
    """
    numbers = {
        (one.result.contestant, one.result.task_id, one.round, one.folder): one.result.attempt for one in attempts
    }
    spent: dict[tuple[str, str, int], float] = defaultdict(float)
    for charge in charges:
        pair = names[charge.row], charge.task_id
        spent[(*pair, numbers.get((*pair, charge.round, charge.folder), charge.round))] += charge.usd
    return [
        dataclasses.replace(one, spent_usd=spent[one.result.contestant, one.result.task_id, one.result.attempt])
        for one in attempts
    ]


def _unique_names(rows: Mapping[RowKey, StoredRow]) -> dict[RowKey, str]:
    """Give each row a display name. If labels collide, add the harness, the hash or the model."""
    choices = {}
    for key, row in rows.items():
        suffixes = [row.harness, key.harness_hash[:6], key.model, cache.digest(key)[:6]]
        choices[key] = [key.label, *(f"{key.label}+{suffix}" for suffix in suffixes)]
    times = Counter(name for names in choices.values() for name in set(names))
    return {key: next((name for name in names if times[name] == 1), names[-1]) for key, names in choices.items()}
