"""Define the identity of a row of the leaderboard, and compute the hashes that stand for it.

Users' folders hold these hashes, so they are made from plain JSON under fixed keys, never from a `repr`.
"""

from __future__ import annotations

import dataclasses
import enum
import inspect
import json
import re
from collections.abc import Mapping, Set
from typing import Any

from pytest_commitarena.contestants.base import Contestant, ContestantSpec, templates, traits_of
from pytest_commitarena.errors import InputError
from pytest_commitarena.runs.manifest import StoredRow
from pytest_commitarena.settings import OPTIONS, Settings, flag, names_where
from pytest_commitarena.settings.loader import ContestantConfig
from pytest_commitarena.util import cache

Identity = dict[str, Any]
"""The value of each setting that defines a row. Unset ones are left out, so a new setting changes no hash."""

HIDDEN = "[hidden]"
_SECRET_NAME = re.compile(r"key|token|secret|password|credential|auth|cookie", re.IGNORECASE)
_ENTRY_KEYS = ("api_base", "context_window")


def of(
    entry: ContestantConfig, spec: ContestantSpec, contestant: Contestant, settings: Settings, address: str | None
) -> Identity:
    """Return the identity of a contestant that calls a model. Our own prompts are no part of it: see `prompt_hash`.

    `settings` are those in effect for this contestant. Their declarations say which of them count.
    """
    values = {name: getattr(settings, name) for name in names_where(lambda option: option.identity)}
    values |= {
        # The notes count by their content, wherever their file is, and their mode only if there are any.
        "context_file": [spec.context.name, spec.context.text] if spec.context else None,
        "context_mode": _context_mode(spec),
        "agent_files": None if spec.agent_tree is None else [spec.agent_tree],
        "api_base": address,
        "params": _defining_params(entry.params) or None,
        "context_window": entry.context_window,
    }
    if traits_of(contestant).fingerprint_starts_row:
        values["fingerprint"] = [fingerprint(contestant, spec)]
    return {
        name: short_hash(value) if _is_hashed(name) else _as_json(value)
        for name, value in values.items()
        if not _is_unset(value)
    }


def harness_hash(identity: Identity, prompts: str) -> str:
    """Return the hash that a new row is stored under. 60 and 60.0 give the same one."""
    return short_hash({name: float(one) if type(one) is int else one for name, one in identity.items()}, prompts)


def prompt_hash(contestant: Contestant, spec: ContestantSpec) -> str:
    """Return a hash of the texts that this release shows the model. A row that changes only in these is resumed."""
    own = None if traits_of(contestant).fingerprint_starts_row else fingerprint(contestant, spec)
    return short_hash(templates("issue", *(("old_tests", "terms") if spec.prompt == "issue" else ())), own)


def params_hash(entry: ContestantConfig) -> str:
    """Return a hash of an entry's `params` and window. A key inside `params` may be replaced without changing it."""
    return short_hash(_defining_params(entry.params), entry.context_window)


def differences(old: Identity, new: Identity) -> list[str]:
    """Name each setting that differs, as in "max-steps from 30 to 150"."""
    found = []
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) == new.get(name):
            continue
        setting = name if name in _ENTRY_KEYS else flag(name)
        if name == "fingerprint":
            found.append("the harness's own fingerprint")
        elif _is_hashed(name) or not name.isidentifier():
            found.append(setting)
        else:
            found.append(f"{setting} from {show(name, old.get(name))} to {show(name, new.get(name))}")
    return found


def between_rows(old: StoredRow, new: StoredRow) -> list[str]:
    """Name what differs between two stored rows. If either has no identity, their other fields are compared."""

    def stored(row: StoredRow) -> Identity:
        if old.identity and new.identity:
            return {"model": row.model, **row.identity}
        known = {"api_base": row.address, "params": row.params_hash, "context_file": row.context}
        return {"model": row.model, "harness": row.harness, "agent_version": row.version, **known, **row.limits}

    found = differences(stored(old), stored(new))
    return found or (["the harness's prompts or settings"] if old.harness_hash != new.harness_hash else [])


def show(name: str, value: Any) -> str:
    """Write a setting's value as a user would."""
    if value is None:
        return "unset"
    if name == "memory":
        return f"{value / (1 << 30):g}g"
    if isinstance(value, list):
        return ",".join(value)
    return f"{value:g}" if isinstance(value, float) else str(value).replace("True", "on")


def fingerprint(contestant: Contestant, spec: ContestantSpec) -> object:
    """Return the contestant's fingerprint as plain JSON, which is the same in every process."""
    try:
        return _as_json(contestant.fingerprint(spec))
    except RecursionError:
        raise InputError(
            f"The fingerprint of the harness `{spec.harness}` contains itself. Return plain texts and numbers."
        ) from None


def short_hash(*parts: object) -> str:
    """Return a 12-character hash of any values, which is the same in every process."""
    return cache.digest(*_as_json(parts))[:12]


def _is_hashed(name: str) -> bool:
    """Tell whether an identity holds only a hash of this value, because it is long or secret."""
    return OPTIONS[name].identity == "hash" if name in OPTIONS else name in ("params", "fingerprint")


def _is_unset(value: object) -> bool:
    """Tell whether a value is left out of an identity: None, false or an empty list. The number 0 is a value."""
    return value is None or value is False or value in ((), {})


def _as_json(value: Any) -> Any:
    """Convert any value to JSON that holds no memory address, no order of a set and no name of a field."""
    if isinstance(value, enum.Enum):
        return _as_json(value.value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {key if isinstance(key, str) else _json_text(key): _as_json(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(inner) for inner in value]
    if isinstance(value, Set):
        return sorted(map(_json_text, value))
    if inspect.isclass(value) or inspect.isroutine(value):
        return value.__qualname__
    if dataclasses.is_dataclass(value):
        return [_as_json(getattr(value, field.name)) for field in dataclasses.fields(value)] or type(value).__name__
    if hasattr(value, "__dict__"):
        return _as_json(list(vars(value).values())) or type(value).__name__
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def _json_text(value: object) -> str:
    return json.dumps(_as_json(value), sort_keys=True)


def _defining_params(params: Mapping[str, Any]) -> Any:
    """Return the parameters that can change an answer. How long we wait for one does not."""
    return _without_secrets({name: value for name, value in params.items() if name != "timeout"})


def _without_secrets(value: Any) -> Any:
    """Replace each text whose key is named like a secret. A number, such as `budget_tokens`, stays."""
    if isinstance(value, Mapping):
        return {
            key: HIDDEN if isinstance(inner, str) and _SECRET_NAME.search(str(key)) else _without_secrets(inner)
            for key, inner in value.items()
        }
    return [_without_secrets(inner) for inner in value] if isinstance(value, list) else value


def _context_mode(spec: ContestantSpec) -> str | None:
    """Return where the context file goes: both, repo or prompt. None if there is no such file."""
    context = spec.context
    if context is None:
        return None
    return "both" if context.in_repo and context.in_prompt else "repo" if context.in_repo else "prompt"
