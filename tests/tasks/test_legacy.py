import json

from pytest_commitarena import load_tasks, run_task
from pytest_commitarena.tasks.git import git
from tests.support import sample


def test_a_file_of_commitarena_0_1_is_read_with_its_ids_mapped(task, sample_folder, tmp_path, options):
    old = {
        "id": "old-1",
        "repo": "/gone",
        "commit": task.commit,
        "parent": task.parent,
        "date": "2025-05-03T12:00:00+02:00",
        "prompt": "Fix it.",
        "fail_to_pass": ["tests.test_limits.LimitTests::test_far_below", "tests.test_limits::test_below"],
        "pass_to_pass": ["tests.test_odd::test_odd[a.b::c]"],
        "test_files": {
            "tests/test_limits.py": sample.TESTS + sample.NEW_TESTS,
            "tests/test_odd.py": "import pytest\n@pytest.mark.parametrize('x', ['a.b::c'])\ndef test_odd(x): pass\n",
            "tests/test_units.py": None,
        },
        "gold_patch": git(sample_folder / "gauge", "diff", task.parent, task.commit, "--", "gauge").decode(),
        "image": "commitarena-gauge:1",
        "env": {"python": "3.11", "setup": "true", "extra_packages": ["six"]},
        "source_files": ["gauge/limits.py"],
        "title_hint": "Clamp",
    }
    (tmp_path / "old.json").write_text(json.dumps({"format": 1, "tasks": [old]}))
    read = load_tasks(tmp_path / "old.json", repo=sample_folder / "gauge")[0]
    assert (read.fail_to_pass, read.pass_to_pass) == (sample.FAILING, ["tests/test_odd.py::test_odd[a.b::c]"])
    assert (read.fix, read.date) == (task.fix, task.date)
    assert run_task(read, "builtin/gold", **options).passed
