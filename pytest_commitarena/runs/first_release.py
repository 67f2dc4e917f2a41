"""Recognise the rows of run folders from the first release, which stored a hash but no identity.

That hash covered the prompts of its day. `first_release.json` keeps them, and must never change.
"""

from __future__ import annotations

import functools
import json
from importlib import resources
from typing import Any

from pytest_commitarena.contestants.base import Contestant, ContestantSpec, traits_of
from pytest_commitarena.runs.identity import Identity, params_hash, short_hash
from pytest_commitarena.runs.manifest import StoredRow
from pytest_commitarena.settings.loader import ContestantConfig
from pytest_commitarena.util import cache

_OTHER_PARAMS = "params or context_window"
_OTHER_HARNESS = "the context file, the prompt mode or the harness's own settings"


def identity_of(
    row: StoredRow, current: Identity, entry: ContestantConfig, spec: ContestantSpec, contestant: Contestant
) -> Identity:
    """Return the identity of an old row. What it did not store is taken from `current`, if its hashes confirm that."""
    stored = {
        **row.limits,
        "harness": row.harness,
        "api_base": row.address,
    }
    if row.version:
        stored["agent_version"] = row.version
    found = {name: value for name, value in (current | stored).items() if value is not None}
    if row.params_hash not in (cache.digest(entry.params, entry.context_window)[:12], params_hash(entry)):
        found[_OTHER_PARAMS] = True
    if row.harness == spec.harness and row.harness_hash != _harness_hash(row, spec, contestant):
        found[_OTHER_HARNESS] = True
    return found


def prompt_hash(spec: ContestantSpec, contestant: Contestant) -> str:
    """Return what `identity.prompt_hash` would have given in the first release."""
    own: object = None
    if _has_stored_texts(contestant) and spec.harness in ("agent", "diff"):
        own = _texts()[spec.harness]
    elif _has_stored_texts(contestant):
        program = list(_program(spec, spec.agent_version).values())
        own = [_texts()["outside"], spec.harness, program, spec.side_models]
    return short_hash(_texts()["issue"], own)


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
    """Return the fingerprint that the contestant had in the first release."""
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
    """Return the first release's prompts and outside agents' programs, from `first_release.json`."""
    return json.loads(resources.files(__package__).joinpath("first_release.json").read_text("utf-8"))
