"""Several sources of tasks in one run."""

import json

import pytest

from pytest_commitarena import ArenaError, load_tasks
from pytest_commitarena.util import private_paths
from tests.support.repos import write

FILES = {"task.md": "Fix it.", "test.sh": "false", "repo_snapshot/a.py": "A = 1\n"}


def test_sources_add_up_and_a_task_in_two_counts_once(tmp_path):
    for name in ("a/one", "a/two", "b/two", "b/three"):
        write(tmp_path / name, FILES)
    tasks = load_tasks(tmp_path / "a", tasks=[tmp_path / "b", tmp_path / "a"])
    assert [task.id for task in tasks] == ["one", "two", "three"]


def test_a_linked_task_folder_is_hidden_from_sandboxes_where_it_really_lies(tmp_path, monkeypatch):
    monkeypatch.setattr(private_paths, "_paths", set())
    write(tmp_path / "elsewhere/one", FILES)
    (tmp_path / "a").mkdir()
    (tmp_path / "a/one").symlink_to(tmp_path / "elsewhere/one")
    load_tasks(tmp_path / "a")
    assert {str(tmp_path / "a"), str(tmp_path / "elsewhere/one")} <= set(private_paths.listed())


def test_different_tasks_under_one_id_are_refused_with_the_file_that_differs(tmp_path):
    write(tmp_path / "a/one", FILES)
    write(tmp_path / "b/one", FILES | {"repo_snapshot/a.py": "A = 2\n"})
    with pytest.raises(ArenaError, match=r"a/one and .*b/one hold different tasks .* in repo_snapshot/a.py"):
        load_tasks(tmp_path / "a", tasks=tmp_path / "b")


def test_a_task_keeps_the_issue_that_only_the_second_source_has(sample_folder, tmp_path):
    content = json.loads((sample_folder / "one.json").read_text())
    content["tasks"][0]["issue"] = {"source": "", "title": "Clamp", "body": ""}
    (tmp_path / "t.json").write_text(json.dumps(content))
    (task,) = load_tasks(sample_folder / "one.json", tasks=tmp_path / "t.json")
    assert task.issue.title == "Clamp"
