"""Everything that the controller settles before the first attempt. Whatever is wrong is refused here."""

from __future__ import annotations

import dataclasses
import datetime
import shlex
import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest
from rich.console import Console

from pytest_commitarena.errors import InputError
from pytest_commitarena.plugin import PREFIX, command_line
from pytest_commitarena.plugin.plan import Plan
from pytest_commitarena.registry import Registry
from pytest_commitarena.runs import limits, manifest, order, resolution
from pytest_commitarena.runs.folder import RunFolder
from pytest_commitarena.runs.resolution import ResolvedContestant
from pytest_commitarena.settings import OPTIONS, Settings, flag, limit_names, loader
from pytest_commitarena.tasks import git, sources
from pytest_commitarena.tasks.model import NO_ISSUE, Task
from pytest_commitarena.util.text import count, redact, some


@dataclass(frozen=True)
class Replaced:
    """A contestant that starts a new row, so that attempts of its earlier row are made again."""

    contestant: str
    changes: list[str]
    """The settings that differ, as in "max-steps from 30 to 150"."""
    finished: set[tuple[str, int]]
    """The task id and number of each attempt that the earlier row finished."""


@dataclass(frozen=True)
class Preparation:
    """All that is settled before the first attempt."""

    plan: Plan
    tasks: list[Task]
    contestants: list[ResolvedContestant]
    registry: Registry
    without_issue: int = 0
    replaced: list[Replaced] = dataclasses.field(default_factory=list)
    environment_changes: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    """For each task that the folder has scored in another environment, the fields that differ."""

    @property
    def remarks(self) -> list[str]:
        """What the user should read before anything is spent."""
        kept = defaultdict(list)
        for resolved in self.contestants:
            if resolved.kept_limits:
                kept[", ".join(resolved.kept_limits)].append(resolved.spec.label)
        return [
            *self._on_issues(),
            *self._on_environments(),
            *(resolved.stored_row.note for resolved in self.contestants if resolved.stored_row.note),
            *(
                f"The run folder keeps its limits for {some(labels)}: {texts}. Setting another starts a new row."
                for texts, labels in kept.items()
            ),
        ]

    def _on_environments(self) -> list[str]:
        changes = self.environment_changes
        if not changes:
            return []
        fields = sorted({name for names in changes.values() for name in names})
        return [
            f"The environment of {count(len(changes), 'task')} ({some(changes)}) differs in {some(fields)} from the "
            "one that this folder's results were scored in. Those results stay. For a fair comparison, use a new `out`."
        ]

    def _on_issues(self) -> list[str]:
        if self.plan.settings.prompt != "issue":
            return []
        return [f"The prompt is each task's issue. Left out for want of one: {count(self.without_issue, 'task')}."]

    @property
    def cap(self) -> float:
        settings = self.plan.settings
        return settings.max_cost * order.share(len(self.tasks) * settings.repeat, settings.shard)

    def describe(self, config: pytest.Config, settings: Settings) -> manifest.Manifest:
        kept = {name: getattr(self.plan.settings, name) for name in limit_names()}
        return manifest.Manifest(
            command=command(config, leaving_out=["out"]),
            settings={name: getattr(settings, name) for name in OPTIONS}
            | kept
            | ({"tasks": settings.task_paths} if settings.more_tasks else {})
            | {"repo": settings.repo and git.public_url(settings.repo)},
            contestants=[resolved.stored_row for resolved in self.contestants],
            versions=manifest.versions(),
            hardware=manifest.hardware(),
            note=" ".join([*(config.option.commitarena_note or ()), *self._on_issues()]),
        )


