"""What passes between the host and our code inside Maven, Gradle and the tests' JVMs: a job, and the events of a build.

The build tool's side sends `module`, `download`, `testing` and `tested` around a module's tests, `failed` for a goal or
task, and `plugin` and `namesake` for suspect files. The listeners send `enter` and `leave` around a class, `start` and
`end` around a test, and `broken`. Modules are built one at a time. All paths are absolute, in the sandbox.
"""

from __future__ import annotations

import posixpath
import re
import uuid
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pytest_commitarena.scoring.supervision import CommandResult, EventTimeouts
from pytest_commitarena.util.trees import File

_SHORTEST_SET_UP_S = 60
Event = dict[str, Any]


class Module(NamedTuple):
    """A Maven module or a Gradle project."""

    folder: str
    build: str
    """The folder of what is built from it."""
    roots: list[str]
    """The folders of its tests' sources."""
    group: str
    name: str
    version: str


class Failure(NamedTuple):
    """A goal or task that failed."""

    step: str
    folder: str
    detail: str

    @property
    def is_compilation(self) -> bool:
        return "compile" in self.step.rpartition(":")[2].lower()


@dataclass
class TestStep:
    """One run of a module's tests, with the listeners' events."""

    __test__ = False

    name: str
    folder: str
    events: list[Event] = field(default_factory=list)
    has_ended: bool = False


@dataclass
class Build:
    """What one start of the build tool reported."""

    output: str
    modules: list[Module] = field(default_factory=list)
    test_steps: list[TestStep] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    downloads: list[str] = field(default_factory=list)
    jars: set[str] = field(default_factory=set)
    """The names of the files on the tests' class paths."""
    has_false_events: bool = False

    @property
    def tested_modules(self) -> set[str]:
        return {step.folder for step in self.test_steps}

    def module_of(self, path: str) -> str | None:
        """Return the folder of the innermost module that holds `path`."""
        return max((one.folder for one in self.modules if path.startswith(f"{one.folder}/")), key=len, default=None)


class Job:
    """What one start of the build tool is to leave out, and the token that marks its events."""

    def __init__(self, *lines: str) -> None:
        self._token = uuid.uuid4().hex
        self._lines = [f"token={self._token}", *lines]

    def file(self) -> File:
        return File("\n".join(self._lines).encode(errors="replace"))

    def read(self, result: CommandResult) -> Build:
        build = Build(re.sub(r"(?m)^Picked up JAVA_TOOL_OPTIONS.*\n", "", result.output))
        for event in result.events():
            if event.get("token") != self._token:
                build.has_false_events = True
            elif event["event"] == "module":
                roots = list(map(posixpath.normpath, event["roots"].splitlines()))
                names = event["group"], event["name"], event["version"]
                build.modules.append(Module(event["folder"], event["build"], roots, *names))
            elif event["event"] == "download":
                build.downloads.append(event["path"])
            elif event["event"] == "failed":
                build.failures.append(Failure(event["step"], event["folder"], event["detail"]))
            elif event["event"] == "testing":
                build.test_steps.append(TestStep(event["step"], event["folder"]))
                build.jars.update(map(posixpath.basename, event.get("jars", "").splitlines()))
            elif build.test_steps:
                build.test_steps[-1].events.append(event)
                build.test_steps[-1].has_ended |= event["event"] == "tested"
        return build


def timeouts(test_timeout: float) -> EventTimeouts:
    """Return the limits for a test, and for what lies between two. An empty line lifts them until the first module."""
    return EventTimeouts(
        busy=r'^\{"event":"start"',
        idle=r'^\{"event":"(?!start")',
        busy_limit=test_timeout,
        idle_limit=max(3 * test_timeout, _SHORTEST_SET_UP_S),
        unlimited=r'^$|^\{"event":"(?:module|tested|failed)"',
    )


def stated_failure(output: str) -> str:
    """Return, on one line, why Maven or Gradle says that its build failed, or "" if its `output` does not say."""
    said = re.search(r"(?s)What went wrong:\s*(.*?)(?:\n\n|$)|\[(?:ERROR|FATAL)\] +(\w[^\n]*)", output)
    return " ".join("".join(said.groups("")).split()) if said else ""
