"""Read one of Harbor's job folders into a run folder, in which each agent with its model is a row.

Harbor's own verdict comes from our grader, which leaves the whole result and the change beside the reward.
"""

from __future__ import annotations

import dataclasses
import datetime
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_commitarena.contestants.controls import GOLD, NOOP
from pytest_commitarena.errors import InputError
from pytest_commitarena.export import bundle, container, harbor
from pytest_commitarena.models import cutoffs
from pytest_commitarena.models.chat import Message
from pytest_commitarena.runs import identity, manifest
from pytest_commitarena.runs.folder import RunFolder
from pytest_commitarena.runs.manifest import Manifest, StoredRow
from pytest_commitarena.runs.result import Result
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util import records, userfiles
from pytest_commitarena.util.text import printable, redact
from pytest_commitarena.util.untrusted import table, tables_in

_MAX_BYTES = 64 << 20
_CONTROLS = {"oracle": GOLD, "nop": NOOP}
_STOP_REASONS = {
    "AgentTimeoutError": "max_time",
    "ContextWindowExceededError": "context_overflow",
    "ContextLengthExceededError": "context_overflow",
    "OutputTokenExceededError": "cut_off",
    "OutputLengthExceededError": "cut_off",
}
_NOT_IN_IDENTITY = ("n_concurrent", "concurrency_group", "env", "model_api_key_name", "extra_allowed_hosts")


@dataclass(frozen=True)
class _Model:
    name: str
    provider: str | None = None


@dataclass(frozen=True)
class _Agent:
    name: str
    version: str
    model_info: _Model | None = None


@dataclass(frozen=True)
class _Usage:
    n_input_tokens: int | None = None
    n_cache_tokens: int | None = None
    n_output_tokens: int | None = None
    cost_usd: float | None = None


@dataclass(frozen=True)
class _Span:
    started_at: datetime.datetime | None = None
    finished_at: datetime.datetime | None = None


@dataclass(frozen=True)
class _Fault:
    exception_type: str
    exception_message: str


@dataclass(frozen=True)
class _Trial:
    """What we read of a trial's result.json, under Harbor's names."""

    id: str
    task_name: str
    agent_info: _Agent
    config: dict[str, Any] = field(default_factory=dict)
    agent_result: _Usage | None = None
    agent_execution: _Span | None = None
    exception_info: _Fault | None = None
    verifier_result: dict[str, Any] | None = None
    reward_valid: bool = True
    finished_at: datetime.datetime | None = None


def is_job(path: Path) -> bool:
    return not (path / "run.json").exists() and (path / "config.json").is_file() and any(path.glob("*/result.json"))


def add_to_run(job: Path, tasks: Sequence[Task], out: Path) -> int:
    """Add the job's trials that the run folder `out` lacks, and return how many. `tasks` are the exported ones."""
    by_name = {harbor.folder_name(task.id): task for task in tasks}
    trials = [(path.parent, _load(_Trial, path)) for path in sorted(job.glob("*/result.json"))]
    graded = {place: _read_graded(place, trial, by_name) for place, trial in trials}
    prompt = next((one.prompt for one in graded.values() if one), "tests")
    rows = {place: _row_of(trial, prompt) for place, trial in trials}
    used = {trial.task_name: by_name[trial.task_name] for _, trial in trials}
    unique_rows = list({row.key: row for row in rows.values()}.values())
    command = f"commitarena report {job.name}"
    folder = RunFolder(out)
    folder.open(Manifest(command=command, contestants=unique_rows, versions=manifest.versions()), list(used.values()))
    try:
        numbers = Counter((attempt.task_id, attempt.contestant, attempt.harness_hash) for attempt in folder.summaries)
        known = {result.trajectory_file for result, _ in folder.read_results()}
        new = [(place, trial) for place, trial in trials if _file_name(trial, "trajectories", "json") not in known]
        for place, trial in new:
            task, row = used[trial.task_name], rows[place]
            numbers[key := (task.id, row.label, row.harness_hash)] += 1
            blank = Result(
                task_id=task.id,
                contestant=row.label,
                model=row.model,
                attempt=numbers[key],
                harness=row.harness,
                harness_hash=row.harness_hash,
                verdict="error",
                passed=False,
            )
            folder.record(_with_files(folder, place, trial, _result_of(blank, trial, graded[place])))
    finally:
        folder.close()
    return len(new)


def _load(kind: type[records.T], path: Path) -> records.T:
    try:
        return records.loads(kind, userfiles.read_text(path, _MAX_BYTES))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}). Remove its trial, or run that again.") from None


def _own_file(place: Path, name: str) -> Path | None:
    """Return a file of a trial. Its container could write there, so a link to this machine's files is not followed."""
    path = place.resolve() / name
    return path if path.is_file() and path.resolve() == path else None


