"""Prepare a run: choose its number of workers, and load and check its tasks and contestants.

Bad input is refused here, before the first attempt.
"""

from __future__ import annotations

import dataclasses
import os
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from rich.console import Console

from pytest_commitarena.contestants import predictions
from pytest_commitarena.contestants.controls import CONTROL
from pytest_commitarena.errors import ArenaError, InputError
from pytest_commitarena.plugin import PREFIX, issue_tasks, options
from pytest_commitarena.plugin.given_away import without_given_away
from pytest_commitarena.plugin.worker import RunSpec
from pytest_commitarena.registry import Registry
from pytest_commitarena.runs import manifest, migrate, resolution
from pytest_commitarena.runs.estimate import RunEstimate
from pytest_commitarena.runs.folder import RunFolder
from pytest_commitarena.runs.resolution import ResolvedContestant
from pytest_commitarena.runs.result import Attempt
from pytest_commitarena.scoring.slots import cores
from pytest_commitarena.settings import OPTIONS, Settings, loader
from pytest_commitarena.tasks import sources
from pytest_commitarena.tasks.model import Task

_MAX_ATTEMPTS = 1_000_000
_MAX_WORKERS = 32
_MAX_WORKERS_PER_CORE = 8
_CONTROLLER_BYTES = 500 << 20
_WORKER_BYTES = 70 << 20
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class PreparedRun:
    """A run that is ready to start."""

    settings: Settings
    """The user's, with the cap and the limits that the run folder keeps."""
    spec: RunSpec
    tasks: list[Task]
    contestants: list[ResolvedContestant]
    registry: Registry
    folder: RunFolder | None
    """The folder that is resumed, if there is one."""
    earlier: manifest.Manifest | None
    """Its manifest, as its last run left it."""
    environment_changes: dict[str, list[str]]
    """For each task that the folder has scored in another environment, the fields that differ."""
    notes: list[str]
    """Shown before the run, and at the top of its report."""
    reports_usd: float
    """What was spent on bug reports while the tasks were mined. It counts against the cap."""

    @property
    def share(self) -> float:
        """This shard's part of the run. The parts of all shards sum to one."""
        index, shards = self.settings.shard or (1, 1)
        rounds = len(self.tasks) * self.settings.repeat
        return len(range(index - 1, rounds, shards)) / rounds

    @property
    def cap(self) -> float:
        """The most that this run or shard may spend, in USD."""
        return self.settings.max_cost * self.share

    @property
    def models(self) -> list[str]:
        """The labels of the contestants that are no controls."""
        return [spec.label for spec in self.spec.contestants if not spec.model.startswith(CONTROL)]

    def estimate(self, selected: Sequence[Attempt]) -> RunEstimate:
        """Return the cost and time of those of the `selected` attempts that are not finished."""
        summaries = self.folder.summaries if self.folder else {}
        rows = self.earlier.contestants if self.earlier else []
        return RunEstimate(self.contestants, self.tasks, selected, summaries, rows)

    def to_manifest(self, config: pytest.Config) -> manifest.Manifest:
        stored = {name: getattr(self.settings, name) for name in OPTIONS}
        if len(self.settings.tasks) < 2:  # run.json has a list only for several.
            stored["tasks"] = self.settings.tasks[0] if self.settings.tasks else None
        return manifest.Manifest(
            command=options.pytest_command(config),
            settings=stored,
            contestants=[resolved.stored_row for resolved in self.contestants],
            versions=manifest.versions(),
            hardware=manifest.hardware(),
            note=" ".join([*(config.option.commitarena_note or ()), *self.notes]),
        )


