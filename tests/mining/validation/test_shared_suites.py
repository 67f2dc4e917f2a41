"""A long suite is run whole for one commit only, and the verdicts on its neighbours' tasks are still right."""

import dataclasses
import json
import logging

import pytest
from filelock import FileLock

from pytest_commitarena import load_tasks, mine
from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.mining.rejections import Reason
from pytest_commitarena.mining.validation import shared_suites
from pytest_commitarena.registry import Registry
from pytest_commitarena.scoring.required import with_exact_lists
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.scoring.verdict import score_changes
from pytest_commitarena.settings import loader
from pytest_commitarena.tasks.repos import snapshots
from pytest_commitarena.util.trees import File
from tests.support.driving import commitarena, flags
from tests.support.repos import Repo, check

MANY = "import pytest\n\n\n@pytest.mark.parametrize('n', range(220))\ndef test_n(n):\n    assert n >= 0\n"
UNITS = (
    "import pytest\nfrom units import *\n\n\n"
    "@pytest.mark.parametrize('name', NAMES)\ndef test_name(name):\n    assert works(name)\n"
)


def units(names, works="True"):
    return f"NAMES = {names!r}\n\n\ndef works(name):\n    return {works}\n"


def build(path, title="start"):
    """The newest fix runs the whole suite. At the older one, the unchanged test files behave differently."""
    repo = Repo(path)
    start = {"one.py": "ONE = 0\n", "two.py": "TWO = 0\n", "far.py": "FAR, LATE = 1, 0\n"}
    start |= {"units.py": units(["kept", "old"]), "tests/test_many.py": MANY, "tests/test_names.py": UNITS}
    start |= {"tests/test_distant.py": check("far", "test_far", "FAR == 1")}
    start |= {"tests/test_late.py": check("far", "test_late", "LATE == 1")}
    start |= {"tests/test_also.py": check("one", "test_also", "ONE == 1 and ALSO")}
    repo.commit(title, start | {"pytest.ini": "[pytest]\n"})
    repo.commit("fix", {"one.py": "ONE = ALSO = 1\n", "tests/test_one.py": check("one", "test_one", "ONE == 1")})
    repo.commit("other work", {"far.py": "FAR, LATE = 1, 1\n", "units.py": units(["kept", "new"])})
    repo.commit("fix", {"two.py": "TWO = 2\n", "tests/test_two.py": check("two", "test_two", "TWO == 2")})
    return repo


@pytest.fixture(scope="session")
def tasks(shared_folder, options):
    folder = shared_folder / "shared-suite"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(shared_suites.SharedSuite, "is_long", True)
                mine(build(folder / "project").path, out=folder, python="current", jobs=1, **options)
    return load_tasks(folder / "tasks.json")


@pytest.fixture
def open_task(options, shared_folder):
    def open_(task, memo=shared_folder / "shared-suite"):
        registry = Registry(loader.from_keywords(options))
        return TaskEnv(
            registry.sandbox_config(memo),
            registry.runner(task.runner),
            task,
            snapshots.read(task),
            conventions=registry.conventions,
        )

    return open_


@pytest.fixture
def older(tasks, open_task):
    return open_task(tasks[1])


def changed(task_env, **texts):
    return task_env.fix | {f"{name}.py": File(text.encode()) for name, text in texts.items()}


def test_a_task_of_a_long_suite_lists_only_what_ran_at_its_own_commit(tasks):
    newer, older = tasks
    assert older.shared_run.commit == newer.commit
    assert (older.fail_to_pass, older.pass_to_pass) == (["tests/test_one.py::test_one"], [])


def test_a_large_but_short_suite_runs_whole_once_for_each_commit(repo, mined, monkeypatch, caplog):
    monkeypatch.setattr(shared_suites.SharedSuite, "is_long", False)
    with caplog.at_level(logging.INFO, "pytest_commitarena"):
        older = mined(source=build(repo.path.with_name("short"), "start, with a short suite").path, jobs=1).tasks[1]
    assert caplog.text.count("all tests") == 2
    assert older.fail_to_pass == ["tests/test_one.py::test_one"]
    assert "tests/test_names.py::test_name[old]" in older.pass_to_pass
    assert {"tests/test_late.py::test_late", "tests/test_names.py::test_name[new]"}.isdisjoint(older.pass_to_pass)


def test_a_fix_that_breaks_another_file_of_a_short_suite_is_no_task(repo, mined, monkeypatch):
    monkeypatch.setattr(shared_suites.SharedSuite, "is_long", False)
    old = {"tests/test_many.py": MANY, "tests/test_old.py": check("one", "test_old", "ONE == 0")}
    repo.commit("start", old | {"one.py": "ONE = 0\n", "two.py": "TWO = 0\n", "pytest.ini": "[pytest]\n"})
    breaks = repo.commit("fix", {"one.py": "ONE = 1\n", "tests/test_one.py": check("one", "test_one", "ONE == 1")})
    repo.commit("fix", {"two.py": "TWO = 2\n", "tests/test_two.py": check("two", "test_two", "TWO == 2")})
    assert mined(jobs=1).reasons[breaks] == Reason.BREAKS


def test_a_file_that_cannot_be_loaded_is_no_blocked_suite(repo, mined, monkeypatch):
    monkeypatch.setattr(shared_suites.SharedSuite, "is_long", True)
    repo.commit("start", {"one.py": "", "tests/test_many.py": MANY, "pytest.ini": "[pytest]\n"})
    repo.commit("fix", {"one.py": "ONE = 1\n", "tests/test_one.py": f"from one import ONE\n{MANY}"})
    (task,) = mined().tasks
    assert (len(task.fail_to_pass), bool(task.shared_run), "blocked_suite" in task.labels) == (220, True, False)


