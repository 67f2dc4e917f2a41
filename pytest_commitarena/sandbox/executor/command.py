"""One command: a fresh shell in a session of its own, with a deadline and capped output."""

from __future__ import annotations

import contextlib
import os
import subprocess
import tempfile
import time
from typing import IO, Any

from pytest_commitarena.util.files import encode_path

_LONGEST_ARGUMENT = 100_000


class Command:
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
        """Return whether the command has printed so much that it must be ended."""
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
    """Return an open temporary file that holds `data`, positioned at its start."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(data)
    file.seek(0)
    return file
