"""No word of a command line is dropped in silence, and Ctrl-C ends with a command that the user knows."""

import os
import shlex
import signal

import pytest

from tests.support.driving import commitarena, finish, flags, run, start, wait_for
from tests.support.repos import write
from tests.support.server import KEY

TASK = {"task.md": "Fix it.", "test.sh": "false", "repo_snapshot/a.py": ""}


@pytest.fixture(params=["--", "--commitarena-"], ids=["run", "pytest"])
def collect(request, tmp_path):
    """List the items of a command line, in which `--` stands for the prefix of our flags."""
    for name in ("a", "b", "c,d"):
        write(tmp_path / name, TASK)

    def collect(line):
        words = [*line.replace("--", request.param).split(), "--collect-only", "-q"]
        program = ["commitarena", "run"] if request.param == "--" else ["pytest"]
        return run(*program, *words, cwd=tmp_path)

    collect.prefix = request.param
    return collect


def test_tasks_add_up(collect):
    listed = collect("--models=builtin/gold --tasks=a,c,d --tasks b --tasks=a").output.splitlines()
    assert sorted(listed[:4]) == ["", *(f"commitarena::{name}[builtin/gold]" for name in ("a", "b", "c,d"))]


@pytest.mark.parametrize(
    ("line", "word"),
    [("--tasks=a --models builtin/gold, builtin/noop", "builtin/noop"), ("--models=builtin/gold --tasks a b", "b")],
)
def test_a_stray_word_is_refused(collect, line, word):
    done = collect(line)
    assert (done.status, f"`{word}` belongs to no flag" in done.output) == (pytest.ExitCode.USAGE_ERROR, True)


def test_what_is_harmless_but_has_no_effect_gets_one_warning_each(collect):
    done = collect(". --tasks=a --models=builtin/gold --price=builtin/glod=1,2 --max-tasks=1 --python=current")
    warnings = [line for line in done.output.splitlines() if line.startswith("warning: ")]
    assert (done.status, len(warnings)) == (0, 3), done.output
    assert "`.` has no effect" in warnings[0]
    assert (
        "names builtin/glod, which is not in this run, so it has no effect. Did you mean `builtin/gold`" in warnings[1]
    )
    assert f"{collect.prefix}max-tasks has no effect" in warnings[2]


@pytest.mark.parametrize(
    ("line", "meant"), [("--models=builtin/gold --max-cots 1", "max-cost"), ("--modles=builtin/gold", "models")]
)
def test_a_misspelt_flag_gets_a_suggestion(collect, line, meant):
    done = collect(f"--tasks=a {line}")
    assert (bool(done.status), f"Did you mean `{collect.prefix}{meant}`?" in done.output) == (True, True), done.output


def test_our_flags_in_addopts_or_without_a_run_are_named(tmp_path):
    assert "--commitarena-dry-run: no effect without" in run("pytest", "--commitarena-dry-run", cwd=tmp_path).output
    write(tmp_path, {"pytest.ini": "[pytest]\naddopts = --commitarena-max-cost=0.1\n"})
    write(tmp_path / "a", TASK)
    done = run("pytest", "--commitarena-tasks=a", "--commitarena-models=builtin/gold", "--co", cwd=tmp_path)
    assert "--commitarena-max-cost: no effect in `addopts`" in done.output


def test_verify_takes_every_path(tmp_path, options):
    for name in "abc":
        write(tmp_path / name, TASK | {"task.yaml": "python: current"})
    assert "of 3 tasks verified" in commitarena("verify", "a", "b", "--tasks=c,a", *flags(options), cwd=tmp_path).output


def test_a_report_names_a_cutoff_of_the_file_that_matches_no_row(runs):
    runs(["builtin/noop"])
    write(runs.cwd, {"commitarena.yaml": "cutoff: {builtin/nop: 2025-01-01, builtin/noop: 2025-01-01}"})
    output = commitarena("report", "run", cwd=runs.cwd).output
    assert (output.count("warning: "), "`cutoff` names builtin/nop," in output) == (1, True)


def test_ctrl_c_prints_no_python_and_the_command_as_it_was_typed(runs, server, options):
    server.scripts["m"] = ["sleep 300"]
    words = ["run", "--tasks", str(runs.tasks), "--models", "openai/m", *flags(options), "-n", "0", "--tb=no"]
    secret = "--base-image=https://user:hunter2@localhost/image" if options["sandbox"] != "docker" else "--tb=no"
    env = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY}
    process = start("commitarena", *words, secret, cwd=runs.cwd, env=env)
    wait_for(lambda: server.requests)
    os.killpg(process.pid, signal.SIGINT)
    output = finish(process, timeout=60).output

    (folder,) = (runs.cwd / "runs").iterdir()
    typed = ["commitarena", *words, secret.replace("user:hunter2@", ""), f"--out=runs/{folder.name}"]
    assert f"To resume: {shlex.join(typed)}\n" in output
    assert not [word for word in (".py:", "KeyboardInterrupt", "hunter2") if word in output], output