def test_whole_suites_gives_exact_lists(repo, mined):
    older = mined(source=build(repo.path.with_name("exact")).path, whole_suites=True, rev="HEAD~2").tasks[0]
    assert older.shared_run is None
    assert older.fail_to_pass == ["tests/test_also.py::test_also", "tests/test_one.py::test_one"]
    assert "tests/test_late.py::test_late" not in older.pass_to_pass


def test_a_test_that_is_gone_or_fails_at_this_commit_decides_nothing(older):
    assert score_changes(older, older.fix).verdict == "pass"
    other = score_changes(older, changed(older, one="ONE = 1\nALSO = 2\n"))
    assert (other.verdict, other.warnings) == ("pass", [])
    noop = score_changes(older, {})
    assert (noop.verdict, noop.still_failing) == ("fail", older.task.fail_to_pass)


def test_breaking_an_unrelated_module_fails(older):
    score = score_changes(older, changed(older, far="FAR, LATE = 2, 0\n"))
    assert (score.verdict, score.broken) == ("fail", ["tests/test_distant.py::test_far"])


@pytest.mark.parametrize("text", [units(["kept", "old"], "name != 'old'"), units(["kept"])], ids=["fails", "gone"])
def test_breaking_a_test_that_the_list_lacks_fails(older, text):
    assert "tests/test_names.py::test_name[old]" not in older.task.pass_to_pass
    score = score_changes(older, changed(older, units=text))
    assert (score.verdict, score.broken) == ("fail", ["tests/test_names.py::test_name[old]"])


def test_a_half_fix_that_an_old_test_refutes_fails(older):
    score = score_changes(older, changed(older, one="ONE, ALSO = 1, 0\n"))
    assert (score.verdict, score.broken) == ("fail", ["tests/test_also.py::test_also"])


def test_a_machine_on_which_the_human_fix_fails_many_listed_tests_gives_no_verdict(tasks, open_task):
    task = dataclasses.replace(tasks[1], pass_to_pass=[f"tests/test_many.py::test_n[{n}]" for n in range(220)])
    task_env = open_task(with_test_file(task, "tests/test_many.py", "import lost\n"))
    with pytest.raises(BrokenTask, match=r"the human fix fails .*test_many"):
        score_changes(task_env, changed(task_env, one="ONE = ALSO = True\n"))


def test_in_a_long_suite_a_change_that_leaves_its_tests_failing_runs_only_those(tasks, open_task, caplog):
    task_env = open_task(dataclasses.replace(tasks[1], suite_seconds=600))
    with caplog.at_level(logging.INFO, "pytest_commitarena"):
        score = score_changes(task_env, changed(task_env, one="ONE = 5\n"))
    assert (score.verdict, score.still_failing) == ("fail", task_env.task.fail_to_pass)
    assert ("1 test unit(s)" in caplog.text, "all tests" in caplog.text) == (True, False)
    assert score_changes(task_env, changed(task_env, far="FAR = LATE = 0\n")).broken


def test_an_export_has_the_exact_list(tasks, shared_folder, tmp_path, options):
    source = shared_folder / "shared-suite/tasks.json"
    done = commitarena("export", "swebench", source, f"--out={tmp_path / 'out'}", *flags(options), cwd=tmp_path)
    assert done.status == 0, done.output
    listed = json.loads((tmp_path / "out/instances.jsonl").read_text().splitlines()[1])["PASS_TO_PASS"]
    assert [name in str(listed) for name in ("[old]", "[new]", "test_late", "test_also")] == [True, False, False, False]


def with_test_file(task, path, text):
    return dataclasses.replace(task, tests=[*task.tests, dataclasses.replace(task.tests[0], path=path, text=text)])


@pytest.mark.parametrize("value", [0, 1], ids=["spoils the fix", "hides the bug"])
def test_a_test_that_an_earlier_file_affects_is_judged_in_its_own_file(tasks, open_task, value):
    task_env = open_task(with_test_file(tasks[1], "tests/test_aaa.py", f"import one\none.ONE = {value}\n"))
    scores = [score_changes(task_env, changes) for changes in (task_env.fix, {"one.py": File(b"ONE = 0  # edited\n")})]
    assert [score.verdict for score in scores] == ["pass", "fail"]
    with pytest.raises(BrokenTask, match="only when their files are run by themselves"):
        with_exact_lists(task_env.with_task(not_scored=["tests/test_also.py::test_also"]))


def test_other_files_standing_failures_and_crashes_do_not_affect_a_commit(repo, mined):
    crash = "import os\nfrom one import *\n\n\ndef test_one():\n    assert ONE or os._exit(1)\n"
    start = {"one.py": "ONE = 0\n", "two.py": "TWO = 0\n", "tests/test_many.py": MANY, "tests/test_one.py": crash}
    repo.commit("start", start | {"pytest.ini": "[pytest]\n", "tests/test_net.py": check("os", "test_net", "False")})
    crashed = repo.commit("fix", {"one.py": "ONE = 1\n", "tests/test_one.py": f"{crash}    assert ONE == 1\n"})
    skip = "import pytest\npytest.skip('no printer', allow_module_level=True)\n"
    skipped = repo.commit("print", {"two.py": "TWO = 1\n", "tests/test_print.py": skip})
    repo.commit("break it again", {"one.py": "ONE = 0  # again\n"})
    repo.commit("fix", {"two.py": "TWO = 2\n", "tests/test_two.py": check("two", "test_two", "TWO == 2")})
    found = mined(jobs=1)
    assert (found.tasks[1].commit, found.tasks[1].fail_to_pass) == (crashed, ["tests/test_one.py::test_one"])
    assert found.reasons[skipped] == Reason.NOT_RUN
