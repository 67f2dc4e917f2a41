"""Keep the credentials that settings can hold out of run.json, results, the log and reports.

A setting that is declared `private` is hidden whole, as nobody can tell a password from the rest of a command. In any
other, a URL loses its user, password and query. None of this is part of a row's identity.
"""

from __future__ import annotations

import dataclasses
import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pytest_commitarena.runs.identity import HIDDEN
from pytest_commitarena.runs.manifest import Manifest
from pytest_commitarena.runs.result import Result
from pytest_commitarena.settings import OPTIONS, names_where
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util.text import hide, redact

_URL = re.compile(r"(?<=://)(?P<login>[^/\s]*@)?(?P<place>[^?\s]*)(?:\?\S*)?")
_PRIVATE_PARAM = re.compile(r"key|token|secret|passw|credential|auth|cookie|jwt|signature|header|query", re.IGNORECASE)
_NAME_OR_PATH = re.compile(r"[\w./-]*")
_MODULE_OR_PATH = re.compile(r"[a-z_][a-z0-9_]*(?:[./][a-z_][a-z0-9_]*)+")
_FLAG = "--commitarena-"


def public_manifest(manifest: Manifest) -> Manifest:
    """Return `manifest` with no credential in its command, its settings or its rows' `params`."""
    return dataclasses.replace(
        manifest,
        command=_shown_command(manifest.command),
        settings={name: _shown(value, is_private=_is_private(name)) for name, value in manifest.settings.items()},
        contestants=[dataclasses.replace(row, params=shown_params(row.params)) for row in manifest.contestants],
    )


def shown_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return `params` as they may be stored and shown: with no text under a key that is named like a credential."""

    def hide_by_name(node: dict[str, Any]) -> dict[str, Any]:
        return {name: _shown(value, is_private=bool(_PRIVATE_PARAM.search(name))) for name, value in node.items()}

    shown: dict[str, Any] = json.loads(json.dumps(params, default=str), object_hook=hide_by_name)
    return shown


def secrets_in(settings: Iterable[Mapping[str, Any]], tasks: Sequence[Task]) -> list[str]:
    """Return the texts of the private settings, and of the tasks' recipes, that an output or an error could repeat."""
    found: set[str] = set()
    for name in names_where(lambda option: option.private):
        if field := OPTIONS[name].recipe:
            for task in tasks:
                found.update(_texts_in(getattr(task.environment.recipe, field)))
    for values in settings:
        for name, value in values.items():
            if _is_private(name):
                found.update(_texts_in(value))
    logins = [url["login"] for text in found for url in _URL.finditer(text) if url["login"]]
    return sorted({*found, *logins})


def without_secrets(result: Result, secrets: Sequence[str]) -> Result:
    """Return `result` without `secrets` in the texts that come from a program's output or from the change."""
    if not secrets:
        return result
    changed: dict[str, Any] = {name: hide(getattr(result, name), secrets) for name in ("message", "output", "patch")}
    for name in ("counterexamples", "evidence", "worth_a_look", "still_failing", "broken"):
        changed[name] = [hide(text, secrets) for text in getattr(result, name)]
    return dataclasses.replace(result, **changed)


def _is_private(name: str) -> bool:
    return name in OPTIONS and OPTIONS[name].private


def _shown(value: Any, *, is_private: bool) -> Any:
    """Return a value with each text in it hidden if it is private, and otherwise without credentials. Numbers stay."""
    if isinstance(value, Mapping):
        return {key: _shown(inner, is_private=is_private) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_shown(inner, is_private=is_private) for inner in value]
    if not (value and isinstance(value, str)):
        return value
    return HIDDEN if is_private else redact(_URL.sub(r"\g<place>", value))


def _shown_command(command: str) -> str:
    """Return a `pytest` command without the values of private flags, nor of `--tx`, which can set variables."""
    try:
        words = shlex.split(command)
    except ValueError:
        return HIDDEN
    shown: list[str] = []
    for word in words:
        flag, _, value = word.partition("=")
        name = flag.removeprefix(_FLAG).replace("-", "_")
        if flag.startswith(_FLAG) and _is_private(name):
            variable = value.partition("=")[0] + "=" if OPTIONS[name].shape == "pairs" else ""
            shown.append(f"{flag}={variable}{HIDDEN}")
        else:
            shown.append(_shown(word, is_private=shown[-1:] == ["--tx"]))
    return shlex.join(shown)


def _texts_in(value: object) -> Iterator[str]:
    """Yield the lines of a command, or the values of variables, each also as `NAME=VALUE` in case it is short.

    A line that is only a program's name or a path is left out, and so is a value such as `mysite.settings`: errors,
    diffs and test ids need them.
    """
    if isinstance(value, str):
        yield from (line for line in map(str.strip, value.splitlines()) if not _NAME_OR_PATH.fullmatch(line))
    elif isinstance(value, Mapping):
        for name, inner in value.items():
            yield f"{name}={inner}"
            if _PRIVATE_PARAM.search(name) or not _MODULE_OR_PATH.fullmatch(str(inner)):
                yield from str(inner).splitlines()
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _texts_in(inner)
