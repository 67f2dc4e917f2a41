"""Run commands, and end those that pass a limit on time, output, memory, processes or disk.

The kernel enforces the last three where the backend can ask it to. The watchdog covers the other cases,
and in all of them it is what lets a command's result name the limit that it hit.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from typing import IO, Any, NamedTuple

from pytest_commitarena.util.files import encode_path

_LONGEST_ARGUMENT = 100_000
_PAGE = os.sysconf("SC_PAGE_SIZE")
_MAX_FILES = 500_000
_ALMOST_FULL = 1 << 16
# A container's cgroup counts the times that the kernel refused. Version 2 is listed before version 1.
_COUNTERS = (
    ("memory", "/sys/fs/cgroup/memory.events", "oom_kill"),
    ("memory", "/sys/fs/cgroup/memory/memory.oom_control", "oom_kill"),
    ("processes", "/sys/fs/cgroup/pids.events", "max"),
    ("processes", "/sys/fs/cgroup/pids/pids.events", "max"),
)


class RunningCommand:
    """A running shell command, with its deadline and the start and end of its output."""

    def __init__(self, stream: int, request: dict[str, Any], stdin: bytes) -> None:
        self.stream = stream
        self.deadline = time.monotonic() + request["timeout"]
        self.limit: str | None = None
        self._half, self._max_output = request["keep"] // 2, request["max_output"]
        self._head, self._tail, self._total = bytearray(), bytearray(), 0
        os.makedirs(request["cwd"], exist_ok=True)
        with contextlib.ExitStack() as stack:
            script, inherit = encode_path(request["command"]), []
            if len(script) > _LONGEST_ARGUMENT:
                inherit = [stack.enter_context(_temporary_file_with(script)).fileno()]
                script = b'eval "$(cat <&%d)"' % inherit[0]
            self.process = subprocess.Popen(
                [b"bash", b"-c", script],
                stdin=stack.enter_context(_temporary_file_with(stdin)) if stdin else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=request["cwd"],
                env={**os.environ, **request["env"]},
                pass_fds=inherit,
                start_new_session=True,
            )
        assert self.process.stdout
        self.pipe = self.process.stdout
        os.set_blocking(self.pipe.fileno(), False)
        with contextlib.suppress(OSError), open(f"/proc/{self.process.pid}/oom_score_adj", "w") as file:
            file.write("1000")  # Out of memory, the kernel ends the command rather than the executor.

    @property
    def is_over_output_limit(self) -> bool:
        return bool(self._total > self._max_output)

    def read(self) -> bool:
        """Collect the output that is waiting in the pipe. Return False once every writer has closed it."""
        try:
            chunk = os.read(self.pipe.fileno(), 1 << 20)
        except BlockingIOError:
            return True
        self._total += len(chunk)
        room = self._half - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        del self._tail[: -self._half]
        return bool(chunk)

    def finish(self, status: int) -> tuple[bytes, dict[str, Any]]:
        """Return the output and the JSON result of the command, which has exited with the wait status `status`."""
        code = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        self.process.returncode = code
        if not self.pipe.closed:
            self.read()
        cut = self._total - len(self._head) - len(self._tail)
        gap = f"\n[... {cut:,} bytes cut ...]\n".encode() if cut else b""
        return bytes(self._head + gap + self._tail), {"exit_code": code, "cut": cut, "limit": self.limit}


def _temporary_file_with(data: bytes) -> IO[bytes]:
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(data)
    file.seek(0)
    return file


class Process(NamedTuple):
    """One process, as `/proc` describes it. `started` is in clock ticks, and `memory` in resident bytes."""

    pid: int
    parent: int
    threads: int
    started: int
    memory: int


def descendants() -> list[Process]:
    """Return the live processes below the executor, which adopts orphans. The list is empty without `/proc`."""
    children: dict[int, list[Process]] = {}
    for name in os.listdir("/proc") if os.path.isdir("/proc") else []:
        if name.isdigit():
            with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
                stat = file.read().rpartition(b")")[2].split()
                process = Process(int(name), int(stat[1]), int(stat[17]), int(stat[19]), int(stat[21]) * _PAGE)
                children.setdefault(process.parent, []).append(process)
    found = children.pop(os.getpid(), [])
    for process in found:
        found += children.pop(process.pid, [])
    return found


def kill_command(shell: int, alone: bool) -> None:
    """End a command's process group and, if no other command is running, all that began after it."""
    processes = descendants() if alone else []
    birth = next(((p.started, p.pid) for p in processes if p.pid == shell), None)
    _kill(-shell)
    for process in processes:
        if birth and (process.started, process.pid) >= birth:
            _kill(process.pid)


def kill_all() -> None:
    """Kill every process below the executor."""
    if os.getpid() == 1:
        _kill(-1)  # Everything else in this PID namespace, in one step that no fork can outrun.
        return
    for process in descendants():
        _kill(process.pid)


def _kill(target: int) -> None:
    """Send SIGKILL to a process, or to a group if `target` is negative. Ignore errors."""
    with contextlib.suppress(OSError):
        os.kill(target, signal.SIGKILL)


class Watchdog:
    """Measures a sandbox's memory, processes and disk, and names the limit that was passed."""

    def __init__(self, memory: int, processes: int, disks: dict[str, int], own_cgroup: bool) -> None:
        self._memory, self._processes, self._disks = memory, processes, disks
        self._counters = [entry for entry in _COUNTERS if own_cgroup and os.path.exists(entry[1])]
        self._refusals = {path: _read_counter(path, key) for _, path, key in self._counters}
        self._usage = dict.fromkeys(disks, (0, 0))

    def exceeded(self) -> str | None:
        """Return the name of the limit that running processes are over now, or None."""
        processes = descendants() if self._memory else []
        if processes and sum(process.threads for process in processes) > self._processes:
            return "processes"
        # Resident sizes count shared pages many times, so the slower, exact sum decides.
        resident = sum(process.memory for process in processes)
        if resident > self._memory and sum(map(_proportional_memory, processes)) > self._memory:
            return "memory"
        for path, limit in self._disks.items():
            (size_before, files_before), (size, files) = self._usage[path], _disk_usage(path)
            self._usage[path] = size, files
            if size > max(limit, size_before) or files > max(_MAX_FILES, files_before):
                return "disk"
        return None

    def refused(self) -> str | None:
        """Return the name of the limit that the kernel has enforced since the last call, or None."""
        hit = None
        for limit, path, key in self._counters:
            before, self._refusals[path] = self._refusals[path], _read_counter(path, key)
            if self._refusals[path] > before:
                hit = limit
        if any(_disk_usage(path)[0] > limit - _ALMOST_FULL for path, limit in self._disks.items()):
            return "disk"
        return hit


def _disk_usage(path: str) -> tuple[int, int]:
    """Return the bytes and the number of files in use on the file system at `path`."""
    info = os.statvfs(path)
    return (info.f_blocks - info.f_bfree) * info.f_frsize, info.f_files - info.f_ffree


def _proportional_memory(process: Process) -> int:
    """Return a process's memory in bytes, with each shared page divided among the processes that share it."""
    try:
        return _read_counter(f"/proc/{process.pid}/smaps_rollup", "Pss:") * 1024
    except OSError:
        return process.memory


def _read_counter(path: str, key: str) -> int:
    """Return the number after `key` in a kernel file of "key number" lines, or 0 if there is no such line."""
    with open(path) as file:
        return next((int(line.split()[1]) for line in file if line.split()[0] == key), 0)
