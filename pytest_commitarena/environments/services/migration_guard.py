"""Run the `migrate` command inside a sandbox, and undo what it does there apart from the services' data.

The command runs the code under test before the tests' supervisor has started, so it could otherwise edit the tests.
This file runs on the project's own interpreter, which may be old, and imports only the standard library.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

DATABASE_ENDINGS = (".db", ".sqlite", ".sqlite3")
_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER = 4, 36


def main(root: str, command: str) -> int:
    """Run `command`, end its processes, and delete the files it wrote under `root`. Return its exit code.

    The last line printed is a JSON list of the files that were there before, and must be put back.
    """
    with suppress(ImportError, OSError, AttributeError):
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    before = _files(root)
    exit_code = subprocess.call(["bash", "-ec", command], stdin=subprocess.DEVNULL)
    _end_children()
    after = _files(root)
    for path in after:
        if after[path] != before.get(path):
            os.unlink(path)
    print("\n" + json.dumps([path for path in before if before[path] != after.get(path)]))
    return exit_code


def _files(root: str) -> dict[str, tuple[int, int, int]]:
    """Return the inode, size and time of change of each file and link under `root`, but for scratch and databases."""
    skipped = {os.path.join(root, "home"), os.path.join(root, "tmp")}
    found, folders = {}, [root]
    for folder in folders:
        for entry in os.scandir(folder):
            if entry.is_dir(follow_symlinks=False):
                if entry.path not in skipped and entry.name != ".git":
                    folders.append(entry.path)
            elif entry.is_symlink() or not entry.name.endswith(DATABASE_ENDINGS):
                status = entry.stat(follow_symlinks=False)
                found[entry.path] = status.st_ino, status.st_size, status.st_ctime_ns
    return found


def _end_children() -> None:
    """Kill every process that the command left behind. As their subreaper, this process inherits them in turn."""
    while True:
        children = []
        for name in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else []):
            with suppress(OSError), open(f"/proc/{name}/stat", "rb") as file:
                if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    children.append(int(name))
        if not children:
            return
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
