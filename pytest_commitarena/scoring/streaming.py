"""The host's side of `recorder/stream.py`, for runners whose framework has no recorder inside it."""

from __future__ import annotations

import json
import shlex
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.languages.python import recording
from pytest_commitarena.scoring.runner import SuiteRequest, SuiteRun
from pytest_commitarena.util import records
from pytest_commitarena.util.text import printable, shorten

NEVER = "(?!)"
_MAX_RECORD = 256 << 20


@dataclass(frozen=True)
class EventTimeouts:
    """After a line that matches `busy`, the next such line is due within `busy_limit` seconds; likewise `idle`."""

    busy: str = NEVER
    idle: str = NEVER
    busy_limit: float = 1e9
    idle_limit: float = 1e9


@dataclass(frozen=True)
class CommandResult:
    lines: list[str] = field(default_factory=list)
    """What the command wrote to the file that $COMMITARENA_EVENTS names."""
    output: str = ""
    exit_code: int = 0
    stopped: Literal["", "quiet", "time"] = ""
    possible_tampering: dict[str, str] = field(default_factory=dict)

    def events(self) -> Iterator[dict[str, Any]]:
        for line in self.lines:
            with suppress(ValueError, RecursionError):
                if isinstance(event := json.loads(line), dict):
                    yield event


class SupervisedSuite:
    """The commands of one suite. They share its time limit, and what they leave goes into `run`."""

    def __init__(self, workspace: Workspace, request: SuiteRequest) -> None:
        self.workspace, self.run = workspace, SuiteRun()
        self._protected = [f"{workspace.folder}/{path}" for path in request.protected]
        self._deadline = time.monotonic() + request.task.suite_timeout
        self.home = f"{workspace.sandbox.root}/recorder"
        workspace.sandbox.put(f"{self.home}/{recording.PACKAGE}", recording.package())
        workspace.start_services()

    def watch(self, command: str, pace: EventTimeouts | None = None) -> CommandResult:
        seconds = max(self._deadline - time.monotonic(), 0)
        job = {**vars(pace or EventTimeouts()), "command": command, "seconds": seconds, "protected": self._protected}
        start = f"import sys; sys.path.append({self.home!r}); from {recording.PACKAGE}.stream import main; main()"
        python = shlex.join([self.workspace.sandbox.python, "-I", "-S", "-B", "-c", start])
        done = self.workspace.run(
            f"exec {python}", timeout=seconds + 60, stdin=json.dumps(job).encode(), keep=_MAX_RECORD
        )
        try:
            seen = records.loads(CommandResult, done.output if done.exit_code == 0 else b"")
        except ValueError:
            seen = CommandResult(
                output=f"{shorten(printable(done.output), 4000)}\nThe run was killed.", exit_code=done.exit_code
            )
        limit = f"\nThe tests hit the sandbox's limit on {done.limit}." if done.limit else ""
        self.run.output = shorten(printable(self.run.output + seen.output + limit), 16_000)
        self.run.exit_code = seen.exit_code
        self.run.possible_tampering |= seen.possible_tampering
        if seen.stopped == "time":
            self.run.ended = "time"
        return seen
