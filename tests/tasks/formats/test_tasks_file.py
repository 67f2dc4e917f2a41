import json
import os
from dataclasses import replace

import pytest

from pytest_commitarena import ArenaError, load_tasks
from pytest_commitarena.tasks.formats import tasks_file
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util import private_paths


@pytest.fixture
def content(sample_folder):
    found = json.loads((sample_folder / "one.json").read_text())
    found["tasks"][0] |= {"title": "Réparé", "repo": "file:///somewhere"}
    return found


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_people_save_it_gives_the_clean_result(content, tmp_path, encoding):
    (tmp_path / "clean.json").write_text(json.dumps(content))
    saved = json.dumps(content, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "mes tâches.json").write_bytes(saved.encode(encoding))
    assert load_tasks(tmp_path / "mes tâches.json") == load_tasks(tmp_path / "clean.json")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fail_to_pass": []}, "lacks `fail_to_pass`"),
        ({"public_date": "03/04/2025"}, "tasks.0.public_date"),
        ({"tests": [{"path": "../x", "mode": None}]}, "not a path inside the repository"),
        ({"root": "/etc"}, "not inside the repository"),
        ({"tree": "../../x"}, "not a git hash"),
    ],
)
def test_a_damaged_task_is_refused_with_its_place(content, tmp_path, change, message):
    content["tasks"][0] |= change
    (tmp_path / "t.json").write_text(json.dumps(content))
    with pytest.raises(ArenaError, match=message):
        load_tasks(tmp_path / "t.json")


def test_unknown_keys_are_passed_over_and_kept_when_the_file_is_written_again(content, tmp_path, capsys):
    path = tmp_path / "t.json"
    path.write_text(json.dumps(content))
    clean = tasks_file.read(path)
    task = content["tasks"][0]
    for part in (content, task, task["environment"]["recipe"], task["fix"][0]):
        part["reviewed_by"] = {"team": "payments"}
    path.write_text(json.dumps(content))
    assert (tasks_file.read(path), capsys.readouterr().err) == (clean, "")
    tasks_file.write(path, clean)
    assert json.loads(path.read_text()) == content


@pytest.mark.parametrize("kept", [{}, {"profile": "ci", "package_indexes": {"a": "https://a.test"}}])
def test_runner_data_that_a_recipe_has_lost_does_not_come_back(content, tmp_path, kept):
    path = tmp_path / "t.json"
    content["tasks"][0]["environment"]["recipe"] |= {"runner_data": {"old": 1}, "package_indexes": {"b": "gone"}}
    path.write_text(json.dumps(content))
    (task,) = tasks_file.read(path).tasks
    task = replace(task, environment=Environment(Recipe(runner_data=kept)))
    tasks_file.write(path, tasks_file.TasksFile([task]))
    assert tasks_file.read(path).tasks == [task]


def test_reading_a_file_hides_its_repositories_from_sandboxes(content, tmp_path, monkeypatch):
    monkeypatch.setattr(private_paths, "_paths", set())
    content["tasks"].append(content["tasks"][0] | {"id": "other", "repo": "../clone"})
    (tmp_path / "t.json").write_text(json.dumps(content))
    tasks_file.read(tmp_path / "t.json")
    assert set(private_paths.listed()) == {"/somewhere", str(tmp_path.parent / "clone")}


def test_a_misspelt_key_is_refused_if_the_real_one_is_missing_and_else_named(content, tmp_path, capsys):
    content["tasks"][0]["pass_to_pas"] = []
    (tmp_path / "t.json").write_text(json.dumps(content))
    assert load_tasks(tmp_path / "t.json")[0].pass_to_pass
    assert "`pass_to_pas` is not known, and has no effect. Did you mean `pass_to_pass`" in capsys.readouterr().err

    del content["tasks"][0]["pass_to_pass"]
    (tmp_path / "t.json").write_text(json.dumps(content))
    with pytest.raises(ArenaError, match=r"t.json, at tasks.0.pass_to_pas: no such key. Did you mean `pass_to_pass`"):
        load_tasks(tmp_path / "t.json")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "line 1: this is not valid JSON"),
        ("[]", "not a tasks file"),
        ('{"format": 9}', "Upgrade"),
        pytest.param("[" * 99_999, "nested", id="deep"),
    ],
)
def test_what_is_no_tasks_file_is_refused(tmp_path, text, message):
    (tmp_path / "t.json").write_text(text)
    with pytest.raises(ArenaError, match=message):
        load_tasks(tmp_path / "t.json")


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    (tmp_path / "t.json").touch()
    os.truncate(tmp_path / "t.json", tasks_file.MAX_BYTES + 1)
    with pytest.raises(ArenaError, match="larger than the limit"):
        load_tasks(tmp_path / "t.json")
