"""Find a project's command for migrations, and run it in a sandbox."""

from __future__ import annotations

import inspect
import json
import posixpath
import re
import shlex

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.environments.services import migration_guard
from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.sandbox.base import Sandbox
from pytest_commitarena.util.text import printable, shorten, some
from pytest_commitarena.util.trees import Tree

TIMEOUT_S = 300
FAILED = "The `migrate` command failed"
_SCRIPT = re.compile(r"(?:(?:scripts?|bin)/)?(?:pre[-_]?start|migrate)\.sh")
_NOT_THE_PROJECT = re.compile(r"(?:tests?|examples?|demos?|docs?|migrations)/")


def commands(source: ProjectTree) -> list[str]:
    """Return the commands that may create the project's tables, the likeliest first."""
    paths = sorted(source.paths(), key=lambda path: (path.count("/"), path))
    found = []
    for entry in source.conventions.migration_commands:
        name, _, command = entry.partition(" ")
        pattern = re.compile(rf"(?:[^/]+/)?{re.escape(name)}")
        fitting = (path for path in paths if pattern.fullmatch(path))
        if path := next((one for one in fitting if not _NOT_THE_PROJECT.match(one.removesuffix(name))), None):
            folder = path.removesuffix(name).rstrip("/")
            found.append(f"cd {shlex.quote('./' + folder)} && {command}" if folder else command)
    return found + [f"bash {path}" for path in paths if _SCRIPT.fullmatch(path)]


def run(sandbox: Sandbox, command: str, cwd: str, folder: str, tree: Tree) -> None:
    """Run `command` in `cwd`, then put back what it changed of `tree`, which lies in `folder`.

    Only the services' data and SQLite files are kept. Raises `BrokenTask` if the command fails.
    """
    guard = shlex.join([sandbox.python, "-I", "-S", "-", sandbox.root, command])
    code = inspect.getsource(migration_guard).encode()
    done = sandbox.run(f"exec {guard}", timeout=TIMEOUT_S, cwd=cwd, stdin=code, keep=4 << 20)
    output, _, last = printable(done.output).rstrip().rpartition("\n")
    try:
        changed = [posixpath.relpath(path, folder) for path in json.loads(last)]
    except (ValueError, TypeError):
        changed, output = None, f"{output}\n{last}"
    if done.exit_code or changed is None:
        cause = f"it reached the limit on {done.limit}" if done.limit else _last_error(output)
        raise BrokenTask(f"{FAILED} ({command.partition(chr(10))[0]}): {cause}\n{shorten(output, 4000)}")
    if foreign := [path for path in changed if path not in tree]:
        raise BrokenTask(f"{FAILED}: it changed {printable(some(foreign))}. Keep the services' files under $TMPDIR.")
    if changed:
        sandbox.put(folder, {path: tree[path] for path in changed})


def _last_error(output: str) -> str:
    """Return the last line of `output` that names an error, or else its last line."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r"(?:Error|Exception|ERROR|FAILED)\b.*: ", line[:500])]
    return (errors or lines or ["it printed nothing"])[-1][:300]
