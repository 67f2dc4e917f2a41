"""Look for a copy of the human fix where a model could read it: a dependency may ship a later version."""

from __future__ import annotations

import posixpath
import shlex
from collections.abc import Iterator, Sequence

from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.util import records
from pytest_commitarena.util.files import decode_path
from pytest_commitarena.util.text import some

_MAX_CANDIDATES = 200
_TIMEOUT_S = 900
_FIND_ANYWHERE = r"find / \( -path /proc -o -path /sys \) -prune -o"


def require_none(task_env: TaskEnv, *, everywhere: bool = False, tool_mounts: Sequence[str] = ()) -> None:
    """Raise `BrokenTask` if a copy of the human fix can be read in the task's sandbox. See `find`."""
    if leaks := find(task_env, everywhere=everywhere, tool_mounts=tool_mounts):
        remedy = "Remove the task, or take that copy out of `setup` or the image."
        if any(tool_mount in leak for tool_mount in tool_mounts for leak in leaks):
            remedy = "This agent comes with a later version of your project, so it cannot be judged on the task."
        raise BrokenTask(f"The fix of {task_env.task.id} can be read in the sandbox, at {some(leaks)}. {remedy}")


def find(task_env: TaskEnv, *, everywhere: bool = False, tool_mounts: Sequence[str] = ()) -> list[str]:
    """Return the paths of copies of the human fix in the task's sandbox.

    A copy holds every line that the fix adds to one file, and most of that file's other lines. The fix's file names are
    looked for in the environment, the tool mounts and the workspace. With `everywhere`, every file of the environment
    and the workspace is read, and the names are looked for in the whole sandbox, as they always are in the team's own
    image. No model ever gets this sandbox.
    """

    def search() -> bytes:
        with task_env.open(tool_mounts=tool_mounts) as workspace:
            return records.dumps(sorted(set(_search(task_env, workspace, everywhere)))).encode()

    return records.loads(list[str], task_env.once(("leaks", everywhere, tool_mounts), search)) if task_env.fix else []


def _search(task_env: TaskEnv, workspace: Workspace, everywhere: bool) -> Iterator[str]:
    yield from _installed_in_tool_mounts(task_env, workspace)
    has_image = bool(task_env.task.environment.recipe.image)
    if has_image:
        yield from _clones_with_fix(task_env, workspace)
    wanted = {}
    for path, file in task_env.fix.items():
        whole = _lines(file.data if file else b"")
        old = _lines(task_env.tree[path].data if path in task_env.tree else b"")
        if sum(map(len, whole - old)) >= 8:
            wanted[path] = whole - old, whole
    if not wanted:
        return
    sandbox = workspace.sandbox
    names = " -o ".join(f"-name {shlex.quote(posixpath.basename(path))}" for path in wanted)
    ours = shlex.join([sandbox.env, sandbox.root])
    finders = [f"find {ours} -type f \\( {names} \\) -print0"]
    if everywhere:
        finders = [f"find {ours} -type f -print0"]
    if (everywhere or has_image) and task_env.sandbox_config.backend.name != "unconfined":
        finders.append(f"{_FIND_ANYWHERE} -type f \\( {names} \\) -print0")
    if sandbox.kits:
        finders.append(f"find {shlex.join(sandbox.kits)} -type f \\( {names} \\) -print0")
    patterns = b"\n".join(max(added, key=len) for added, _ in wanted.values())
    script = (
        f'p=$(mktemp); cat > "$p"; {{ {"; ".join(finders)}; }} 2>/dev/null | LC_ALL=C xargs -0 grep -lsF -f "$p" '
        "/dev/null"
    )
    output = sandbox.run(script, timeout=_TIMEOUT_S, stdin=patterns).output
    paths = [decode_path(line).lstrip("/") for line in output.splitlines() if line.startswith(b"/")]
    for candidate in paths[:_MAX_CANDIDATES]:
        inside = f"/{candidate}".removeprefix(f"{workspace.folder}/")
        if inside in task_env.parent.tree or task_env.is_test(inside):
            continue  # The human saw these too.
        for file in sandbox.get("/", [candidate], 1 << 30).values():
            lines = _lines(file.data)
            if any(added <= lines and len(whole & lines) > len(whole) / 2 for added, whole in wanted.values()):
                yield f"/{candidate}"


def _clones_with_fix(task_env: TaskEnv, workspace: Workspace) -> list[str]:
    """Return the git folders in the sandbox whose history has the fix. `COPY . .` leaves one in an image."""
    commit = shlex.quote(task_env.task.commit or "0" * 40)
    script = f"""{_FIND_ANYWHERE} -type d -name objects -print 2>/dev/null | while read -r folder; do
        GIT_OBJECT_DIRECTORY="$folder" git cat-file -e {commit} 2>/dev/null && dirname "$folder"
    done"""
    done = workspace.run(script, timeout=_TIMEOUT_S)
    return [decode_path(line) for line in done.output.splitlines() if line.startswith(b"/")]


def _installed_in_tool_mounts(task_env: TaskEnv, workspace: Workspace) -> list[str]:
    """Return where the project itself is installed in a tool mount, as a dependency of an external agent.

    Such a copy is recent, so it holds the fix, however that was rewritten since.
    """
    names = [
        pattern.format(name.replace("-", "_"))
        for name in task_env.task.environment.recipe.provides
        for pattern in task_env.conventions.installed_copy_patterns
    ]
    if not (names and workspace.sandbox.kits):
        return []
    tests = [word for name in names for word in ("-o", "-iname", name)][1:]
    done = workspace.sandbox.run(
        shlex.join(["find", *workspace.sandbox.kits, "-maxdepth", "6", "(", *tests, ")"]), timeout=_TIMEOUT_S
    )
    return [decode_path(line) for line in done.output.splitlines() if line.startswith(b"/")]


def _lines(data: bytes) -> set[bytes]:
    return {line.strip() for line in data.splitlines() if line.strip() and b"\0" not in line}
