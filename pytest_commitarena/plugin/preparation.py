"""Load and check a run's tasks and contestants before the first attempt. Bad input is refused here."""

from __future__ import annotations

import dataclasses
import datetime
import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest
from rich.console import Console

from pytest_commitarena.contestants.controls import CONTROL
from pytest_commitarena.errors import InputError
from pytest_commitarena.plugin import PREFIX, command_line
from pytest_commitarena.plugin.flags import flag_values
from pytest_commitarena.plugin.plan import Plan
from pytest_commitarena.registry import Registry
from pytest_commitarena.runs import limits, manifest, order, resolution
from pytest_commitarena.runs.folder import RunFolder
from pytest_commitarena.runs.resolution import ResolvedContestant
from pytest_commitarena.settings import OPTIONS, Settings, limit_names, loader
from pytest_commitarena.tasks import sources
from pytest_commitarena.tasks.model import NO_ISSUE, Task
from pytest_commitarena.util.text import count, some, usd


@dataclass(frozen=True)
class ReplacedRow:
    """A contestant that starts a new row, so that attempts of its earlier row are made again."""

    contestant: str
    changes: list[str]
    """The settings that differ, as in "max-steps from 30 to 150"."""
    finished: set[tuple[str, int]]
    """The task id and number of each attempt that the earlier row finished."""


@dataclass(frozen=True)
class PreparedRun:
    """A run that is ready to start: its plan, tasks and contestants, and how it differs from its run folder."""

    plan: Plan
    tasks: list[Task]
    contestants: list[ResolvedContestant]
    registry: Registry
    without_issue: int = 0
    """How many tasks were left out because the prompt is the issue, and they have none."""
    replaced_rows: list[ReplacedRow] = dataclasses.field(default_factory=list)
    environment_changes: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    """For each task that the folder has scored in another environment, the fields that differ."""
    reports_usd: float = 0
    """What was spent on bug reports while the tasks were mined. It counts against the cap."""
    cap_notices: list[str] = dataclasses.field(default_factory=list)

    @property
    def notices(self) -> list[str]:
        """The paragraphs that the user should read before anything is spent."""
        kept = defaultdict(list)
        for resolved in self.contestants:
            if resolved.kept_limits:
                kept[", ".join(resolved.kept_limits)].append(resolved.spec.label)
        return [
            *self.cap_notices,
            *self._issue_notices(),
            *self._environment_notices(),
            *self._stop_early_notices(),
            *(resolved.stored_row.note for resolved in self.contestants if resolved.stored_row.note),
            *(
                f"The run folder keeps its limits for {some(labels)}: {texts}. Setting another starts a new row."
                for texts, labels in kept.items()
            ),
        ]

    def _environment_notices(self) -> list[str]:
        """Return a notice if the folder's results were scored in other environments than this run's."""
        changes = self.environment_changes
        if not changes:
            return []
        fields = sorted({name for names in changes.values() for name in names})
        return [
            f"The environment of {count(len(changes), 'task')} ({some(changes)}) differs in {some(fields)} from the "
            "one that this folder's results were scored in. Those results stay. For a fair comparison, use a new `out`."
        ]

    def _stop_early_notices(self) -> list[str]:
        """Return a notice if `stop-early` is set, but will stop nothing."""
        if not self.plan.settings.stop_early:
            return []
        if self.plan.settings.baseline:
            return [
                "`stop-early` has no effect with `baseline`, as stopping a model that got worse would hide the drop."
            ]
        from pytest_commitarena.plugin.early_stopping import MIN_TASKS

        models = [spec for spec in self.plan.specs if not spec.model.startswith(CONTROL)]
        if len(models) > 1 and len(self.tasks) >= MIN_TASKS:
            return []
        return [f"`stop-early` has no effect here: it needs at least two models and {MIN_TASKS} tasks."]

    def _issue_notices(self) -> list[str]:
        """Return a notice of how many tasks have no issue, if the prompt is the issue."""
        if self.plan.settings.prompt != "issue":
            return []
        return [f"The prompt is each task's issue. Left out for want of one: {count(self.without_issue, 'task')}."]

    @property
    def cap(self) -> float:
        """The most that this run may spend, in USD. A shard gets its share of `max-cost`."""
        settings = self.plan.settings
        return settings.max_cost * order.share(len(self.tasks) * settings.repeat, settings.shard)

    def to_manifest(self, config: pytest.Config, settings: Settings) -> manifest.Manifest:
        """Return the content of run.json. `settings` are the user's, before the run folder's limits were applied."""
        stored = {name: getattr(settings, name) for name in OPTIONS}
        stored |= {name: getattr(self.plan.settings, name) for name in ("max_cost", *limit_names())}
        if len(settings.tasks) < 2:  # run.json has a list only for several.
            stored["tasks"] = settings.tasks[0] if settings.tasks else None
        return manifest.Manifest(
            command=command_line.pytest_command(config),
            settings=stored,
            contestants=[resolved.stored_row for resolved in self.contestants],
            versions=manifest.versions(),
            hardware=manifest.hardware(),
            note=" ".join([*(config.option.commitarena_note or ()), *self._issue_notices()]),
        )


