"""A job of any CI service, with its expressions evaluated for one row of its matrix."""

from __future__ import annotations

import dataclasses
import re
from dataclasses import dataclass, field
from typing import Any

from pytest_commitarena.environments.base import read_text
from pytest_commitarena.environments.parsers import parse_yaml
from pytest_commitarena.util.trees import Tree

MAX_FILES = 50
MAX_VALUE_CHARS = 10_000
_MAX_FILE_CHARS = 200_000
_APT = re.compile(r"\bapt(?:-get)?\s+(?:-\S+\s+)*install\s([^\n;&|#>]*)")


@dataclass(frozen=True)
class Step:
    """A shell script in a job. One that cannot be run has none, and says why."""

    name: str
    script: str = ""
    """No line of it is continued with a backslash."""
    folder: str = ""
    """Where it runs, from the repository's top."""
    variables: dict[str, str] = field(default_factory=dict)
    """Its own, beyond those of the job."""
    passed_over_because: str = ""


@dataclass(frozen=True)
class Job:
    """The parts of a job that a sandbox can follow."""

    source: str
    """The path of its file."""
    name: str
    steps: list[Step]
    variables: dict[str, str] = field(default_factory=dict)
    tools: dict[str, str] = field(default_factory=dict)
    """The version of each tool that it names, such as `node`."""
    test_command: str = ""
    """If set, the line that runs the tests. The last step then holds the lines before it."""

    def __str__(self) -> str:
        return f"the job `{self.name}` in {self.source}"

    @property
    def system_packages(self) -> list[str]:
        words = [word for step in self.steps for found in _APT.findall(step.script) for word in found.split()]
        return sorted({word for word in words if re.fullmatch(r"[a-z0-9][a-z0-9+.-]+", word)})

    def up_to(self, step: int, line: int) -> Job:
        """Return the job without what follows its test command, which is that line of that step."""
        lines = self.steps[step].script.splitlines()
        last = dataclasses.replace(self.steps[step], script="\n".join(lines[:line]))
        return dataclasses.replace(self, steps=[*self.steps[:step], last], test_command=lines[line].strip())


def read_yaml(tree: Tree, path: str, max_value_chars: int) -> dict[str, Any]:
    """Return a CI file's top mapping. It is empty if the file is absent, malformed or too large."""
    text = read_text(tree, path)
    return parse_yaml(text, max_value_chars) if len(text) <= _MAX_FILE_CHARS else {}


def in_whole_lines(script: str) -> str:
    return re.sub(r"[ \t]*\\\n[ \t]*", " ", script).strip()


def texts(value: object) -> dict[str, str]:
    """Return the entries of a YAML mapping whose values are plain texts."""
    return {name: text for name, text in value.items() if isinstance(text, str)} if isinstance(value, dict) else {}