def prepare(
    config: pytest.Config,
    console: Console,
    settings: Settings,
    entries: Sequence[loader.ContestantConfig],
    *,
    works: bool,
) -> Preparation:
    """Without `works`, no key and no sandbox are needed, unless the tasks must be mined."""
    if not entries:
        raise InputError(
            f"Name the models with {PREFIX}models=A,B. The controls builtin/gold and builtin/noop are free."
        )
    if not (settings.tasks or settings.repo):
        raise InputError(
            f"Name the tasks with {PREFIX}tasks=PATH, or a repository to mine with {PREFIX}repo=PATH_OR_URL."
        )
    loader.warn_of_unmatched(settings, entries)
    folder = RunFolder(settings.out) if settings.out and (settings.out / "run.json").exists() else None
    earlier = folder.manifest() if folder else None
    settings = limits.for_run(settings, earlier)
    registry = Registry(settings, config.pluginmanager)
    tasks = sources.load(settings.task_paths, settings)
    tasks = folder.as_stored(tasks) if folder else tasks
    command_line.warn_of_unused_flags(config, settings, has_folders=any(task.kind == "folder" for task in tasks))
    contestants = [
        resolution.resolve_contestant(entry, settings, registry.contestant, connect=works, earlier=earlier)
        for entry in entries
    ]
    if not settings.tasks:
        from pytest_commitarena.mining.console import mine

        tasks = mine(console, settings, registry.runners_for_mining(), registry.sandbox_config, keep=False)[1]
    left_out = [task for task in tasks if settings.prompt == "issue" and not task.issue]
    tasks = [task for task in tasks if settings.prompt != "issue" or task.issue]
    if not tasks:
        raise InputError(NO_ISSUE.format("None of the tasks has an"))
    for resolved in contestants:
        if resolved.spec.harness == "predictions" and resolved.spec.patches.keys().isdisjoint(
            task.id for task in tasks
        ):
            raise InputError(f"No `instance_id` in {resolved.spec.model} is a task's id, such as {tasks[0].id}.")
    for name in {task.runner for task in tasks}:
        registry.runner(name)
    if len(tasks) * len(contestants) * settings.repeat > order.MAX_ATTEMPTS:
        raise InputError(f"That is more than {order.MAX_ATTEMPTS:,} attempts. Lower `repeat`, or split the tasks.")
    for_workers = dataclasses.replace(settings, repo=None)
    plan = Plan(
        for_workers,
        {task.id: task.labels for task in tasks},
        [resolved.spec for resolved in contestants],
        uuid.uuid4().hex,
    )
    if len({attempt.name for attempt in plan.attempts}) < len(plan.attempts):
        raise InputError(
            "A contestant's name is another's with -r and a number, as repeats are named. Give it an `alias`."
        )
    replaced = _replaced(contestants, folder, earlier) if folder and earlier else []
    environments = folder.environment_changes(tasks) if folder else {}
    return Preparation(plan, tasks, contestants, registry, len(left_out), replaced, environments)


def _replaced(
    contestants: Sequence[ResolvedContestant], folder: RunFolder, earlier: manifest.Manifest
) -> list[Replaced]:
    """Find the contestants whose settings, or whose alias, differ from those of their latest row in the folder."""
    latest, labels = earlier.latest_rows(), {resolved.spec.label for resolved in contestants}
    absent = {row.model: row for label, row in latest.items() if label not in labels}
    found: dict[tuple[str, str], Replaced] = {}
    for resolved in contestants:
        label = resolved.spec.label
        if resolved.changes:
            found[label, latest[label].harness_hash] = Replaced(label, resolved.changes, set())
        elif resolved.endpoint and label not in latest and (row := absent.get(resolved.spec.model)):
            found[row.label, row.harness_hash] = Replaced(label, [f"alias from {row.label} to {label}"], set())
    for _, result in folder.lines() if found else ():
        if result.is_finished and (one := found.get((result.contestant, result.harness_hash))):
            one.finished.add((result.task_id, result.attempt))
    return list(found.values())


def new_run_folder() -> Path:
    """Made here and now, so that two runs in one second get one each."""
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


def command(config: pytest.Config, leaving_out: Sequence[str] = (), out: Path | None = None) -> str:
    """Return this run as a command, with no credentials in it. With `out`, it is the command that resumes there."""
    if out and (typed := command_line.resume_command(config, out)):
        return typed
    words = ["pytest"]
    for field, option in OPTIONS.items():
        for value in [] if field in leaving_out else getattr(config.option, f"commitarena_{field}") or []:
            words.append(PREFIX + flag(field) + ("" if option.shape == "switch" else f"={value}"))
    words += [f"{PREFIX}out={out}"] if out else []
    for name, value in (
        ("-k", config.option.keyword),
        ("-m", config.option.markexpr),
        ("-n", config.option.numprocesses),
    ):
        words += [name, str(value)] if value else []
    if not config.option.numprocesses:
        words += [word for spec in config.option.tx for word in ("--tx", spec)] + ["--dist=load"] * bool(
            config.option.tx
        )
    return redact(shlex.join(words))
