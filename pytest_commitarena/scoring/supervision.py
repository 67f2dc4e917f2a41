"""The host's side of `supervisor/`: copy it into a sandbox, have it run test commands, and read its reply."""

from __future__ import annotations

import functools
import json
import shlex
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from importlib import resources
from typing import Any, Generic, Literal, TypeVar

from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.sandbox.base import Sandbox
from pytest_commitarena.scoring import supervisor
from pytest_commitarena.scoring.runner import SuiteRequest, SuiteRun
from pytest_commitarena.util import records
from pytest_commitarena.util.text import printable, shorten
from pytest_commitarena.util.trees import File, Tree

T = TypeVar("T")

PACKAGE = "commitarena_recorder"
"""The name that the supervisor's package has inside a sandbox. A runner may add modules of its own to it."""

_EXTRA_TIME_S = 60  # The supervisor keeps the time limit itself, and then needs a moment to reply.
_NEVER = "(?!)"  # It matches nothing.
_MAX_REPLY_BYTES = 256 << 20


@dataclass(frozen=True)
class SupervisorReply(Generic[T]):
    """What a supervisor reported, and what the sandbox has to add."""

    result: T
    limit_note: str
    """A line to append to the output if the tests hit one of the sandbox's limits. Otherwise it is empty."""
    is_out_of_memory: bool


@functools.cache
def modules_of(package: str) -> Tree:
    """Return the source files of one of our own packages, by file name."""
    files = resources.files(package).iterdir()
    return {file.name: File(file.read_bytes()) for file in files if file.name.endswith(".py")}


def package() -> Tree:
    """Return the files of `PACKAGE` that every supervisor needs."""
    return modules_of(supervisor.__name__)


def protected_paths(workspace: Workspace, request: SuiteRequest) -> list[str]:
    """Return the absolute paths in the sandbox of the files that the tests must not change."""
    return [f"{workspace.folder}/{path}" for path in request.protected]


def run_supervisor(
    sandbox: Sandbox,
    arguments: Sequence[str],
    job: Mapping[str, object],
    result_type: type[T],
    *,
    if_killed: Callable[[str, int], T],
    cwd: str,
    seconds: float,
    max_bytes: int,
) -> SupervisorReply[T]:
    """Run a supervisor on `job`, and parse its reply. `arguments` tell the sandbox's interpreter how to start it.

    If the supervisor itself dies, the result is `if_killed(output, exit_code)`.
    """
    command = shlex.join([sandbox.python, "-I", "-S", "-B", *arguments])
    stdin = json.dumps(job).encode()
    done = sandbox.run(f"exec {command}", timeout=seconds + _EXTRA_TIME_S, cwd=cwd, stdin=stdin, keep=max_bytes)
    try:
        result = records.loads(result_type, done.output if done.exit_code == 0 else b"")
    except ValueError:
        result = if_killed(f"{shorten(printable(done.output), 4000)}\nThe run was killed.", done.exit_code)
    note = f"\nThe tests hit the sandbox's limit on {done.limit}." if done.limit else ""
    return SupervisorReply(result, note, is_out_of_memory=done.limit in ("memory", "disk"))


@dataclass(frozen=True)
class EventTimeouts:
    """How long a command may be silent before it is killed as hung. By default there is no limit.

    A line that matches the regular expression `busy` or `idle` is an event. After a `busy` one, such as the start of a
    test, the next event is due within `busy_limit` seconds. After an `idle` one, and at first, `idle_limit` applies.
    After one that matches `unlimited`, such as the start of a build, only the suite's own limit does.
    """

    busy: str = _NEVER
    idle: str = _NEVER
    busy_limit: float = 1e9
    idle_limit: float = 1e9
    unlimited: str = _NEVER


@dataclass(frozen=True)
class CommandResult:
    """What one supervised command reported and printed, and how it ended."""

    lines: list[str] = field(default_factory=list)
    """What the command wrote to the file that $COMMITARENA_EVENTS names."""
    output: str = ""
    """The end of its standard output and error."""
    exit_code: int = 0
    stopped: Literal["", "quiet", "time"] = ""
    """Why it was killed, if it was: `quiet` for an overdue event, `time` for the suite's time limit."""
    possible_tampering: dict[str, str] = field(default_factory=dict)
    """The protected files that changed while it ran, in the form of `SuiteRun.possible_tampering`."""

    def events(self) -> Iterator[dict[str, Any]]:
        """Yield each line that is a JSON object, parsed."""
        for line in self.lines:
            with suppress(ValueError, RecursionError):
                if isinstance(event := json.loads(line), dict):
                    yield event


class SupervisedSuite:
    """Runs the commands of one test suite under the supervisor, within the suite's one time limit.

    Making one starts the workspace's services. Each command's output, exit code and changes to protected files go
    into `run`, to which the runner adds the outcomes.
    """

    def __init__(self, workspace: Workspace, request: SuiteRequest) -> None:
        self.workspace, self.run = workspace, SuiteRun()
        self._protected = protected_paths(workspace, request)
        self._deadline = time.monotonic() + request.task.suite_timeout
        self.home = f"{workspace.sandbox.root}/recorder"
        """A folder outside the repository, where a runner may put files of its own."""
        workspace.sandbox.put(f"{self.home}/{PACKAGE}", package())
        workspace.start_services()

    def watch(self, command: str, timeouts: EventTimeouts | None = None) -> CommandResult:
        """Run a shell command in the project's folder, and return what it reported. Kill it if it hangs."""
        seconds = max(self._deadline - time.monotonic(), 0)
        job = asdict(timeouts or EventTimeouts())
        job |= {"command": command, "seconds": seconds, "protected": self._protected}
        start = f"import sys; sys.path.append({self.home!r}); from {PACKAGE}.stream import main; main()"
        reply = run_supervisor(
            self.workspace.sandbox,
            ["-c", start],
            job,
            CommandResult,
            if_killed=lambda output, exit_code: CommandResult(output=output, exit_code=exit_code),
            cwd=self.workspace.cwd,
            seconds=seconds,
            max_bytes=_MAX_REPLY_BYTES,
        )
        result = reply.result
        self.run.output = shorten(printable(self.run.output + result.output + reply.limit_note), 16_000)
        self.run.exit_code = result.exit_code
        self.run.is_out_of_memory |= reply.is_out_of_memory
        self.run.possible_tampering |= result.possible_tampering
        if result.stopped == "time":
            self.run.ended = "time"
        return result
