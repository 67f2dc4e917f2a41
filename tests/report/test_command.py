"""`commitarena report`, its files and its gates."""

import csv
import json
import re

import pytest

from tests.support.driving import commitarena
from tests.support.results import write_run

NO_SANDBOX = {"PATH": "/nowhere"}


def test_it_merges_whole_runs_with_another_cutoff_and_no_sandbox_and_opens_the_page(tmp_path):
    write_run(tmp_path / "one", {"a": "++--e"})
    write_run(tmp_path / "two", {"=SUM(A1)|<b>": "+----"})
    before = (tmp_path / "one/results.jsonl").read_bytes()
    env = NO_SANDBOX | {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
    env["BROWSER"] = f"/bin/sh -c 'echo %s > {tmp_path}/opened'"
    env["PYTEST_ADDOPTS"] = "-k nobody"  # It is meant for the project's own tests.
    done = commitarena("report", "one", "two", "--out=both", "--cutoff=a=2025-01-08", "--open", cwd=tmp_path, env=env)
    assert done.status == 0, done.output
    assert (tmp_path / "one/results.jsonl").read_bytes() == before

    assert (tmp_path / "opened").read_text().strip() == (tmp_path / "both/report.html").as_uri()

    report = json.loads((tmp_path / "both/report.json").read_text())
    assert report["provenance"]["selection"] is None
    row = report["leaderboard"][0]
    assert (row["before"]["own"]["passes"], row["after"]["own"]["attempts"]) == (2, 2)
    for name in ("report.csv", "attempts.csv"):
        with (tmp_path / "both" / name).open(encoding="utf-8-sig") as file:
            assert {row["contestant"] for row in csv.DictReader(file)} == {"a", "'=SUM(A1)|<b>"}
    markdown = (tmp_path / "both/report.md").read_text()
    assert r"=SUM(A1)\|\<b\>" in markdown
    assert markdown in (tmp_path / "summary.md").read_text()


@pytest.mark.parametrize(("outcomes", "status"), [("++-", 0), ("++e", 1), ("++s", 1)])
def test_a_gate_decides_the_exit_status(tmp_path, outcomes, status):
    write_run(tmp_path / "one", {"a": outcomes, "builtin/noop": "---"})
    assert commitarena("report", "one", "--min-pass-rate=60%", cwd=tmp_path).status == status


def test_a_run_that_was_cut_short_passes_no_gate_and_its_resume_does_though_items_fail(runs, server, tmp_path):
    for word in ("fixed", "other"):
        task = tmp_path / "tasks" / word
        (task / "repo_snapshot").mkdir(parents=True)
        (task / "repo_snapshot/state").write_text("broken\n")
        (task / "task.md").write_text("Write the right word into the file `state`.\n")
        (task / "test.sh").write_text(f"grep -q {word} repo_snapshot/state\n")

    runs(["builtin/noop"], "-x", tasks=tmp_path / "tasks")
    assert commitarena("report", "run", "--min-pass-rate=0", cwd=runs.cwd).status == 1
    assert [gate["holds"] for gate in json.loads((runs.out / "report.json").read_text())["gates"]] == [True, False]

    server.scripts["m"] = ["echo fixed > state"]
    done = runs(["builtin/noop", "m"], tasks=tmp_path / "tasks", min_pass_rate=0.5)
    assert (done.status, "3 failed, 1 passed" in done.output, "Gate holds" in done.output) == (0, True, True), (
        done.output
    )
    assert re.search(r"\] pass  \S+  not checked ", done.output)
