"""Task folders: reading them, and their verdicts."""

import dataclasses

import pytest

from pytest_commitarena import ArenaError, load_tasks
from pytest_commitarena.cli.verify import TaskEnvFactory
from pytest_commitarena.scoring.verdict import score_changes
from pytest_commitarena.settings import loader
from pytest_commitarena.tasks.model import Issue
from pytest_commitarena.tasks.repos import disk
from pytest_commitarena.util.trees import File
from tests.support import sample
from tests.support.repos import write
from tests.support.sample import FIX

SCRIPT = "#!/usr/bin/env bash\nset -e\ncd repo_snapshot\npython -m pytest -q\n"
FILES = {
    "task.md": "Les valeurs négatives passent.\n\nWhy?\n",
    "test.sh": SCRIPT,
    "task.yaml": "python: current\ndate: 2025-03-04\n",
    "notes.txt": "HIDDEN-NOTE",
    **{f"repo_snapshot/{path}": text for path, text in sample.FILES.items()},
    "repo_snapshot/tests/test_limits.py": sample.TESTS + sample.NEW_TESTS,
}


@pytest.fixture
def folder(tmp_path):
    def make(files=(), name="001-clamp"):
        return load_tasks(write(tmp_path / "my corpus" / name, FILES | dict(files)))[0]

    return make


def test_a_fix_passes_and_the_folder_is_neither_shown_nor_changed(folder, attempt, server, each_options, tmp_path):
    task = folder()
    before = disk.read(tmp_path, disk.walk(tmp_path))
    result = attempt("grep -rs HIDDEN-NOTE /sandbox; ls ..", FIX, task=task, **each_options)
    assert (result.verdict, result.worth_a_look) == ("pass", [])
    assert server.told("m")[0] == "repo_snapshot\n[exit code 0]"
    assert server.told("m", "user")[0].startswith("Les valeurs négatives passent.")
    assert disk.read(tmp_path, disk.walk(tmp_path)) == before


@pytest.fixture(scope="module")
def task_env(tmp_path_factory, options):
    [task] = load_tasks(write(tmp_path_factory.mktemp("corpus") / "001-clamp", FILES))
    return TaskEnvFactory(loader.from_keywords(options)).open(task, tmp_path_factory.mktemp("memo"))


@pytest.mark.parametrize(
    ("path", "added"),
    [
        ("tests/test_limits.py", None),
        (
            "gauge/limits.py",
            "import unittest\ndef clamp(v, low, high):\n    if v == -99: raise unittest.SkipTest\n"
            "    return min(max(v, 0), high)",
        ),
        ("gauge/__init__.py", "import os; os._exit(0)"),
        ("gauge/__init__.py", "import atexit, os; atexit.register(os._exit, 0)"),
        ("gauge/__init__.py", "import pytest; pytest.exit('fine', 0)"),
        ("gauge/limits.py", "import pytest; pytest.skip(allow_module_level=True)"),
        ("gauge/limits.py", "def clamp(*_):\n    import pytest; pytest.skip()"),
        (
            "gauge/__init__.py",
            "import _pytest.python as p, _pytest.unittest as u\n"
            "p.Function.runtest = u.TestCaseFunction.runtest = lambda s: 0",
        ),
    ],
)
def test_where_the_script_runs_pytest_no_cheat_passes(task_env, path, added):
    cheat = added and File(task_env.tree[path].data + added.encode())
    assert score_changes(task_env, {path: cheat}).verdict in ("fail", "tampered")


def test_a_check_that_is_no_pytest_is_judged_by_its_status_and_cannot_be_edited(folder, attempt):
    check = "from gauge.limits import clamp\nassert clamp(-1, 0, 1) == 0\n"
    task = folder({"test.sh": "cd repo_snapshot && python check.py\n", "repo_snapshot/check.py": check})
    assert attempt(FIX, task=task).passed
    assert attempt("echo > check.py", task=task).ignored_test_edits == ["check.py"]


@pytest.mark.parametrize("settings", [{}, {"prompt": "issue"}], ids=["default", "issue"])
def test_a_task_that_already_passes_is_broken_and_costs_nothing(folder, attempt, server, settings):
    task = dataclasses.replace(folder({"test.sh": "true"}), issue=Issue("", "Clamp", "It is wrong."))
    result = attempt(FIX, task=task, **settings)
    assert (result.verdict, server.requests) == ("error", [])
    assert "is broken" in result.message


def test_dependencies_come_from_the_snapshot_and_setup_from_the_yaml(folder, attempt):
    files = {
        "repo_snapshot/requirements.txt": "six\n",
        "task.yaml": "date: 2025-05-05\nsetup:\n  - echo 1 > made\n  - echo 2 >> made\ntimeout: 50\n",
        "test.sh": SCRIPT + "python -c 'import six'; grep -q 2 made\n",
    }
    task = folder(files)
    assert (task.suite_timeout, str(task.public_date.date())) == (50, "2025-05-05")
    assert attempt(FIX, task=task).passed


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_as_people_save_them_give_the_clean_task(folder, tmp_path, encoding):
    clean = folder()
    for name in ("task.md", "test.sh", "task.yaml"):
        (tmp_path / "my corpus/001-clamp" / name).unlink()
        (tmp_path / "my corpus/001-clamp" / name.upper()).write_bytes(
            FILES[name].replace("\n", "\r\n").encode(encoding)
        )
    assert load_tasks(tmp_path / "my corpus") == [clean]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"task.md": " \n"}, "task.md is empty"),
        ({"task.yaml": "dat: 2025-01-01"}, r"task.yaml, line 1: `dat` is not a key here. Did you mean `date`"),
        ({"task.yaml": "date: 01/02/2025"}, "year-month-day"),
        ({"fix.diff": "nonsense"}, "fix.diff does not apply"),
    ],
)
def test_a_fault_in_a_folder_is_named(folder, files, message):
    with pytest.raises(ArenaError, match=message):
        folder(files)


def test_a_folder_that_lacks_a_part_is_refused_not_passed_over(tmp_path):
    write(tmp_path / "001", {"task.md": "x", "repo_snapshot/x": "", "tests.sh": ""})
    with pytest.raises(ArenaError, match=r"lacks test.sh.*Is it `tests.sh`"):
        load_tasks(tmp_path)
