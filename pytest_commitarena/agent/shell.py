"""The agent's one tool: run a command in the workspace, and notice when it can tell the model nothing new."""

from __future__ import annotations

import functools
import inspect
import json
import re
import shlex
import time

from pytest_commitarena.agent.conversation import Trajectory, notice
from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.sandbox.base import Completed
from pytest_commitarena.util import cache, files, records
from pytest_commitarena.util.text import printable

SHOWN_OUTPUT = 10_000
_NUMBERS = re.compile(rb"0x[0-9a-f]+|\d+")
_MAX_EDITS, _EDITS_TIMEOUT_S = 5000, 60
_PRINT_EDITS = """
import json, sys
job = json.load(sys.stdin)
found = compare(**job)
edits = dict.fromkeys(found["deleted"], "")
for path, _ in found["changed"]:
    edits[path] = fingerprint(get(job["root"], [path], 64 << 20))
print(json.dumps(edits if found["complete"] else None))
"""


class Shell:
    """Runs a model's commands in its workspace, and writes the tool result that the model gets for each.

    A command is a repeat if it gave the same result before, and left the files with the same content. Numbers in its
    output do not count, as a test run's timings differ every time. The files are read only around a command that was
    seen before, so that most steps cost nothing more.
    """

    def __init__(self, workspace: Workspace, trajectory: Trajectory) -> None:
        self._workspace, self._trajectory = workspace, trajectory
        self._ignored = workspace.source.conventions.ignored_dirs
        self._last_run: dict[str, Completed] = {}
        self._seen: set[str] = set()
        self.new_commands = 0
        """How many commands have run that were not repeats."""

    def run(self, command: str, timeout: float) -> str:
        """Run `command`, and return its output and exit code, with any notices."""
        workspace, text = self._workspace, command.strip()
        earlier = self._last_run.get(text)
        if earlier and workspace.sandbox.last_change(workspace.folder, self._ignored) <= earlier.ended:
            self._remember(text, earlier)  # The files are still as that run left them.
        start = time.monotonic()
        done = self._last_run[text] = workspace.run(command, timeout=timeout, keep=SHOWN_OUTPUT)
        self._trajectory.seconds += time.monotonic() - start

        parts = [printable(done.output).rstrip(), f"[exit code {done.exit_code}]"]
        if done.limit:
            parts.append(notice(done.limit, timeout=f"{timeout:.3g}" if timeout < 100 else f"{timeout:.0f}"))
        if done.cut:
            parts.append(notice("output_cut"))
        if earlier and self._remember(text, done):
            self._trajectory.repeated_commands += 1
            parts.append(notice("repeated"))
        else:
            self.new_commands += 1
        return "\n".join(filter(None, parts))

    def edits(self) -> dict[str, str] | None:
        """Return a hash of each changed file by its path, empty for a deleted one. None if they cannot be read now.

        `Sandbox.compare` would end background jobs and services first, so the same code runs as an ordinary command.
        """
        if not self._last_run:
            return {}
        sandbox, tree = self._workspace.sandbox, self._workspace.source.tree
        known = {path: (file.mode, len(file.data), files.fingerprint(file.data)) for path, file in tree.items()}
        job = {"root": self._workspace.folder, "known": known, "skip": self._ignored, "limit": _MAX_EDITS}
        command = shlex.join([sandbox.python, "-I", "-S", "-B", "-X", "utf8", "-c", _edits_program()])
        done = sandbox.run(command, timeout=_EDITS_TIMEOUT_S, stdin=json.dumps(job).encode(), keep=8 << 20)
        try:
            found = records.loads(dict[str, str], done.output)
        except ValueError:
            return None
        ignored = set(self._ignored)
        return {path: content for path, content in found.items() if ignored.isdisjoint(path.lower().split("/"))}

    def _remember(self, command: str, done: Completed) -> bool:
        """Note a command's result together with the files as they are now. Return whether that was noted before."""
        edits = self.edits()
        if edits is None:
            return False
        key = cache.digest(command, done.exit_code, _NUMBERS.sub(b"0", done.output).hex(), edits)
        was_seen = key in self._seen
        self._seen.add(key)
        return was_seen


@functools.cache
def _edits_program() -> str:
    return inspect.getsource(files) + _PRINT_EDITS
