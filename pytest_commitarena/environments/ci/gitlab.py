"""Read the jobs of GitLab CI. Of the files that it includes, only the repository's own are read."""

from __future__ import annotations

import re
from collections.abc import Iterator
from string import Template
from typing import Any

from pytest_commitarena.environments.ci.job import (
    MAX_FILES,
    MAX_VALUE_CHARS,
    Job,
    Step,
    in_whole_lines,
    read_yaml,
    texts,
)
from pytest_commitarena.sandbox.base import ROOT
from pytest_commitarena.util.trees import Tree
from pytest_commitarena.util.untrusted import table, tables_in

_FILE = ".gitlab-ci.yml"
_MAX_PARENTS = 20


def jobs(tree: Tree) -> Iterator[Job]:
    top = _with_includes(tree)
    shared = {key: top[key] for key in ("image", "before_script") if key in top} | table(top, "default")
    for name in top:
        config = shared | _extended(top, name)
        if name.startswith(".") or "script" not in config:
            continue
        variables = _variables(table(top, "variables") | table(config, "variables") | _first_row(config))
        lines = [*_lines(top, config.get("before_script")), *_lines(top, config["script"])]
        image = str(table(config, "image").get("name") or config.get("image", ""))
        tools = dict(re.findall(r"(\w+):(\d[\d.]*)[^/]*$", Template(image).safe_substitute(variables)))
        yield Job(_FILE, name, [Step(name, in_whole_lines("\n".join(lines)))], variables, tools)  # They share a shell.


def _with_includes(tree: Tree) -> dict[str, Any]:
    top: dict[str, Any] = {}
    paths = [_FILE]
    for path in paths:
        found = read_yaml(tree, path, MAX_VALUE_CHARS)
        top = found | top
        for entry in _as_list(found.get("include")):
            local = str(table(entry).get("local", entry)).lstrip("/")
            if local in tree and local not in paths and len(paths) < MAX_FILES:
                paths.append(local)
    return top


def _extended(top: dict[str, Any], name: str) -> dict[str, Any]:
    """Return a job's keys, with those of the jobs that it extends."""
    config: dict[str, Any] = {}
    names = [name]
    for one in names:
        own = table(top, one)
        config = own | config | {"variables": table(own, "variables") | table(config, "variables")}
        parents = [str(parent) for parent in reversed(_as_list(own.get("extends")))]
        names += parents[: _MAX_PARENTS - len(names)]
    return config


def _first_row(config: dict[str, Any]) -> dict[str, Any]:
    rows = tables_in(table(config, "parallel").get("matrix"))
    return {name: next(iter(_as_list(values)), "") for name, values in rows[0].items()} if rows else {}


def _variables(declared: dict[str, Any]) -> dict[str, str]:
    """Return the variables with their references expanded. One that names an unknown variable needs a secret."""
    found = {"CI_PROJECT_DIR": f"{ROOT}/repo"}
    for name, text in texts({name: table(value).get("value", value) for name, value in declared.items()}).items():
        template = Template(text)
        if set(template.get_identifiers()) <= found.keys():
            found[name] = template.safe_substitute(found)[:MAX_VALUE_CHARS]
    return found


def _lines(top: dict[str, Any], script: object) -> list[str]:
    """Return a script's lines. An entry may be an alias for a list of them, or `!reference [.job, key]`."""
    lines = []
    for entry in _as_list(script):
        if isinstance(entry, list) and len(entry) == 2 and table(top, str(entry[0])):
            entry = table(top, entry[0]).get(str(entry[1]))
        lines += [line for line in _as_list(entry) if isinstance(line, str)]
    return lines


def _as_list(value: object) -> list[object]:
    if isinstance(value, list):
        return value
    return [value] if value else []
