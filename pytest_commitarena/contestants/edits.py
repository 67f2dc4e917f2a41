"""List the files that an agent has edited so far, without stopping its background jobs or the task's services."""

from __future__ import annotations

import functools
import inspect
import json
import shlex

from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.scoring.changes import MAX_FILES
from pytest_commitarena.tasks.conventions import IGNORED_DIRS
from pytest_commitarena.util import files, records

_TIMEOUT_S = 60
_MAIN = """
import json, sys
job = json.load(sys.stdin)
found = compare(**job)
edits = dict.fromkeys(found["deleted"], "")
for path, _ in found["changed"]:
    edits[path] = fingerprint(get(job["root"], [path], 64 << 20))
print(json.dumps(edits if found["complete"] else None))
"""


def changed_file_hashes(workspace: Workspace) -> dict[str, str] | None:
    """Return a hash of each changed file by its path, empty for a deleted one. None if they cannot be read now.

    `Sandbox.compare` would end every process first, so the same code runs here as an ordinary command.
    """
    sandbox, tree = workspace.sandbox, workspace.source.tree
    known = {path: (file.mode, len(file.data), files.fingerprint(file.data)) for path, file in tree.items()}
    job = {"root": workspace.folder, "known": known, "skip": IGNORED_DIRS, "limit": MAX_FILES}
    command = shlex.join([sandbox.python, "-I", "-S", "-B", "-X", "utf8", "-c", _program()])
    done = sandbox.run(command, timeout=_TIMEOUT_S, stdin=json.dumps(job).encode(), keep=8 << 20)
    try:
        found = records.loads(dict[str, str], done.output)
    except ValueError:
        return None
    return {path: content for path, content in found.items() if set(IGNORED_DIRS).isdisjoint(path.lower().split("/"))}


@functools.cache
def _program() -> str:
    """Return the source of the program that compares the workspace with its starting tree, inside the sandbox."""
    return inspect.getsource(files) + _MAIN
