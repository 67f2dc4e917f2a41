"""Score another tool's patches, from a SWE-bench predictions file."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_commitarena.contestants import patches
from pytest_commitarena.contestants.base import AttemptContext, ContestantSpec, Needs, Traits
from pytest_commitarena.errors import InputError, PatchFailed
from pytest_commitarena.tasks import diffs
from pytest_commitarena.tasks.repos.git import GitFailed
from pytest_commitarena.util import records, userfiles
from pytest_commitarena.util.trees import Changes

PREFIX = "predictions/"
MAX_BYTES = 64 << 20


@dataclass(frozen=True)
class _Prediction:
    instance_id: str
    model_patch: str | None


def _with_patches(spec: ContestantSpec) -> ContestantSpec:
    return replace(spec, harness="predictions", patches=read(Path(spec.model.removeprefix(PREFIX))))


class Predictions:
    """A contestant that calls no model, and hands in the patches of a SWE-bench predictions file."""

    needs: Needs = "nothing"
    traits = Traits(prepare_spec=_with_patches)

    def fingerprint(self, spec: ContestantSpec) -> object:
        return "predictions", spec.patches

    def attempt(self, ctx: AttemptContext) -> Changes:
        """Return the changes of this task's patch. Raises `PatchFailed` if there is none, or it does not apply.

        The patch may be made against the parent, or against the parent with its new tests.
        """
        task_env, patch = ctx.task_env, ctx.spec.patches.get(ctx.task_env.task.id)
        if not patch:
            raise PatchFailed("The file has no patch for this task.")
        for tree in (task_env.tree, task_env.parent.tree):
            with suppress(GitFailed, UnicodeError):
                return diffs.from_diff(tree, patch.encode(errors="surrogateescape"))
        changes, repairs = patches.apply(patch, task_env.tree, task_env.task.root)
        ctx.trajectory.repaired = repairs or ["git could not apply it as it was"]
        return changes


def read(path: Path) -> dict[str, str]:
    """Return the patches of a predictions file, by task id. It may be JSON lines, a list, or an object by task id."""
    text = userfiles.read_text(path, MAX_BYTES)
    try:
        try:
            content = json.loads(text)
        except json.JSONDecodeError:
            content = [json.loads(line) for line in text.split("\n") if line.strip()]
        if isinstance(content, dict):
            by_id = [{"instance_id": key, **value} for key, value in content.items() if isinstance(value, dict)]
            content = [content] if "instance_id" in content else by_id
        listed = records.load(list[_Prediction], content)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not a predictions file ({error}). Each needs `instance_id` and `model_patch`."
        ) from None
    found = {one.instance_id: one.model_patch or "" for one in listed}
    if len(found) < len(listed):
        raise InputError(f"{path} has two predictions for one task. Give each tool's a file of its own.")
    return found
