"""What is converted when an older `run.json` is loaded. tests/test_released.py resumes a whole folder."""

import json
from pathlib import Path

import pytest

from pytest_commitarena.runs import migrate
from pytest_commitarena.runs.manifest import Manifest, StoredRow
from pytest_commitarena.util import records


@pytest.mark.parametrize(("max_steps", "order"), [(10, "xba"), (20, "axb"), (30, "axb")])
def test_of_rows_with_no_identity_the_one_with_the_last_runs_limits_comes_last(max_steps, order):
    rows = [
        StoredRow(label, "openai/m", "agent", name, {"max_steps": steps})
        for label, name, steps in [("m", "a", 10), ("other", "x", 10), ("m", "b", 20)]
    ]
    content = json.loads(records.dumps(Manifest(settings={"max_steps": max_steps}, contestants=rows)))
    assert "".join(row.harness_hash for row in migrate.load_manifest(content, Path()).contestants) == order
