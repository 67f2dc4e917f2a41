"""Convert what earlier releases stored in a run folder. No other module knows their formats.

The first release differs in these ways:

- It kept no order of rows, and stored a row's hash but not its identity. That hash covered the prompts of its day.
  `first_release.json` keeps them, and must never change.
- Its results have no `prompt_hash` and no `environment_hash`.
- Its task folders kept junk files and CRLF, which are therefore part of their hashes.
"""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from pytest_commitarena.contestants.base import Contestant, ContestantSpec, traits_of
from pytest_commitarena.errors import InputError
from pytest_commitarena.models.cutoffs import still_valid
from pytest_commitarena.runs.identity import Identity, params_hash, short_hash
from pytest_commitarena.runs.manifest import FORMAT, Manifest, StoredRow
from pytest_commitarena.settings.loader import ContestantConfig
from pytest_commitarena.tasks import comparison
from pytest_commitarena.tasks.formats import older, tasks_file
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util import cache, records
from pytest_commitarena.util.terminal import warn
from pytest_commitarena.util.text import some

_OTHER_PARAMS = "params or context_window"
_OTHER_HARNESS = "the context file, the prompt mode or the harness's own settings"


def load_manifest(content: object, folder: Path) -> Manifest:
    """Return the parsed JSON of a folder's `run.json` as today's manifest. Raise `ValueError` if it is damaged."""
    if isinstance(content, dict) and content.get("tool") == "commitarena":
        raise InputError(
            f"{folder} is a run folder of commitarena 0.1, another tool, whose results cannot be read or "
            f"resumed here. To run its tasks, set `tasks` to {folder / tasks_file.NAME}."
        )
    manifest = records.load(Manifest, content)
    if manifest.format > FORMAT:
        raise InputError(f"{folder} was written by a later release. {tasks_file.UPGRADE}")
    # Of a label's rows without an identity, the one that was run last has the limits that the settings have.
    rows = manifest.contestants
    latest = {}
    for row in rows:
        if row.identity or all(manifest.settings.get(name) == value for name, value in row.limits.items()):
            latest[row.label] = row
    for label, last in manifest.latest_rows().items():
        if latest.get(label, last) is not last:
            rows.remove(latest[label])
            rows.append(latest[label])
    return manifest


def with_valid_cutoffs(manifest: Manifest) -> Manifest:
    """Return `manifest` for a report: without the dates that a release gave to names that are floating aliases."""
    rows = [dataclasses.replace(row, cutoff=still_valid(row.cutoff, row.model)) for row in manifest.contestants]
    return dataclasses.replace(manifest, contestants=rows)


def environment_hashes(manifest: Manifest, tasks: Sequence[Task]) -> dict[str, str]:
    """Return, by task id, the `environment_hash` of the folder's results that have none."""
    return {task.id: comparison.environment_hash(task.environment) for task in tasks} | manifest.first_environments


def with_stored_snapshots(tasks: Sequence[Task], stored: Sequence[Task]) -> list[Task]:
    """Return `tasks`, each with the run folder's own snapshot where only junk files set the two apart."""
    held = {task.id: task for task in stored}
    return [older.as_stored(task, held.get(task.id, task)) for task in tasks]


def warn_of_crlf(stored: Task, task: Task, folder: Path) -> None:
    """Warn if the folder's results for a task were scored with scripts that this release reads without their CRLF."""
    scripts = older.scripts_with_crlf(stored)
    if task.kind == "folder" and not stored.tests:
        scripts += [edit.path for edit in task.tests]
    if scripts:
        warn(
            f"Earlier results for {task.id} were scored with CRLF in {some(scripts)}, which can fail a right fix. "
            f"After this run, `commitarena verify {folder}` scores them again."
        )


def unscored_files(folder: Path, stored: Sequence[Task]) -> Iterator[tuple[str, bytes]]:
    """Yield each change that waits to be scored with its task's present fingerprint, so that none is paid for again.

    The caller writes each file before it asks for the next.
    """
    waiting = list(folder.glob("unscored/*.json"))
    if not waiting:
        return
    for task in stored:
        old, new = cache.digest(older.exact_fingerprint(task)), cache.digest(comparison.fingerprint(task))
        if old != new:
            for path in waiting:
                yield f"unscored/{path.name}", path.read_bytes().replace(old.encode(), new.encode())


def identity_of(
    row: StoredRow, current: Identity, entry: ContestantConfig, spec: ContestantSpec, contestant: Contestant
) -> Identity:
    """Return a stored row's identity. What it did not store is taken from `current`, if its hashes confirm that."""
    if row.identity:
        return row.identity
    stored = {**row.limits, "harness": row.harness, "api_base": row.address, "agent_files": None}
    if row.version:
        stored["agent_version"] = row.version
    found = {name: value for name, value in (current | stored).items() if value is not None}
    if row.params_hash not in (cache.digest(entry.params, entry.context_window)[:12], params_hash(entry)):
        found[_OTHER_PARAMS] = True
    if row.harness == spec.harness and row.harness_hash != _harness_hash(row, spec, contestant):
        found[_OTHER_HARNESS] = True
    return found


def prompt_hash_to_store(prompts: str, spec: ContestantSpec, contestant: Contestant) -> str:
    """Return `prompts`, or "" if they are still the first release's, so that new results match that release's."""
    own: object = None
    if _has_stored_texts(contestant) and spec.harness in ("agent", "diff"):
        own = _texts()[spec.harness]
    elif _has_stored_texts(contestant):
        program = list(_program(spec, spec.agent_version).values())
        own = [_texts()["outside"], spec.harness, program, spec.side_models]
    return "" if prompts == short_hash(_texts()["issue"], own) else prompts


def _has_stored_texts(contestant: Contestant) -> bool:
    """Tell whether the contestant's prompts change with releases, so that its old ones are in `first_release.json`."""
    return not traits_of(contestant).fingerprint_starts_row


def _harness_hash(row: StoredRow, spec: ContestantSpec, contestant: Contestant) -> str:
    """Return the hash that the first release gave `spec` under the limits of `row`."""
    context = spec.context and (
        f"ContextFile(text={spec.context.text!r}, in_repo={spec.context.in_repo!r}, "
        f"in_prompt={spec.context.in_prompt!r}, name={spec.context.name!r})"
    )
    limits = {name: float(value) for name, value in row.limits.items()}
    parts = [_fingerprint(row, spec, contestant), limits, context, spec.strip_context_files]
    if spec.prompt == "issue":
        parts.append(_texts()["issue"])
    return cache.digest(parts)[:12]


def _fingerprint(row: StoredRow, spec: ContestantSpec, contestant: Contestant) -> object:
    if not _has_stored_texts(contestant):
        return contestant.fingerprint(spec)
    if spec.harness in ("agent", "diff"):
        return _texts()[spec.harness]
    fields = ", ".join(f"{name}={value!r}" for name, value in _program(spec, row.version).items())
    return [_texts()["outside"], spec.harness, f"Program({fields})", spec.side_models]


def _program(spec: ContestantSpec, version: str | None) -> dict[str, object]:
    """Return how the first release installed and started an outside agent."""
    known = _texts()["programs"].get(spec.harness, {})
    return {
        "command": spec.agent_command or known.get("command"),
        "install": spec.agent_install or known.get("install", ""),
        "version": version or "",
        "speaks": known.get("speaks", "any"),
        "is_native": known.get("is_native", False) and not spec.agent_install,
    }


@functools.cache
def _texts() -> Any:
    return json.loads(resources.files(__package__).joinpath("first_release.json").read_text("utf-8"))