def _read_graded(place: Path, trial: _Trial, tasks: Mapping[str, Task]) -> container.Graded | None:
    """Return what our grader found, if it ran. Raise `InputError` if the trial was not on one of `tasks`."""
    if trial.task_name not in tasks:
        raise InputError(f"No task here is {printable(trial.task_name)}. Name the exported tasks with --tasks.")
    path = _own_file(place, f"verifier/{container.GRADED}")
    graded = _load(container.Graded, path) if path else None
    if graded and graded.task_digest != bundle.task_digest(tasks[trial.task_name]):
        raise InputError(f"{trial.task_name} has changed since it was exported. Name the old tasks with --tasks.")
    return graded


def _row_of(trial: _Trial, prompt: str) -> StoredRow:
    agent, model = trial.agent_info, trial.agent_info.model_info
    name = "/".join(filter(None, [model.provider, model.name])) if model else ""
    settings = {key: value for key, value in table(trial.config, "agent").items() if key not in _NOT_IN_IDENTITY}
    extra = [trial.config.get(key) for key in ("extra_instructions", "extra_instruction_paths", "timeout_multiplier")]
    harness = printable(f"harbor:{agent.name}")
    values = {
        "harness": harness,
        "agent_version": agent.version,
        "prompt": prompt,
        "params": identity.short_hash(settings, extra),
    }
    return StoredRow(
        label=printable(f"{harness}:{name}".rstrip(":")),
        model=_CONTROLS.get(agent.name) or printable(name) or harness,
        harness="none" if agent.name in _CONTROLS else harness,
        harness_hash=identity.harness_hash(values, ""),
        price="as Harbor reports it",
        cutoff=cutoffs.by_name(name),
        version=agent.version,
        identity=values,
    )


def _result_of(blank: Result, trial: _Trial, graded: container.Graded | None) -> Result:
    usage, span, fault = trial.agent_result or _Usage(), trial.agent_execution or _Span(), trial.exception_info
    reward = table(trial.verifier_result or {}, "rewards").get("reward")
    if graded and trial.reward_valid and reward == graded.result.passed:
        names = ("task_id", "contestant", "model", "attempt", "harness", "harness_hash")
        result = dataclasses.replace(graded.result, **{name: getattr(blank, name) for name in names})
        stop_reason = _STOP_REASONS.get(fault.exception_type, "agent_failed") if fault else "done"
    else:
        why = (
            f"{fault.exception_type}: {fault.exception_message}"
            if fault
            else "Our grader left no result. Export again."
        )
        result, stop_reason = dataclasses.replace(blank, message=printable(redact(why))[:300]), "error"
    finished_at = (trial.finished_at or datetime.datetime.now()).astimezone(datetime.UTC)
    return dataclasses.replace(
        result,
        stop_reason=stop_reason,
        cost_usd=usage.cost_usd or 0,
        is_cost_known=usage.cost_usd is not None or trial.agent_info.name in _CONTROLS,
        tokens_in=usage.n_input_tokens or 0,
        tokens_out=usage.n_output_tokens or 0,
        tokens_cached=usage.n_cache_tokens or 0,
        wall_time_s=(span.finished_at - span.started_at).total_seconds() if span.started_at and span.finished_at else 0,
        sandbox="harbor",
        finished_at=finished_at.isoformat(timespec="seconds"),
    )


def _file_name(trial: _Trial, folder: str, ending: str) -> str:
    return f"{folder}/harbor-{identity.short_hash(trial.id)}.{ending}"


def _with_files(folder: RunFolder, place: Path, trial: _Trial, result: Result) -> Result:
    """Copy a trial's trajectory and change into the run folder, and return `result` with their names."""
    messages: list[Message] = []
    if path := _own_file(place, "agent/trajectory.json"):
        with suppress(InputError):  # The verdict does not need it.
            messages = list(_messages(_load(dict[str, Any], path)))
    trajectory_file, changes_file = _file_name(trial, "trajectories", "json"), None
    folder.write(trajectory_file, redact(json.dumps({"messages": messages})).encode())
    if result.is_finished and (path := _own_file(place, f"verifier/{container.CHANGE}")):
        changes_file = _file_name(trial, "changes", "diff")
        folder.write(changes_file, userfiles.read_bytes(path, _MAX_BYTES))
    steps = sum(message["role"] == "assistant" for message in messages)
    return dataclasses.replace(result, trajectory_file=trajectory_file, changes_file=changes_file, steps=steps)


def _messages(trajectory: dict[str, Any]) -> Iterator[Message]:
    """Yield the steps of an ATIF trajectory as chat messages."""
    for step in tables_in(trajectory.get("steps")):
        role = {"agent": "assistant", "user": "user"}.get(str(step.get("source")), "system")
        calls = [
            {
                "id": str(call.get("tool_call_id")),
                "type": "function",
                "function": {"name": call.get("function_name"), "arguments": json.dumps(table(call, "arguments"))},
            }
            for call in tables_in(step.get("tool_calls"))
        ]
        thought = step.get("reasoning_content")
        yield {"role": role, "content": step.get("message"), "reasoning_content": thought, "tool_calls": calls}
        for seen in tables_in(table(step, "observation").get("results")):
            yield {"role": "tool", "tool_call_id": seen.get("source_call_id"), "content": seen.get("content")}
