"""Make a project's scripts, metadata and extensions again when a change edits what they are made from.

The first install is made from the task's parent. A later one runs the change's own build code, so it has a
sandbox of its own with no network, and the build tools are fetched beforehand.
"""

from __future__ import annotations

import dataclasses
import datetime
import json
import posixpath
import re
import shlex
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from importlib import resources

from pytest_commitarena.environments import building, indexes
from pytest_commitarena.environments.base import BuiltEnvironment, ProjectTree, read_text
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.environments.workspace import SUPPORT, Workspace
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.python import manifests
from pytest_commitarena.languages.python.manifests import ini, local_projects, pyproject, strings
from pytest_commitarena.languages.python.provision import declared, project, reinstaller
from pytest_commitarena.languages.python.provision.declared import name_in
from pytest_commitarena.languages.python.provision.project_indexes import Indexes
from pytest_commitarena.sandbox.base import ROOT, Backend, Completed, Platform
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import EXECUTABLE, Changes, File, Tree
from pytest_commitarena.util.untrusted import table

COMMAND, REBUILD = "reinstall-project", "rebuild-extensions"
"""The commands in a workspace that make the scripts and metadata, and the compiled extensions."""
_LAUNCHER = f"#!/bin/sh\nexec /env/bin/python -I -S -B {ROOT}/{SUPPORT}/reinstaller.py {{}}\n"
_MAX_BUILT_BYTES = 64 << 20
_BUILD_TIMEOUT_S = 300


@dataclass(frozen=True)
class Reinstallable(BuiltEnvironment):
    """A built environment that knows what its project was installed from."""

    start: Tree = field(default_factory=dict, repr=False)
    """The tree that a change is made to."""
    installed: Tree = field(default_factory=dict, repr=False)
    """The tree of the first install. Its manifest differs from that of `start` if the tests brought one."""
    inputs: dict[str, list[str]] = field(default_factory=dict)
    """For each installed folder, the paths that its install is made from."""


def enable(
    backend: Backend, built: BuiltEnvironment, recipe: Recipe, source: ProjectTree, tests: Changes, day: datetime.date
) -> BuiltEnvironment:
    """Add the commands that build the project again, and the build tools that they need, as of `day`."""
    if not recipe.install:
        return built
    start = trees.apply(source.tree, tests)
    scripts = [path.removeprefix("bin/") for path in built.support if path.startswith("bin/")]
    inputs = {folder: manifests.install_inputs(start, folder, scripts) for folder in recipe.install}
    is_stale = any(manifests.installs_differ(source.tree, start, paths) for paths in inputs.values())
    installed = source.tree if is_stale else start
    repository = f"{ROOT}/{source.folder}"
    projects = {
        f"{repository}/{folder}".rstrip("/"): {
            "inputs": [f"{repository}/{path}" for path in paths],
            "stamp": reinstaller.stamp([installed[path].data if path in installed else b"" for path in paths]),
            "scripts": scripts,
        }
        for folder, paths in inputs.items()
    }
    support = {
        **built.support,
        f"bin/{COMMAND}": File(_LAUNCHER.format('"$@"').encode(), EXECUTABLE),
        "reinstaller.py": File(resources.files(__package__).joinpath("reinstaller.py").read_bytes()),
        "projects.json": File(json.dumps(projects).encode()),
    }
    platform = built.platform
    if recipe.build_tools:  # An environment that compiles extensions has the tools already.
        support[f"bin/{REBUILD}"] = File(_LAUNCHER.format("compile").encode(), EXECUTABLE)
    else:
        mounts = _build_tool_mounts(backend, platform, recipe, source, day)
        platform = dataclasses.replace(platform, tool_mounts=(*platform.tool_mounts, *mounts))
    extended = dataclasses.replace(built, platform=platform, support=support)
    return Reinstallable(**vars(extended), start=start, installed=installed, inputs=inputs)


def update(
    workspace: Workspace,
    open_another: Callable[[Changes], AbstractContextManager[Workspace]],
    fix: Changes,
    timeout: float,
) -> Completed | None:
    """Bring the install in `workspace` up to date with its files. Return the failed step if the change broke it.

    `open_another` opens a copy of the workspace with further changes. A build that fails through no fault of
    the change leaves the first install in place.
    """
    built, tree = workspace.built, workspace.source.tree
    if not isinstance(built, Reinstallable):
        return None
    timeout = timeout if workspace.recipe.build_tools else min(timeout, _BUILD_TIMEOUT_S)
    for folder, paths in built.inputs.items():
        if not manifests.installs_differ(built.installed, tree, paths):
            continue
        with open_another({}) as other:
            done = _run_reinstaller(other, "build", folder, timeout)
        if done.exit_code == 0:
            done = _run_reinstaller(workspace, "install", folder, timeout, done.output)
            if done.exit_code:
                return done
        elif not _lacks_new_tool(built.start, tree, folder, done):
            # Is the change to blame? Build without it, or as the human fix if that has the same manifest.
            fixed = trees.apply(built.start, fix)
            control = built.start if manifests.installs_differ(fixed, tree, paths) else fixed
            with open_another(trees.compare(tree, {**built.generated, **control})) as other:
                if _run_reinstaller(other, "build", folder, timeout).exit_code == 0:
                    return done
    return None


