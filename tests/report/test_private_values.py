"""No credential from a setting reaches run.json or a report, and no path of the host reaches the page."""

import json
import shlex
import sys
from pathlib import Path

import pytest

import pytest_commitarena
from pytest_commitarena.runs import privacy
from pytest_commitarena.settings import OPTIONS
from pytest_commitarena.tasks.recipe import Environment, Recipe
from tests.support.driving import commitarena
from tests.support.reports import leaderboard_of, render, unpacked
from tests.support.results import write_run

SECRET = "hunter2-very-secret"
REPORTS = ("report.html", "report.json", "report.md", "report.csv", "attempts.csv")


def holders(folder, names, text=SECRET):
    return [name for name in names if text in unpacked((folder / name).read_text())]


def test_every_setting_that_takes_a_command_is_private():
    assert [name for name, option in OPTIONS.items() if option.metavar == "COMMAND" and not option.private] == []


def test_a_run_stores_and_shows_no_credential_and_resumes(runs, server, tmp_path):
    task = tmp_path / "tasks/flag"
    (task / "repo_snapshot").mkdir(parents=True)
    (task / "repo_snapshot/state").write_text("broken\n")
    (task / "task.md").write_text("Write `fixed` into the file `state`.\n")
    (task / "test.sh").write_text("echo token $PAY; grep -q fixed repo_snapshot/state\n")
    params = {"extra_body": {"headers": {"x-team": SECRET}, "hook": f"https://localhost/?sig={SECRET}"}}
    models = [{"model": "openai/m", "params": params}]
    (tmp_path / "settings.yaml").write_text(json.dumps({"models": models}))
    server.scripts["m"] = ["env"]
    settings = {"tasks": task.parent, "config": tmp_path / "settings.yaml", "test_env": f"PAY={SECRET}-1"}
    settings |= {"agent_install": f"login --password {SECRET}", "issues": f"https://me:p@{SECRET}@localhost/x"}

    runs(["m"], "--junitxml=run/junit.xml", **settings)
    assert runs.verdicts() == {"m": "fail"}
    assert f"PAY={SECRET}" in json.dumps(server.requests)
    assert holders(runs.out, [*REPORTS, "run.json", "run.log", "junit.xml", "results.jsonl"]) == []
    assert "--commitarena-test-env=PAY=[hidden]" in (runs.out / "report.html").read_text()
    for path in (tmp_path, Path(pytest_commitarena.__file__).parent, sys.prefix):
        assert holders(runs.out, ["report.html"], str(path)) == []

    calls = len(server.requests)
    runs(["m"], **settings)
    assert len(server.requests) == calls


def test_the_report_of_a_folder_that_stored_them_is_clean(tmp_path):
    install = f"pip install --index-url https://me:{SECRET}@localhost/simple agent"
    environment = Environment(Recipe(test_env={"PAY": f"{SECRET}-1", "PIN": "short-pin"}))
    message = f"`{install}` failed in {Path.home()}/project with PIN=short-pin"
    row = {"params": {"extra_query": {"code": SECRET}, "ssl_verify": "/srv/team/certs/ca.pem"}}
    outcomes = {"a": "d-e", "predictions//srv/team/one/patches.jsonl": "+--"}
    folder = write_run(tmp_path / "run", outcomes, text=f" {SECRET}-1", row=row, message=message)
    tasks = write_run(tmp_path / "other", {"a": "---"}, environment=environment) / "tasks.json"
    (folder / "tasks.json").write_text(tasks.read_text())
    stored = json.loads((folder / "run.json").read_text())
    stored["settings"] |= {"agent_install": install, "tasks": "/srv/team/mined/tasks.json"}
    flags = [f"agent-install={install}", f"setup=login {SECRET}", "tasks=/srv/team/mined/tasks.json"]
    words = ["pytest", *(f"--commitarena-{flag}" for flag in flags), "--tx", f"popen//env:KEY={SECRET}"]
    (folder / "run.json").write_text(json.dumps(stored | {"command": shlex.join(words)}))

    assert commitarena("report", "run", cwd=tmp_path).status == 0
    assert holders(folder, REPORTS) == holders(folder, REPORTS, "short-pin") == []
    for text in ("/srv/team", "srv%2Fteam", f"{Path.home()}/project"):
        assert holders(folder, ["report.html"], text) == []
    assert "/tasks.json" in (folder / "report.html").read_text()


def test_a_diff_with_a_counterexample_shows_no_secret_that_the_repository_has_removed(tmp_path):
    shown = {"patch": f"-key = '{SECRET}'\n+key = None\n", "counterexamples": [f"key() is '{SECRET}'"]}
    leaderboard = leaderboard_of(write_run(tmp_path, {"a": "d"}, **shown))
    leaderboard.run.removed_secrets = {SECRET}
    texts = render(leaderboard)
    assert "+key = None" in texts["report.md"]
    assert [name for name, text in texts.items() if SECRET in text] == []


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("DJANGO_SETTINGS_MODULE", "mysite.settings", False),
        ("PASSWORD", "correct.horse.battery", True),
        ("MAIL", "SG.a1B2c3D4.e5F6g7H8", True),
    ],
)
def test_a_module_that_a_variable_names_stays_in_diffs_and_errors(name, value, is_secret):
    assert (value in privacy.secrets_in([{"test_env": {name: value}}], [])) == is_secret
