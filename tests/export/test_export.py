import dataclasses
import io
import json
import subprocess
import tomllib

import pytest

from pytest_commitarena import load_tasks
from pytest_commitarena.environments import indexes
from pytest_commitarena.environments.exporting import ExportRequest, archive
from pytest_commitarena.languages.python.runner import Pytest
from pytest_commitarena.sandbox.docker.engine import open_engine
from pytest_commitarena.tasks import disk
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util.trees import File
from tests.support.driving import commitarena
from tests.support.repos import write
from tests.support.sample import FIX, append
from tests.support.server import calls


@pytest.fixture
def reward(get_backend, base_image):
    """Build an exported task's image, run a command in it with no network, and then its test.sh."""
    get_backend("docker")
    client, images = open_engine(), {}

    def run(folder, command):
        files = disk.read(folder, disk.walk(folder))
        if folder not in images:
            context = {
                path.removeprefix("environment/"): file
                for path, file in files.items()
                if path.startswith("environment/")
            }
            # The image must trust this machine's package index.
            context["ca.pem"] = indexes.home_files()["ca-bundle.pem"]
            first, _, rest = context["Dockerfile"].data.partition(b"\n")
            context["Dockerfile"] = context["Dockerfile"]._replace(
                data=first + b"\nCOPY ca.pem /\nENV PIP_CERT=/ca.pem\n" + rest
            )
            images[folder] = client.images.build(
                fileobj=io.BytesIO(archive(context)), custom_context=True, network_mode="host", rm=True
            )[0]
        script = f"{command}\nbash /tests/test.sh >/dev/null 2>&1; cat /logs/verifier/reward.txt"
        container = client.containers.create(images[folder].id, ["bash", "-c", script], network_mode="none")
        try:
            container.put_archive(
                "/", archive({path: file for path, file in files.items() if path.startswith(("tests/", "solution/"))})
            )
            container.start()
            container.wait()
            return container.logs().decode().strip()
        finally:
            container.remove(force=True)

    yield run
    for image in images.values():
        client.images.remove(image.id, force=True)


def test_a_harbor_task_rewards_its_solution_and_nothing_else(sample_folder, task, tmp_path, reward, base_image):
    image = [f"--base-image={base_image}"] if base_image else []
    assert commitarena("export", "harbor", sample_folder / "one.json", *image, cwd=tmp_path).status == 0
    folder = tmp_path / "export/harbor" / task.id
    assert tomllib.loads((folder / "task.toml").read_text())["environment"]["network_mode"] == "no-network"
    assert (folder / "instruction.md").read_text() == task.prompt
    cheat = "sed -i s/assert/pass#/ tests/test_limits.py\n" + append("gauge/__init__.py", "import os; os._exit(0)")
    assert [reward(folder, command) for command in ("bash /solution/solve.sh", "true", cheat)] == ["1", "0", "0"]


def test_a_grader_runs_the_migration_and_then_puts_the_tests_back(task, tmp_path):
    recipe = dataclasses.replace(task.environment.recipe, migrate="touch 'shop db'; echo edited > tests/test_a.py")
    task = dataclasses.replace(task, environment=dataclasses.replace(task.environment, recipe=recipe))
    folder = write(tmp_path / "repo", {"README": ""})
    files = Pytest().export_grader(ExportRequest(task, {"tests/test_a.py": File(b"kept")}, str(folder), None))
    grader = write(tmp_path / "grader", {name: files[name].data for name in ("grade.sh", "tests.tar")})
    subprocess.run(["bash", grader / "grade.sh"], capture_output=True)
    assert ((folder / "shop db").exists(), (folder / "tests/test_a.py").read_text()) == (True, "kept")


@pytest.mark.parametrize(
    ("fields", "expected"), [({"leave_out": ["Six"]}, {"toml"}), ({"given_requirements": ["idna"]}, {"idna"})]
)
def test_an_image_with_no_pins_has_the_packages_that_the_user_chose(task, fields, expected):
    task = dataclasses.replace(task, environment=Environment(Recipe(**fields)))
    files = Pytest().export_image(ExportRequest(task, {"requirements.txt": File(b"six\ntoml\n")}, "/testbed", None))
    assert set(files["requirements.txt"].data.decode().split()) & {"six", "toml", "idna"} == expected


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
