"""Notice when an agent runs a command that can tell it nothing new."""

from __future__ import annotations

import re
from collections.abc import Callable

from pytest_commitarena.contestants import edits
from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.sandbox.base import Completed
from pytest_commitarena.tasks.conventions import IGNORED_DIRS
from pytest_commitarena.util import cache

_NUMBERS = re.compile(rb"0x[0-9a-f]+|\d+")


class RepeatDetector:
    """Runs an agent's commands, and detects those that repeat an earlier one with no new result.

    A command is a repeat if it gave the same result before, and left the files with the same content. Numbers in its
    output do not count, as a test run's timings differ every time. The files are read only around a command that was
    seen before, so that most steps cost nothing more.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._last_run: dict[str, Completed] = {}
        self._seen: set[str] = set()

    def run(self, command: str, execute: Callable[[], Completed]) -> tuple[Completed, bool]:
        """Call `execute`, which runs `command`. Return its result, and whether it was a repeat."""
        command = command.strip()
        earlier = self._last_run.get(command)
        if earlier and self._last_change() <= earlier.ended and (key := self._key(command, earlier)):
            self._seen.add(key)
        done = self._last_run[command] = execute()
        if not (earlier and (key := self._key(command, done))):
            return done, False
        is_repeat = key in self._seen
        self._seen.add(key)
        return done, is_repeat

    def _last_change(self) -> int:
        """Return the time of the latest change to a file in the workspace."""
        return self._workspace.sandbox.last_change(self._workspace.folder, IGNORED_DIRS)

    def _key(self, command: str, done: Completed) -> str | None:
        """Return a hash of the command, its result and the files now. None if the files cannot be read."""
        files = edits.changed_file_hashes(self._workspace)
        if files is None:
            return None
        return cache.digest(command, done.exit_code, _NUMBERS.sub(b"0", done.output).hex(), files)
