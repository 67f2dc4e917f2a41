import dataclasses
import json

from pytest_commitarena import load_tasks
from pytest_commitarena.tasks.formats import tasks_file
from pytest_commitarena.tasks.model import to_edits
from pytest_commitarena.util.trees import File
from tests.support.driving import commitarena
from tests.support.sample import FIX
from tests.support.server import calls


def test_a_run_is_exported_as_trajectories_and_as_predictions_that_score_alike(runs, server):
    server.scripts["m"] = [calls("{broken", json.dumps({"command": FIX}), reasoning_content="Hm.")]
    runs(["m", "builtin/noop"])
    for name in ("atif", "swebench"):
        assert commitarena("export", name, "run", cwd=runs.cwd).status == 0

    (trajectory,) = (json.loads(path.read_text()) for path in (runs.cwd / "export/atif").iterdir())
    assert [step["source"] for step in trajectory["steps"]] == ["system", "user", "agent", "agent"]
    step = trajectory["steps"][2]
    assert [call["tool_call_id"] for call in step["tool_calls"]] == [
        one["source_call_id"] for one in step["observation"]["results"]
    ]
    assert (
        sum(one.get("metrics", {}).get("prompt_tokens", 0) for one in trajectory["steps"])
        == runs.lines()[0]["tokens_in"]
    )

    instance, task = json.loads((runs.cwd / "export/swebench/instances.jsonl").read_text()), load_tasks(runs.tasks)[0]
    assert (instance["repo"], instance["base_commit"], json.loads(instance["FAIL_TO_PASS"])) == (
        "gauge",
        task.parent,
        task.fail_to_pass,
    )
    assert runs(["predictions/export/swebench/predictions/openai__m.jsonl"], out="again").status == 0

    (runs.out / runs.lines()[0]["trajectory_file"]).write_text('{"messages": [')
    done = commitarena("export", "atif", "run", "--out=second", cwd=runs.cwd)
    assert (done.status, "is damaged. Delete it." in done.text) == (1, True)


def test_a_document_that_stays_with_the_tests_for_want_of_a_sandbox_is_named(task, tmp_path):
    files = {"README.md": File(b"It now rounds up."), "tests/test_docs.py": File(b"NAME = 'README.md'")}
    task = dataclasses.replace(task, tests=task.tests + to_edits(files))
    tasks_file.write(tmp_path / "tasks.json", tasks_file.TasksFile([task]))
    done = commitarena("export", "harbor", "tasks.json", "--sandbox=missing", cwd=tmp_path)
    assert done.status == 0
    assert "README.md, which may tell of the fix" in done.text


def test_an_export_replaces_nothing(sample_folder, tmp_path):
    (tmp_path / "mine.txt").touch()
    assert "is not empty" in commitarena("export", "harbor", sample_folder, "--out=.", cwd=tmp_path).output
