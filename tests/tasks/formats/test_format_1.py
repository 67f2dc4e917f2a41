"""Files of commitarena 0.1, in the form that it writes them."""

import json

import pytest

from pytest_commitarena import ArenaError, load_run, load_tasks, run_task
from pytest_commitarena.tasks.formats import tasks_file
from pytest_commitarena.tasks.repos.git import git
from tests.support import sample

PROMPT = (
    "The repository in /work has a bug.\n\n```diff\n+assert folder == '/work/x'\n```\n\n"
    "Current failure output (truncated):\n\n```\n/work/gauge/limits.py:2: Error\n```\n\nFix it."
)


@pytest.fixture
def old(task, sample_folder):
    return {
        "id": "old-1",
        "repo": "/gone",
        "commit": task.commit,
        "parent": task.parent,
        "date": "2025-05-03T12:00:00+02:00",
        "prompt": PROMPT,
        "fail_to_pass": ["tests.test_limits.LimitTests::test_far_below", "tests.test_limits::test_below"],
        "pass_to_pass": ["tests.test_odd::test_odd[a.b::c]"],
        "test_files": {
            "tests/test_limits.py": sample.TESTS + sample.NEW_TESTS,
            "tests/test_odd.py": "import pytest\n@pytest.mark.parametrize('x', ['a.b::c'])\ndef test_odd(x): pass\n",
            "tests/test_units.py": None,
        },
        "gold_patch": git(sample_folder / "gauge", "diff", task.parent, task.commit, "--", "gauge").decode(),
        "image": "commitarena-gauge:1",
        "env": {"python": "3.11", "setup": "test -d /work/gauge && python -c 'import six'", "extra_packages": "six"},
        "source_files": ["gauge/limits.py"],
        "title_hint": "Clamp",
    }


@pytest.fixture
def read(tmp_path, sample_folder):
    def read(old):
        (tmp_path / "old.json").write_text(json.dumps({"format": 1, "meta": {"rev": "HEAD"}, "tasks": [old]}))
        return load_tasks(tmp_path / "old.json", repo=sample_folder / "gauge")[0]

    return read


def test_a_task_is_read_with_its_ids_mapped_and_runs_with_its_packages(old, read, task, options):
    found = read(old)
    assert (found.fail_to_pass, found.pass_to_pass) == (sample.FAILING, ["tests/test_odd.py::test_odd[a.b::c]"])
    assert (found.fix, found.date) == (task.fix, task.date)
    assert run_task(found, "builtin/gold", no_confirm=True, **options).passed


def test_the_prompt_does_not_name_that_tools_folder(old, read):
    assert read(old).prompt == "This repository has a bug.\n\n```diff\n+assert folder == '/work/x'\n```\n\nFix it."


@pytest.mark.parametrize("packages", ["pytest==9.2.0 'six>=1'", ["pytest==9.2.0", "six>=1"]])
def test_extra_packages_are_shell_words(old, read, packages):
    old["env"] = {"setup": "pip install --no-cache-dir -e .", "extra_packages": packages}
    assert read(old).environment.recipe.setup == "pip install pytest==9.2.0 'six>=1'"


def test_where_the_patch_does_not_apply_the_fix_comes_from_the_commit(old, read, task):
    old["gold_patch"] = old["gold_patch"].replace("\n-", "\n-lost ")
    assert read(old).fix == task.fix


def test_writing_the_file_again_keeps_what_was_not_read(old, read, tmp_path, sample_folder):
    found = read(old | {"reviewed": True})
    tasks_file.write(tmp_path / "old.json", tasks_file.read(tmp_path / "old.json", str(sample_folder / "gauge")))
    content = json.loads((tmp_path / "old.json").read_text())
    assert (content["tasks"][0]["reviewed"], content["meta"]) == (True, {"commitarena_0_1": {"rev": "HEAD"}})
    assert load_tasks(tmp_path / "old.json") == [found]


def test_its_run_folder_is_called_what_it_is(tmp_path):
    (tmp_path / "run.json").write_text('{"tool": "commitarena", "version": "0.1.0", "hardware": "Linux x86_64"}')
    with pytest.raises(ArenaError, match=r"is a run folder of commitarena 0.1.*set `tasks` to"):
        load_run(tmp_path)
