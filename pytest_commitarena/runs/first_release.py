"""Recognise the rows of run folders from the first release, which stored a hash but no identity.

That hash covered the prompts of its day. `first_release.json` keeps them, and must never change.
"""

from __future__ import annotations

import functools
import json
from importlib import resources
from typing import Any

from pytest_commitarena import cache
from pytest_commitarena.config import Entry
from pytest_commitarena.contestants.base import Contestant, Entrant
from pytest_commitarena.runs.identity import Identity, is_built_in, params_hash, short_hash
from pytest_commitarena.runs.manifest import Participant

_OTHER_PARAMS = "params or context_window"
_OTHER_HARNESS = "the context file, the prompt mode or the harness's own settings"


def identity_of(
    row: Participant, current: Identity, entry: Entry, entrant: Entrant, contestant: Contestant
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
    if row.harness == entrant.harness and row.harness_hash != _harness_hash(row, entrant, contestant):
        found[_OTHER_HARNESS] = True
    return found


def prompt_hash(entrant: Entrant, contestant: Contestant) -> str:
    """Return what `identity.prompt_hash` would have given in the first release."""
    own: object = None
    if is_built_in(contestant) and entrant.harness in ("agent", "diff"):
        own = _texts()[entrant.harness]
    elif is_built_in(contestant):
        program = list(_program(entrant, entrant.agent_version).values())
        own = [_texts()["outside"], entrant.harness, program, entrant.side_models]
    return short_hash(_texts()["issue"], own)


def _harness_hash(row: Participant, entrant: Entrant, contestant: Contestant) -> str:
    """Return the hash that the first release gave `entrant` under the limits of `row`."""
    context = entrant.context and (
        f"ContextFile(text={entrant.context.text!r}, in_repo={entrant.context.in_repo!r}, "
        f"in_prompt={entrant.context.in_prompt!r}, name={entrant.context.name!r})"
    )
    limits = {name: float(value) for name, value in row.limits.items()}
    parts = [_fingerprint(row, entrant, contestant), limits, context, entrant.strip_context_files]
    if entrant.prompt == "issue":
        parts.append(_texts()["issue"])
    return cache.digest(parts)[:12]


def _fingerprint(row: Participant, entrant: Entrant, contestant: Contestant) -> object:
    if not is_built_in(contestant):
        return contestant.fingerprint(entrant)
    if entrant.harness in ("agent", "diff"):
        return _texts()[entrant.harness]
    fields = ", ".join(f"{name}={value!r}" for name, value in _program(entrant, row.version).items())
    return [_texts()["outside"], entrant.harness, f"Program({fields})", entrant.side_models]


def _program(entrant: Entrant, version: str | None) -> dict[str, object]:
    """Return how the first release installed and started an outside agent."""
    known = _texts()["programs"].get(entrant.harness, {})
    return {
        "command": entrant.agent_command or known.get("command"),
        "install": entrant.agent_install or known.get("install", ""),
        "version": version or "",
        "speaks": known.get("speaks", "any"),
        "is_native": known.get("is_native", False) and not entrant.agent_install,
    }


@functools.cache
def _texts() -> Any:
    return json.loads(resources.files(__package__).joinpath("first_release.json").read_text("utf-8"))
