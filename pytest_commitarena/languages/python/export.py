"""The image and the grader of an exported Python task or task folder, made from `templates/`."""

from __future__ import annotations

import dataclasses
import json
import posixpath
import shlex
from importlib import resources

import jinja2
from packaging.utils import canonicalize_name

from pytest_commitarena.environments import services, workspace
from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.environments.exporting import GRADER_HOME, ExportRequest, archive
from pytest_commitarena.languages.python import recording
from pytest_commitarena.languages.python.environment import (
    declared,
    files,
    leaving_out,
    needs,
    project,
    project_indexes,
)
from pytest_commitarena.languages.python.environment.install import CURRENT
from pytest_commitarena.sandbox.interpreters import RUNNING
from pytest_commitarena.scoring.runner import Runner
from pytest_commitarena.tasks.model import CHECK, Task, to_changes
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import EXECUTABLE, File, Tree


def image_files(request: ExportRequest) -> Tree:
    """Return the Dockerfile, the install script and the requirements of the task's image."""
    environment, source = request.task.environment, ProjectTree("", request.tree, request.task.root)
    recipe, pinned = environment.recipe, bool(environment.pins)
    python = recipe.python if recipe.python[:1].isdigit() else RUNNING
    packages = [*recipe.system_packages, *services.packages(recipe.services)]
    if recipe.build_tools:
        packages.append("build-essential")
    if pinned:
        requirements, install = environment.pins, recipe.install
    else:
        chosen = needs.choose(source, declared.groups(source), (), recipe.given_requirements)
        left_out = set(map(canonicalize_name, recipe.leave_out))
        published = (line for line in chosen.requirements if declared.LOCAL not in line)
        requirements = [line for line in published if leaving_out.name_in(line) not in left_out]
        is_installed = recipe.python != CURRENT and files.is_installable(source.tree, source.root)
        install = [source.root] if is_installed else []
        recipe = project_indexes.declared_in(source, recipe)
        recipe = dataclasses.replace(recipe, indexes=[*recipe.indexes, *chosen.indexes])
    image = request.base_image or f"python:{python}-slim"
    recipe = project_indexes.with_ranks(source, dataclasses.replace(recipe, install=install))
    tools = project.tools_to_preinstall(source.tree, recipe)
    return {
        "Dockerfile": _render("Dockerfile", request, image=image, python=python, packages=packages),
        "install.sh": _render(
            "install.sh",
            request,
            pinned=pinned,
            build_tools=tools or recipe.build_tools,
            is_isolated=not tools,
            recipe=recipe,
            requirements_manifest=project_indexes.uv_manifest(recipe, requirements),
            tools_manifest=project_indexes.uv_manifest(recipe, tools or recipe.build_tools),
            git_init=workspace.git_init(recipe.tag),
        ),
        "requirements.txt": File("".join(f"{line}\n" for line in requirements).encode()),
    }


def grader_files(request: ExportRequest, runner: Runner) -> Tree:
    """Return `grade.sh`, the tests that it restores, and the files with which it runs them."""
    task, recipe = request.task, request.task.environment.recipe
    settings_path, settings_file = _pytest_settings(request)
    script = _render(
        "grade.sh",
        request,
        settings=shlex.quote(f"{request.repository}/{settings_path}") if _fix_has_shared_file(task) else None,
        test_folders=_folders_to_restore(task),
        services=[services.as_nobody(name) for name in recipe.services],
        migrate=recipe.migrate,
        compiled=recipe.install if recipe.build_tools else [],
        is_folder=task.kind == "folder",
    )
    restored = dict(_files_to_restore(request, runner))
    if task.kind != "folder" or _fix_has_shared_file(task):  # Otherwise a folder's `test.sh` finds its own settings.
        restored[settings_path] = settings_file
    common = {"grade.sh": script, "tests.tar": File(archive(restored))}
    return common | (_check_files(task) if task.kind == "folder" else _recorder_files(request, settings_path))


def _fix_has_shared_file(task: Task) -> bool:
    return any(posixpath.basename(edit.path) in files.SHARED_FILES for edit in task.fix)


