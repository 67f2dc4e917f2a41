"""The plugin behaves as pytest users expect."""

import json
import xml.etree.ElementTree as ET

import pytest

from tests.support.driving import Runs, commitarena, finish, start
from tests.support.repos import write
from tests.support.sample import FIX, WRONG_FIX
from tests.support.server import KEY, Fault, Server

CONTROLS = ["builtin/gold", "builtin/noop"]


def test_unused_it_collects_and_imports_nothing(tmp_path):
    heavy = "{'litellm', 'docker', 'pygit2', 'pydantic', 'rich', 'scipy', 'yaml'}"
    test = f"import sys\ndef test_it():\n    assert not {heavy} & set(sys.modules)\n"
    write(tmp_path, {"test_it.py": test, "commitarena.yaml": "models: [builtin/gold]\ntasks: nowhere\n"})
    done = finish(start("pytest", cwd=tmp_path))
    assert "1 passed" in done.output
    assert not (tmp_path / "runs").exists()


@pytest.fixture(scope="module", params=["0", "2"])
def ended(request, tmp_path_factory, sample_folder, options):
    """A run with four verdicts and its output, with and without workers. Its project's settings would break it."""
    ini = (
        "[pytest]\naddopts = --cov=x -m slow --strict-config -p no:html\nfilterwarnings = error\ntimeout = 1\n"
        "testpaths = tests\n"
    )
    cwd = tmp_path_factory.mktemp("project")
    write(cwd, {"pytest.ini": ini, "conftest.py": "1/0", "tests/conftest.py": "1/0", "tests/test_own.py": "1/0"})
    with Server() as server:
        refusal = Fault(400, f"bad request from {KEY}")
        server.scripts = {"right": [FIX], "wrong": [WRONG_FIX], "down": [refusal], "costly": []}
        runs = Runs(cwd, sample_folder / "one.json", server, options)
        more = ["-n", request.param, "--junitxml=junit.xml"]
        return runs, runs(list(server.scripts), *more, price="openai/costly=9000,9000")


def test_the_host_project_is_left_out(ended):
    runs, done = ended
    assert (runs.verdicts()["right"], (runs.out / "report.html").exists()) == ("pass", True), done.output


def test_a_failure_prints_no_record_of_the_log(ended):
    runs, done = ended
    assert "Captured log" not in done.output
    assert "running the contestant" not in done.output
    assert "running the contestant" in (runs.out / "run.log").read_text()


