"""No word of a command line is dropped in silence, and Ctrl-C ends with a command that the user knows."""

import os
import shlex
import signal

import pytest

from pytest_commitarena.plugin import PREFIX
from tests.support.driving import commitarena, finish, flags, run, start, wait_for
from tests.support.repos import write
from tests.support.results import write_run
from tests.support.server import KEY

TASK = {"task.md": "Fix it.", "test.sh": "false", "repo_snapshot/a.py": ""}


@pytest.fixture
def collect(tmp_path):
    """List the items of a command line. `prefix` is that of `commitarena run` or of pytest, and replaces each `--`."""
    for name in ("a", "b", "c,d"):
        write(tmp_path / name, TASK)

    def collect(prefix, line):
        program = ["commitarena", "run"] if prefix == "--" else ["pytest"]
        return run(*program, *line.replace("--", prefix).split(), "--collect-only", "-q", cwd=tmp_path)

    return collect


@pytest.mark.parametrize("prefix", ["--", PREFIX])
def test_tasks_add_up_and_what_has_no_effect_gets_one_warning_each(collect, prefix):
    tasks = "--tasks=a,c,d --tasks b --tasks=a"
    done = collect(prefix, f". {tasks} --models=builtin/gold --price=builtin/glod=1,2 --max-tasks=1 --python=current")
    lines = done.output.splitlines()
    listed = sorted(line for line in lines if line.startswith("commitarena::"))
    assert listed == [f"commitarena::{name}[builtin/gold]" for name in ("a", "b", "c,d")]
    warnings = [line for line in lines if line.startswith("warning: ")]
    assert (done.status, len(warnings)) == (0, 3), done.output
    assert "`.` has no effect" in warnings[0]
    assert (
        "names builtin/glod, which is not in this run, so it has no effect. Did you mean `builtin/gold`" in warnings[1]
    )
    assert f"{prefix}max-tasks has no effect" in warnings[2]


@pytest.mark.parametrize(
    ("prefix", "line", "error"),
    [
        ("--", "--tasks=a --models builtin/gold, builtin/noop", "`builtin/noop` belongs to no flag"),
        (PREFIX, "--models=builtin/gold --tasks a b", "`b` belongs to no flag"),
        ("--", "--tasks=a --models=builtin/gold --max-cots 1", "Did you mean `--max-cost`?"),
        ("--", "--tasks=a --modles=builtin/gold", "Did you mean `--models`?"),
        (PREFIX, "--tasks=a --modles=builtin/gold", f"Did you mean `{PREFIX}models`?"),
    ],
)
def test_a_stray_word_or_a_misspelt_flag_is_refused(collect, prefix, line, error):
    done = collect(prefix, line)
    assert (bool(done.status), error in done.output) == (True, True), done.output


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


def test_a_report_names_a_cutoff_of_the_file_that_matches_no_row(tmp_path):
    write_run(tmp_path / "run", {"builtin/noop": "-"})
    write(tmp_path, {"commitarena.yaml": "cutoff: {builtin/nop: 2025-01-01, builtin/noop: 2025-01-01}"})
    output = commitarena("report", "run", cwd=tmp_path).output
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
