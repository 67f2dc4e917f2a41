"""Read a project's TOML, JSON and YAML, which may be malformed. `util/untrusted.py` looks into the results.

Nothing here raises: what cannot be used is empty. Parsed files are cached, so callers must not change them.
"""

from __future__ import annotations

import functools
import json
import tomllib
from contextlib import suppress
from typing import Any

import yaml

from pytest_commitarena.util.untrusted import table, tables_in

_MAX_YAML_NODES = 20_000
_MAX_YAML_DEPTH = 50


def tables(value: object) -> list[dict[str, Any]]:
    """Return the tables in a list, or `value` alone if it is a table, for the places that allow either."""
    return [value] if isinstance(value, dict) else tables_in(value)


@functools.lru_cache(maxsize=256)
def parse_toml(text: str) -> dict[str, Any]:
    """Return the top table of a TOML text."""
    with suppress(ValueError, RecursionError):
        return tomllib.loads(text)
    return {}


@functools.lru_cache(maxsize=256)
def parse_json(text: str) -> dict[str, Any]:
    """Return the top object of a JSON text."""
    with suppress(ValueError, RecursionError):
        return table(json.loads(text))
    return {}


def parse_yaml(text: str, max_chars: int) -> dict[str, Any]:
    """Return the top mapping of a YAML text. Each scalar is a text, cut at `max_chars`, and tags are ignored."""
    nodes = 0

    def convert(node: yaml.Node | None, depth: int) -> object:
        nonlocal nodes
        nodes += 1
        if nodes > _MAX_YAML_NODES or depth > _MAX_YAML_DEPTH:  # Aliases let a short file describe an endless one.
            raise ValueError
        if isinstance(node, yaml.SequenceNode):
            return [convert(part, depth + 1) for part in node.value]
        if isinstance(node, yaml.MappingNode):
            found = {str(convert(key, depth + 1)): convert(part, depth + 1) for key, part in node.value}
            for base in tables(found.pop("<<", None)):
                found = base | found
            return found
        return node.value[:max_chars] if node else ""

    with suppress(yaml.YAMLError, ValueError, RecursionError):
        return table(convert(yaml.compose(text, yaml.BaseLoader), 0))
    return {}
