"""A run folder keeps its cap."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.driving import commitarena

RELEASED = Path(__file__).parents[1] / "released/f82682c/run"


def test_a_resume_spends_under_the_folders_cap_until_another_is_set(runs, server):
    server.scripts["m"] = ["true"]
    paid = {"price": "openai/m=10,10", "max_tokens": 200}
    done = runs(["m"], "-q", max_cost=0.001, **paid)
    assert (done.status, runs.verdicts()) == (1, {"m": "skipped"})  # A run that finished nothing is no success.
    assert done.text.count("is unlikely to cover this run") == 1
    assert "The run folder keeps its cap of $0.0010." in runs(["m"], "-q", **paid).text
    assert json.loads((runs.out / "run.json").read_text())["settings"]["max_cost"] == 0.001
    assert not server.requests

    done = runs(["m"], max_cost=2, **paid)
    assert "--commitarena-max-cost replaces the run folder's cap of $0.0010 with $2.00." in done.text
    assert server.requests
    assert json.loads((runs.out / "run.json").read_text())["settings"]["max_cost"] == 2


@pytest.mark.parametrize(
    ("stored", "file", "text"),
    [
        (0.25, "", "keeps its cap of $0.25"),
        (0.25, "max-cost: 3", "`max-cost` in the settings file replaces the run folder's cap of $0.25 with $3.00"),
        ("lots", "", "`max_cost` in the folder's run.json needs"),
    ],
)
def test_a_folder_of_the_first_release_has_its_cap_too(tmp_path, stored, file, text):
    path = shutil.copytree(RELEASED, tmp_path / "run") / "run.json"
    path.write_text(path.read_text().replace('"max_cost": 1.0', f'"max_cost": {json.dumps(stored)}'))
    (tmp_path / "commitarena.yaml").write_text(f"models: builtin/noop\n{file}")
    assert text in commitarena("run", "--tasks=run/tasks.json", "--out=run", "--dry-run", cwd=tmp_path).text
