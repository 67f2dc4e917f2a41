"""bubblewrap shows the host's system folders, but nothing in them that may hold a fix."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from pytest_commitarena import load_tasks, mine, run_task
from pytest_commitarena.environments import toolchains
from pytest_commitarena.errors import SandboxError
from pytest_commitarena.sandbox import interpreters
from pytest_commitarena.sandbox.base import Limits, Platform
from pytest_commitarena.tasks.formats import tasks_file
from pytest_commitarena.tasks.repos.repository import Repository
from pytest_commitarena.util import private_paths
from tests.support import driving
from tests.support.repos import Repo, check, write

SECRET = "the-human-fix"


@pytest.fixture(autouse=True)
def _forget_private_paths(monkeypatch):
    monkeypatch.setattr(private_paths, "_paths", set())


@pytest.fixture
def bubblewrap(get_backend):
    return get_backend("bubblewrap")


@pytest.fixture
def system(missing):
    """A new folder among those that the sandbox shows, with a file `shown` that nothing should hide."""
    if not os.access("/usr/local/share", os.W_OK):
        missing("/usr/local/share cannot be written.")
    with tempfile.TemporaryDirectory(prefix="commitarena-test-", dir="/usr/local/share") as name:
        Path(name).chmod(0o755)
        yield write(Path(name), {"shown": SECRET})


def readable(backend, folder):
    """Return the names in `folder` under which a sandbox can read a file."""
    with backend.start(Platform(interpreters.RUNNING), None, Limits()) as sandbox:
        found = sandbox.run(f"grep -rls '' {folder}", timeout=60).output.decode().split()
    return {Path(path).relative_to(folder).parts[0] for path in found}


def repository(path):
    repo = Repo(path)
    repo.commit("Fix", {"src/fix": SECRET})
    write(path, {"untracked": SECRET})
    return repo


def test_a_clone_is_hidden_when_a_link_to_its_subfolder_is_opened(bubblewrap, system, tmp_path):
    repository(system / "clone")
    assert readable(bubblewrap, system) == {"shown", "clone"}
    (tmp_path / "link").symlink_to(system / "clone/src")
    Repository(str(tmp_path / "link"))
    assert readable(bubblewrap, system) == {"shown"}
    with bubblewrap.build(Platform(interpreters.RUNNING), None, {}) as sandbox:
        assert sandbox.run(f"ls -A {system}/clone", timeout=60).output == b""


def test_all_that_holds_a_clones_history_is_hidden(bubblewrap, system, tmp_path):
    origin = repository(system / "origin")
    origin.git("clone", "--bare", ".", system / "objects.git")
    origin.git("clone", f"--reference={system}/objects.git", f"file://{origin.path}", system / "main")
    origin.git("-C", system / "main", "worktree", "add", system / "other")
    origin.git("-C", system / "main", "worktree", "add", tmp_path / "mine")
    Repository(str(tmp_path / "mine"))
    assert readable(bubblewrap, system) == {"shown"}


def test_the_current_folder_and_the_cache_are_hidden_as_they_are_now(bubblewrap, system, monkeypatch):
    readable(bubblewrap, system)
    monkeypatch.chdir(repository(system / "clone").path / "src")
    monkeypatch.setenv("COMMITARENA_CACHE", str(system / "cache"))
    write(system, {"cache/commitarena-1/trees/fixed": SECRET})
    assert readable(bubblewrap, system) == {"shown"}


@pytest.mark.parametrize(("clone", "prefix"), [("clone", "clone/.tools"), ("clone", "clone"), ("py/lib/clone", "py")])
def test_an_interpreter_works_in_or_around_a_hidden_clone(bubblewrap, system, monkeypatch, clone, prefix):
    real = interpreters.find(interpreters.RUNNING)
    repository(system / clone)
    python = write(system / prefix, {"bin/python3": f'#!/bin/sh\nexec {real} "$@"\n'}) / "bin/python3"
    python.chmod(0o755)
    if not real.is_relative_to("/usr"):
        shutil.copy(real, python)
        library = f"lib/python{interpreters.RUNNING}"
        unused = shutil.ignore_patterns("site-packages", "test", "__pycache__", "config-*")
        shutil.copytree(interpreters.prefix(real) / library, system / prefix / library, ignore=unused)
        for file in interpreters.prefix(real).glob("lib/libpython3*.so*"):
            shutil.copy(file, system / prefix / "lib")
    monkeypatch.setattr(interpreters, "find", lambda _: python)
    Repository(str(system / clone))
    with bubblewrap.start(Platform(interpreters.RUNNING), None, Limits()) as sandbox:
        found = sandbox.run(f"grep -rls {SECRET} {system}; find {system} -name HEAD", timeout=60)
    assert found.output.decode().split() == [f"{system}/shown"]


def test_a_clone_in_a_toolchain_is_not_copied_with_it(tmp_path):
    go = write(tmp_path / "outer/go", {"src/fmt/print.go": ""})
    private_paths.add(tmp_path / "outer", repository(go / "src/clone").path)
    assert toolchains.files_to_copy(go / "src", follows_links=False) == ["fmt/print.go"]


def test_a_system_folder_cannot_be_hidden_and_is_refused(bubblewrap, monkeypatch):
    monkeypatch.chdir("/usr/bin")
    assert readable(bubblewrap, "/usr/bin/absent") == set()
    private_paths.add("/usr/lib")
    with pytest.raises(SandboxError, match=r"/usr/lib .* `sandbox` to docker"):
        readable(bubblewrap, "/usr/bin/absent")


def mine_two(system, options):
    """Mine two clones into one tasks file, with tests that fail if they can read a clone or a tasks file."""
    tasks = []
    for name in ("first", "second"):
        repo = Repo(system / name)
        repo.commit("Start", {f"{name}.py": "TAX = 1\n"})
        test = "import os\n" + check(name, "test_tax", f"TAX == 2 and not os.listdir('{repo.path}')")
        repo.commit("Fix", {f"{name}.py": "TAX = 1 + 1\n", "tests/test_tax.py": test})
        tasks += mine(repo.path, python="current", **options)
    assert len(tasks) == 2
    tasks_file.write(system / "stored/tasks.json", tasks_file.TasksFile(tasks))
    private_paths._paths.clear()
    return tasks


def test_no_way_in_shows_a_clone_a_tasks_file_or_a_run_folder(bubblewrap, system, server, tmp_path):
    options = driving.sandbox_options(bubblewrap)
    first, _ = mine_two(system, options)
    search = f"echo found: $(grep -rls '' {system} | cut -d/ -f6 | sort -u)."

    server.scripts["m"] = [f"{search}; echo TAX = 2 > first.py"]
    run_task(load_tasks(system / "stored/tasks.json")[0], "openai/m", api_base=server.url, no_confirm=True, **options)
    assert "found: shown." in server.told("m")[0]

    server.requests.clear()
    write(system, {"runs/earlier/run.json": "{}"})
    runs = driving.Runs(tmp_path, system / "stored", server, options)
    runs(["m"], "-n1", f"-k{first.id}", out=system / "runs/now")
    assert "found: shown." in server.told("m")[0]

    for path in ("stored", "runs/now"):  # The human fix passes only if its clone is hidden.
        done = driving.commitarena("verify", system / path, "--no-confirm", *driving.flags(options), cwd=tmp_path)
        assert done.status == 0, done.output