def _run_reinstaller(workspace: Workspace, action: str, folder: str, timeout: float, stdin: bytes = b"") -> Completed:
    launcher = f"{workspace.sandbox.root}/{SUPPORT}/bin/{COMMAND}"
    command = shlex.join([launcher, action, f"{workspace.folder}/{folder}".rstrip("/")])
    return workspace.run(command, timeout=timeout, stdin=stdin, keep=_MAX_BUILT_BYTES)


def _lacks_new_tool(before: Tree, after: Tree, folder: str, failed: Completed) -> bool:
    """Return whether the change asks for a further build tool, and the build failed for want of one."""
    old, new = (set(map(name_in, _declared_tools(tree, folder))) for tree in (before, after))
    return bool(new - old and re.search(rb"ModuleNotFoundError|Unknown\w*Error|Unknown .* hook", failed.output))


def _declared_tools(tree: Tree, folder: str) -> list[str]:
    """Return the project's build requirements, with those that its backend would ask for once it runs."""
    script, config = (read_text(tree, posixpath.join(folder, name)) for name in ("setup.py", "setup.cfg"))
    system = table(pyproject(tree, folder), "build-system")
    backend = str(system.get("build-backend", "setuptools"))
    lines = strings(system.get("requires")) + strings(table(ini(config), "options").get("setup_requires"))
    if listed := re.search(r"setup_requires\s*=\s*[\[(](.*?)[\])]\s*[,)\n]", script, re.DOTALL):
        lines += re.findall(r"""["']([^"']+)["']""", listed[1])
    if backend.startswith("setuptools"):
        lines += ["setuptools", "wheel"]
    elif backend.startswith(("hatchling", "pdm")):
        lines.append("editables")
    return [str(tool) for tool in declared.parse(lines) if tool.url != declared.LOCAL]


def _build_tool_mounts(
    backend: Backend, platform: Platform, recipe: Recipe, source: ProjectTree, day: datetime.date
) -> list[str]:
    """Return the tool mount with the project's build tools, or none if they cannot be had. Most changes need none.

    Commits with one `day` share it. It holds no package of the repository's own, not even one that a tool
    bundles, as that copy might hold the fix. The tool then imports the workspace's.
    """
    own = sorted({*recipe.provides, *(name for name in local_projects(source.tree, source.root) if "/" not in name)})
    as_declared = sorted({line for folder in recipe.install for line in _declared_tools(source.tree, folder)})
    unbounded = project.build_tools(source.tree, recipe.install)
    dated = project.dated(day)
    tries = [(dated, as_declared), (dated, unbounded), ([], as_declared)]
    own_indexes = Indexes.of(recipe)
    # Earlier versions of setuptools cannot make an editable install.
    inputs = {"excludes": File("\n".join(own).encode()), "constraints": File(b"setuptools>=64")}

    def install_build_tools(builder: Builder) -> None:
        sandbox, failure = builder.sandbox, "The build tools could not be installed"
        target = f"{sandbox.env}/build-tools"
        sandbox.put(sandbox.root, inputs)
        pip = ["uv", "pip", "install", f"--python={sandbox.python}", f"--target={target}"]
        pip += ["--excludes=excludes", "--constraints=constraints"]
        commands = []
        for flags, tools in tries:
            options = own_indexes.uv_options(builder, tools)
            commands.append(shlex.join([*pip, *options, *flags, "--", *tools]))
        builder.step(" || ".join(commands), failure)
        for name in own:
            bundled = rf".*vendor[a-z]*/{name.replace('-', '[-_./]')}(\.py|-.*-info)?"
            remove = f"{{ grep -zixE {shlex.quote(bundled)} || true; }} | xargs -0 rm -rf --"
            builder.step(f"find . -print0 | sort -z | {remove}", failure, cwd=target)

    identity = ["build tools", tries, own, own_indexes, indexes.for_python()]
    try:
        return [building.tool_mount(backend, platform, identity, install_build_tools, source.conventions)]
    except BuildError:
        return []
