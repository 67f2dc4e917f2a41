"""Turn a model's answer into hints for a recipe, with nothing in them that a build would run or fetch from a URL."""

from __future__ import annotations

import dataclasses
import re
from contextlib import suppress
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from pytest_commitarena.environments import services
from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.environments.parsers import parse_yaml
from pytest_commitarena.errors import InputError
from pytest_commitarena.mining.known_recipes import DETECTED
from pytest_commitarena.settings import OPTIONS, flag
from pytest_commitarena.tasks.recipe import Recipe

_SETTINGS = ("system_packages", "services", "prepare", "migrate", "python", "requirements", "leave_out")
_BLOCK = re.compile(r"```(?:ya?ml|json)?[ \t]*\n(.*?)```", re.DOTALL)
_RESERVED = re.compile(r"PATH|HOME|TMPDIR|BASH_ENV|ENV|(?:LD|GIT|COMMITARENA)_\w+")
_OWN_EXTRAS = re.compile(r"\.(?:\[[\w, .-]+\])?")
_MAX_ENTRIES, _MAX_CHARS = 100, 10_000


def read(answer: str, present: Recipe, source: ProjectTree, model: str) -> Recipe:
    """Return the `present` hints with what the answer changes. Raises `InputError`, in words for the model."""
    blocks = _BLOCK.findall(answer)
    given = parse_yaml(blocks[-1], _MAX_CHARS) if blocks else {}
    if not (given or (blocks and blocks[-1].strip() in ("", "{}"))):
        raise InputError("Your message has no recipe. End it with one block of YAML that holds a mapping.")
    fields: dict[str, Any] = {}
    for key, value in given.items():
        name = key.replace("-", "_")
        if name == "test_env":
            fields["offline_env"] = present.offline_env | _variables(value)
        elif name == "toolchain" and re.fullmatch(r"[0-9]{1,3}(?:\.[0-9]{1,3}){0,2}", str(value)):
            fields["toolchain"] = value
        elif name in _SETTINGS:
            found = OPTIONS[name].read(_texts(key, value), f"`{key}`") if value else getattr(Recipe(), _field(name))
            fields[_field(name)] = list(found) if isinstance(found, tuple) else found
        else:
            keys = ", ".join(map(flag, [*_SETTINGS, "test_env"]))
            raise InputError(f"You cannot set `{key[:40]}` like that. The keys are {keys}, and toolchain, a number.")
    for entry in fields.get("services", []):
        if not services.parse(entry):
            raise InputError(f"`services` takes no command, and knows no {entry[:80]!r}.")
    for entry in fields.get("given_requirements", []):
        if not (source.path(entry) in source.tree or _OWN_EXTRAS.fullmatch(entry) or _is_of_index(entry)):
            raise InputError(f"`requirements` has {entry[:80]!r}, which is no file of the project and no package.")
    changed = dataclasses.replace(present, **fields)
    if changed == present:
        return present
    return dataclasses.replace(changed, setup_model=model, chosen=[name for name in DETECTED if getattr(changed, name)])


def _field(setting: str) -> str:
    return OPTIONS[setting].recipe or setting


def _texts(key: str, value: object) -> list[str]:
    entries: list[Any] = value if isinstance(value, list) else [value]
    if len(entries) > _MAX_ENTRIES or not all(isinstance(entry, str) and "\0" not in entry for entry in entries):
        raise InputError(f"`{key}` takes a text, or a list of at most {_MAX_ENTRIES} texts. Quote one that has `: `.")
    return ["\n".join(entries)] if key == "migrate" else entries


def _variables(value: object) -> dict[str, str]:
    if not isinstance(value, dict) or len(value) > _MAX_ENTRIES:
        raise InputError(f"`test-env` takes a mapping of at most {_MAX_ENTRIES} names.")
    for name, text in value.items():
        is_plain = name.isascii() and name.isidentifier() and isinstance(text, str) and "\0" not in text
        if not is_plain or _RESERVED.fullmatch(name):
            raise InputError(f"`test-env` cannot set {name[:40]!r} like that.")
    return value


def _is_of_index(entry: str) -> bool:
    with suppress(InvalidRequirement):
        return entry.isprintable() and not Requirement(entry).url
    return False