def prepare(
    config: pytest.Config,
    console: Console,
    settings: Settings,
    contestant_configs: Sequence[loader.ContestantConfig],
    *,
    makes_attempts: bool,
) -> PreparedRun:
    """Load or mine the tasks, resolve the contestants and list the attempts. Raises `InputError` for bad input.

    Without `makes_attempts`, as in a dry run, no key and no sandbox are needed, unless the tasks must be mined.
    """
    _require_complete(settings, contestant_configs)
    loader.warn_of_unmatched(settings, contestant_configs)
    folder = RunFolder(settings.out) if settings.out and (settings.out / "run.json").exists() else None
    earlier = folder.manifest() if folder else None
    settings = resolution.with_stored_limits(settings, earlier)
    registry = Registry(settings, config.pluginmanager)
    tasks = sources.load(settings.tasks, settings, registry.conventions)
    has_folders = any(task.kind == "folder" for task in tasks)
    if folder and has_folders:
        tasks = migrate.with_stored_snapshots(tasks, folder.stored_tasks)
    options.warn_of_unused_flags(config, settings, has_folders=has_folders)
    contestants = [
        resolution.resolve_contestant(one, settings, registry.contestant, connect=makes_attempts, earlier=earlier)
        for one in contestant_configs
    ]
    reports_usd = 0.0
    if not settings.tasks:
        from pytest_commitarena.plugin.run_mining import mine_for_run

        flags = options.flag_values(config)
        tasks, reports_usd = mine_for_run(console, settings, flags, registry, folder, makes_attempts=makes_attempts)
    notes = []
    if settings.prompt == "issue":
        if makes_attempts:
            tasks = issue_tasks.examined(tasks, folder.stored_tasks if folder else [], settings, registry)
        wants_quoted = settings.quoted_fixes or "issue_quotes_fix" in config.option.markexpr
        tasks, note = issue_tasks.choose(tasks, registry.conventions, wants_quoted=wants_quoted)
        notes.append(note)
    specs = [resolved.spec for resolved in contestants]
    tasks, note = without_given_away(tasks, specs, settings.repo, registry.conventions)
    if note:
        notes.append(note)
    spec = RunSpec(
        settings=dataclasses.replace(settings, repo=None),  # Workers have no clone, and its URL may hold a password.
        labels={task.id: task.labels for task in tasks},
        contestants=specs,
        token=uuid.uuid4().hex,
    )
    for name in {task.runner for task in tasks}:
        registry.runner(name)  # Refuses a runner that is not known.
    _require_runnable(spec)
    changes = {}
    if folder:
        folder.refresh()
        changes = folder.environment_changes(tasks)
    return PreparedRun(settings, spec, tasks, contestants, registry, folder, earlier, changes, notes, reports_usd)


def _require_complete(settings: Settings, contestant_configs: Sequence[loader.ContestantConfig]) -> None:
    if not contestant_configs:
        raise InputError(
            f"Name the models with {PREFIX}models=A,B. The controls builtin/gold and builtin/noop are free."
        )
    if not (settings.tasks or settings.repo):
        raise InputError(
            f"Name the tasks with {PREFIX}tasks=PATH, or a repository to mine with {PREFIX}repo=PATH_OR_URL."
        )


def _require_runnable(spec: RunSpec) -> None:
    for one in spec.contestants:
        if one.harness == "predictions" and spec.labels.keys().isdisjoint(one.patches):
            raise InputError(f"No `instance_id` in {one.model} is a task's id, such as {next(iter(spec.labels))}.")
    if len(spec.labels) * len(spec.contestants) * spec.settings.repeat > _MAX_ATTEMPTS:
        raise InputError(f"That is more than {_MAX_ATTEMPTS:,} attempts. Lower `repeat`, or split the tasks.")
    if len(spec.by_node_id) < len(spec.attempts):
        raise InputError(
            "Two attempts have the same test id, as a contestant `m-r2` and repeat 2 of `m` would. "
            "Give one of the contestants an `alias`."
        )


def auto_workers(config: pytest.Config) -> int | None:
    """Return the number of workers for `-n auto`, or None to leave the choice to xdist.

    It is None if xdist's own variable is set, and for bad settings, which are refused later.
    """
    with suppress(ArenaError):
        if "PYTEST_XDIST_AUTO_NUM_WORKERS" not in os.environ:
            settings, contestants = loader.load(options.flag_values(config))
            return best_worker_count(contestants, settings.memory, cores(), _usable_memory())
    return None


def best_worker_count(
    contestants: list[loader.ContestantConfig], sandbox_memory: int, processors: int, memory: int
) -> int:
    """Return enough workers to keep every core and every model busy, but no more than fit in `memory`.

    That is one for each core and one for each call that the models take at once, up to 8 a core and 32 in all.
    Attempts mostly wait for a model, so memory limits their number, not cores. Test suites queue for the cores.
    A sandbox that waits for its model is counted at an eighth of its memory limit.
    """
    busy = processors + sum(_calls_in_flight(contestant) for contestant in contestants)
    fit_in_memory = (memory * 3 // 4 - _CONTROLLER_BYTES) // (_WORKER_BYTES + sandbox_memory // 8)
    most = min(processors * _MAX_WORKERS_PER_CORE, max(_MAX_WORKERS, processors))
    return max(min(busy, fit_in_memory, most), 1)


def _calls_in_flight(contestant: loader.ContestantConfig) -> int:
    if contestant.model.startswith((CONTROL, predictions.PREFIX)):
        return 0
    return contestant.max_calls or (1 if contestant.model.startswith("ollama") else _MAX_WORKERS)


def _usable_memory() -> int:
    """Return the machine's memory in bytes, or the cgroup's limit if that is lower."""
    limits = [manifest.memory()]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)
