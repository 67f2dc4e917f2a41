"""What another harness needs to run a task: an image's build context, and a self-contained grader."""

from __future__ import annotations

import io
import json
import posixpath
import shlex
import tarfile
from importlib import resources

import jinja2

from pytest_commitarena.environments import services, workspace
from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.errors import InputError
from pytest_commitarena.languages.python import recording
from pytest_commitarena.languages.python.environment import declared, files, needs
from pytest_commitarena.languages.python.runner import Pytest
from pytest_commitarena.sandbox.interpreters import RUNNING
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks import diffs, snapshots
from pytest_commitarena.tasks.model import CHECK, SNAPSHOT, Task, to_changes
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import EXECUTABLE, LINK, File, Tree

GRADER_HOME = "/tests"


class ExportBundle:
    def __init__(self, task: Task, settings: Settings) -> None:
        if task.runner not in ("pytest", "script"):
            raise InputError(f"Only Python tasks and task folders can be exported, and {task.id} is for {task.runner}.")
        self.task, self._settings = task, settings
        self.parent = snapshots.read(task, settings.repo)
        self.tree = trees.apply(self.parent, to_changes(task.tests))
        self.repository = f"/task/{SNAPSHOT}" if task.kind == "folder" else "/testbed"
        self.cwd = posixpath.normpath(f"{self.repository}/{task.root}")

    @property
    def fix(self) -> bytes:
        return diffs.to_diff(self.tree, to_changes(self.task.fix))

    def context(self) -> Tree:
        """The image has the failing code with its new tests, as our own agent's workspace has."""
        environment, source = self.task.environment, ProjectTree("", self.tree, self.task.root)
        recipe, pinned = environment.recipe, bool(environment.pins)
        python = recipe.python if recipe.python[:1].isdigit() else RUNNING
        own = [source.root] * (recipe.python != "current" and files.is_installable(self.tree, source.root))
        fields = {
            "image": self._settings.base_image or f"python:{python}-slim",
            "python": python,
            "packages": [
                *recipe.system_packages,
                *services.packages(recipe.services),
                *["build-essential"] * bool(recipe.build_tools),
            ],
            "pinned": pinned,
            "build_tools": recipe.build_tools,
            "indexes": [index.partition("=")[2] if not index.startswith("http") else index for index in recipe.indexes],
            "git_init": workspace.git_init(recipe.tag),
            "install": recipe.install if pinned else own,
            "setup": recipe.setup or "",
        }
        requirements = environment.pins or [
            line
            for line in needs.choose(source, declared.groups(source), ()).requirements
            if declared.LOCAL not in line
        ]
        return {
            "Dockerfile": self._render("Dockerfile", **fields),
            "install.sh": self._render("install.sh", **fields),
            "requirements.txt": File("".join(f"{line}\n" for line in requirements).encode()),
            "repo.tar": File(archive(self.tree)),
        }

    def grader(self) -> Tree:
        """Files for `GRADER_HOME`, of which `grade.sh` exits with 0 for a pass."""
        task, source, runner = self.task, ProjectTree("", self.tree, self.task.root), Pytest()
        recipe, fix = task.environment.recipe, to_changes(task.fix)
        guarded = {
            path: file
            for path, file in self.tree.items()
            if path not in fix
            and (
                task.split.is_test(path)
                or runner.is_test_config(source, task.environment, path, file)
                or posixpath.basename(path) in files.SHARED_FILES
            )
        }
        fields = {
            "test_folders": [
                folder
                for folder in task.split.folders
                if trees.is_safe_path(folder) and not any(f"{path}/".startswith(f"{folder}/") for path in fix)
            ],
            "services": [services.as_nobody(name) for name in recipe.services],
            "compiled": recipe.install if recipe.build_tools else [],
            "is_folder": task.kind == "folder",
        }
        made = {"grade.sh": self._render("grade.sh", **fields), "tests.tar": File(archive(guarded))}
        if task.kind == "folder":
            check = {path: file for path, file in to_changes(task.check).items() if file}
            script = check[CHECK].data if check[CHECK].data.startswith(b"#!") else b"#!/bin/bash\n" + check[CHECK].data
            return made | {"check.tar": File(archive(check | {CHECK: File(script, EXECUTABLE)}))}
        command = [
            "python",
            f"{GRADER_HOME}/{recording.PACKAGE}/launch.py",
            f"--rootdir={self.cwd}",
            *recipe.options,
            *recipe.test_args,
        ]
        return {
            **made,
            **{f"{recording.PACKAGE}/{name}": file for name, file in recording.package().items()},
            "job.json": File(json.dumps(recording.job(task, command, self.repository)).encode()),
            "wanted.json": File(json.dumps([*task.fail_to_pass, *task.pass_to_pass], indent=1).encode()),
            "outcomes.py": File(resources.files(__package__).joinpath("templates/outcomes.py").read_bytes()),
        }

    def _render(self, name: str, **fields: object) -> File:
        loader = jinja2.PackageLoader(__package__, "templates")
        environment = jinja2.Environment(
            loader=loader, trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
        )
        environment.filters["quoted"] = shlex.quote
        recipe = self.task.environment.recipe
        variables = services.variables(recipe.services) | recipe.test_env
        variables = {
            key: value.replace("/sandbox/repo", self.repository)
            for key, value in variables.items()
            if key.isidentifier()
        }
        text = environment.get_template(name).render(
            repository=self.repository, cwd=self.cwd, variables=variables, **fields
        )
        return File(text.encode(errors="surrogateescape"), EXECUTABLE if name.endswith(".sh") else trees.REGULAR)


def archive(tree: Tree) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for path, file in tree.items():
            member = tarfile.TarInfo(path)
            member.mtime, member.mode = 1_600_000_000, file.mode & 0o777 or 0o777
            if file.mode == LINK:
                member.type, member.linkname = tarfile.SYMTYPE, file.data.decode(errors="surrogateescape")
            else:
                member.size = len(file.data)
            tar.addfile(member, io.BytesIO(file.data))
    return buffer.getvalue()
