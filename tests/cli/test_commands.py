"""The commands demo, verify, doctor and clean, and the command line that they share."""

import json
import socket
import subprocess
import sys

import pytest

from pytest_commitarena.cli.verify import TaskEnvFactory, verify_task
from pytest_commitarena.languages.python import Pytest
from pytest_commitarena.report.analysis.leaderboard import Leaderboard
from pytest_commitarena.runs.stored import StoredRun
from pytest_commitarena.settings import loader
from pytest_commitarena.util import cache
from tests.support.driving import commitarena, finish, flags, start
from tests.support.repos import write


@pytest.mark.slow
def test_the_demo_needs_no_key_and_says_that_it_is_scripted(tmp_path):
    done = finish(start("commitarena", "demo", cwd=tmp_path, env={"COMMITARENA_CACHE": str(tmp_path / "cache")}))
    assert done.status == 0, done.output
    report = json.loads((tmp_path / "commitarena-demo/run/report.json").read_text())
    passes = {row["contestant"]: row["overall"]["passes"] for row in report["leaderboard"]}
    assert passes == {"scripted-careful": 6, "scripted-cheap": 5, "scripted-recall": 3}
    assert "The models are scripted" in done.text

    assert report["recommendation"]["best"] == next(iter(passes)) == "scripted-careful"

    leaderboard = Leaderboard(StoredRun([tmp_path / "commitarena-demo/run"]), {})
    [doubted] = [one.result for one in leaderboard.run.attempts if one.result.confirmed is False]
    assert doubted.contestant == "scripted-cheap"
    assert "page_count(24, 10) is 2 with the change, and 3 with the human fix" in doubted.counterexamples[0]

    found = {one.contestant: (one.answer, one.verbatim_tasks) for one in leaderboard.memory}
    assert found == {"scripted-careful": ("no", 0), "scripted-cheap": ("no", 0), "scripted-recall": ("yes", 3)}
    assert "scripted-recall seems to remember fixes" in done.text


@pytest.mark.slow
def test_the_demo_replaces_no_folder_but_its_own(tmp_path):
    (tmp_path / "mine.txt").touch()
    done = commitarena("demo", "--out=.", cwd=tmp_path)
    assert (done.status, "is not the demo's" in done.output) == (1, True)


def test_verify_checks_tasks_and_names_one_that_is_broken(sample_folder, tmp_path, each_options):
    content = json.loads((sample_folder / "tasks.json").read_text())
    content["tasks"][0]["fix"][0]["text"] += "def to_metres(feet): return 0\n"
    (tmp_path / "t.json").write_text(json.dumps(content))
    done = commitarena(
        "verify", "t.json", f"--repo={sample_folder}/gauge", "--no-confirm", *flags(each_options), cwd=tmp_path
    )
    assert done.status == 1
    assert f"FAIL  {content['tasks'][0]['id']}: On this machine the human fix fails" in done.output
    assert "1 of 2 tasks verified" in done.output


def test_each_verification_runs_the_human_fix_once(task, options, monkeypatch):
    runs_with_changes, usual = [], Pytest.run

    def counting(runner, request):
        runs_with_changes.append(bool(request.changes))
        return usual(runner, request)

    monkeypatch.setattr(Pytest, "run", counting)
    task_envs = TaskEnvFactory(loader.from_keywords(options))
    for expected in (1, 2):
        assert verify_task(task_envs, task).startswith("gold passes")
        assert sum(runs_with_changes) == expected


def test_doctor_checks_the_isolation(tmp_path, each_options):
    done = commitarena("doctor", *flags(each_options), cwd=tmp_path)
    assert (done.status, "reached no network" in done.output) == (0, True), done.output


def test_doctor_sees_that_unconfined_isolates_nothing(tmp_path):
    done = commitarena("doctor", "--sandbox=unconfined", cwd=tmp_path)
    assert (done.status, "can reach this machine's network and this machine's files" in done.output) == (
        1,
        True,
    )


def test_doctor_gives_a_remedy_for_each_fault(tmp_path, server):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {
            "OLLAMA_HOST": f"127.0.0.1:{closed.getsockname()[1]}",
            "DOCKER_HOST": f"unix://{tmp_path}/absent.sock",
        }
        env |= {"PATH": f"{tmp_path}:/usr/bin:/bin", "OPENAI_BASE_URL": server.url}
        done = commitarena(
            "doctor",
            "--models=ollama/m,mistral/codestral-latest,groq/unheard-of,openai/m",
            cwd=tmp_path,
            env=env,
        )
    assert done.status == 1
    for remedy in (
        "No Docker engine answers",
        "User namespaces",
        "ollama serve",
        "Export MISTRAL_API_KEY",
        "--commitarena-price",
        "ok    openai/m",
    ):
        assert remedy in done.output
    assert server.requests == []


def test_clean_removes_only_what_is_ours(tmp_path):
    write(tmp_path, {"envs/mine.txt": "", f"{cache.root().name}/envs/key/pytest": "x" * 2_000_000})
    env = {"COMMITARENA_CACHE": str(tmp_path)}
    shown = commitarena("clean", "--dry-run", "--sandbox=unconfined", cwd=tmp_path, env=env)
    assert "MB  envs" in shown.output
    assert list(tmp_path.rglob("pytest"))

    commitarena("clean", "--sandbox=unconfined", cwd=tmp_path, env=env)
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} == {"mine.txt", "in-use"}


def test_clean_refuses_a_cache_in_use(tmp_path):
    cache.folder("trees")
    assert "is using the cache" in commitarena("clean", "--sandbox=unconfined", cwd=tmp_path).output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mine", "--max-task=3"], "Did you mean `--max-tasks`"),
        (["run"], "Name the models"),
        (["report", "."], "not a run folder"),
    ],
)
def test_a_wrong_command_line_is_explained(tmp_path, arguments, message):
    done = commitarena(*arguments, cwd=tmp_path)
    assert (bool(done.status), message in done.output) == (True, True), done.output


def test_help_imports_no_slow_library():
    code = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); "
    code += "from pytest_commitarena.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "run", "--help"], capture_output=True, text=True, check=True)
    assert done.stdout.startswith("usage: commitarena run ")
    assert not {"pytest", "rich", "yaml", "pydantic", "litellm"} & set(done.stdout.splitlines()[-1].split())


def test_doctor_checks_the_models_that_help_with_mining(tmp_path, server):
    (tmp_path / "commitarena.yaml").write_text(
        f"models: [{{alias: scribe, model: openai/w, api_base: '{server.url}', api_key_env: NO_SUCH_KEY}}]\n"
        "describe-with: openai/local\nrepos: [{repo: ., describe-with: scribe}]\n"
    )
    words = ["doctor", "--sandbox=unconfined", "--models=builtin/gold"]
    text = commitarena(*words, cwd=tmp_path, env={"OPENAI_BASE_URL": server.url}).text
    assert "ok openai/local (helps with mining)" in text
    assert "NO_SUCH_KEY" in text.partition("FAIL scribe (helps with mining)")[2]
