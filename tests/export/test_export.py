import json

from pytest_commitarena import load_tasks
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


def test_an_export_replaces_nothing(sample_folder, tmp_path):
    (tmp_path / "mine.txt").touch()
    assert "is not empty" in commitarena("export", "harbor", sample_folder, "--out=.", cwd=tmp_path).output