def _pytest_settings(request: ExportRequest) -> tuple[str, File]:
    """Return the file that the grader gives to pytest's `-c`, so that it reads no settings that an agent wrote.

    It is the file that pytest finds in the task. If the grader leaves that one as the agent has it, it is a copy.
    """
    task, tree = request.task, request.tree
    named = (posixpath.join(task.root, word.partition("::")[0]) for word in task.environment.recipe.test_args)
    known = {*tree, *(folder for path in tree for folder in trees.parents(path))}
    start = posixpath.commonpath([path for path in map(posixpath.normpath, named) if path in known] or [task.root])
    fixed = {edit.path for edit in task.fix}
    for folder in dict.fromkeys([start, *trees.parents(start), ""]):
        for name in (*files.PYTEST_FILES, *files.SHARED_FILES):
            if not (file := tree.get(path := posixpath.join(folder, name))):
                continue
            if name in files.PYTEST_FILES or files.pytest_settings(ProjectTree("", {name: file})):
                return (posixpath.join(folder, f".commitarena-{name}") if path in fixed else path), file
    return posixpath.join(task.root, ".commitarena-pytest.ini"), File(b"[pytest]\n")


def _folders_to_restore(task: Task) -> list[str]:
    """Return the test folders that the grader empties first. The human fix changes nothing in them."""
    return [
        folder
        for folder in task.split.folders
        if trees.is_safe_path(folder) and not any(f"{edit.path}/".startswith(f"{folder}/") for edit in task.fix)
    ]


def _files_to_restore(request: ExportRequest, runner: Runner) -> Tree:
    """Return the tests and the test configuration that the grader puts back, less the files of the human fix."""
    task, source = request.task, ProjectTree("", request.tree, request.task.root)
    fixed = {edit.path for edit in task.fix}
    return {
        path: file
        for path, file in request.tree.items()
        if path not in fixed
        and (
            task.split.is_test(path)
            or runner.is_test_config(source, task.environment, path, file)
            or posixpath.basename(path) in files.SHARED_FILES
        )
    }


def _check_files(task: Task) -> dict[str, File]:
    """Return an archive of a task folder's `test.sh`, made executable, and the files beside it."""
    check = {path: file for path, file in to_changes(task.check).items() if file}
    script = check[CHECK].data
    if not script.startswith(b"#!"):
        script = b"#!/bin/bash\n" + script
    return {"check.tar": File(archive(check | {CHECK: File(script, EXECUTABLE)}))}


def _recorder_files(request: ExportRequest, settings_path: str) -> dict[str, File]:
    """Return the recorder, its job, the tests that must pass, and the script that prints their outcomes."""
    task, recipe = request.task, request.task.environment.recipe
    command = ["python", f"{GRADER_HOME}/{recording.PACKAGE}/launch.py", f"--rootdir={request.cwd}"]
    command += ["-c", f"{request.repository}/{settings_path}", *recipe.options, *recipe.test_args]
    return {
        **{f"{recording.PACKAGE}/{name}": file for name, file in recording.package().items()},
        "job.json": File(json.dumps(recording.job(task, command, request.repository)).encode()),
        "wanted.json": File(json.dumps([*task.fail_to_pass, *task.pass_to_pass], indent=1).encode()),
        "outcomes.py": File(resources.files(__package__).joinpath("templates/outcomes.py").read_bytes()),
    }


def _render(name: str, request: ExportRequest, **fields: object) -> File:
    """Fill in the template `name`. Besides `fields`, it gets the image's folders and the tests' variables."""
    loader = jinja2.PackageLoader(__package__, "templates")
    jinja = jinja2.Environment(
        loader=loader, trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    jinja.filters["quoted"] = shlex.quote
    recipe = request.task.environment.recipe
    variables = {
        key: value.replace("/sandbox/repo", request.repository)
        for key, value in (services.variables(recipe.services) | recipe.test_env).items()
        if key.isidentifier()
    }
    template = jinja.get_template(name)
    text = template.render(repository=request.repository, cwd=request.cwd, variables=variables, **fields)
    return File(text.encode(errors="surrogateescape"), EXECUTABLE if name.endswith(".sh") else trees.REGULAR)