def prepare(
    config: pytest.Config,
    console: Console,
    settings: Settings,
    contestant_configs: Sequence[loader.ContestantConfig],
    *,
    makes_attempts: bool,
) -> PreparedRun:
    """Load or mine the tasks, resolve the contestants and plan the attempts. Raises `InputError` for bad input.

    Without `makes_attempts`, as in a dry run, no key and no sandbox are needed, unless the tasks must be mined.
    """
    if not contestant_configs:
        raise InputError(
            f"Name the models with {PREFIX}models=A,B. The controls builtin/gold and builtin/noop are free."
        )
    if not (settings.tasks or settings.repo):
        raise InputError(
            f"Name the tasks with {PREFIX}tasks=PATH, or a repository to mine with {PREFIX}repo=PATH_OR_URL."
        )
    has_gate = settings.min_pass_rate is not None or settings.baseline is not None
    if has_gate and settings.gate_rate == "confirmed" and settings.no_confirm:
        raise InputError("With `no-confirm` there is no confirmed rate to gate. Remove it, or set `gate-rate` to pass.")
    loader.warn_of_unmatched(settings, contestant_configs)
    folder = RunFolder(settings.out) if settings.out and (settings.out / "run.json").exists() else None
    earlier = folder.manifest() if folder else None
    settings = limits.for_run(settings, earlier)
    registry = Registry(settings, config.pluginmanager)
    tasks = sources.load(settings.tasks, settings)
    tasks = folder.as_stored(tasks) if folder else tasks
    command_line.warn_of_unused_flags(config, settings, has_folders=any(task.kind == "folder" for task in tasks))
    contestants = [
        resolution.resolve_contestant(one, settings, registry.contestant, connect=makes_attempts, earlier=earlier)
        for one in contestant_configs
    ]
    reports_usd = 0.0
    if not settings.tasks:
        from pytest_commitarena.plugin.run_mining import mine_for_run

        flags = flag_values(config)
        tasks, reports_usd = mine_for_run(console, settings, flags, registry, folder, makes_attempts=makes_attempts)
    left_out = [task for task in tasks if settings.prompt == "issue" and not task.issue]
    tasks = [task for task in tasks if settings.prompt != "issue" or task.issue]
    if not tasks:
        raise InputError(NO_ISSUE.format("None of the tasks has an"))
    _require_matching_predictions(contestants, tasks)
    for name in {task.runner for task in tasks}:
        registry.runner(name)  # Refuses a runner that is not known.
    if len(tasks) * len(contestants) * settings.repeat > order.MAX_ATTEMPTS:
        raise InputError(f"That is more than {order.MAX_ATTEMPTS:,} attempts. Lower `repeat`, or split the tasks.")
    plan = Plan(
        settings=dataclasses.replace(settings, repo=None),  # Workers have no clone, and its URL may hold a password.
        labels={task.id: task.labels for task in tasks},
        specs=[resolved.spec for resolved in contestants],
        token=uuid.uuid4().hex,
    )
    if len({attempt.name for attempt in plan.attempts}) < len(plan.attempts):
        raise InputError(
            "Two attempts have the same test id, as a contestant `m-r2` and repeat 2 of `m` would. "
            "Give one of the contestants an `alias`."
        )
    replaced = _find_replaced_rows(contestants, folder, earlier) if folder and earlier else []
    environments = folder.environment_changes(tasks) if folder else {}
    notices = _cap_notices(config, settings, limits.stored_cap(earlier))
    return PreparedRun(plan, tasks, contestants, registry, len(left_out), replaced, environments, reports_usd, notices)


def _cap_notices(config: pytest.Config, settings: Settings, stored_cap: float | None) -> list[str]:
    """Return a notice of where a resume's cap comes from, unless the user set the one that the folder has."""
    if stored_cap is None:
        return []
    if "max_cost" not in settings.given:
        return [f"The run folder keeps its cap of {usd(stored_cap)}. Set `max-cost` to change it."]
    if settings.max_cost == stored_cap:
        return []
    source = "`max-cost` in the settings file"
    if config.option.commitarena_max_cost:
        source = f"{command_line.flag_prefix(config)}max-cost"
    return [f"{source} replaces the run folder's cap of {usd(stored_cap)} with {usd(settings.max_cost)}."]


def _require_matching_predictions(contestants: Sequence[ResolvedContestant], tasks: Sequence[Task]) -> None:
    """Refuse a predictions file that has a patch for none of the tasks."""
    task_ids = {task.id for task in tasks}
    for spec in (resolved.spec for resolved in contestants):
        if spec.harness == "predictions" and task_ids.isdisjoint(spec.patches):
            raise InputError(f"No `instance_id` in {spec.model} is a task's id, such as {tasks[0].id}.")


def _find_replaced_rows(
    contestants: Sequence[ResolvedContestant], folder: RunFolder, earlier: manifest.Manifest
) -> list[ReplacedRow]:
    """Find the contestants whose settings, or whose alias, differ from those of their latest row in the folder."""
    latest, labels = earlier.latest_rows(), {resolved.spec.label for resolved in contestants}
    absent = {row.model: row for label, row in latest.items() if label not in labels}
    found: dict[tuple[str, str], ReplacedRow] = {}
    for resolved in contestants:
        label = resolved.spec.label
        if resolved.changes:
            found[label, latest[label].harness_hash] = ReplacedRow(label, resolved.changes, set())
        elif resolved.endpoint and label not in latest and (row := absent.get(resolved.spec.model)):
            found[row.label, row.harness_hash] = ReplacedRow(label, [f"alias from {row.label} to {label}"], set())
    for _, result in folder.lines() if found else ():
        if result.is_finished and (one := found.get((result.contestant, result.harness_hash))):
            one.finished.add((result.task_id, result.attempt))
    return list(found.values())


def new_run_folder() -> Path:
    """Create and return `runs/<timestamp>`. Two runs that start in the same second get one folder each."""
    stamp = datetime.datetime.now().strftime("%Y%m%d-%H%M%S")
    for suffix in ("", *(f"-{number}" for number in range(2, 1000))):
        try:
            Path("runs", stamp + suffix).mkdir(parents=True)
        except FileExistsError:
            continue
        except OSError as error:
            raise InputError(
                f"The folder runs/ cannot be written: {error.strerror}. Choose another with `out`."
            ) from None
        break
    return Path("runs", stamp + suffix)