def test_each_verdict_has_its_pytest_outcome(ended, task):
    runs, done = ended
    assert runs.verdicts() == {"right": "pass", "wrong": "fail", "down": "error", "costly": "skipped"}
    assert done.status == 1
    assert "1 failed, 1 passed, 1 skipped, 1 error" in done.output
    assert "Broken by the change:\n  tests/test_limits.py::test_above" in done.output
    assert "+    return max(value, low)" in done.output
    assert "counted as free" in done.output
    assert "To resume: pytest" in done.output
    assert max(map(len, done.output.partition("leaderboard")[2].partition("Report:")[0].splitlines())) <= 80

    cases = {case.get("name"): case for case in ET.parse(runs.cwd / "junit.xml").iter("testcase")}
    right = {one.get("name"): one.get("value") for one in cases[f"{task.id}[openai/right]"].iter("property")}
    assert (right["verdict"], float(right["cost_usd"])) == ("pass", 0)
    assert cases[f"{task.id}[openai/down]"].find("error") is not None

    line = next(line for line in runs.lines() if line["passed"])
    trajectory = json.loads((runs.out / line["trajectory_file"]).read_text())
    assert [message["role"] for message in trajectory["messages"]] == [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
    ]
    assert (runs.out / line["changes_file"]).read_text().startswith("diff --git a/gauge/limits.py")
    assert KEY not in done.output
    assert not [path for path in runs.out.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_collect_only_lists_the_items_with_no_key_and_no_folder(runs, task):
    done = runs(["mistral/codestral-latest"], "--collect-only", "-q", repeat=2)
    assert done.output.splitlines()[:2] == [
        f"commitarena::{task.id}[mistral/codestral-latest]",
        f"commitarena::{task.id}[mistral/codestral-latest-r2]",
    ]
    assert not runs.out.exists()


def test_x_and_lf_select_items_and_each_run_gets_a_folder(runs):
    models = ["builtin/noop", "builtin/gold"]
    assert "1 failed in" in runs(models, "-x", out=None).output
    assert "1 failed, 1 deselected" in runs(models, "--lf", out=None).output
    assert len(list((runs.cwd / "runs").iterdir())) == 2


def test_a_repository_is_mined_once_on_the_controller(runs, sample_folder):
    done = runs(CONTROLS, "-n2", tasks=None, repo=f"file://{sample_folder}/gauge", python="current", max_tasks=1)
    assert done.output.count("Candidates: ") == 1
    assert runs.verdicts() == {"builtin/gold": "pass", "builtin/noop": "fail"}


def test_the_file_sets_two_endpoints_side_by_side_and_a_flag_wins(runs, server):
    server.scripts = {"m": [lambda request: FIX if request.get("seed") == 1 else "true"]}
    entries = [
        {"model": "openai/m", "alias": f"seed{n}", "api_base": server.url, "params": {"seed": n}} for n in (1, 2)
    ]
    config = {
        "models": entries,
        "tasks": str(runs.tasks),
        "out": "run",
        "max-steps": 9,
        "no-confirm": True,
        "temperature": 0.5,
        **runs.options,
    }
    write(runs.cwd, {"commitarena.yaml": json.dumps(config)})
    commitarena("run", "--temperature=0.25", cwd=runs.cwd)
    assert runs.verdicts() == {"seed1": "pass", "seed2": "fail"}
    assert "You have 9 replies" in server.told("m", "system")[0]
    assert {line["temperature"] for line in runs.lines()} == {0.25}

    write(runs.cwd, {"commitarena.yaml": ('"seed": 2', '"seed": 3')})
    again = commitarena("run", "--temperature=0.25", cwd=runs.cwd)
    assert "seed2 starts a new row, as its settings changed: params. That repeats 1 finished attempt" in again.text
    assert [line["contestant"] for line in runs.lines()].count("seed1") == 1
    assert len({line["harness_hash"] for line in runs.lines() if line["contestant"] == "seed2"}) == 2


def test_a_resume_in_another_environment_says_so_before_and_after(runs):
    runs(["builtin/gold"])
    content = json.loads(runs.tasks.read_text())
    for task in content["tasks"]:
        task["environment"]["recipe"]["test_env"] = {"MODE": "other"}
    (runs.cwd / "other.json").write_text(json.dumps(content))
    done = runs(["builtin/gold", "builtin/noop"], tasks="other.json")
    assert "differs in `test_env` from the one that this folder's results were scored in" in done.text
    assert "come from different environments" in done.text
    assert len({line["environment_hash"] for line in runs.lines()}) == 2


def test_a_resume_replays_what_is_done_and_adds_the_rest(runs, server):
    server.scripts = {"a": [FIX], "b": [FIX]}
    assert "max-cost" not in runs(["a"], "-q", max_cost=0).text  # A free model needs no cap.
    log = (runs.out / "run.log").read_text()
    assert "3 passed, 1 deselected" in runs(["a", "b"], "-k", "not b-r2", repeat=2).output
    assert (len(runs.lines()), len(server.requests_to("a"))) == (3, 4)
    assert len({line["harness_hash"] for line in runs.lines()}) == 1
    assert "run started" in (runs.out / "run.log").read_text()[len(log) :].splitlines()[0]


@pytest.mark.parametrize(
    ("models", "given", "remedy"),
    [
        (["builtin/gld"], {}, "Did you mean `builtin/gold`"),
        (CONTROLS, {"tasks": "nowhere"}, "commitarena mine"),
        (CONTROLS, {"sandbox": "dokker"}, "Did you mean `docker`"),
        (CONTROLS, {"max_cost": "lots"}, "--commitarena-max-cost needs a number"),
        (CONTROLS, {"cutoff": "builtin/gol=2025-01-01"}, "not in this run"),
        (["mistral/codestral-latest"], {}, "Export MISTRAL_API_KEY"),
    ],
)
def test_bad_input_is_refused_before_any_work(runs, models, given, remedy):
    done = runs(models, **given)
    assert (done.status, runs.out.exists()) == (pytest.ExitCode.USAGE_ERROR, False)
    assert remedy in done.output
