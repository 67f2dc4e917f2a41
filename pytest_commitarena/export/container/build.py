"""Runs during `docker build`: build the task's environment, and leave a workspace and a shell for the agent."""

from __future__ import annotations

import dataclasses
import os
import pickle
import pwd
import shlex
import subprocess
import sys
import time
import zlib
from collections.abc import Mapping
from pathlib import Path

from pytest_commitarena.environments import services
from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.environments.preparing import with_servers_and_files
from pytest_commitarena.environments.workspace import SUPPORT, Workspace, open_workspace
from pytest_commitarena.errors import ArenaError, BuildError
from pytest_commitarena.export import container
from pytest_commitarena.export.container import AGENT, HOME, PRIVATE, BuildRequest, BuildResult
from pytest_commitarena.export.container.backend import DOWNLOADS, InContainer, remove
from pytest_commitarena.sandbox.base import ROOT, Limits
from pytest_commitarena.scoring.runner import Runner
from pytest_commitarena.tasks.model import to_changes
from pytest_commitarena.util import records, trees
from pytest_commitarena.util.trees import EXECUTABLE, File

_AGENT_ID = 60123
_PROFILE = Path("/etc/profile.d/commitarena.sh")
_READ_PROFILE_ONCE = f'[ -n "${{COMMITARENA_ENV:-}}" ] || . {_PROFILE}\n'


def build() -> None:
    container.require_image()
    variables = dict(os.environ)
    os.environ["COMMITARENA_CACHE"] = str(HOME / "cache")
    request = records.loads(BuildRequest, (PRIVATE / container.REQUEST).read_bytes())
    runner: Runner = pickle.loads((PRIVATE / container.RUNNER).read_bytes())
    tree = trees.unpack(zlib.decompress((PRIVATE / container.TREE).read_bytes()))
    parent = ProjectTree(request.key, tree, request.root, request.folder, request.conventions)
    tests = to_changes(request.tests)
    own = {path: tests[path] for path in request.tests_for_building}

    backend = InContainer(variables)
    built = runner.prepare(backend, request.environment, parent, own)
    backend.provide(built.platform, {})
    built = with_servers_and_files(backend, Limits(), parent, own, built, request.environment.recipe)
    remove(DOWNLOADS)
    time.sleep(1)  # An image keeps whole seconds, and the new tests must look newer than what was built without them.

    backend.user = _add_agent()
    source = dataclasses.replace(parent, tree=trees.apply(built.starting_tree(tree, tests), to_changes(request.hidden)))
    recipe = (request.shown_environment or built.environment or request.environment).recipe
    with open_workspace(backend, Limits(), source, built, recipe) as opened:
        _write_service_script(opened)
        _write_profile(services.variables(opened.recipe.services) | opened.sandbox.variables)
    subprocess.run(["git", "config", "--system", "--add", "safe.directory", opened.folder], check=True)
    remove("/testbed")  # SWE-bench applies a patch there, so a base image's own would take it, and never be scored.
    os.symlink(opened.folder, "/testbed")
    (PRIVATE / container.RESULT).write_bytes(pickle.dumps(BuildResult(built, variables["PATH"], sorted(variables))))


def _add_agent() -> int:
    """Add the agent's user unless the base image has it, and return its id. Not every image has `useradd`."""
    if AGENT not in (user.pw_name for user in pwd.getpwall()):
        _append("/etc/passwd", f"{AGENT}:*:{_AGENT_ID}:{_AGENT_ID}::{ROOT}/home:/bin/bash\n")
        _append("/etc/group", f"{AGENT}:*:{_AGENT_ID}:\n")
    return pwd.getpwnam(AGENT).pw_uid


def _write_service_script(workspace: Workspace) -> None:
    """Give the agent a command that starts the services and runs the migration, if the task has any."""
    recipe = workspace.recipe
    steps = [shlex.join(["bash", "-c", services.script(name)]) for name in recipe.services]
    if recipe.migrate:
        steps.append(shlex.join(["bash", "-ec", recipe.migrate]))
    if steps:
        script = "\n".join(["#!/bin/bash", "set -e", f"cd {shlex.quote(workspace.cwd)}", *steps, ""])
        workspace.sandbox.put(f"{ROOT}/{SUPPORT}/bin", {container.START_SERVICES: File(script.encode(), EXECUTABLE)})


def _write_profile(variables: Mapping[str, str]) -> None:
    """Give every bash the workspace's variables, whether it is a login shell, an interactive one or neither.

    Root runs the grader, so it keeps its own home, and has the folders that the agent can write last on its path.
    """
    roots_path = sorted(variables["PATH"].split(":"), key=lambda folder: folder.startswith(f"{ROOT}/"))
    shared = {name: value for name, value in variables.items() if name.isidentifier() and name not in ("PATH", "HOME")}
    lines = [
        'if [ "${EUID:-$(id -u)}" = 0 ]; then',
        f"    export PATH={shlex.quote(':'.join(roots_path))}",
        "else",
        f"    export PATH={shlex.quote(variables['PATH'])} HOME={shlex.quote(variables['HOME'])}",
        "fi",
        *(f"export {name}={shlex.quote(value)}" for name, value in shared.items()),
    ]
    _PROFILE.parent.mkdir(exist_ok=True)
    _PROFILE.write_text("".join(f"{line}\n" for line in lines))
    (HOME / "bash-env").write_text(_READ_PROFILE_ONCE)
    _append("/etc/bash.bashrc", _READ_PROFILE_ONCE)


def _append(path: str, text: str) -> None:
    with open(path, "a") as file:
        file.write(text)


if __name__ == "__main__":
    try:
        build()
    except ArenaError as error:
        sys.exit(f"{error.log if isinstance(error, BuildError) else ''}\n{error}".strip())
